"""Synthetic tracings of models, in several line styles."""

import cv2
import numpy as np

from sketchseek.meshes.mesh import Mesh
from sketchseek.rendering.buffers import render_buffers
from sketchseek.rendering.contours import draw_suggestive_contours
from sketchseek.rendering.projection import make_orbit_camera, project_mesh
from sketchseek.sketches.thinning import thin_mask

_IMAGE_SIZE = 256


def sample_camera(rng: np.random.Generator) -> np.ndarray:
    """Return a camera that is usually slightly elevated, sometimes axis-aligned, and sometimes arbitrary."""
    style = rng.random()
    if style < 1 / 6:
        return make_orbit_camera(90 * rng.integers(4) + rng.normal(0, 4), rng.normal(2, 4))
    return make_orbit_camera(rng.uniform(0, 360), rng.uniform(0, 40) if style < 3 / 4 else rng.uniform(-30, 90))


def render_tracing(mesh: Mesh, camera: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return thin light-on-black lines in a random style.

    Every style has the silhouette, plus either suggestive contours, or depth discontinuities and possibly creases.
    """
    buffers = render_buffers(mesh, project_mesh(mesh, camera, _IMAGE_SIZE, 0.9))
    style = rng.random()
    foreground_mask = np.isfinite(buffers.depth)
    line_mask = _dilate_lines(foreground_mask.view(np.uint8), 3).view(bool) & ~foreground_mask
    if style < 0.25:
        line_mask |= foreground_mask & (draw_suggestive_contours(buffers) == 0)
    else:
        line_mask |= cv2.Laplacian(np.minimum(buffers.depth, 1000), cv2.CV_32F) > rng.uniform(3, 14)
    crease_threshold = rng.uniform(0.5, 0.85)
    if 0.25 <= style < 0.65:
        for axis in (0, 1):
            normal_cosines = np.einsum("ijk,ijk->ij", buffers.normals, np.roll(buffers.normals, 1, axis))
            line_mask |= foreground_mask & (normal_cosines < crease_threshold)
    skeleton = thin_mask(_dilate_lines(line_mask.view(np.uint8), rng.integers(1, 5)))
    return _dilate_lines(skeleton * np.uint8(255), 2)


def apply_elastic_distortion(line_image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Displace the pixels by smooth random noise at two scales, to imitate an unsteady hand."""
    source_coordinates = np.indices(line_image.shape, np.float32)[::-1].transpose(1, 2, 0).copy()
    strength = rng.uniform(0.3, 1.7)
    for knot_count, relative_sigma in ((4, 0.015), (12, 0.005)):
        noise = rng.normal(0, strength * relative_sigma * len(line_image), (knot_count, knot_count, 2))
        source_coordinates += cv2.resize(noise.astype(np.float32), line_image.shape, interpolation=cv2.INTER_CUBIC)
    return cv2.remap(line_image, source_coordinates, None, cv2.INTER_LINEAR)


def _dilate_lines(line_image: np.ndarray, kernel_size: int | np.integer) -> np.ndarray:
    return cv2.dilate(line_image, np.ones((kernel_size, kernel_size), np.uint8))
