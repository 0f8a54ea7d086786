"""Thumbnails of models, for display."""

import io

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray
from PIL import Image

from sketchseek.rendering.buffers import Buffers

_SHADOW_COLOR = (40, 52, 88)
_HIGHLIGHT_COLOR = (214, 222, 240)


def encode_thumbnail(buffers: Buffers) -> bytes:
    """Return a WebP of the view in matte blue-gray, with ambient occlusion and a transparent background."""
    foreground_mask = np.isfinite(buffers.depth)
    depth = np.where(foreground_mask, buffers.depth, np.float32(0))
    kernel_size = (len(depth) // 14 | 1,) * 2
    coverage = np.maximum(cv2.blur(foreground_mask.astype(np.float32), kernel_size), np.float32(1e-6))
    mean_depth = (cv2.blur(depth, kernel_size) / coverage).astype(np.float32)
    brightness = cv2.GaussianBlur(_compute_brightness(buffers.depth, buffers.normals, mean_depth), (3, 3), 0.55)
    color_map = np.linspace(_SHADOW_COLOR, _HIGHLIGHT_COLOR, 256).astype(np.uint8)[:, np.newaxis]
    alpha = cv2.GaussianBlur(foreground_mask * np.uint8(255), (3, 3), 0.55)
    image = Image.fromarray(np.dstack([cv2.applyColorMap(brightness, color_map), alpha]))
    output = io.BytesIO()
    image.save(output, "WEBP", quality=72, method=0)
    return output.getvalue()


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_brightness(
    depth: NDArray[np.float32], normals: NDArray[np.float32], mean_depth: NDArray[np.float32]
) -> NDArray[np.uint8]:
    """Pixels behind the local `mean_depth` are darkened. The background is 0, so blurring leaves a faint outline."""
    size = len(depth)
    brightness = np.zeros((size, size), np.uint8)
    for row in range(size):
        for column in range(size):
            if depth[row, column] < np.inf:
                x, y, z = normals[row, column]
                key_light = 0.72 * max(-0.42 * x - 0.58 * y - 0.7 * z, 0)
                fill_light = 0.16 * max(0.9 * x - 0.4 * z, 0)
                light = 0.2 - 0.1 * y + key_light + fill_light
                occlusion = min(max(depth[row, column] - mean_depth[row, column], 0) * 22 / size, 1)
                brightness[row, column] = int(255 * min(light * (1 - 0.5 * occlusion), 1))
    return brightness
