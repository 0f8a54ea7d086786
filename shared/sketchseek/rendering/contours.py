"""Suggestive contours in image space (DeCarlo, Finkelstein, Rusinkiewicz and Santella 2003, section 3.2).

Contours and suggestive contours are the valleys of n·v, which is the image lit from the camera. Detecting them in that
image needs no curvature, and therefore no connectivity, which a polygon soup lacks.
"""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from sketchseek.rendering.buffers import Buffers

_DISK_RADIUS = 3  # In pixels, of the neighborhood that a pixel is compared with. A valley is about a third as wide.
_MAX_DARKER_FRACTION = 0.25  # The fraction of the disk that may be darker than a valley pixel.
# How much the disk's maximum must exceed a valley pixel. A lower value would draw the edges of a coarse mesh.
_MIN_CONTRAST = 0.2
# As a fraction of the image size. A larger depth discontinuity is a contour, even between equally lit faces.
_MIN_DEPTH_STEP = 0.02


def draw_suggestive_contours(buffers: Buffers) -> NDArray[np.uint8]:
    """Draw the object in white on black, with black lines on it. The silhouette needs no line, so it has no gaps."""
    # Blurring substitutes for the interpolated normals that a polygon soup lacks.
    intensity = np.asarray(cv2.GaussianBlur(-buffers.normals[..., 2], (5, 5), 1.0), np.float32)
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _DISK_RADIUS + 1,) * 2)
    max_intensity = np.asarray(cv2.dilate(intensity, disk), np.float32)
    return _draw_valleys(buffers.depth, intensity, max_intensity, np.argwhere(disk) - _DISK_RADIUS)


@njit(cache=True, nogil=True, error_model="numpy")
def _draw_valleys(
    depth: NDArray[np.float32],
    intensity: NDArray[np.float32],
    max_intensity: NDArray[np.float32],
    disk_offsets: NDArray[np.intp],
) -> NDArray[np.uint8]:
    size = len(depth)
    image = np.zeros((size, size), np.uint8)
    for row in range(_DISK_RADIUS, size - _DISK_RADIUS):
        for column in range(_DISK_RADIUS, size - _DISK_RADIUS):
            z = depth[row, column]
            if z == np.inf:
                continue
            # The second difference is independent of slope. It is infinite at the silhouette, which stays white.
            horizontal_step = abs(depth[row, column - 1] + depth[row, column + 1] - 2 * z)
            vertical_step = abs(depth[row - 1, column] + depth[row + 1, column] - 2 * z)
            if _MIN_DEPTH_STEP * size < max(horizontal_step, vertical_step) < np.inf:
                continue
            if max_intensity[row, column] - intensity[row, column] > _MIN_CONTRAST:
                darker_count = 0
                for i in range(len(disk_offsets)):
                    neighbor_intensity = intensity[row + disk_offsets[i, 0], column + disk_offsets[i, 1]]
                    darker_count += neighbor_intensity < intensity[row, column] - 1e-4
                if darker_count <= _MAX_DARKER_FRACTION * len(disk_offsets):
                    continue
            image[row, column] = 255
    return image


def draw_range_image(buffers: Buffers) -> NDArray[np.uint8]:
    """Map depth from 255, at half the image size in front of the origin, to 40, as far behind. The background is 0."""
    proximity = np.clip(0.5 - buffers.depth / len(buffers.depth), 0, 1)
    return np.where(np.isinf(buffers.depth), 0, 40 + 215 * proximity).astype(np.uint8)
