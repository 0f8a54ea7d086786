"""The shaded views of a model that are the encoder's input."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sketchseek.core.settings import Renderer
from sketchseek.core.stage_configs import VIEW_CONFIG, CameraConfig
from sketchseek.meshes.mesh import Mesh
from sketchseek.rendering.buffers import Buffers, render_buffers
from sketchseek.rendering.projection import make_orbit_camera, project_mesh

_POSITIVE_AXIS_ROTATIONS = {
    "y": np.eye(3),
    "z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "x": np.eye(3)[[1, 0, 2]] * [1, -1, 1],
}
UPRIGHT_ROTATIONS = _POSITIVE_AXIS_ROTATIONS | {
    f"-{axis}": np.diag([-1, -1, 1]) @ rotation for axis, rotation in _POSITIVE_AXIS_ROTATIONS.items()
}
"""For each up axis, the rotation that maps it to +Y and the model's conventional front to +Z."""

NO_VISIBLE_SURFACE_MESSAGE = "the file has no visible surface: the area of its faces is zero or negligible for its size"


def render_view(mesh: Mesh, up_axis: str, camera_config: CameraConfig, renderer: Renderer = "numba") -> Buffers:
    """Render `mesh` with `up_axis` pointing up, at twice `camera_config.size` for supersampling."""
    camera = make_orbit_camera(camera_config.azimuth, camera_config.elevation) @ UPRIGHT_ROTATIONS[up_axis]
    return render_buffers(mesh, project_mesh(mesh, camera, 2 * camera_config.size, VIEW_CONFIG.fill), renderer)


def shade_view(buffers: Buffers) -> NDArray[np.uint8]:
    """Shade `buffers` in matte gray on white, at half their size. Four samples per pixel keep thin parts visible."""
    return _shade_lambertian(buffers.depth, buffers.normals)


@njit(cache=True, nogil=True, error_model="numpy")
def _shade_lambertian(depth: NDArray[np.float32], normals: NDArray[np.float32]) -> NDArray[np.uint8]:
    size = len(depth) // 2
    image = np.empty((size, size), np.uint8)
    for row in range(size):
        for column in range(size):
            intensity_sum = 0.0
            for y in range(2 * row, 2 * row + 2):
                for x in range(2 * column, 2 * column + 2):
                    if depth[y, x] == np.inf:
                        intensity_sum += 1.0
                    else:
                        # The light is above and to the left of the camera, so a box's three visible faces all differ.
                        cosine = -0.35 * normals[y, x, 0] - 0.55 * normals[y, x, 1] - 0.76 * normals[y, x, 2]
                        intensity_sum += 0.2 + 0.62 * max(cosine, 0.0)
            image[row, column] = int(intensity_sum * 255 / 4)
    return image
