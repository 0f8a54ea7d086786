"""The two multi-view renderings of the classic method (Furuya and Ohbuchi): contour drawings and range images."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.settings import Renderer
from sketchseek.core.stage_configs import CLASSIC_FILL, CLASSIC_IMAGE_SIZE, get_classic_config
from sketchseek.meshes.mesh import Mesh
from sketchseek.rendering.buffers import Buffers, render_buffers
from sketchseek.rendering.contours import draw_range_image, draw_suggestive_contours
from sketchseek.rendering.projection import make_uniform_cameras, project_mesh


def render_contour_views(mesh: Mesh, renderer: Renderer = "numba") -> Iterator[NDArray[np.uint8]]:
    """Yield the suggestive contour images from which BF-fGALIF is computed."""
    return _render_uniform_views(mesh, get_classic_config().galif.view_count, draw_suggestive_contours, renderer)


def render_range_views(mesh: Mesh, renderer: Renderer = "numba") -> Iterator[NDArray[np.uint8]]:
    """Yield the range images from which BF-DSIFT is computed."""
    return _render_uniform_views(mesh, get_classic_config().dsift.view_count, draw_range_image, renderer)


def _render_uniform_views(
    mesh: Mesh, view_count: int, draw_image: Callable[[Buffers], NDArray[np.uint8]], renderer: Renderer
) -> Iterator[NDArray[np.uint8]]:
    for camera in make_uniform_cameras(view_count):
        projection = project_mesh(mesh, camera, CLASSIC_IMAGE_SIZE, CLASSIC_FILL)
        yield draw_image(render_buffers(mesh, projection, renderer))
