"""Extraction of a sketch's centerlines from a raster image."""

import cv2
import numpy as np

from sketchseek.core.errors import InputError
from sketchseek.sketches.cleanup import boost_faint_strokes, crop_to_drawing, remove_fills
from sketchseek.sketches.foreground import (
    MIN_CONTRAST,
    Pixels,
    apply_morphology,
    compute_contrast,
    count_component_pixels,
    estimate_background_color,
    threshold_strokes,
)
from sketchseek.sketches.frames import find_content_box
from sketchseek.sketches.photo import binarize_photo, has_uneven_background
from sketchseek.sketches.sketch import SKETCH_SIZE, Sketch
from sketchseek.sketches.thinning import thin_mask

_MAX_STROKE_WIDTH = 0.09  # Fraction of the sketch's size. A wider region is a filled shape, and its outline is traced.
_MIN_MERGING_STROKE_WIDTH = 7  # In source pixels. Strokes wider than this may have merged with adjacent ones.


def trace_pixels(pixels: Pixels) -> Sketch:
    """Trace (height, width, 1 or 3) `pixels` of a digital or photographed drawing, of any stroke color and width.

    Raises `InputError` if the image is blank or has only a dot.
    """
    contrast = _extract_foreground(pixels)
    if contrast.max() < MIN_CONTRAST:
        raise InputError("the sketch is blank")
    contrast = crop_to_drawing(contrast)
    if max(contrast.shape) < 4:
        raise InputError("the sketch is a single dot")

    scale = SKETCH_SIZE / max(contrast.shape)
    size = [max(round(side * scale), 1) for side in contrast.shape[::-1]]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    contrast = np.asarray(cv2.resize(contrast.astype(np.float32), size, interpolation=interpolation).round(), np.uint8)
    if not contrast.any():
        raise InputError("the sketch is blank")
    if scale < 0.5:
        # Downscaling makes a hairline fainter than a wide stroke of the same color.
        contrast = boost_faint_strokes(contrast)

    stroke_mask = _outline_filled_shapes(np.pad(threshold_strokes(contrast), 1))
    skeleton = thin_mask(stroke_mask)
    # Area over length is the mean stroke width. In an upscaled image, a wide stroke is only a blurred thin one.
    if np.count_nonzero(stroke_mask) > _MIN_MERGING_STROKE_WIDTH * max(scale, 1.5) * np.count_nonzero(skeleton):
        skeleton = _split_merged_strokes(stroke_mask, skeleton)
    return Sketch(skeleton[1:-1, 1:-1] * np.uint8(255))


def _extract_foreground(pixels: Pixels) -> Pixels:
    """Return the contrast image of the strokes, without frames, fills, shading or ruled lines."""
    background_color = estimate_background_color(pixels)
    contrast = compute_contrast(pixels, background_color)
    if has_uneven_background(contrast):
        return binarize_photo(pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2))
    box = find_content_box(contrast)
    return boost_faint_strokes(remove_fills(contrast[box], pixels[box], background_color))


def _outline_filled_shapes(stroke_mask: Pixels) -> Pixels:
    """Clear the interior of each filled shape, so that thinning gives its outline instead of its medial axis."""
    max_radius = _MAX_STROKE_WIDTH * SKETCH_SIZE / 2
    step = int(max_radius / 3)  # A shape with a larger inscribed radius covers 3 by 3 points of this grid.
    if not apply_morphology(stroke_mask[::step, ::step], cv2.MORPH_ERODE, 3).any():
        return stroke_mask
    edge_distance = cv2.distanceTransform(stroke_mask, cv2.DIST_L2, 3)
    core_distance = cv2.distanceTransform((edge_distance <= max_radius).view(np.uint8), cv2.DIST_L2, 3)
    return np.where((core_distance < 2 * max_radius) & (edge_distance > 3), np.uint8(0), stroke_mask)


def _split_merged_strokes(stroke_mask: Pixels, skeleton: Pixels) -> Pixels:
    """Restore both centerlines where two wide strokes overlap side by side for more than five stroke radii."""
    edge_distance = cv2.distanceTransform(stroke_mask, cv2.DIST_L2, 5)
    stroke_radius = np.percentile(edge_distance[skeleton > 0], 40)
    core_mask = (edge_distance > stroke_radius + 1).view(np.uint8)
    component_count, component_labels, stats, _ = cv2.connectedComponentsWithStats(core_mask)
    interior_pixel_counts = count_component_pixels(
        component_labels, component_count, edge_distance > 1.15 * stroke_radius + 1.5
    )
    is_overlap = (interior_pixel_counts > 3 * stroke_radius) & (stats[:, 2:4].max(axis=1) > 5 * stroke_radius)
    overlap_mask = is_overlap[component_labels].view(np.uint8)
    if not overlap_mask.any():
        return skeleton
    return thin_mask((skeleton | apply_morphology(overlap_mask, cv2.MORPH_DILATE, 5)) & ~overlap_mask & stroke_mask)
