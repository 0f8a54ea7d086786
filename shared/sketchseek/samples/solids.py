"""Closed triangle mesh primitives, from which the sample models are built.

Y is up. Elongated objects (vehicles, animals, rifles) point along +X, and upright objects face +Z. Angles are in
degrees. Adjacent solids overlap: there are no Boolean operations.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import trimesh
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import Akima1DInterpolator

type Array = NDArray[np.floating[Any]]
type Parts = dict[str, trimesh.Trimesh]  # A model, as one mesh per part name.

X, Y, Z = 0, 1, 2


@dataclass(frozen=True)
class Solid:
    """A mesh as plain arrays. A model has dozens of solids, and a `Trimesh` is slow to create and transform."""

    vertices: Array
    faces: NDArray[np.int64]

    def translate_by(self, offset: ArrayLike) -> Solid:
        return Solid(self.vertices + np.asarray(offset, float), self.faces)

    def scale_by(self, factors: ArrayLike) -> Solid:
        """Scale about the origin by one factor or by one per axis. A reflection reverses the winding order."""
        scale = np.ones(3) * np.asarray(factors, float)
        return Solid(self.vertices * scale, self.faces if scale.prod() > 0 else self.faces[:, ::-1])

    def rotate_about(self, axis: int, angle: float) -> Solid:
        """Rotate by `angle` degrees about a coordinate axis, by the right-hand rule."""
        cos, sin = compute_direction(angle)[:2]
        rotation = np.roll([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], axis, axis=(0, 1))
        return Solid(self.vertices @ rotation.T, self.faces)

    def add_mirror(self, axis: int) -> Solid:
        """Return this solid joined with its reflection along `axis`."""
        return join_solids([self, self.scale_by(1 - 2 * np.eye(3)[axis])])

    def repeat_about(self, copy_count: int, axis: int = Y) -> Solid:
        """Return `copy_count` copies, rotated evenly about `axis`."""
        return join_solids(self.rotate_about(axis, 360 * index / copy_count) for index in range(copy_count))


def join_solids(solids: Iterable[Solid]) -> Solid:
    """Concatenate the vertices and faces of `solids`."""
    vertices = []
    faces = []
    vertex_offset = 0
    for solid in solids:
        vertices.append(solid.vertices)
        faces.append(solid.faces + vertex_offset)
        vertex_offset += len(solid.vertices)
    return Solid(np.concatenate(vertices), np.concatenate(faces))


def assemble_parts(parts: dict[str, list[Solid]]) -> Parts:
    """Join each named part's solids, drop the empty parts, and translate the model so that its minimum y is 0.

    The part names are data: they are written to the sample files, and are the part model's labels.
    """
    joined = {name: join_solids(solids) for name, solids in parts.items() if solids}
    min_y = min(solid.vertices[:, Y].min() for solid in joined.values())
    return {
        name: trimesh.Trimesh(solid.vertices - np.array([0, min_y, 0]), solid.faces, process=False)
        for name, solid in joined.items()
    }


def compute_direction(angle: float) -> Array:
    """Return the (3,) unit vector at `angle` degrees from +X toward +Y."""
    return np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle)), 0])


def sample_arc(point_count: int, start: float = 0, stop: float | None = None) -> Array:
    """Return (point_count, 2) points on the unit circle from `start` to `stop` inclusive, by default a full turn."""
    angles = np.radians(
        np.linspace(start, start + 360 if stop is None else stop, point_count, endpoint=stop is not None)
    )
    return np.column_stack([np.cos(angles), np.sin(angles)])


def sample_spline(control_points: ArrayLike, step_count: int = 3) -> Array:
    """Interpolate (n, d) `control_points` with `step_count` segments between consecutive points.

    The modified Akima interpolant barely overshoots, so a small radius next to a large one stays positive.
    """
    knots = np.asarray(control_points, float)
    interpolator = Akima1DInterpolator(np.arange(len(knots)), knots, method="makima")
    return np.asarray(interpolator(np.linspace(0, len(knots) - 1, (len(knots) - 1) * step_count + 1)), float)


def skin_rings(rings: ArrayLike, is_closed: bool = False) -> Solid:
    """Triangulate (n, m, 3) `rings` with outward winding. The ends are capped, or connected if `is_closed`."""
    ring_points = np.asarray(rings, float)
    vertices = ring_points.reshape(-1, 3)
    indices = np.arange(len(vertices)).reshape(ring_points.shape[:2])
    if is_closed:
        indices = np.vstack([indices, indices[0]])
    else:
        # A cap is one more band of triangles, to a degenerate ring of one vertex.
        indices = np.pad(indices, ((1, 1), (0, 0)), constant_values=((len(vertices), len(vertices) + 1), (0, 0)))
        vertices = np.vstack([vertices, ring_points[0].mean(0), ring_points[-1].mean(0)])
    next_indices = np.roll(indices, -1, axis=1)
    lower_faces = np.stack([indices[:-1], next_indices[:-1], next_indices[1:]], -1)
    upper_faces = np.stack([indices[:-1], next_indices[1:], indices[1:]], -1)
    faces = np.concatenate([lower_faces, upper_faces] if is_closed else [lower_faces[1:], upper_faces[:-1]]).reshape(
        -1, 3
    )
    is_outward = np.linalg.det(vertices[faces]).sum() > 0
    return Solid(vertices, faces if is_outward else faces[:, ::-1])


def revolve_profile(profile: ArrayLike, side_count: int = 24, is_closed: bool = False) -> Solid:
    """Revolve the (radius, y) rows of `profile` about the Y axis."""
    radius, y = np.asarray(profile, float).T[:, :, None]
    cos, sin = sample_arc(side_count, 180 / side_count).T
    return skin_rings(np.stack(np.broadcast_arrays(radius * cos, y, radius * sin), -1), is_closed)


def make_torus(radius: float, tube_radius: float, side_count: int = 32) -> Solid:
    """Return a torus about the Y axis, with major radius `radius` and minor radius `tube_radius`."""
    return revolve_profile(sample_arc(8) * tube_radius + (radius, 0), side_count, is_closed=True)


def make_ellipsoid(radii: ArrayLike, center: ArrayLike = (0, 0, 0), side_count: int = 10) -> Solid:
    """Return an axis-aligned ellipsoid, or a sphere if `radii` is a scalar."""
    return revolve_profile(sample_arc(side_count // 2 + 2, -80, 80), side_count).scale_by(radii).translate_by(center)


def make_tube(path: ArrayLike, radii: ArrayLike, side_count: int = 10, step_count: int = 3) -> Solid:
    """Return a round-capped tube along a spline through the (n, 3) `path`. `radii` is a scalar or one per point."""
    points = np.asarray(path, float)
    rows = np.column_stack([points, np.ones(len(points)) * np.asarray(radii, float)])
    centers, radius = np.hsplit(sample_spline(rows, step_count) if step_count > 1 else rows, [3])
    tangents = _normalize_vectors(np.gradient(centers, axis=0))
    # The paths are nearly planar, so a frame based on the plane's normal does not twist.
    normal = np.linalg.eigh(tangents.T @ tangents).eigenvectors[:, 0]
    binormals = _normalize_vectors(np.cross(tangents, normal))
    ring_offsets = sample_arc(side_count) @ np.stack([binormals, np.cross(tangents, binormals)], 1) * radius[:, None]
    # Scale the resolution of the caps with `side_count`.
    cap_profile = sample_arc(1 + max(side_count // 4, 1), 0, 70)[1:]
    start_cap = [
        centers[0] + radial * ring_offsets[0] - axial * radius[0] * tangents[0] for radial, axial in cap_profile[::-1]
    ]
    end_cap = [
        centers[-1] + radial * ring_offsets[-1] + axial * radius[-1] * tangents[-1] for radial, axial in cap_profile
    ]
    return skin_rings([*start_cap, *(centers[:, None] + ring_offsets), *end_cap])


def make_rod(start: ArrayLike, end: ArrayLike, radii: ArrayLike, side_count: int = 10) -> Solid:
    """Return a straight tube. `radii` is a scalar or one per end."""
    return make_tube(np.array([start, end], float), radii, side_count, step_count=1)


def loft_sections(sections: ArrayLike, exponent: float = 2, side_count: int = 20) -> Solid:
    """Return the surface through `sections`, whose rows are (x, bottom, top, half width).

    Each section is a superellipse: an `exponent` of 2 gives an ellipse, and 8 nearly a rectangle.
    """
    x, bottom, top, half_width = np.asarray(sections, float).T[:, :, None]
    circle = sample_arc(side_count, 180 / side_count)
    unit_z, unit_y = (np.sign(circle) * np.abs(circle) ** (2 / exponent)).T
    return skin_rings(
        np.stack(np.broadcast_arrays(x, (top + bottom + unit_y * (top - bottom)) / 2, unit_z * half_width), -1)
    )


def make_box(size: ArrayLike, center: ArrayLike = (0, 0, 0), rounding: float = 0.2) -> Solid:
    """Return a box with rounded edges. `rounding` is their radius, as a fraction of the smallest extent."""
    extents = np.asarray(size, float)
    radius = rounding * extents.min()
    inner_half_extents = extents / 2 - radius
    directions = np.concatenate([sample_arc(3, start, start + 90) for start in range(0, 360, 90)])
    corners = np.repeat([(1, 1), (-1, 1), (-1, -1), (1, -1)], 3, axis=0) * inner_half_extents[[X, Z]]
    rings = [
        np.insert(corners + radius * radial * directions, Y, sign * (inner_half_extents[Y] + radius * axial), axis=1)
        for sign in (-1, 1)
        for radial, axial in sample_arc(3, 0, 80)[::sign]
    ]
    return skin_rings(rings).translate_by(center)


def _normalize_vectors(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
