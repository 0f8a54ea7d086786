"""Statistics of the encoder's embedding space, fitted by `scripts/calibrate.py`.

The tables are shipped instead of being fitted per library: the mean of five chairs is a chair, and subtracting it would
remove the signal that a search needs.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

from sketchseek.core.vectors import Vectors

# Attribute name to array name in the .npz file. Stage digests hash the files, so the array names must not change.
_CALIBRATION_ARRAY_NAMES = {
    "view_mean": "view",
    "pose_directions": "tumbles",
    "sketch_mean": "sketch",
    "style_directions": "styles",
    "tracing_direction": "neat",
}
_UPRIGHT_ARRAY_NAMES = {"weights": "upright", "threshold": "level", "view_offsets": "shifts"}


class Calibration(NamedTuple):
    """Means and nuisance directions of rendered views and of sketches."""

    view_mean: Vectors
    """Mean embedding of a shaded view. Such a mean dominates every embedding, and encodes only the modality."""
    pose_directions: Vectors
    """Directions in which the views of one model vary with its up axis, scaled for `shrink_directions`."""
    sketch_mean: Vectors
    """Mean embedding of a freehand sketch."""
    style_directions: Vectors
    """Directions in which the sketches of one class vary between people, scaled for `shrink_directions`."""
    tracing_direction: Vectors
    """Linear discriminant between tracings and freehand sketches."""

    @classmethod
    def from_stored_arrays(cls, arrays: Mapping[str, Vectors]) -> Self:
        return cls(**{field: arrays[array_name] for field, array_name in _CALIBRATION_ARRAY_NAMES.items()})

    def to_stored_arrays(self) -> dict[str, Vectors]:
        return {_CALIBRATION_ARRAY_NAMES[field]: array for field, array in self._asdict().items()}


class UprightClassifier(NamedTuple):
    """A linear classifier: `embedding @ weights - threshold` is the log odds that a view shows an upright model."""

    weights: Vectors
    threshold: Vectors
    view_offsets: Vectors
    """For each of `VIEW_CONFIG.cameras`, its mean embedding minus that of the first camera."""

    @classmethod
    def from_stored_arrays(cls, arrays: Mapping[str, Vectors]) -> Self:
        return cls(**{field: arrays[array_name] for field, array_name in _UPRIGHT_ARRAY_NAMES.items()})

    def to_stored_arrays(self) -> dict[str, Vectors]:
        return {_UPRIGHT_ARRAY_NAMES[field]: array for field, array in self._asdict().items()}

    def compute_logits(self, embeddings: Vectors) -> Vectors:
        return embeddings @ self.weights - self.threshold
