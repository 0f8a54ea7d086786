"""Binarization of a photo or scan of a drawing, where the lighting is uneven and the page may not fill the image.

The foreground is measured as *density*: the log ratio of the local background's intensity to the pixel's. Density is
independent of illumination, and a pencil stroke's density adds to that of a ruled line under it.
"""

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from sketchseek.sketches.foreground import (
    LOG_INTENSITY,
    MIN_CONTRAST,
    Pixels,
    apply_morphology,
    count_component_pixels,
    erode_with_border,
    select_components,
    subsample_image,
)
from sketchseek.sketches.page import PAGE_MARGIN, find_page_mask
from sketchseek.sketches.ruled_lines import has_ruled_lines, remove_ruled_lines

_WORKING_SIZE = 1400  # Longer side of the resized photo. A pencil stroke on a full page is then 2 or 3 pixels wide.
_MAX_STROKE_WIDTH = 37  # In pixels at `_WORKING_SIZE`. Anything wider is a shadow, such as a finger's.
_MIN_STROKE_DENSITY = 9  # Show-through from the back of the page is fainter.
# Extent times mean density, which one component of a drawing must exceed. Residue of ruled lines stays below it.
_MIN_DRAWING_STRENGTH = 1500


def has_uneven_background(contrast: Pixels) -> bool:
    """Return whether the contrast image has shading, noise or ruled lines, and so needs `binarize_photo`."""
    grid = np.ascontiguousarray(subsample_image(contrast))
    if min(grid.shape) < 32:
        return False
    # Strokes are narrow and fills are flat, whereas shading is wide, has a gradient, and reaches the image border.
    kernel_size = min(max(grid.shape) // 16, 15)
    local_min = apply_morphology(grid, cv2.MORPH_ERODE, kernel_size)
    local_max = apply_morphology(grid, cv2.MORPH_DILATE, kernel_size)
    is_shaded = (local_min > 0) & (local_max > local_min) & (local_max - local_min < 3 * MIN_CONTRAST)
    shaded_border_share = np.concatenate([is_shaded[1], is_shaded[-2], is_shaded[:, 1], is_shaded[:, -2]]).mean()
    return bool(shaded_border_share > 0.08 or np.count_nonzero(grid) > 0.7 * grid.size or has_ruled_lines(contrast))


def binarize_photo(pixels: Pixels) -> Pixels:
    """Return the strokes in (height, width, 3) RGB `pixels` as 255 on 0, resized to `_WORKING_SIZE`."""
    scale = _WORKING_SIZE / max(pixels.shape[:2])
    size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
    pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC))
    pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), 0.8))
    gray = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)
    if _is_light_on_dark(gray):
        pixels = ~pixels
        gray = ~gray

    background = _estimate_background(gray)
    page_mask = find_page_mask(pixels, background)
    raw_density = cv2.LUT(background, LOG_INTENSITY) - cv2.LUT(gray, LOG_INTENSITY)
    # The background estimate follows the noise peaks, so a blank page has a positive density, higher in shadow.
    noise_floor = _compute_local_median(np.clip(4 * raw_density, 0, 255).astype(np.uint8)) / np.float32(4)
    density = np.clip(raw_density - noise_floor, 0, 255).round().astype(np.uint8) * page_mask
    density = remove_ruled_lines(density, page_mask)
    filled_mask = _find_filled_shapes(background, page_mask)
    foreground_mask = _threshold_with_hysteresis(density, noise_floor) | filled_mask
    drawing_mask = _remove_noise_components(foreground_mask, np.maximum(density, 255 * filled_mask), page_mask)
    return drawing_mask * np.uint8(255)


def _is_light_on_dark(gray: Pixels) -> bool:
    """Detect light strokes on a dark background, from the third moment of the center's residual from a median blur."""
    height, width = gray.shape
    center = np.ascontiguousarray(gray[height // 6 : height - height // 6, width // 6 : width - width // 6])
    residual = center.astype(np.float32) - cv2.medianBlur(center, 21)
    return bool(np.median(center) < 128 and (residual * residual * residual).mean() > 30)


def _estimate_background(gray: Pixels) -> Pixels:
    """Remove the strokes by closing with an octagonal kernel, which preserves hard and curved shadow edges."""
    cross_kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    square_size = _MAX_STROKE_WIDTH // 2
    cross_count = _MAX_STROKE_WIDTH // 4
    dilated = cv2.dilate(apply_morphology(gray, cv2.MORPH_DILATE, square_size), cross_kernel, iterations=cross_count)
    eroded = apply_morphology(np.asarray(dilated, np.uint8), cv2.MORPH_ERODE, square_size)
    return np.asarray(cv2.erode(eroded, cross_kernel, iterations=cross_count), np.uint8)


def _compute_local_median(image: Pixels) -> Pixels:
    coarse_median = cv2.medianBlur(np.ascontiguousarray(image[::4, ::4]), 15)
    return np.asarray(cv2.resize(coarse_median, image.shape[::-1], interpolation=cv2.INTER_LINEAR))


def _threshold_with_hysteresis(density: Pixels, noise_floor: NDArray[np.floating]) -> Pixels:
    """Return the mask of the components above a low threshold that have at least 4 pixels above a high one."""
    density = np.asarray(cv2.GaussianBlur(density, (0, 0), 0.7))
    is_strong = density > np.maximum(2.5 * noise_floor, _MIN_STROKE_DENSITY)
    if not is_strong.any():
        return is_strong.view(np.uint8)
    typical_density = np.percentile(density[is_strong], 75)
    # A threshold relative to the local maximum keeps adjacent strokes separate and faint strokes connected.
    local_max = apply_morphology(density, cv2.MORPH_DILATE, 5)
    is_weak = density > np.maximum(1.1 * noise_floor, 0.22 * typical_density)
    is_weak &= density > 0.4 * np.minimum(local_max, typical_density)
    component_count, component_labels = cv2.connectedComponents(is_weak.view(np.uint8))
    is_seed = is_strong & is_weak & (density > 0.45 * typical_density)
    keep_mask = count_component_pixels(component_labels, component_count, is_seed) >= 4
    return apply_morphology(select_components(component_labels, keep_mask), cv2.MORPH_CLOSE, 3)


def _find_filled_shapes(background: Pixels, page_mask: Pixels) -> Pixels:
    """Return the mask of the regions that are wider than a stroke, darker than a shadow and clear of the page edge."""
    white_level = np.percentile(subsample_image(background), 90)
    component_count, component_labels = cv2.connectedComponents((background < 0.55 * white_level).view(np.uint8))
    keep_mask = ~_find_edge_components(component_labels, component_count, page_mask) & (np.arange(component_count) > 0)
    return select_components(component_labels, keep_mask) & (background < 0.35 * white_level).view(np.uint8)


def _find_edge_components(component_labels: MatLike, component_count: int, page_mask: Pixels) -> NDArray[np.bool_]:
    """Return, for each label, whether its component is within `PAGE_MARGIN` pixels of the page edge."""
    is_near_edge = erode_with_border(page_mask, 2 * PAGE_MARGIN) == 0
    return count_component_pixels(component_labels, component_count, is_near_edge) > 0


def _remove_noise_components(foreground_mask: Pixels, density: Pixels, page_mask: Pixels) -> Pixels:
    """Keep the large components and the small ones near them. The others are noise, punched holes and page edges."""
    component_count, component_labels, stats, _ = cv2.connectedComponentsWithStats(foreground_mask)
    min_corners = stats[:, :2]
    max_corners = stats[:, :2] + stats[:, 2:4]
    extents = stats[:, 2:4].max(axis=1)
    areas = stats[:, cv2.CC_STAT_AREA]

    is_page_center = erode_with_border(page_mask, _WORKING_SIZE // 7) > 0
    is_interior = count_component_pixels(component_labels, component_count, is_page_center) > 0.3 * areas
    is_at_edge = _find_edge_components(component_labels, component_count, page_mask)
    is_candidate = (is_interior | ~is_at_edge) & (np.arange(component_count) > 0)
    is_large = is_candidate & (extents >= 1.2 * _MAX_STROKE_WIDTH)
    is_foreground = foreground_mask > 0
    foreground_labels = np.asarray(component_labels, np.int32)[is_foreground]
    density_sums = np.bincount(foreground_labels, density[is_foreground], component_count)
    mean_densities = density_sums / areas.clip(1)
    if not (is_large & (extents * mean_densities > _MIN_DRAWING_STRENGTH)).any():
        return np.zeros_like(foreground_mask)

    keep_mask = is_large & (areas >= 0.08 * areas[is_large].max())
    for _ in range(3):
        start = min_corners[keep_mask].min(axis=0)
        end = max_corners[keep_mask].max(axis=0)
        max_distances = np.where(extents > 10, 0.08, 0)[:, np.newaxis] * (end - start).max()
        is_near = (max_corners >= start - max_distances).all(axis=1) & (min_corners <= end + max_distances).all(axis=1)
        keep_mask = is_candidate & is_near
    return select_components(component_labels, keep_mask)
