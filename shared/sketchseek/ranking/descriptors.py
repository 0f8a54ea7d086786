"""Descriptors: embeddings of sketches, models, photos and text, mapped into one space in which they are comparable.

No parameter is fitted to the library, so a library of a single model or a single class is not a special case.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.stage_configs import get_descriptor_config
from sketchseek.core.vectors import Vectors, normalize_vectors, shrink_directions
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.ranking.concepts import compute_concept_descriptors, load_concept_embeddings


class DescriptorPair(NamedTuple):
    """The two unit vectors of a query or a model or, with a leading axis, of several."""

    visual: Vectors
    """The encoder's embedding, centered on the mean of its modality."""
    concept: Vectors
    """The mixture of the concepts that are similar to `visual`."""

    def select_rows(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(self.visual[rows], self.concept[rows])


class SimilarityPair(NamedTuple):
    """(queries, rows) cosine similarities, for each descriptor of a `DescriptorPair`."""

    visual: Vectors
    concept: Vectors


def compute_model_descriptors(embeddings: Vectors) -> DescriptorPair:
    """Center model embeddings, and shrink the directions that encode pose."""
    calibration = ENCODER_PROFILE.calibration
    return _build_pair(shrink_directions(embeddings - calibration.view_mean, calibration.pose_directions))


def compute_sketch_descriptors(embeddings: Vectors) -> DescriptorPair:
    """Center sketch embeddings, and shrink the directions that encode drawing style."""
    return _build_pair(_remove_style(embeddings))


def compute_centered_descriptors(embeddings: Vectors, mean: Vectors) -> DescriptorPair:
    """Center embeddings on `mean` only. A part model stores its training mean and its own style directions."""
    return _build_pair(embeddings - mean)


def compute_photo_descriptors(embeddings: Vectors) -> DescriptorPair:
    """Center photo embeddings on the midpoint of the view mean and the sketch mean, since no photo mean is shipped."""
    calibration = ENCODER_PROFILE.calibration
    return _build_pair(embeddings - (calibration.view_mean + calibration.sketch_mean) / 2)


def compute_text_descriptors(embeddings: Vectors) -> DescriptorPair:
    """Center text embeddings. They are in the concepts' modality already, so one vector serves as both descriptors."""
    descriptors = normalize_vectors(embeddings - load_concept_embeddings().mean)
    return DescriptorPair(descriptors, descriptors)


def average_descriptors(pairs: Sequence[DescriptorPair]) -> DescriptorPair:
    """Return the normalized mean of `pairs`."""
    return DescriptorPair(
        normalize_vectors(np.sum([pair.visual for pair in pairs], axis=0)),
        normalize_vectors(np.sum([pair.concept for pair in pairs], axis=0)),
    )


def compute_centered_norms(sketch_embeddings: Vectors) -> Vectors:
    """Return each sketch's distance from the mean sketch, with style shrunk. A scribble has a small norm."""
    return np.asarray(np.linalg.norm(_remove_style(sketch_embeddings), axis=-1), np.float32)


def compute_tracing_scores(sketch_embeddings: Vectors) -> Vectors:
    """Return each sketch's coordinate on the axis from the mean freehand sketch (0) to the mean tracing (1)."""
    calibration = ENCODER_PROFILE.calibration
    return np.asarray((sketch_embeddings - calibration.sketch_mean) @ calibration.tracing_direction, np.float32)


def _remove_style(sketch_embeddings: Vectors) -> Vectors:
    calibration = ENCODER_PROFILE.calibration
    return shrink_directions(sketch_embeddings - calibration.sketch_mean, calibration.style_directions)


def _build_pair(centered_embeddings: Vectors) -> DescriptorPair:
    visual = normalize_vectors(centered_embeddings)
    return DescriptorPair(visual, compute_concept_descriptors(visual, get_descriptor_config().temperature))
