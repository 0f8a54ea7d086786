"""Orthographic cameras, and projections that fit a mesh to an image."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sketchseek.meshes.mesh import Mesh


class Projection(NamedTuple):
    """A mesh in image axes: x to the right, y down and z away from the viewer, all in pixels."""

    camera: NDArray[np.float64]
    """Shape (3, 3). The rows are the image axes in mesh coordinates."""
    size: int
    """The side length of the square image."""
    scale: float
    """Pixels per mesh unit."""
    origin: tuple[float, float]
    """The image position of the mesh's origin."""
    points: NDArray[np.float32]
    """Shape (V, 3), the projected vertices: `scale * camera @ vertex + origin`."""


def make_orbit_camera(azimuth: float, elevation: float) -> NDArray[np.float64]:
    """Return the camera (3, 3) that views a Y-up model from these angles, in degrees. At (0, 0) it is on +Z."""
    theta, phi = np.radians([azimuth, elevation])
    forward = -np.array([np.sin(theta) * np.cos(phi), np.sin(phi), np.cos(theta) * np.cos(phi)])
    right = np.array([np.cos(theta), 0, -np.sin(theta)])
    return np.array([right, np.cross(forward, right), forward])


@cache
def make_uniform_cameras(camera_count: int) -> list[NDArray[np.float64]]:
    """Return cameras on the vertices of a subdivided icosahedron. `camera_count` is 12, 42, 162 or 642."""
    from trimesh.creation import icosphere  # Slow to import, and the default search method does not need it.

    subdivision_count = round(math.log((camera_count - 2) / 10, 4))
    x, y, z = icosphere(subdivision_count).vertices.T
    return [make_orbit_camera(*angles) for angles in np.degrees([np.arctan2(x, z), np.arcsin(y.clip(-1, 1))]).T]


def project_mesh(mesh: Mesh, camera: NDArray[np.float64], size: int, fill: float) -> Projection:
    """Center `mesh` in a square image of `size` pixels, with its longer side spanning the fraction `fill` of it."""
    points, scale, origin_x, origin_y = _project_vertices(mesh.vertices, camera.astype(np.float32), size, fill)
    return Projection(camera, size, scale, (origin_x, origin_y), points)


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _project_vertices(
    vertices: NDArray[np.float32], camera: NDArray[np.float32], size: int, fill: float
) -> tuple[NDArray[np.float32], float, float, float]:
    # With flat arrays and the camera in registers, the compiler vectorizes both loops.
    coordinates = vertices.ravel()
    points = np.empty(vertices.size, np.float32)
    xx, xy, xz, yx, yy, yz, zx, zy, zz = camera.ravel()
    left = top = np.float32(2)
    right = bottom = -left
    for i in range(len(vertices)):
        x = xx * coordinates[3 * i] + xy * coordinates[3 * i + 1] + xz * coordinates[3 * i + 2]
        y = yx * coordinates[3 * i] + yy * coordinates[3 * i + 1] + yz * coordinates[3 * i + 2]
        left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
    scale = np.float32(size * fill / max(float(right - left), float(bottom - top), 1e-3))
    origin_x = np.float32((size - scale * (left + right)) / 2)
    origin_y = np.float32((size - scale * (top + bottom)) / 2)
    for i in range(len(vertices)):
        x, y, z = scale * coordinates[3 * i], scale * coordinates[3 * i + 1], scale * coordinates[3 * i + 2]
        points[3 * i] = xx * x + xy * y + xz * z + origin_x
        points[3 * i + 1] = yx * x + yy * y + yz * z + origin_y
        points[3 * i + 2] = zx * x + zy * y + zz * z
    return points.reshape(-1, 3), float(scale), float(origin_x), float(origin_y)
