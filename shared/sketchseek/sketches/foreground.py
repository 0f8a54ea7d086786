"""Foreground separation on a uniform background, and the mask operations that the other modules share.

A *contrast image* is a (height, width) array of each pixel's difference from the background color, from 0 to 255.
A *mask* is a uint8 array of 0 and 1.
"""

from functools import reduce

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

type Pixels = NDArray[np.uint8]
type Color = NDArray[np.float64]  # One level per channel.
type Box = tuple[slice, slice]  # Rows, then columns.

MIN_CONTRAST = 12  # Of 255. A smaller difference from the background is noise.
# Lookup table from gray level to log intensity, scaled so that a decrease of 10 is about 10% darker.
LOG_INTENSITY = (100 * np.log(np.arange(256).clip(1))).astype(np.float32)


def subsample_image(image: Pixels) -> Pixels:
    """Return a strided view of `image` with about 64 pixels on the shorter side."""
    step = max(min(image.shape[:2]) // 64, 1)
    return image[::step, ::step]


def estimate_background_color(pixels: Pixels) -> Color:
    """Return the median color, or the corner's color if the median is a flat fill on a lighter background."""
    grid = subsample_image(pixels)
    median_color: Color = np.median(grid, axis=(0, 1))
    corner_color: Color = grid[0, 0].astype(np.float64)
    if (corner_color - median_color).mean() < MIN_CONTRAST:
        return median_color
    shape_mask = (abs(grid - corner_color).max(axis=2) >= MIN_CONTRAST).view(np.uint8)
    is_surrounded = np.concatenate([shape_mask[0], shape_mask[-1], shape_mask[:, 0], shape_mask[:, -1]]).mean() < 0.2
    is_flat = (abs(grid - median_color).max(axis=2) <= 1).mean() > 0.4
    # A shape that fills its bounding box is a page with a margin, not a fill.
    if is_surrounded and is_flat and shape_mask.sum() < 0.9 * shape_mask[find_bounding_box(shape_mask)].size:
        return corner_color
    return median_color


def compute_contrast(pixels: Pixels, background_color: Color | None = None) -> Pixels:
    """Return the contrast image of (height, width, channels) `pixels`: the largest difference over the channels."""
    if background_color is None:
        background_color = estimate_background_color(pixels)
    differences = compute_channel_differences(pixels, background_color)
    return differences if differences.ndim == 2 else np.asarray(reduce(np.maximum, cv2.split(differences)), np.uint8)


def compute_channel_differences(pixels: Pixels, background_color: Color) -> Pixels:
    """Return each channel's absolute difference from `background_color`. One channel gives shape (height, width)."""
    # Build a full image: given a scalar color and an image of a few pixels, OpenCV mistakes one for the other.
    background_row = np.tile(background_color.round().astype(np.uint8), (1, pixels.shape[1], 1))
    return np.asarray(cv2.absdiff(pixels, background_row.repeat(len(pixels), axis=0)), np.uint8)


def estimate_stroke_contrast(contrast: Pixels) -> float:
    """Return the typical contrast at the center of a stroke. `contrast` must have a nonzero pixel."""
    return float(np.percentile(contrast[contrast > contrast.max() // 8], 75))


def threshold_strokes(contrast: Pixels) -> Pixels:
    """Return the mask of the pixels above 30% of the typical stroke contrast."""
    return (contrast > int(0.3 * estimate_stroke_contrast(contrast))).view(np.uint8)


def find_bounding_box(mask: Pixels) -> Box:
    left, top, width, height = cv2.boundingRect(mask)
    return np.s_[top : top + height, left : left + width]


def select_components(component_labels: MatLike, keep_mask: NDArray[np.bool_]) -> Pixels:
    """Return the mask of the connected components whose label is true in `keep_mask`."""
    return np.asarray(keep_mask.view(np.uint8)[np.asarray(component_labels, np.int32)])


def count_component_pixels(
    component_labels: MatLike, component_count: int, is_selected: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """Return, for each label, the number of its pixels that are true in `is_selected`."""
    return np.bincount(np.asarray(component_labels, np.int32)[is_selected], minlength=component_count)


def erode_with_border(mask: Pixels, kernel_size: int) -> Pixels:
    """Erode `mask` with a square kernel, treating the pixels outside the image as 0."""
    return apply_morphology(np.pad(mask, 1), cv2.MORPH_ERODE, kernel_size)[1:-1, 1:-1]


def apply_morphology(image: Pixels, operation: int, width: int, height: int | None = None) -> Pixels:
    """Apply a `cv2.MORPH_*` operation with a `width` by `height` rectangular kernel, square by default.

    Even sizes are rounded up to odd, so that the result does not shift.
    """
    kernel = np.ones(((height or width) | 1, width | 1), np.uint8)
    return np.asarray(cv2.morphologyEx(image, operation, kernel))
