"""Detect outlier vertices from exporters and scanners, which would shrink a model to a dot in its views."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Outliers may belong to this fraction of the faces or, in a small mesh, to this many: a vertex has about six faces.
_MAX_OUTLIER_FACE_FRACTION = 0.05
_MAX_OUTLIER_FACE_COUNT = 12
# In radii. With a gap this large the model covers less than a pixel, so any minority of faces beyond it is an outlier.
_MIN_EXTREME_DISTANCE = 2000
_MAX_MINORITY_FRACTION = 0.25
_SAMPLE_FACE_COUNT = 1024


def find_outlier_faces(
    points: NDArray[Any], faces: NDArray[np.int32], bounds: NDArray[np.float64], min_distance_ratio: float
) -> NDArray[np.bool_] | None:
    """Return the mask (F,) of the faces that have an outlier vertex, or None if there are none.

    Outliers lie beyond an empty shell, more than `min_distance_ratio` times as far from the median vertex as all other
    vertices, by Chebyshev distance. `bounds` (2, 3) is the bounding box of `points` (V, 3).
    """
    with np.errstate(all="ignore"):
        sample = points[faces[:: len(faces) // _SAMPLE_FACE_COUNT + 1]]
        median = np.sort(sample.reshape(-1, 3), axis=0)[3 * len(sample) // 2]
        sample_distances = np.sort(abs(sample - median).max(axis=(1, 2)))
        core_radius = sample_distances[int((1 - _MAX_MINORITY_FRACTION) * (len(sample) - 1))]
        if not 0 < min_distance_ratio * core_radius < abs(bounds - median).max():
            return None
        distances = abs(points[:, 0] - median[0])
        for axis in (1, 2):
            np.maximum(distances, abs(points[:, axis] - median[axis]), out=distances)
        outer_distances = np.sort(distances[distances >= core_radius])
        for gap_index in np.flatnonzero(outer_distances[1:] > min_distance_ratio * outer_distances[:-1]):
            inner_radius = outer_distances[gap_index]
            far_vertex_mask = (distances > inner_radius)[faces]
            outlier_mask = np.asarray(far_vertex_mask[:, 0] | far_vertex_mask[:, 1] | far_vertex_mask[:, 2])
            is_sparse = outlier_mask.sum() <= max(_MAX_OUTLIER_FACE_FRACTION * len(faces), _MAX_OUTLIER_FACE_COUNT)
            is_extreme = outer_distances[gap_index + 1] > _MIN_EXTREME_DISTANCE * inner_radius
            if is_extreme or (
                is_sparse and _is_noise(points[faces[outlier_mask]], far_vertex_mask[outlier_mask], inner_radius)
            ):
                return outlier_mask
    return None


def _is_noise(triangles: NDArray[Any], far_vertex_mask: NDArray[np.bool_], model_radius: float) -> bool:
    """Return whether `triangles` (N, 3, 3) are spikes, or small faces too few to form a solid.

    A rod, a ground plane and a separate component are not noise.
    """
    far_triangles = triangles[far_vertex_mask.sum(axis=1) > 1]
    return len(far_triangles) < 4 and bool((np.ptp(far_triangles, axis=1) < 2 * model_radius).all())
