"""GALIF, the Gabor local line-based feature (Eitz et al. 2012), sampled as in Furuya and Ohbuchi's BF-fGALIF."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from sketchseek.core.stage_configs import CLASSIC_FILL, CLASSIC_IMAGE_SIZE
from sketchseek.core.vectors import Vectors, normalize_vectors

ORIENTATION_COUNT = 4
PEAK_FREQUENCY = 0.10  # Cycles per pixel.
LINE_WIDTH = 0.02  # The filter's standard deviation across a line, as a fraction of the image size.
ASPECT_RATIO = 0.3  # Eitz's lambda: the standard deviation along the line, as a fraction of that across it.

GRID_SIZE = 32  # Patches along each axis of the image.
PATCH_SIZE = 114  # Pixels.
TILE_COUNT = 4  # Tiles along each axis of a patch.

_RESPONSE_SIZE = CLASSIC_IMAGE_SIZE // 2


def compute_galif(image: NDArray[np.uint8]) -> Vectors:
    """Return a 64-dimensional unit descriptor for each of the 1,024 patches that contains a line.

    `image` is 256 x 256, light on black.
    """
    line_mask = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))[::2, ::2] > 64
    pooling = _get_pooling_matrix()
    tiles = pooling @ np.concatenate([compute_gabor_responses(image), line_mask[np.newaxis]]) @ pooling.T
    tile_grid = tiles.reshape(-1, GRID_SIZE, TILE_COUNT, GRID_SIZE, TILE_COUNT)
    patches = tile_grid.transpose(1, 3, 0, 2, 4).reshape(GRID_SIZE * GRID_SIZE, -1)
    # The last channel of each patch is the pooled `line_mask`.
    descriptors = patches[:, : -TILE_COUNT * TILE_COUNT]
    has_line = patches[:, -TILE_COUNT * TILE_COUNT :].any(axis=1)
    return normalize_vectors(descriptors[has_line])


def compute_gabor_responses(image: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the (4, 128, 128) magnitudes of the Gabor filter responses at every second pixel.

    Each filter passes only a quarter of the spectrum. Shifting that band to the origin changes the phase of the
    response but not its magnitude, so an inverse FFT of a quarter of the size suffices.
    """
    band_indices, gains = _get_filter_bank()
    spectrum = fft.fft2(image.astype(np.float32))
    return np.asarray(abs(fft.ifft2(spectrum.take(band_indices) * gains, overwrite_x=True)), np.float32)


def compute_gabor_gain(u: NDArray[np.float64], v: NDArray[np.float64], angle: float) -> NDArray[np.float64]:
    """Return the filter's gain at frequencies (`u`, `v`): a Gaussian around the peak frequency, with no DC term."""
    across = u * np.cos(angle) + v * np.sin(angle)
    along = v * np.cos(angle) - u * np.sin(angle)
    sigma = LINE_WIDTH * CLASSIC_IMAGE_SIZE
    gain = np.exp(-2 * (np.pi * sigma) ** 2 * ((across - PEAK_FREQUENCY) ** 2 + (ASPECT_RATIO * along) ** 2))
    return np.where((u == 0) & (v == 0), 0, gain)


@cache
def _get_filter_bank() -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return, per orientation, the flat spectrum indices of a square band around the peak, and the gains there."""
    size = CLASSIC_IMAGE_SIZE
    band_indices = []
    gains = []
    for angle in np.arange(ORIENTATION_COUNT) * np.pi / ORIENTATION_COUNT:
        peak = np.rint(PEAK_FREQUENCY * size * np.array([np.sin(angle), np.cos(angle)])).astype(np.intp)
        v, u = np.indices((_RESPONSE_SIZE, _RESPONSE_SIZE)) - _RESPONSE_SIZE // 2 + peak.reshape(2, 1, 1)
        band_indices.append(v % size * size + u % size)
        gains.append(compute_gabor_gain(u / size, v / size, angle))
    return np.array(band_indices), np.array(gains, np.float32)


@cache
def _get_pooling_matrix() -> NDArray[np.float32]:
    """Return the (32 * 4, 128) overlaps, along one axis, of each tile of each patch with each response sample."""
    tile_size = PATCH_SIZE / TILE_COUNT
    patch_centers = (np.arange(GRID_SIZE)[:, np.newaxis] + 0.5) * CLASSIC_IMAGE_SIZE / GRID_SIZE
    tile_starts = (patch_centers - PATCH_SIZE / 2 + np.arange(TILE_COUNT) * tile_size).reshape(-1, 1)
    sample_starts = 2 * np.arange(_RESPONSE_SIZE) - 0.5
    overlaps = np.minimum(sample_starts + 2, tile_starts + tile_size) - np.maximum(sample_starts, tile_starts)
    return np.asarray(overlaps.clip(0), np.float32)


def normalize_rotation(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Rotate `image` to align the principal axis of its gradients with an image axis, then center and rescale it.

    The paper does not specify which image axis. The nearer one keeps a drawing upright, and ranks better than a fixed
    one.
    """
    dx, dy = (cv2.Sobel(image, cv2.CV_32F, *order).ravel() for order in ((1, 0), (0, 1)))
    angle = np.arctan2(-2 * float(dx @ dy), float(dy @ dy) - float(dx @ dx)) / 2
    angle = (angle + np.pi / 4) % (np.pi / 2) - np.pi / 4
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    contours, _ = cv2.findContours(image, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return image
    points = rotation @ np.concatenate(contours)[:, 0].T
    min_corner = points.min(axis=1)
    max_corner = points.max(axis=1)
    size = CLASSIC_IMAGE_SIZE
    scale = CLASSIC_FILL * size / ((max_corner - min_corner).max() + 1)
    transform = np.column_stack([scale * rotation, (size - 1 - scale * (min_corner + max_corner)) / 2])
    return np.asarray(cv2.warpAffine(image, transform, (size, size)), np.uint8)
