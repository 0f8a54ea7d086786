"""Procedurally generated models and sketches, so that the demo and the tests need no data set."""

from sketchseek.samples.models import MODEL_GENERATORS, write_models
from sketchseek.samples.sketches import write_sketches

__all__ = ["MODEL_GENERATORS", "write_models", "write_sketches"]
