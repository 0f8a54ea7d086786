"""Outline descriptors: the positions and orientations of the lines in a drawing.

The encoder captures a drawing's class, but little of its proportions. So each model is also rendered as lines from many
viewpoints, and a sketch is compared with those views at every in-plane rotation. This requires no up axis.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from sketchseek.core.tables import load_table
from sketchseek.core.vectors import Vectors, normalize_vectors, softmax
from sketchseek.sketches.sketch import Sketch

OUTLINE_SIZE = 64  # Side, in pixels, of the image whose gradients are pooled.
ROTATION_COUNT = 24  # In-plane rotations of a sketch.
GRID_SIZE = 10  # Histogram cells along each axis.
ORIENTATION_COUNT = 6  # Histogram bins per cell.
_FILL_RATIO = 0.94
# Scale of the int8 representation. The components of a unit-length descriptor rarely exceed 0.5.
_QUANTIZATION_STEP = 1 / 256
# Softmax temperature of the interpolation: a view whose similarity is lower by this much has 1/e of the weight.
_INTERPOLATION_TEMPERATURE = 0.07


class OutlineProjection(NamedTuple):
    """The linear map from orientation histograms to descriptors, fitted by `scripts/fit_outlines.py`."""

    mean: Vectors
    axes: Vectors
    """The directions that best discriminate a tracing of one model from views of other models."""

    def to_stored_arrays(self) -> dict[str, Vectors]:
        return {"mean": self.mean, "axes": self.axes}


@cache
def load_outline_projection() -> OutlineProjection:
    arrays = load_table("outlines.npz")
    return OutlineProjection(mean=arrays["mean"], axes=arrays["axes"])


def normalize_frame(line_image: NDArray[np.uint8], angles: Iterable[float] = (0,)) -> list[NDArray[np.uint8]]:
    """Return the light-on-black `line_image` rotated by each of `angles`, in degrees.

    The minimum enclosing circle of the lines is fitted to a square of side `2 * OUTLINE_SIZE`.
    """
    contours, _ = cv2.findContours(line_image, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    (x, y), radius = cv2.minEnclosingCircle(cv2.convexHull(np.concatenate(contours))) if contours else ((0, 0), 1)
    scale = _FILL_RATIO * OUTLINE_SIZE / max(radius, 1)
    rotations = (cv2.getRotationMatrix2D((x, y), angle, scale) for angle in angles)
    translation = np.array([[0, 0, OUTLINE_SIZE - 0.5 - x], [0, 0, OUTLINE_SIZE - 0.5 - y]])
    shape = (2 * OUTLINE_SIZE, 2 * OUTLINE_SIZE)
    return [np.asarray(cv2.warpAffine(line_image, rotation + translation, shape), np.uint8) for rotation in rotations]


def render_rotations(sketch: Sketch) -> list[NDArray[np.uint8]]:
    """Return `ROTATION_COUNT` images of `sketch` from `normalize_frame`, at evenly spaced angles."""
    line_image = cv2.dilate(np.pad(sketch.lines, 4), np.ones((4, 4), np.uint8))
    downsampled = cv2.resize(line_image, None, fx=1 / 3, fy=1 / 3, interpolation=cv2.INTER_AREA)
    return normalize_frame(np.asarray(downsampled, np.uint8), np.arange(ROTATION_COUNT) * 360 / ROTATION_COUNT)


def compute_orientation_histograms(images: list[NDArray[np.uint8]]) -> Vectors:
    """Return a unit vector per image: the square root of the gradient magnitude per orientation and grid cell.

    `images` come from `normalize_frame`.
    """
    stacked_images = cv2.pyrDown(np.concatenate(images))
    dx, dy = (cv2.Sobel(stacked_images, cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1)))
    magnitude = cv2.magnitude(dx, dy) + np.float32(1e-3)
    # A gradient's weight in an orientation bin is a power of a cosine, and thus a sum of harmonics. Pool the harmonics,
    # and convert them to bins afterward.
    cosine = (dx * dx - dy * dy) / magnitude
    sine = 2 * dx * dy / magnitude
    double_cosine = (cosine * cosine - sine * sine) / magnitude
    double_sine = 2 * cosine * sine / magnitude
    harmonics = np.stack([magnitude, cosine, sine, double_cosine, double_sine])
    cell_weights, harmonic_weights = _get_pooling_weights()
    row_pooled = harmonics.reshape(-1, OUTLINE_SIZE) @ cell_weights.T
    pooled = cell_weights @ row_pooled.reshape(len(harmonics), len(images), OUTLINE_SIZE, GRID_SIZE)
    histograms = np.einsum("dh,hnij->ndij", harmonic_weights, pooled).reshape(len(images), -1)
    return normalize_vectors(np.sqrt(np.maximum(histograms, 0)))


@cache
def _get_pooling_weights() -> tuple[Vectors, Vectors]:
    """Return the Gaussian (cell, pixel) weights along one axis, and the (orientation, harmonic) coefficients."""
    cell_centers = (np.arange(GRID_SIZE)[:, np.newaxis] + 0.5) * OUTLINE_SIZE / GRID_SIZE
    sigma = 0.55 * OUTLINE_SIZE / GRID_SIZE
    cell_weights = np.exp(-0.5 * ((np.arange(OUTLINE_SIZE) + 0.5 - cell_centers) / sigma) ** 2)
    phases = np.arange(ORIENTATION_COUNT) * 2 * np.pi / ORIENTATION_COUNT
    constant = np.full(ORIENTATION_COUNT, 3)
    harmonic_weights = np.c_[constant, 4 * np.cos(phases), 4 * np.sin(phases), np.cos(2 * phases), np.sin(2 * phases)]
    return cell_weights.astype(np.float32), (harmonic_weights / 8).astype(np.float32)


def compute_outline_descriptors(images: list[NDArray[np.uint8]]) -> Vectors:
    """Return one unit descriptor per image from `normalize_frame`."""
    projection = load_outline_projection()
    return normalize_vectors((compute_orientation_histograms(images) - projection.mean) @ projection.axes)


def quantize_descriptors(descriptors: Vectors) -> NDArray[np.int8]:
    return np.asarray(np.rint(descriptors / _QUANTIZATION_STEP).clip(-127, 127), np.int8)


def compute_max_similarities(rotated_descriptors: Vectors, model_descriptors: NDArray[np.int8]) -> Vectors:
    """Return each model's maximum cosine similarity over all pairs of a sketch rotation and a view.

    `rotated_descriptors` has shape (rotation_count, size), and `model_descriptors` (model_count, view_count, size).
    """
    similarities = _compute_similarities(rotated_descriptors, model_descriptors.astype(np.float32))
    return np.asarray(similarities.reshape(len(model_descriptors), -1).max(axis=1), np.float32)


def compute_interpolated_similarities(rotated_descriptors: Vectors, model_descriptors: NDArray[np.int8]) -> Vectors:
    """Estimate `compute_max_similarities` at a finer sampling of views and rotations.

    Softmax-weighted means of the best views and of the best rotations approximate those between the samples.
    """
    view_descriptors = model_descriptors.astype(np.float32)
    similarities = _compute_similarities(rotated_descriptors, view_descriptors)
    model_indices = np.arange(len(model_descriptors))
    rotation_count = len(rotated_descriptors)
    best_pairs = similarities.reshape(len(model_descriptors), -1).argmax(axis=1)
    best_views, best_rotations = np.divmod(best_pairs, rotation_count)

    adjacent_rotations = (best_rotations[:, np.newaxis] + np.arange(-1, 2)) % rotation_count
    rotation_similarities = np.take_along_axis(similarities[model_indices, best_views], adjacent_rotations, axis=1)
    rotation_weights = softmax(rotation_similarities / _INTERPOLATION_TEMPERATURE)
    interpolated_sketches = np.vecmat(rotation_weights, rotated_descriptors[adjacent_rotations])
    view_weights = softmax(similarities[model_indices, :, best_rotations] / _INTERPOLATION_TEMPERATURE)
    interpolated_views = np.vecmat(view_weights, view_descriptors)

    cosines = np.vecdot(normalize_vectors(interpolated_sketches), normalize_vectors(interpolated_views))
    return np.asarray(cosines * np.linalg.norm(rotated_descriptors[0]), np.float32)


def _compute_similarities(rotated_descriptors: Vectors, view_descriptors: Vectors) -> Vectors:
    """Return (model_count, view_count, rotation_count) dot products. `view_descriptors` is in quantization steps."""
    scaled_descriptors = rotated_descriptors.T * np.float32(_QUANTIZATION_STEP)
    similarities = view_descriptors.reshape(-1, view_descriptors.shape[-1]) @ scaled_descriptors
    return np.asarray(similarities.reshape(*view_descriptors.shape[:2], -1), np.float32)
