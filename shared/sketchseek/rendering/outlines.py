"""Line drawings of a model from evenly distributed viewpoints, for outline matching."""

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sketchseek.core.stage_configs import VIEW_CONFIG
from sketchseek.features.outlines import OUTLINE_SIZE, normalize_frame
from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.simplify import simplify_mesh
from sketchseek.rendering.projection import make_orbit_camera, project_mesh
from sketchseek.rendering.rasterizer import rasterize_faces

# Second differences of depth, in pixels. A crease is drawn in gray, and a depth discontinuity at full intensity.
_CREASE_THRESHOLD = 0.5
_DISCONTINUITY_THRESHOLD = 2.5
_MAX_UNSIMPLIFIED_FACES = 30_000
_RENDER_SIZE = 2 * OUTLINE_SIZE
_FILL = 0.94


def render_outline_views(mesh: Mesh) -> list[NDArray[np.uint8]]:
    """Return `VIEW_CONFIG.outline_view_count` line drawings of `mesh`, each processed by `normalize_frame`."""
    if len(mesh.faces) > _MAX_UNSIMPLIFIED_FACES:
        mesh = simplify_mesh(mesh, _RENDER_SIZE)
    return [normalize_frame(render_outline_view(mesh, camera))[0] for camera in _make_spiral_cameras()]


def render_outline_view(mesh: Mesh, camera: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Draw the contours and creases of `mesh` on black, at twice `OUTLINE_SIZE`."""
    points = project_mesh(mesh, camera, _RENDER_SIZE, _FILL).points
    depth, _ = rasterize_faces(points, mesh.faces, _RENDER_SIZE)
    return _draw_depth_edges(depth)


@cache
def _make_spiral_cameras() -> list[NDArray[np.float64]]:
    """A Fibonacci spiral distributes any number of cameras evenly over the sphere."""
    steps = np.arange(VIEW_CONFIG.outline_view_count) + 0.5
    azimuths = steps * 180 * (3 - 5**0.5)
    elevations = np.degrees(np.arcsin(1 - 2 * steps / len(steps)))
    return list(map(make_orbit_camera, azimuths, elevations, strict=True))


@njit(cache=True, nogil=True, error_model="numpy")
def _draw_depth_edges(depth: NDArray[np.float32]) -> NDArray[np.uint8]:
    image = np.zeros(depth.shape, np.uint8)
    for row in range(1, len(depth) - 1):
        for column in range(1, len(depth) - 1):
            z = depth[row, column]
            if z < np.inf:
                horizontal_step = abs(depth[row, column - 1] + depth[row, column + 1] - 2 * z)
                vertical_step = abs(depth[row - 1, column] + depth[row + 1, column] - 2 * z)
                step = max(horizontal_step, vertical_step)
                image[row, column] = 255 if step > _DISCONTINUITY_THRESHOLD else 150 if step > _CREASE_THRESHOLD else 0
    return image
