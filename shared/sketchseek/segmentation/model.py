"""A trained part model, which classifies a sketch and then labels each pixel with a part of that class."""

import io
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from sketchseek.core.errors import InputError
from sketchseek.core.files import prefix_errors, read_file
from sketchseek.core.hashing import compute_short_hash
from sketchseek.core.results import Segmentation
from sketchseek.core.stage_configs import SKETCH_CONFIG
from sketchseek.core.tables import get_table_path
from sketchseek.core.vectors import Vectors, normalize_vectors, shrink_directions, softmax
from sketchseek.encoders.base import EncoderOutput
from sketchseek.ranking.descriptors import compute_centered_descriptors
from sketchseek.segmentation.components import list_parts
from sketchseek.segmentation.network import Batch, compute_logits
from sketchseek.segmentation.points import SampledPoints, sample_points
from sketchseek.sketches.sketch import Sketch
from sketchseek.storage.arrays import NamedArrays, decode_arrays

FORMAT_VERSION = 1

# Array names in a part model file, which must not change. The names of the network's weights are in network.py.
_HEADER_ARRAY = "header"
PATCH_PROJECTION_ARRAY = "projection"
PATCH_OFFSET_ARRAY = "centre"
SKETCH_MEAN_ARRAY = "mean"
STYLE_DIRECTIONS_ARRAY = "styles"
VISUAL_PROTOTYPES_ARRAY = "appearances"
CONCEPT_PROTOTYPES_ARRAY = "meanings"

# Prototype similarity below which a sketch is rejected as out of class. On the tuning classes, 10% of the out-of-class
# sketches exceed it.
REJECTION_THRESHOLD = 0.35
_SIGMOID_TEMPERATURE = 0.04
_VISUAL_WEIGHT = (
    0.7  # Weight of the visual descriptor in the prototype similarity. The rest is the concept descriptor's.
)
# For a model trained on human strokes: weight of a stroke's mean probabilities in those of each of its pixels.
_STROKE_WEIGHT = 0.8
# For a model trained on mesh contours, which lack details such as eyes: a part with a smaller share of pixels is noise.
_MIN_PART_SHARE = 0.015


class PartModelHeader(msgspec.Struct, frozen=True):
    """The JSON header of a part model file. The stored names and their order are part of `PartModel.digest`."""

    format_version: int = msgspec.field(name="format")
    sketch_config_digest: str = msgspec.field(name="recipe")
    """The digest of the configuration that rendered the training sketches for the encoder."""
    parts_by_class: dict[str, list[str]] = msgspec.field(name="parts")
    """Each class's part names. The network has one output per part, in this order."""
    uses_strokes: bool = msgspec.field(name="by_stroke")
    """Whether all training sketches had strokes."""

    def get_class_index(self, class_name: str) -> int:
        return list(self.parts_by_class).index(class_name)

    def get_output_slice(self, class_name: str) -> slice:
        """Return the range of network outputs for the parts of `class_name`."""
        earlier_classes = list(self.parts_by_class.values())[: self.get_class_index(class_name)]
        start = sum(map(len, earlier_classes))
        return slice(start, start + len(self.parts_by_class[class_name]))


class PartModel:
    def __init__(self, header: PartModelHeader, arrays: NamedArrays) -> None:
        self.header = header
        self._arrays = {name: values.astype(np.float32) for name, values in arrays.items()}
        weight_bytes = b"".join(values.tobytes() for values in self._arrays.values())
        self.digest = compute_short_hash(msgspec.json.encode(header) + weight_bytes, 12)

    def to_bytes(self) -> bytes:
        """Serialize the model as a compressed ``.npz`` file, with float16 weights."""
        arrays: dict[str, NDArray[np.generic]] = {
            _HEADER_ARRAY: np.frombuffer(msgspec.json.encode(self.header), np.uint8),
            **{name: values.astype(np.float16) for name, values in self._arrays.items()},
        }
        buffer = io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, **arrays)
        return buffer.getvalue()

    def segment_sketch(
        self, sketch: Sketch, encoder_output: EncoderOutput, class_name: str | None = None
    ) -> Segmentation:
        """Split `sketch` into the parts of `class_name`, or by default of its predicted class.

        If the classifier rejects the sketch, the result has an empty class and no parts.
        """
        parts_by_class = self.header.parts_by_class
        confidence = 1.0
        if class_name is None:
            class_name, confidence = self.classify_embedding(encoder_output.embedding)
            if confidence < 0.5:
                return Segmentation("", round(1 - confidence, 2), [], {})
        elif class_name not in parts_by_class:
            raise InputError(f"the part model has no class {class_name!r}: its classes are {', '.join(parts_by_class)}")
        part_names = parts_by_class[class_name]
        part_indices = self.label_pixels(sketch, encoder_output, class_name)
        pixels = sketch.pixel_coordinates
        pixels_by_part = {
            name: list(map(tuple, pixels[part_indices == part_index].tolist()))
            for part_index, name in enumerate(part_names)
        }
        parts = list_parts(sketch, part_names, part_indices)
        return Segmentation(class_name, round(confidence, 2), parts, pixels_by_part)

    def classify_embedding(self, embedding: Vectors) -> tuple[str, float]:
        """Return the most similar class, and the probability that the sketch belongs to any of the classes."""
        visual, concept = compute_centered_descriptors(embedding, self._arrays[SKETCH_MEAN_ARRAY])
        visual = normalize_vectors(shrink_directions(visual, self._arrays[STYLE_DIRECTIONS_ARRAY]))
        visual_term = _VISUAL_WEIGHT * (self._arrays[VISUAL_PROTOTYPES_ARRAY] @ visual)
        concept_term = (1 - _VISUAL_WEIGHT) * self._arrays[CONCEPT_PROTOTYPES_ARRAY] @ concept
        similarities = visual_term + concept_term
        probability = float(expit((similarities.max() - REJECTION_THRESHOLD) / _SIGMOID_TEMPERATURE))
        return list(self.header.parts_by_class)[similarities.argmax()], probability

    def label_pixels(self, sketch: Sketch, encoder_output: EncoderOutput, class_name: str) -> NDArray[np.uint8]:
        """Return an index into the parts of `class_name` for each row of `Sketch.pixel_coordinates`."""
        points = sample_points(sketch)
        patch_features = interpolate_patch_features(encoder_output.patch_features, points)
        projected = patch_features @ self._arrays[PATCH_PROJECTION_ARRAY] - self._arrays[PATCH_OFFSET_ARRAY]
        batch = Batch(
            positions=points.positions[np.newaxis],
            group_labels=points.group_labels[np.newaxis],
            point_features=points.features[np.newaxis],
            patch_features=projected[np.newaxis],
            class_indices=np.array([self.header.get_class_index(class_name)]),
        )
        logits = compute_logits(np, self._arrays, batch)[0, :, self.header.get_output_slice(class_name)]
        probabilities = softmax(logits)[points.point_indices]
        if not self.header.uses_strokes:
            probabilities = _suppress_small_parts(probabilities)
        elif sketch.strokes:
            probabilities = _smooth_along_strokes(sketch, probabilities)
        return np.asarray(probabilities.argmax(axis=1), np.uint8)


def load_part_model(path: Path | None) -> PartModel:
    """Read a file that `PartModel.to_bytes` wrote. If `path` is None, read the shipped model."""
    with prefix_errors(path or "the shipped part model"):
        return _decode_part_model(read_file(path) if path else get_table_path("part_model.npz").read_bytes())


@lru_cache(maxsize=2)
def _decode_part_model(data: bytes) -> PartModel:
    try:
        arrays = dict(decode_arrays(data))
        header = msgspec.json.decode(arrays.pop(_HEADER_ARRAY).tobytes(), type=PartModelHeader)
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError("the file is not a part model written by `sketchseek train-parts`") from error
    if header.format_version != FORMAT_VERSION or header.sketch_config_digest != SKETCH_CONFIG.digest:
        raise InputError(
            f"the file was trained by another version of sketchseek (format {header.format_version} and sketch "
            f"configuration {header.sketch_config_digest}; expected {FORMAT_VERSION} and {SKETCH_CONFIG.digest}): "
            "train the model again"
        )
    return PartModel(header, arrays)


def interpolate_patch_features(patch_features: Vectors, points: SampledPoints) -> Vectors:
    """Standardize the (patch_count, channel_count) `patch_features`, and interpolate them bilinearly at `points`."""
    grid_size = round(len(patch_features) ** 0.5)
    coordinates = np.clip(grid_size * SKETCH_CONFIG.fill * points.positions + (grid_size - 1) / 2, 0, grid_size - 1)
    cell_centers = np.arange(grid_size, dtype=np.float32)
    x_weights, y_weights = np.maximum(1 - abs(coordinates.T[..., np.newaxis] - cell_centers), 0)
    weights = (y_weights[:, :, np.newaxis] * x_weights[:, np.newaxis]).reshape(len(coordinates), -1)
    standardized = normalize_vectors(patch_features - patch_features.mean(axis=1, keepdims=True))
    return np.asarray(weights @ standardized, np.float32)


def _suppress_small_parts(probabilities: Vectors) -> Vectors:
    """Set the columns of the parts below `_MIN_PART_SHARE` to -1, so that their pixels take the next best part."""
    shares = np.bincount(probabilities.argmax(axis=1), minlength=probabilities.shape[1]) / len(probabilities)
    return np.where(shares < min(_MIN_PART_SHARE, shares.max()), -1, probabilities)


def _smooth_along_strokes(sketch: Sketch, probabilities: Vectors) -> Vectors:
    """Blend each row of the (pixel_count, part_count) `probabilities` with the mean of that pixel's stroke."""
    stroke_map = np.zeros(sketch.lines.shape, np.int32)
    for stroke_index, stroke in enumerate(sketch.strokes):
        cv2.polylines(stroke_map, [stroke], isClosed=False, color=[stroke_index])
    stroke_indices = stroke_map[sketch.lines > 0]
    stroke_sums = np.column_stack([np.bincount(stroke_indices, column) for column in probabilities.T])
    stroke_means = stroke_sums[stroke_indices] / np.bincount(stroke_indices)[stroke_indices, np.newaxis]
    return np.asarray(probabilities + _STROKE_WEIGHT * (stroke_means - probabilities), np.float32)
