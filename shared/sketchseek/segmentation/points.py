"""The input of the part network: a fixed number of points sampled along a sketch's lines, with their features."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from sketchseek.core.vectors import Vectors
from sketchseek.sketches.sketch import SKETCH_SIZE, Sketch

POINT_COUNT = 128
_RING_RADII = np.array([0.03, 0.07, 0.15, 0.3, 0.6])  # Of the shape context, relative to the sketch's longer side.
_SECTOR_COUNT = 8
_FREQUENCIES = 2.0 ** np.arange(4) * np.pi  # Of the sinusoidal position encoding.
# Position, position encoding, orientation at three scales, shape context, and seven statistics for each of two groups.
FEATURE_COUNT = 2 + 4 * len(_FREQUENCIES) + 2 * 3 + len(_RING_RADII) * _SECTOR_COUNT + 2 * 7


class SampledPoints(NamedTuple):
    positions: Vectors
    """(POINT_COUNT, 2), with the sketch centered and its longer side scaled to 1."""
    group_labels: NDArray[np.int32]
    """(POINT_COUNT, 2): each point's unbranched line segment, and its connected component."""
    features: Vectors
    """(POINT_COUNT, FEATURE_COUNT)."""
    point_indices: NDArray[np.intp]
    """For each row of `Sketch.pixel_coordinates`, the index of the point that represents it."""


def sample_points(sketch: Sketch) -> SampledPoints:
    pixels = sketch.pixel_coordinates
    center = (np.array(sketch.lines.shape[::-1]) - 1) / 2
    pixel_positions = ((pixels - center) / SKETCH_SIZE).astype(np.float32)
    pixel_groups = _label_groups(sketch, pixels)
    sample_indices = _sample_farthest_points(pixel_positions)
    positions = pixel_positions[sample_indices]
    group_labels = pixel_groups[sample_indices]

    # The penalty makes a pixel prefer a point on its own segment to a slightly nearer one on an adjacent line.
    distances, candidates = KDTree(positions).query(pixel_positions, 4)
    is_other_segment = group_labels[:, 0][candidates] != pixel_groups[:, :1]
    point_indices = candidates[np.arange(len(pixels)), (distances + 0.04 * is_other_segment).argmin(axis=1)]

    phases = positions[:, :, np.newaxis] * _FREQUENCIES
    features = [
        positions,
        np.sin(phases).reshape(POINT_COUNT, -1),
        np.cos(phases).reshape(POINT_COUNT, -1),
        *_compute_context_features(positions, pixel_positions[:: len(pixel_positions) // 1024 + 1]),
        *(_compute_group_features(pixel_positions, labels, sample_indices) for labels in pixel_groups.T),
    ]
    return SampledPoints(positions, group_labels, np.hstack(features, dtype=np.float32), point_indices)


def _label_groups(sketch: Sketch, pixels: NDArray[np.intp]) -> NDArray[np.int32]:
    """Return (pixel_count, 2) labels: each pixel's unbranched segment and its connected component."""
    lines = (sketch.lines > 0).view(np.uint8)
    neighbor_counts = cv2.boxFilter(lines, -1, (5, 5), normalize=False, borderType=cv2.BORDER_CONSTANT)
    unbranched_mask = (lines > 0) & (neighbor_counts <= 7)
    x, y = pixels.T
    segment_labels = cv2.connectedComponents(unbranched_mask.view(np.uint8))[1][y, x]
    if segment_labels.any():  # Junction pixels have label 0, and take the label of the nearest segment.
        is_labeled = segment_labels > 0
        _, nearest_indices = KDTree(pixels[is_labeled]).query(pixels)
        segment_labels = segment_labels[is_labeled][nearest_indices]
    component_labels = cv2.connectedComponents(lines)[1][y, x]
    return np.column_stack([segment_labels, component_labels]).astype(np.int32)


def _sample_farthest_points(positions: Vectors) -> NDArray[np.intp]:
    """Select evenly spaced indices, so that a small detail such as an eye gets a point however long the lines are."""
    x, y = positions.T.copy()
    sample_indices = np.zeros(POINT_COUNT, np.intp)
    squared_distances = np.full(len(positions), np.inf, np.float32)
    for i in range(1, POINT_COUNT):
        previous = sample_indices[i - 1]
        np.minimum(squared_distances, np.square(x - x[previous]) + np.square(y - y[previous]), out=squared_distances)
        sample_indices[i] = squared_distances.argmax()
    return sample_indices


def _compute_context_features(positions: Vectors, pixel_positions: Vectors) -> list[Vectors]:
    """Return the line orientation at three scales, and the shape context of Belongie, Malik and Puzicha."""
    offsets = (pixel_positions[:, 0] + 1j * pixel_positions[:, 1]) - (positions[:, :1] + 1j * positions[:, 1:])
    distances = abs(offsets)
    orientations = []
    for radius in _RING_RADII[:3]:
        is_near = distances < radius
        orientation = (is_near * offsets**2).sum(axis=1) / ((is_near * distances**2).sum(axis=1) + 1e-9)
        orientations.append(np.column_stack([orientation.real, orientation.imag]))

    sectors = np.rint(np.angle(offsets) * _SECTOR_COUNT / (2 * np.pi)).astype(np.intp) % _SECTOR_COUNT
    rings = np.searchsorted(_RING_RADII, distances)
    bin_count = (len(_RING_RADII) + 1) * _SECTOR_COUNT  # The extra ring collects the pixels beyond the last radius.
    bins = _SECTOR_COUNT * rings + sectors + bin_count * np.arange(POINT_COUNT)[:, np.newaxis]
    histograms = np.bincount(bins.ravel(), minlength=POINT_COUNT * bin_count).reshape(POINT_COUNT, bin_count)
    return [*orientations, 4 * np.sqrt(histograms[:, :-_SECTOR_COUNT] / len(pixel_positions))]


def _compute_group_features(
    pixel_positions: Vectors, group_labels: NDArray[np.int32], sample_indices: NDArray[np.intp]
) -> Vectors:
    """Return (POINT_COUNT, 7) statistics of each point's group: centroid offset, deviations, correlation and length."""
    sizes = np.maximum(np.bincount(group_labels), 1)
    x, y = pixel_positions.T
    mean_x, mean_y, mean_xx, mean_yy, mean_xy = (
        np.bincount(group_labels, values) / sizes for values in (x, y, x * x, y * y, x * y)
    )
    std_x, std_y = np.sqrt(np.maximum([mean_xx - mean_x * mean_x, mean_yy - mean_y * mean_y], 0))
    correlation = (mean_xy - mean_x * mean_y) / (std_x * std_y + 1e-4)
    statistics = np.column_stack(
        [
            4 * mean_x,
            4 * mean_y,
            6 * std_x,
            6 * std_y,
            correlation,
            np.sqrt(sizes / SKETCH_SIZE),
            np.log(sizes / 64) / 2,
        ]
    )
    features = statistics[group_labels[sample_indices]].astype(np.float32)
    features[:, :2] -= 4 * pixel_positions[sample_indices]
    return np.asarray(features)
