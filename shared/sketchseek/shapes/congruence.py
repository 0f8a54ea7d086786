"""The definition of a copy, for both the duplicate report and the collapsing of search results.

Two meshes are copies if a similarity transform maps one surface onto the other to within the precision of the files,
with the same colors. No tolerance is a fraction of a model's size: a shaft of 7.90 is not one of 8.00, however long.

Lengths are in radii: the distance from a surface's centroid to its farthest vertex.
"""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from itertools import islice

import numpy as np

from sketchseek.meshes.detailed_mesh import DetailedMesh
from sketchseek.shapes.colors import ColorComparison
from sketchseek.shapes.curvature import CurvedSurface
from sketchseek.shapes.match import Match
from sketchseek.shapes.registration import Candidates, Constraint, Transform, find_transforms, generate_candidates
from sketchseek.shapes.surfaces import Surface

# From the error of a coordinate to that of a point (the diagonal of a cube), plus a quarter for the fitted transform.
_ERROR_FACTOR = 1.25 * 3**0.5
_MAX_TOLERANCE = 5e-3  # Files that are less precise than this cannot be shown to be copies by their rounding.
# A step that exceeds both of these may be the grid on which a part was designed: in the file's units, and in radii.
_MAX_FINE_STEP = 2e-6
_MAX_FINE_RELATIVE_STEP = 2e-5
# How far flipping a quad's diagonal may move a face: in the face's inradii, which is a fold of about 35 degrees. The
# limit in radii keeps that below `MAX_SEARCH_DISTANCE`.
_MAX_QUAD_BEND_INRADII = 0.5
_MAX_QUAD_BEND = 0.02
_METER = 1000  # In millimeters.


class _MatchLevel(Enum):
    """What is identical in two aligned meshes."""

    TRIANGLES = auto()
    VERTICES = auto()  # The polygons are split along other diagonals.
    SURFACE = auto()
    CURVED_SURFACE = auto()  # The smooth solid that two different tessellations approximate.

    @property
    def has_same_vertices(self) -> bool:
        return self in (_MatchLevel.TRIANGLES, _MatchLevel.VERTICES)


def compare_meshes(first: DetailedMesh, second: DetailedMesh, only_exports: bool = False) -> Match | None:
    """Return the simplest transformation from `first` to `second`, or None if they are not copies.

    With `only_exports`, they must also have the same size, orientation and vertices.
    """
    has_other_settings = first.settings and second.settings and first.settings != second.settings
    if first.attachments != second.attachments or (has_other_settings and first.format_name == second.format_name):
        return None
    colors = ColorComparison(first, second)
    return _Comparison(first, second, colors).find_match(only_exports) if colors.is_possible else None


class _Comparison:
    def __init__(self, first: DetailedMesh, second: DetailedMesh, colors: ColorComparison) -> None:
        self._colors = colors
        self._first, self._second = Surface(first), Surface(second)
        self._tolerance = _compute_tolerance(first, self._first.radius, second, self._second.radius)
        self._radius_ratio = _convert_size_ratio(self._second.radius / self._first.radius, first, second)

    def find_match(self, only_exports: bool) -> Match | None:
        all_candidates = generate_candidates(self._first, self._second, self._tolerance)
        for candidates in islice(all_candidates, 1 if only_exports else None):
            for level, constraints in self._generate_constraints(only_exports):
                if match := self._find_match_at_level(candidates, level, constraints):
                    return None if only_exports and match.scale != 1 else match
        return None

    def _find_match_at_level(
        self, candidates: Candidates, level: _MatchLevel, constraints: list[Constraint]
    ) -> Match | None:
        # A fitted scale would absorb a part of the chord error, and with it a real difference in size.
        fixed_scale = 1 / self._radius_ratio if level is _MatchLevel.CURVED_SURFACE else None
        for transform in find_transforms(candidates, constraints, self._tolerance, fixed_scale):
            scale = float(transform.scale * self._radius_ratio)
            if abs(scale - 1) <= self._tolerance:
                scale = 1.0
            elif not self._is_evidently_uniform(scale):
                return None
            if level is _MatchLevel.SURFACE and self._has_unmatched_hole(transform):
                continue
            if self._colors.is_match(self._first, self._second, transform, self._tolerance, level.has_same_vertices):
                return Match(scale, candidates.is_rotated, candidates.is_mirrored, level is not _MatchLevel.TRIANGLES)
        return None

    def _generate_constraints(self, only_same_vertices: bool) -> Iterator[tuple[_MatchLevel, list[Constraint]]]:
        """Yield each possible match level with the constraints that verify it, cheapest first."""
        first, second = self._first, self._second
        directions = (first, second, False), (second, first, True)
        has_same_face_count = len(first.faces) == len(second.faces)
        if has_same_face_count:
            vertices = [Constraint(a.vertices, b.vertex_cloud, is_inverse) for a, b, is_inverse in directions]
            if self._has_same_moments:
                centroids = [Constraint(a.centroids, b.centroid_cloud, is_inverse) for a, b, is_inverse in directions]
                yield _MatchLevel.TRIANGLES, vertices + centroids
            # Splitting a non-planar quad along its other diagonal moves the surface, but no vertex.
            bends = [
                Constraint(a.centroids, b, is_inverse, (_MAX_QUAD_BEND_INRADII * a.inradii).clip(max=_MAX_QUAD_BEND))
                for a, b, is_inverse in directions
            ]
            yield _MatchLevel.VERTICES, vertices + bends
        if only_same_vertices:
            return
        if self._has_same_moments:
            samples = [Constraint(a.sample_points, b, is_inverse) for a, b, is_inverse in directions]
            yield (
                _MatchLevel.SURFACE,
                samples + [Constraint(a.vertices, b, is_inverse) for a, b, is_inverse in directions],
            )
        if not has_same_face_count and self._curved_constraints:
            yield _MatchLevel.CURVED_SURFACE, self._curved_constraints

    @cached_property
    def _has_same_moments(self) -> bool:
        """Whether the areas and principal variances permit the surfaces to coincide, which spares most searches."""
        first, second = self._first, self._second
        # Moving the vertices of a face changes its area by at most the distance times half its perimeter.
        relative_error = self._tolerance * (
            8 + first.perimeters.sum() / first.area + second.perimeters.sum() / second.area
        )
        differences = abs(first.area / second.area - 1), *abs(first.principal_variances - second.principal_variances)
        return bool(max(differences) <= relative_error)

    @cached_property
    def _curved_constraints(self) -> list[Constraint]:
        """Empty if the meshes cannot be tessellations of one curved solid."""
        euler_characteristic = self._first.euler_characteristic
        if euler_characteristic is None or euler_characteristic != self._second.euler_characteristic:
            return []
        first, second = CurvedSurface(self._first), CurvedSurface(self._second)
        max_chord_error = first.max_chord_error + second.max_chord_error
        if max_chord_error <= self._tolerance or abs(self._radius_ratio - 1) > 2 * max_chord_error:
            return []
        pairs = zip(first.create_constraints(second, False), second.create_constraints(first, True), strict=True)
        return [constraint for pair in pairs for constraint in pair if len(constraint.points)]

    def _is_evidently_uniform(self, scale: float) -> bool:
        """Return whether `scale` changes the thinnest direction measurably. If not, a rail may only be longer."""
        extents = np.ptp(self._first.vertices @ self._first.principal_axes, axis=0)
        # Across a planar mesh there is only rounding.
        min_extent = extents[extents > 4 * self._tolerance].min(initial=2)
        return bool((1 - min(scale, 1 / scale)) * min_extent > 2 * self._tolerance)

    def _has_unmatched_hole(self, transform: Transform) -> bool:
        """Return whether one surface extends past a boundary edge of the other. Sample points can miss a small hole."""
        for surface, other, is_inverse in ((self._first, self._second, False), (self._second, self._first, True)):
            points, face_indices = other.find_closest_points(transform.map_points(surface.boundary_probes, is_inverse))
            points_beyond_boundary = transform.map_points(points[face_indices >= 0], not is_inverse)
            if (surface.compute_distances(points_beyond_boundary, self._tolerance) > self._tolerance).any():
                return True
        return False


def _convert_size_ratio(ratio: float, first: DetailedMesh, second: DetailedMesh) -> float:
    """Convert the `ratio` of a length in `second` to one in `first` from the files' units to real units.

    A format without a unit is taken to have that of the other file. Modeling tools also export it in meters beside an
    FBX in centimeters, so meters are assumed if that gives the same size, except beside a part in millimeters.
    """
    unit_ratio = (second.unit_millimeters or _METER) / (first.unit_millimeters or _METER)
    if first.unit_millimeters and second.unit_millimeters:
        return ratio * unit_ratio
    is_in_meters = 1 not in (first.unit_millimeters, second.unit_millimeters) and abs(ratio * unit_ratio - 1) < 0.1
    return ratio * unit_ratio if is_in_meters else ratio


def _compute_tolerance(first: DetailedMesh, first_radius: float, second: DetailedMesh, second_radius: float) -> float:
    """Return the largest distance, in radii, that the precision of the two files can explain."""
    error = first.float_error / first_radius + second.float_error / second_radius
    # Copies that were rounded to one coarse grid have the same coordinates, so one step of it is a real difference.
    is_coarse = first.rounding_step > max(_MAX_FINE_STEP, _MAX_FINE_RELATIVE_STEP * first_radius)
    if not (is_coarse and np.isclose(first.rounding_step, second.rounding_step, rtol=0.05, atol=0)):
        error += (first.rounding_step / first_radius + second.rounding_step / second_radius) / 2
    return min(_ERROR_FACTOR * error, _MAX_TOLERANCE)
