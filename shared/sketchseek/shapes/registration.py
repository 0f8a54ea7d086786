"""Rigid registration: the search for a similarity transform that satisfies a list of constraints.

Candidate rotations come from rotation-invariant features. They are ranked with a few probe points, refined with
iterative closest point (ICP), and verified at every point. The test is on the maximum distance and not the mean,
because one additional hole makes a different part. The points at which a candidate fails become the probes that rank
the remaining ones, which finds the single fitting rotation among a hundred for a keyed gear.

Lengths are in radii: the distance from a surface's centroid to its farthest vertex.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from sketchseek.shapes.proximity import FloatArray
from sketchseek.shapes.surfaces import (
    MAX_SEARCH_DISTANCE,
    DistanceField,
    RegistrationTarget,
    Surface,
    normalize_directions,
)

_MAX_INITIAL_ERROR = MAX_SEARCH_DISTANCE / 2  # The largest error of a candidate rotation before refinement.
_MAX_ATTEMPTS = 12  # The number of candidates that one search refines and verifies.
_MAX_ICP_ITERATIONS = 8
_FITTED_POINT_COUNT = 200
# The bounds on how many of the best vertex pairs become candidate rotations.
_MIN_ANCHOR_PAIRS = 256
_MAX_ANCHOR_PAIRS = 4096

_IDENTITY = np.eye(3)[None]
_AXIS_REFLECTIONS = np.array([np.diag(signs) for signs in 1 - 2 * np.eye(3)])
_AXIS_SIGN_MATRICES = np.array([np.diag(signs) for signs in product((1.0, -1.0), repeat=3)])


class Transform(NamedTuple):
    """A similarity transform from the first surface to the second. `rotation` may include a reflection."""

    rotation: FloatArray
    scale: float
    translation: FloatArray

    def map_points(self, points: FloatArray, inverse: bool = False) -> FloatArray:
        if inverse:
            return (points - self.translation) @ self.rotation / self.scale
        return points @ self.rotation.T * self.scale + self.translation


class Constraint(NamedTuple):
    """`points` (N, 3) of one surface, which the transform must map onto `target`, a part of the other surface."""

    points: FloatArray
    target: DistanceField
    is_inverse: bool = False
    """Whether `points` belong to the second surface, so that the inverse transform applies."""
    extra_tolerances: FloatArray | None = None
    """The (N,) distances that are allowed in addition to the tolerance."""

    def select_points(self, rows: slice | list[int]) -> Self:
        extra_tolerances = None if self.extra_tolerances is None else self.extra_tolerances[rows]
        return self._replace(points=self.points[rows], extra_tolerances=extra_tolerances)

    def subsample_points(self, point_count: int) -> Self:
        """Return the constraint on about `point_count` evenly strided points."""
        return self.select_points(slice(None, None, max(len(self.points) // point_count, 1)))

    def compute_errors(self, mapped_points: FloatArray, early_exit_distance: float) -> FloatArray:
        """Return the (..., N) distances from `mapped_points` (..., N, 3) to the target, minus `extra_tolerances`."""
        distances = self.target.compute_distances(mapped_points.reshape(-1, 3), early_exit_distance)
        distances = distances.reshape(mapped_points.shape[:-1])
        return distances if self.extra_tolerances is None else distances - self.extra_tolerances


class Candidates(NamedTuple):
    """(K, 3, 3) orthogonal matrices, and how a match by one of them is reported."""

    rotations: FloatArray
    is_rotated: bool
    is_mirrored: bool


def generate_candidates(first: Surface, second: Surface, tolerance: float) -> Iterator[Candidates]:
    """Yield the rotations that may map `first` to `second`, simplest first. The first is the identity."""
    yield Candidates(_IDENTITY, False, False)
    axis_alignments = second.principal_axes @ _AXIS_SIGN_MATRICES @ first.principal_axes.T
    rotations = np.concatenate([axis_alignments, _compute_anchor_rotations(first, second, tolerance)])
    is_proper = np.linalg.det(rotations) > 0
    yield Candidates(rotations[is_proper], True, False)
    yield Candidates(_AXIS_REFLECTIONS, False, True)
    yield Candidates(rotations[~is_proper], True, True)


def find_transforms(
    candidates: Candidates, constraints: Sequence[Constraint], tolerance: float, fixed_scale: float | None = None
) -> Iterator[Transform]:
    """Yield transforms that satisfy all `constraints`, from the best of `candidates`. ICP fits the first constraint."""
    rotations = candidates.rotations
    free_parameters = np.array([True] * 3 + [fixed_scale is None] + [candidates.is_rotated] * 3)
    fitted_constraint = constraints[0].subsample_points(_FITTED_POINT_COUNT)
    max_errors = np.zeros(len(rotations))
    probes = [constraint.subsample_points(4) for constraint in constraints]
    for _ in range(_MAX_ATTEMPTS):
        for probe in probes:
            viable = np.flatnonzero(max_errors < _MAX_INITIAL_ERROR)
            mapped_points = probe.points @ (rotations[viable] if probe.is_inverse else rotations[viable].swapaxes(1, 2))
            probe_errors = probe.compute_errors(mapped_points, tolerance / 4).max(axis=1)
            max_errors[viable] = np.maximum(max_errors[viable], probe_errors)
        if not (max_errors < _MAX_INITIAL_ERROR).any():
            return
        best_index = max_errors.argmin()
        max_errors[best_index] = np.inf
        transform = Transform(rotations[best_index], fixed_scale or 1.0, np.zeros(3))
        transform = _refine_transform(transform, free_parameters, fitted_constraint, tolerance)
        violation = _find_violation(transform, constraints, tolerance)
        probes = [violation] if violation else []
        if not violation:
            yield transform


def _compute_anchor_rotations(first: Surface, second: Surface, tolerance: float) -> FloatArray:
    """Return (K, 3, 3) matrices that map two anchor vertices of `first` to a congruent vertex pair of `second`.

    They cover symmetric shapes, whose principal axes are not unique. The primary anchor is the vertex farthest from
    the centroid, and the secondary anchor is the one farthest from the line through those two points. Both are
    vertices of the convex hull, so every triangulation has them.
    """
    primary = first.vertices[np.linalg.norm(first.vertices, axis=1).argmax()]
    secondary = first.vertices[np.linalg.norm(np.cross(first.vertices, primary), axis=1).argmax()]
    radii = np.linalg.norm(second.vertices, axis=1)
    secondaries, secondary_errors = _select_shell_vertices(second.vertices, radii - np.linalg.norm(secondary), 4096)
    primaries, primary_errors = _select_shell_vertices(second.vertices, radii - 1, 2**21 // max(len(secondaries), 1))

    angle_errors = np.abs(primaries @ secondaries.T - primary @ secondary)
    errors = np.maximum(angle_errors, np.maximum.outer(primary_errors, secondary_errors)).ravel()
    pair_indices = np.flatnonzero(errors < _MAX_INITIAL_ERROR)
    pair_count = int(np.clip(np.count_nonzero(errors < tolerance), _MIN_ANCHOR_PAIRS, _MAX_ANCHOR_PAIRS))
    if len(pair_indices) > pair_count:
        pair_indices = pair_indices[errors[pair_indices].argpartition(pair_count)[:pair_count]]
    rows, columns = np.unravel_index(pair_indices, (len(primaries), len(secondaries)))

    target_frames = _build_frames(primaries[rows], secondaries[columns])
    source_frame = _build_frames(primary, secondary)
    rotations = np.concatenate([target_frames, target_frames * [1, 1, -1]]) @ source_frame.T
    # A pair that is collinear with the centroid gives a singular frame.
    return np.asarray(rotations[np.abs(np.linalg.det(rotations)) > 0.999])


def _select_shell_vertices(
    vertices: FloatArray, radius_errors: FloatArray, limit: int
) -> tuple[FloatArray, FloatArray]:
    """Return the `limit` vertices with the smallest `radius_errors` within `_MAX_INITIAL_ERROR`, and their errors."""
    errors = np.abs(radius_errors)
    rows = np.flatnonzero(errors < _MAX_INITIAL_ERROR)
    rows = rows[errors[rows].argsort(kind="stable")[:limit]]
    return vertices[rows], errors[rows]


def _build_frames(primaries: FloatArray, secondaries: FloatArray) -> FloatArray:
    """Return the (..., 3, 3) orthonormal frames, with axes as columns, that pairs of (..., 3) vectors define."""
    first_axes = normalize_directions(primaries)
    normals = normalize_directions(np.cross(primaries, secondaries))
    return np.stack([first_axes, np.cross(normals, first_axes), normals], axis=-1)


def _refine_transform(
    transform: Transform, free_parameters: NDArray[np.bool_], constraint: Constraint, tolerance: float
) -> Transform:
    """Run ICP with Gauss-Newton steps in the `free_parameters` of translation (3), scale (1) and rotation (3)."""
    assert isinstance(constraint.target, RegistrationTarget)
    for _ in range(_MAX_ICP_ITERATIONS):
        mapped_points = transform.map_points(constraint.points)
        points, directions, residuals = constraint.target.compute_plane_constraints(mapped_points)
        if np.abs(residuals).max(initial=0) < tolerance / 50:
            break
        jacobian = np.column_stack([directions, (points * directions).sum(1), np.cross(points, directions)])
        # `rcond` ignores the motions that the target barely constrains, such as a cylinder's rotation about its axis.
        step = np.linalg.lstsq(jacobian * free_parameters, residuals, rcond=1e-5)[0].clip(
            -MAX_SEARCH_DISTANCE, MAX_SEARCH_DISTANCE
        )
        rotation = Rotation.from_rotvec(step[4:]).as_matrix()
        scale = 1 + step[3]
        transform = Transform(
            rotation @ transform.rotation, scale * transform.scale, scale * rotation @ transform.translation + step[:3]
        )
        if np.abs(step).max() < tolerance / 10:
            break
    return transform


def _find_violation(transform: Transform, constraints: Sequence[Constraint], tolerance: float) -> Constraint | None:
    """Return a constraint on a few points whose error exceeds `tolerance`, or None if there are none.

    Subsamples of the large constraints are tested first, because most wrong transforms fail them.
    """
    subsamples = [constraint.subsample_points(200) for constraint in constraints if len(constraint.points) > 1000]
    for constraint in (*subsamples, *constraints):
        errors = constraint.compute_errors(transform.map_points(constraint.points, constraint.is_inverse), tolerance)
        failed_rows = np.flatnonzero(errors > tolerance)
        if len(failed_rows):
            return constraint.select_points([int(errors.argmax()), *failed_rows[:: len(failed_rows) // 3 + 1]])
    return None
