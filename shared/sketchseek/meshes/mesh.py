"""A validated, normalized triangle mesh."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sketchseek.core.errors import InputError
from sketchseek.meshes.outliers import find_outlier_faces

_BLOCK_ROW_COUNT = 1 << 15
_MAX_RADIUS = 1e100  # The areas and volumes of a larger mesh would overflow.
# In radii of the rest of the model. An isolated vertex that is nearer than this may be the tip of an antenna.
MIN_OUTLIER_DISTANCE = 20


@dataclass(frozen=True)
class Mesh:
    """Triangles, centered on their bounding box and scaled to fit the unit ball. Winding order is arbitrary."""

    vertices: NDArray[np.float32]
    """Shape (V, 3). Every vertex is used by a face."""
    faces: NDArray[np.int32]
    """Shape (F, 3), indices into `vertices`."""
    radius: float = 1.0
    """Half the diagonal of the bounding box, in the file's units. `vertices` has been divided by it."""

    @property
    def extents(self) -> tuple[float, float, float]:
        """The side lengths of the bounding box, in the file's units."""
        x, y, z = (np.ptp(compute_bounds(self.vertices), axis=0) * self.radius).tolist()
        return x, y, z

    @classmethod
    def from_arrays(cls, vertices: ArrayLike, faces: ArrayLike) -> Self:
        """Drop unused vertices and faces with a non-finite or outlier vertex, then center and scale the rest.

        The arguments are not modified. Raise `InputError` if no usable geometry remains.
        """
        input_vertices = np.asarray(vertices).reshape(-1, 3)
        indices = np.asarray(faces).reshape(-1, 3)
        if not len(indices):
            raise InputError("the file has no faces")
        check_vertex_indices(indices, len(input_vertices))
        points: NDArray[Any] = input_vertices
        if points.dtype != np.float32:  # A float64 copy of a large scan would dominate peak memory.
            points = points.astype(np.float64, copy=False)
        points, indices = drop_unused_vertices(points, indices.astype(np.int32, order="C", copy=False))
        bounds = compute_bounds(points)
        if not np.isfinite(bounds).all():
            indices = indices[np.isfinite(points).all(axis=1)[indices].all(axis=1)]
            if not len(indices):
                raise InputError("the file's coordinates are not finite numbers")
            points, indices = drop_unused_vertices(points, indices)
            bounds = compute_bounds(points)
        outlier_mask = find_outlier_faces(points, indices, bounds, MIN_OUTLIER_DISTANCE)
        if outlier_mask is not None:
            points, indices = drop_unused_vertices(points, _select_rows(indices, ~outlier_mask))
            bounds = compute_bounds(points)

        minimum = bounds[0]
        half_extents = bounds[1] / 2 - bounds[0] / 2
        radius = math.hypot(*half_extents)
        if radius < 1 / _MAX_RADIUS:
            raise InputError("the file has no extent: all vertices are at one point")
        if radius > _MAX_RADIUS:
            raise InputError(f"the file's coordinates are too large: the radius {radius:.3g} exceeds {_MAX_RADIUS:g}")
        # If `points` is already a float32 copy, it is scaled in place.
        is_reusable = points.dtype == np.float32 and not np.may_share_memory(points, input_vertices)
        normalized = points if is_reusable else np.empty(points.shape, np.float32)
        for block in iter_blocks(len(points)):
            for axis in range(3):
                normalized[block, axis] = (points[block, axis] - minimum[axis] - half_extents[axis]) / radius
        return cls(normalized, indices, radius)

    def select_faces(self, keep_mask: NDArray[np.bool_]) -> Self:
        """Return the normalized mesh of the faces in `keep_mask`. Its `radius` is in the file's units."""
        submesh = self.from_arrays(self.vertices, _select_rows(self.faces, keep_mask))
        return replace(submesh, radius=submesh.radius * self.radius)


def check_vertex_indices(vertex_indices: NDArray[Any], vertex_count: int) -> None:
    """Raise `InputError` unless all `vertex_indices` are in `range(vertex_count)`."""
    if vertex_indices.size and not (vertex_indices.min() >= 0 and vertex_indices.max() < vertex_count):
        raise InputError(f"a face references a vertex that does not exist: the vertex count is {vertex_count:,}")


def iter_blocks(row_count: int) -> Iterator[slice]:
    """Split `row_count` rows into slices whose temporary arrays fit in the CPU cache."""
    return (slice(start, start + _BLOCK_ROW_COUNT) for start in range(0, row_count, _BLOCK_ROW_COUNT))


def compute_bounds(points: NDArray[Any]) -> NDArray[np.float64]:
    """Return the minimum and maximum of each coordinate of `points` (N, 3), with shape (2, 3)."""
    transposed_blocks = (points[block].T.copy() for block in iter_blocks(len(points)))
    with np.errstate(invalid="ignore"):
        block_extrema = np.array(
            [extremum for block in transposed_blocks for extremum in (block.min(axis=1), block.max(axis=1))], np.float64
        )
    return np.array([block_extrema.min(axis=0), block_extrema.max(axis=0)])


def drop_unused_vertices(points: NDArray[Any], faces: NDArray[np.int32]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    used_mask = np.zeros(len(points), bool)
    used_mask[faces] = True
    if used_mask.all():
        return points, faces
    faces = (np.cumsum(used_mask, dtype=np.int32) - 1)[faces]
    return _select_rows(points, used_mask), faces


def _select_rows(array: NDArray[Any], keep_mask: NDArray[np.bool_]) -> NDArray[Any]:
    """Return `array[keep_mask]` for an (N, 3) array, without NumPy's temporary index of eight bytes per row."""
    rows = np.ascontiguousarray(array).view(f"V{3 * array.itemsize}")[:, 0]
    return rows[keep_mask].view(array.dtype).reshape(-1, 3)
