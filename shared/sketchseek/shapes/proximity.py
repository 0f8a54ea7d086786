"""Closest-point queries on a triangle mesh. trimesh's implementation needs rtree, and loops over points in Python."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type _Vector = tuple[float, float, float]

_compile_kernel = njit(cache=True, nogil=True, error_model="numpy")
_MAX_LEAF_SIZE = 4


class TriangleTree:
    """A balanced bounding volume hierarchy over `triangles` (F, 3, 3). Node n has the children 2n and 2n + 1."""

    def __init__(self, triangles: FloatArray) -> None:
        face_order, self._boxes = _build_tree(np.ascontiguousarray(triangles))
        self._triangles = np.ascontiguousarray(triangles[face_order])
        self._face_order = np.append(face_order, -1)  # Row -1 stands for no face.

    def find_nearest(
        self, points: FloatArray, max_distance: float, early_exit_distance: float = 0.0
    ) -> tuple[FloatArray, NDArray[np.int64]]:
        """Return the (N, 3) offset from each of `points` to the surface, and the (N,) index of the nearest face.

        The index is -1 if no face is within `max_distance`. The search for a point stops at the first face within
        `early_exit_distance`, which need not be the nearest.
        """
        points = np.ascontiguousarray(points)
        offsets, rows = _query_tree(self._triangles, self._boxes, points, max_distance, early_exit_distance)
        return offsets, self._face_order[rows]

    def compute_distances(self, points: FloatArray, max_distance: float, early_exit_distance: float) -> FloatArray:
        """Return the (N,) lengths of the offsets of `find_nearest`, or `max_distance` where it finds no face."""
        offsets, face_indices = self.find_nearest(points, max_distance, early_exit_distance)
        return np.where(face_indices < 0, max_distance, np.linalg.norm(offsets, axis=1))


@_compile_kernel
def _build_tree(triangles: FloatArray) -> tuple[NDArray[np.int64], FloatArray]:
    """Return the face indices in leaf order, and each node's bounding box."""
    face_count = len(triangles)
    leaf_count = 1
    while leaf_count * _MAX_LEAF_SIZE < face_count:
        leaf_count *= 2
    face_order = np.arange(face_count)
    sort_keys = np.empty((3, face_count))  # Three times each face's centroid.
    for face in range(face_count):
        for axis in range(3):
            sort_keys[axis, face] = triangles[face, 0, axis] + triangles[face, 1, axis] + triangles[face, 2, axis]
    level_size = 1
    while level_size < leaf_count:
        for node in range(level_size):
            start = node * face_count // level_size
            stop = (node + 1) * face_count // level_size
            split_index = (2 * node + 1) * face_count // (2 * level_size) - start
            _partition_faces(sort_keys, face_order[start:stop], split_index)
        level_size *= 2

    # A box is its minimum corner followed by its negated maximum corner, so merging boxes takes only minima.
    boxes = np.full((2 * leaf_count, 6), np.inf)
    for leaf in range(leaf_count):
        box = boxes[leaf_count + leaf]
        for row in range(leaf * face_count // leaf_count, (leaf + 1) * face_count // leaf_count):
            for vertex in range(3):
                for axis in range(3):
                    coordinate = triangles[face_order[row], vertex, axis]
                    box[axis] = min(box[axis], coordinate)
                    box[axis + 3] = min(box[axis + 3], -coordinate)
    for node in range(leaf_count - 1, 0, -1):
        for side in range(6):
            boxes[node, side] = min(boxes[2 * node, side], boxes[2 * node + 1, side])
    return face_order, boxes


@_compile_kernel
def _partition_faces(sort_keys: FloatArray, faces: NDArray[np.int64], split_index: int) -> None:
    """Partition `faces` in place at `split_index`, along the axis of their largest extent, with Hoare's quickselect."""
    keys = sort_keys[0]
    max_extent = -1.0
    for axis in range(3):
        low, high = np.inf, -np.inf
        for face in faces:
            low, high = min(low, sort_keys[axis, face]), max(high, sort_keys[axis, face])
        if high - low > max_extent:
            keys = sort_keys[axis]
            max_extent = high - low
    first, last = 0, len(faces) - 1
    while first < last:
        # The pivot index is pseudorandom, because faces often come in sorted or mirrored runs.
        pivot = keys[faces[first + (first * 7919 + last * 104729) % (last - first + 1)]]
        i, j = first, last
        while i <= j:
            while keys[faces[i]] < pivot:
                i += 1
            while keys[faces[j]] > pivot:
                j -= 1
            if i <= j:
                faces[i], faces[j] = faces[j], faces[i]
                i += 1
                j -= 1
        if j < split_index:
            first = i
        if split_index < i:
            last = j


@_compile_kernel
def _query_tree(
    triangles: FloatArray, boxes: FloatArray, points: FloatArray, max_distance: float, early_exit_distance: float
) -> tuple[FloatArray, NDArray[np.int64]]:
    """Return each point's offset to the surface, and the row of `triangles` that it reaches, or -1."""
    offsets = np.zeros((len(points), 3))
    rows = np.full(len(points), -1)
    face_count = len(triangles)
    leaf_count = len(boxes) // 2
    stack = np.empty(64, np.int64)
    for index in range(len(points)):
        point = (points[index, 0], points[index, 1], points[index, 2])
        min_squared_distance = max_distance**2
        stack[0] = 1
        stack_size = 1
        while stack_size and min_squared_distance > early_exit_distance**2:
            stack_size -= 1
            node = stack[stack_size]
            if _compute_squared_box_distance(boxes, node, point) >= min_squared_distance:
                continue
            if node < leaf_count:
                left_distance = _compute_squared_box_distance(boxes, 2 * node, point)
                right_distance = _compute_squared_box_distance(boxes, 2 * node + 1, point)
                nearer_child = 2 * node + (right_distance < left_distance)
                stack[stack_size] = nearer_child ^ 1
                stack[stack_size + 1] = nearer_child
                stack_size += 2
                continue
            leaf = node - leaf_count
            for row in range(leaf * face_count // leaf_count, (leaf + 1) * face_count // leaf_count):
                offset = _compute_triangle_offset(triangles, row, point)
                squared_distance = _dot_product(offset, offset)
                if squared_distance < min_squared_distance:
                    min_squared_distance = squared_distance
                    rows[index] = row
                    offsets[index, 0], offsets[index, 1], offsets[index, 2] = offset
    return offsets, rows


@_compile_kernel
def _compute_squared_box_distance(boxes: FloatArray, node: int, point: _Vector) -> float:
    total = 0.0
    for axis in range(3):
        total += max(boxes[node, axis] - point[axis], boxes[node, axis + 3] + point[axis], 0.0) ** 2
    return total


@_compile_kernel
def _compute_triangle_offset(triangles: FloatArray, row: int, point: _Vector) -> _Vector:
    """Return the vector from `point` to the closest point of `triangles[row]`."""
    a = _subtract_vectors((triangles[row, 0, 0], triangles[row, 0, 1], triangles[row, 0, 2]), point)
    b = _subtract_vectors((triangles[row, 1, 0], triangles[row, 1, 1], triangles[row, 1, 2]), point)
    c = _subtract_vectors((triangles[row, 2, 0], triangles[row, 2, 1], triangles[row, 2, 2]), point)
    normal = _cross_product(_subtract_vectors(b, a), _subtract_vectors(c, a))
    squared_norm = _dot_product(normal, normal)
    if squared_norm > 1e-30:
        # The point projects into the triangle if none of its barycentric coordinates is negative.
        min_coordinate = min(
            _dot_product(_cross_product(a, b), normal),
            _dot_product(_cross_product(b, c), normal),
            _dot_product(_cross_product(c, a), normal),
        )
        if min_coordinate >= 0:
            height = _dot_product(a, normal) / squared_norm
            return normal[0] * height, normal[1] * height, normal[2] * height
    shortest_offset = a
    for offset in (_compute_edge_offset(a, b), _compute_edge_offset(b, c), _compute_edge_offset(c, a)):
        if _dot_product(offset, offset) < _dot_product(shortest_offset, shortest_offset):
            shortest_offset = offset
    return shortest_offset


@_compile_kernel
def _compute_edge_offset(a: _Vector, b: _Vector) -> _Vector:
    """Return the point of the segment from `a` to `b` that is closest to the origin."""
    edge = _subtract_vectors(b, a)
    t = min(max(-_dot_product(a, edge) / (_dot_product(edge, edge) + 1e-300), 0.0), 1.0)
    return a[0] + t * edge[0], a[1] + t * edge[1], a[2] + t * edge[2]


@_compile_kernel
def _subtract_vectors(a: _Vector, b: _Vector) -> _Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@_compile_kernel
def _dot_product(a: _Vector, b: _Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_compile_kernel
def _cross_product(a: _Vector, b: _Vector) -> _Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
