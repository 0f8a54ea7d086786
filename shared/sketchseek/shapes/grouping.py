"""Grouping copies with a number of comparisons that is linear in the number of models."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sketchseek.shapes.fingerprint import Fingerprint
from sketchseek.shapes.match import ColorSummary, Match

type CopyGroup = list[tuple[int, Match]]
"""The index of each copy of one model, with the transformation from the group's first member."""

# The largest difference in each invariant between copies. Larger values cost comparisons, but never precision.
_INVARIANT_TOLERANCES = np.array([0.015, 0.015, 0.015, 0.05, 0.03, 0.03])
_PROPORTION_TOLERANCE = 2e-3  # Likewise, for the sides of the bounding boxes of exports, relative to their diagonals.
# The most groups that one model is compared with, so that 1,000 similar name plates do not cost 1,000,000 comparisons.
_MAX_CANDIDATE_GROUPS = 8
# Color and size only order the candidates of nearly equal shape, because a copy may lack colors or be resized.
_COLOR_WEIGHT = 1e-2
_SIZE_WEIGHT = 1e-4
# In units of the tolerances. The neighbor search treats models in one grid cell as one point, which bounds its pairs.
_GRID_CELL_SIZE = 0.25


def find_candidate_families(fingerprints: Sequence[Fingerprint], only_exports: bool = False) -> list[list[int]]:
    """Return a partition of the indices into sorted lists, such that any two copies share a list."""
    if not fingerprints:
        return []
    grid_points = np.floor(_compute_points(fingerprints, only_exports) / _GRID_CELL_SIZE)
    cells, cell_indices = np.unique(grid_points, axis=0, return_inverse=True)
    pairs = KDTree(cells).query_pairs(1 / _GRID_CELL_SIZE, p=np.inf, output_type="ndarray")
    adjacency = coo_array((np.ones(len(pairs)), pairs.T), (len(cells), len(cells)))
    _, component_labels = connected_components(adjacency, directed=False)
    families: dict[int, list[int]] = {}
    for index, component_label in enumerate(component_labels[cell_indices].tolist()):
        families.setdefault(component_label, []).append(index)
    return list(families.values())


def group_copies(
    fingerprints: Sequence[Fingerprint],
    colors: Sequence[ColorSummary],
    compare: Callable[[int, int], Match | None],
    only_exports: bool = False,
) -> list[CopyGroup]:
    """Partition a family: add each model to its nearest matching group, or start a group with the identity `Match()`.

    `compare(member_index, index)` is called with a group's first member, so k copies cost about k comparisons. A
    format that stores less must not link two variants. The colored models therefore go first, and a model must also
    match the group's first member of its own format.
    """
    points = _compute_points(fingerprints, only_exports)
    sizes = np.log([np.hypot.reduce(fingerprint.extents) for fingerprint in fingerprints])
    color_features = np.array([summary.features for summary in colors])
    features = np.column_stack([points, _SIZE_WEIGHT * sizes, _COLOR_WEIGHT * color_features])
    tree = KDTree(points)
    # For each model, the first members of its nearest groups, and the distances to them. Infinity marks a free slot.
    candidate_indices = np.zeros((len(points), _MAX_CANDIDATE_GROUPS), int)
    candidate_distances = np.full((len(points), _MAX_CANDIDATE_GROUPS), np.inf)
    groups: dict[int, CopyGroup] = {}

    def is_compatible(group: CopyGroup, index: int) -> bool:
        format_name = colors[index].format_name
        peers = (member for member, _ in group if colors[member].format_name == format_name)
        peer = next(peers, None) if format_name else None
        return peer is None or peer == group[0][0] or compare(peer, index) is not None

    for index in sorted(range(len(points)), key=lambda index: not colors[index].has_colors):
        candidates = zip(candidate_distances[index].tolist(), candidate_indices[index].tolist(), strict=True)
        for distance, first_index in sorted(candidates):
            if (
                distance < np.inf
                and (match := compare(first_index, index))
                and is_compatible(groups[first_index], index)
            ):
                groups[first_index].append((index, match))
                break
        else:
            groups[index] = [(index, Match())]
            neighbors = np.array(tree.query_ball_point(points[index], 1, p=np.inf))
            distances = np.linalg.norm(features[neighbors] - features[index], axis=1)
            farthest_slots = candidate_distances[neighbors].argmax(axis=1)
            is_closer = distances < candidate_distances[neighbors, farthest_slots]
            replaced_slots = neighbors[is_closer], farthest_slots[is_closer]
            candidate_indices[replaced_slots] = index
            candidate_distances[replaced_slots] = distances[is_closer]
    return list(groups.values())


def _compute_points(fingerprints: Sequence[Fingerprint], only_exports: bool) -> NDArray[np.float64]:
    """Return one point per fingerprint, such that copies differ by at most 1 on every axis."""
    points = np.array([fingerprint.invariants for fingerprint in fingerprints]) / _INVARIANT_TOLERANCES
    if not only_exports:
        return np.asarray(points, np.float64)
    extents = np.array([fingerprint.extents for fingerprint in fingerprints])
    proportions = extents / np.linalg.norm(extents, axis=1, keepdims=True)
    face_counts = np.array([fingerprint.face_count for fingerprint in fingerprints])
    return np.column_stack([points, proportions / _PROPORTION_TOLERANCE, 2 * face_counts])
