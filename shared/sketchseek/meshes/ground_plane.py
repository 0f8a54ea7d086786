"""Separate a model from the ground plane or print base that it stands on."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sketchseek.meshes.mesh import Mesh, compute_bounds, iter_blocks

_MAX_BASE_THICKNESS = 0.15  # Relative to the base's width.
# A base's top surface covers more than this fraction of its bounding rectangle, and the model's footprint less.
_COVERAGE_THRESHOLD = 0.4
# A base extends beyond the model on every side by this fraction of its length. Excludes a laptop, hinged at the edge.
_MIN_BASE_MARGIN = 0.05
# A model has at least this many times the faces of a solid base. Excludes a door, which has more than its handle.
_MIN_FACE_COUNT_RATIO = 3
_MIN_MODEL_HEIGHT = 0.1  # Relative to the model's width. Excludes embossed lettering on a plate.
_HEIGHT_TOLERANCE = 1e-6  # In mesh radii. Heights that differ by less are equal.


def separate_from_base(mesh: Mesh) -> list[Mesh]:
    """Return `mesh` and, if it has a wide flat base, the model that stands on the base.

    The model comes first if it is detached from the base. It comes second if the two are one connected surface,
    because the base may then be part of the model, like the brim of a top hat.
    """
    extents = np.ptp(compute_bounds(mesh.vertices), axis=0)
    for axis in (1, 2, 0):
        for sign, base_height in _find_base_candidates(mesh, extents, axis):
            if match := _find_model_faces(mesh, extents, axis, sign, base_height):
                model_mask, is_detached = match
                model = mesh.select_faces(model_mask)
                return [model, mesh] if is_detached else [mesh, model]
    return [mesh]


def _find_model_faces(
    mesh: Mesh, extents: NDArray[np.float64], axis: int, sign: int, base_height: float
) -> tuple[NDArray[np.bool_], bool] | None:
    """Return the model's face mask and whether it is detached, or None if the surface at `base_height` is no base.

    Heights are coordinates along `axis`, multiplied by `sign`.
    """
    heights = sign * mesh.vertices[:, axis]
    a, b, c = (heights > base_height + _HEIGHT_TOLERANCE)[mesh.faces].T
    partly_above_mask = a | b | c
    fully_above_mask = a & b & c
    is_plane = base_height - heights.min() < _HEIGHT_TOLERANCE
    # A solid base counts only with +Y or +Z up. In other orientations a slab is a tabletop or a door.
    is_slab = sign > 0 and axis > 0 and partly_above_mask.sum() >= _MIN_FACE_COUNT_RATIO * (~partly_above_mask).sum()
    if not (is_plane or is_slab) or not partly_above_mask.any():
        return None

    # The footprint includes the faces' lower vertices: only a cone's apex is above its bottom, which it fully covers.
    footprint = _compute_face_bounds(mesh, partly_above_mask)
    horizontal_axes = np.arange(3) != axis
    footprint_extents = np.ptp(footprint, axis=0)[horizontal_axes]
    if (abs(footprint) > (0.5 - _MIN_BASE_MARGIN) * extents)[:, horizontal_axes].any():
        return None
    if footprint_extents.prod() > _COVERAGE_THRESHOLD * extents[horizontal_axes].prod():
        return None
    if heights.max() - base_height < _MIN_MODEL_HEIGHT * footprint_extents.max():
        return None

    low_face_indices = np.flatnonzero(~fully_above_mask)
    triangles = mesh.vertices[mesh.faces[low_face_indices]]
    outside_mask = ((triangles < footprint[0]) | (triangles > footprint[1]))[..., horizontal_axes].any(axis=(1, 2))
    coplanar_mask = (abs(sign * triangles[..., axis] - base_height) < _HEIGHT_TOLERANCE).all(axis=1)
    base_mask = np.zeros_like(partly_above_mask)
    base_mask[low_face_indices] = _find_connected_triangles(triangles, outside_mask & coplanar_mask)
    if not base_mask.any():
        return None
    return (partly_above_mask, False) if partly_above_mask[base_mask].any() else (~base_mask, True)


def _compute_face_bounds(mesh: Mesh, face_mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the bounding box (2, 3) of the faces in `face_mask`, copying only one block of them at a time."""
    index_blocks = (mesh.faces[block][face_mask[block]].ravel() for block in iter_blocks(len(face_mask)))
    block_bounds = [compute_bounds(mesh.vertices.take(indices, axis=0)) for indices in index_blocks if len(indices)]
    return compute_bounds(np.concatenate(block_bounds))


def _find_base_candidates(mesh: Mesh, extents: NDArray[np.float64], axis: int) -> Iterator[tuple[int, float]]:
    """Yield (sign, height) for each up direction along `axis` that has a wide horizontal surface near the bottom.

    The height is that of the highest such surface.
    """
    total_height = extents[axis]
    width, depth = np.delete(extents, axis)
    max_thickness = _MAX_BASE_THICKNESS * min(width, depth)
    heights = np.ascontiguousarray(mesh.vertices[:, axis])
    block_results = []
    for block in iter_blocks(len(mesh.faces)):
        a, b, c = heights.take(mesh.faces[block].T)
        horizontal_mask = (abs(a - b) < _HEIGHT_TOLERANCE) & (abs(a - c) < _HEIGHT_TOLERANCE)
        candidate_mask = horizontal_mask & (abs(a) > total_height / 2 - max_thickness)
        triangles = mesh.vertices[mesh.faces[block][candidate_mask]]
        (ux, uy), (vx, vy) = np.delete(triangles[:, 1:] - triangles[:, :1], axis, axis=2).transpose(1, 2, 0)
        block_results.append((a[candidate_mask], abs(ux * vy - uy * vx) / 2))
    face_heights, face_areas = map(np.concatenate, zip(*block_results, strict=True))
    _, bin_indices = np.unique(np.rint(face_heights / (10 * _HEIGHT_TOLERANCE)), return_inverse=True)
    wide_bin_mask = np.bincount(bin_indices, face_areas) > _COVERAGE_THRESHOLD * width * depth
    surface_heights = face_heights[wide_bin_mask[bin_indices]]
    # In a thin scene every surface is near both ends. The second term keeps the ground's underside from qualifying.
    max_height = min(max_thickness - total_height / 2, total_height / 2 - _HEIGHT_TOLERANCE)
    for sign in (1, -1):
        base_heights = sign * surface_heights[sign * surface_heights < max_height]
        if len(base_heights):
            yield sign, float(base_heights.max())


def _find_connected_triangles(triangles: NDArray[np.float32], seed_mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the mask of the `triangles` (N, 3, 3) that are connected to one in `seed_mask`.

    Connectivity is by shared edges, because vertices can coincide by chance.
    """
    # SciPy is slow to import, and most models have no base.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Adding zero converts -0.0 to 0.0, so that equal vertices have equal bytes.
    edge_starts = np.unique((triangles + np.float32(0)).view("V12"), return_inverse=True)[1].reshape(-1, 3)
    edge_ends = np.roll(edge_starts, 1, axis=1)
    edge_count = edge_starts.size
    edge_keys = np.minimum(edge_starts, edge_ends) * edge_count + np.maximum(edge_starts, edge_ends)
    _, first_indices, edge_ids = np.unique(edge_keys.ravel(), return_index=True, return_inverse=True)
    adjacency = (np.ones(edge_count, bool), (np.arange(edge_count) // 3, first_indices[edge_ids] // 3))
    _, component_labels = connected_components(coo_array(adjacency, (len(triangles),) * 2), directed=False)
    return np.isin(component_labels, component_labels[seed_mask])
