"""Corrections for what a single contrast threshold gets wrong: color fills, faint strokes and noise components."""

import cv2
import numpy as np

from sketchseek.sketches.foreground import (
    MIN_CONTRAST,
    Box,
    Color,
    Pixels,
    apply_morphology,
    compute_channel_differences,
    count_component_pixels,
    estimate_stroke_contrast,
    find_bounding_box,
    select_components,
    threshold_strokes,
)

_MAX_FILL_TONE = 0.85  # Fraction of the darkest line's tone. A darker fill is indistinguishable from the lines.
# Fraction of a fill's perimeter that runs along darker lines. A wide stroke that such lines only cross has less.
_MIN_OUTLINED_FRACTION = 0.25
_MAX_FAINT_CONTRAST = 0.35  # Fraction of the typical stroke contrast. A hairline between two pixel rows has more.
_MAX_NOISE_EXTENT = 0.01  # Size of a noise component, as a fraction of the drawing's size.
_MIN_NOISE_DISTANCE = 0.3  # Distance of a noise component from the drawing, as a fraction of the drawing's size.


def remove_fills(contrast: Pixels, pixels: Pixels, background_color: Color) -> Pixels:
    """Return `contrast` with 0 in the flat color regions of `pixels` that darker lines bound or cross."""
    threshold, box, max_stroke_width = _measure_foreground(contrast)
    region = contrast[box]
    if min(region.shape) <= max_stroke_width:
        return contrast
    if apply_morphology(region[::2, ::2], cv2.MORPH_ERODE, max_stroke_width // 2).max() <= threshold:
        return contrast

    # Tone is the mean difference over the channels: in its blue channel alone, yellow is as far from white as black is.
    channel_weights = np.full((1, len(background_color)), 1 / len(background_color))
    differences = compute_channel_differences(pixels[box], background_color)
    tone = np.pad(np.asarray(cv2.transform(differences, channel_weights), np.uint8), 2)
    max_tone = int(tone.max())
    is_foreground = np.pad(region, 2) > threshold
    base_tone = apply_morphology(tone, cv2.MORPH_OPEN, max_stroke_width)
    is_flat = (apply_morphology(tone, cv2.MORPH_GRADIENT, 3) < threshold) & (cv2.subtract(tone, base_tone) < threshold)
    fill_mask = (is_foreground & is_flat & (tone < int(_MAX_FILL_TONE * max_tone))).view(np.uint8)
    if not fill_mask.any():
        return contrast

    # For each base tone, the tone above which a pixel belongs to a line.
    levels = np.arange(256)
    line_thresholds = levels + np.maximum(0.3 * (max_tone - levels), MIN_CONTRAST)
    line_thresholds = line_thresholds.clip(0, _MAX_FILL_TONE * max_tone).astype(np.uint8)
    line_mask = (tone > cv2.LUT(base_tone, line_thresholds)).view(np.uint8)
    is_near_line = apply_morphology(line_mask, cv2.MORPH_DILATE, max_stroke_width) > 0

    component_count, component_labels = cv2.connectedComponents(fill_mask)
    is_perimeter = fill_mask > apply_morphology(fill_mask, cv2.MORPH_ERODE, 3)
    outlined_lengths = count_component_pixels(component_labels, component_count, is_perimeter & is_near_line)
    perimeter_lengths = count_component_pixels(component_labels, component_count, is_perimeter)
    # Blurred strokes that merge are nearly flat too, but have no area that is uniform over 7 pixels.
    is_uniform = fill_mask > (apply_morphology(tone, cv2.MORPH_GRADIENT, 7) >= MIN_CONTRAST)
    uniform_areas = count_component_pixels(component_labels, component_count, is_uniform)
    is_fill = (uniform_areas > max_stroke_width) & (outlined_lengths > _MIN_OUTLINED_FRACTION * perimeter_lengths)

    is_removed = apply_morphology(select_components(component_labels, is_fill), cv2.MORPH_DILATE, 7) > line_mask
    # Where a fill borders the background directly, keep its edge as the outline.
    is_removed &= is_near_line | (apply_morphology(is_foreground.view(np.uint8), cv2.MORPH_ERODE, 5) > 0)
    contrast = contrast.copy()
    contrast[box][is_removed[2:-2, 2:-2]] = 0
    return contrast


def boost_faint_strokes(contrast: Pixels) -> Pixels:
    """Raise faint strokes to the typical stroke contrast, but not antialiasing or ringing beside strong strokes."""
    threshold, box, max_stroke_width = _measure_foreground(contrast)
    if not max_stroke_width:
        return contrast
    is_foreground = contrast[box] > threshold
    local_max = apply_morphology(contrast[box], cv2.MORPH_DILATE, max_stroke_width)
    # Early exit for most images: the maximum contrast is faster to compute than the typical one.
    if np.count_nonzero(is_foreground & (local_max < int(_MAX_FAINT_CONTRAST * contrast.max()))) < max_stroke_width:
        return contrast

    stroke_contrast = int(estimate_stroke_contrast(contrast))
    is_faint = is_foreground & (local_max < int(_MAX_FAINT_CONTRAST * stroke_contrast))
    _, component_labels, stats, _ = cv2.connectedComponentsWithStats(is_faint.view(np.uint8))
    is_stroke = stats[:, cv2.CC_STAT_AREA] >= max_stroke_width
    is_stroke[0] = False  # Label 0 is the background.
    faint_mask = apply_morphology(
        select_components(component_labels, is_stroke), cv2.MORPH_DILATE, max_stroke_width + 2
    )
    contrast = contrast.copy()
    contrast[box][is_foreground & (faint_mask > 0)] = stroke_contrast
    return contrast


def crop_to_drawing(contrast: Pixels) -> Pixels:
    """Crop `contrast` to the drawing, excluding distant noise components.

    A chain of dots that starts near the drawing, such as rain, is kept.
    """
    stroke_mask = threshold_strokes(contrast)
    box = find_bounding_box(stroke_mask)
    contrast = contrast[box]
    stroke_mask = stroke_mask[box]
    # A noise component at an edge would leave an empty row within this distance of that edge.
    border_depth = int(_MAX_NOISE_EXTENT * max(contrast.shape)) + 4
    orientations = (stroke_mask, stroke_mask[::-1], stroke_mask.T, stroke_mask.T[::-1])
    if all(rows[:border_depth].any(axis=1).all() for rows in orientations):
        return contrast

    stats = cv2.connectedComponentsWithStats(stroke_mask)[2][1:]
    min_corners = stats[:, :2]
    max_corners = stats[:, :2] + stats[:, 2:4]
    extents = stats[:, 2:4].max(axis=1)
    areas = stats[:, cv2.CC_STAT_AREA]
    keep_mask = extents > max(_MAX_NOISE_EXTENT * extents.max(), 3)
    # If small components are a large share of the foreground, the drawing is stippled.
    if areas[~keep_mask].sum() > 0.1 * areas[keep_mask].sum():
        return contrast

    # Grow the kept set by the components near its bounding box, until no component is added.
    kept_count = 0
    while kept_count < keep_mask.sum():
        kept_count = int(keep_mask.sum())
        start = min_corners[keep_mask].min(axis=0)
        end = max_corners[keep_mask].max(axis=0)
        max_distance = _MIN_NOISE_DISTANCE * (end - start).max()
        keep_mask = ((max_corners >= start - max_distance) & (min_corners <= end + max_distance)).all(axis=1)
    return contrast[start[1] : end[1], start[0] : end[0]]


def _measure_foreground(contrast: Pixels) -> tuple[int, Box, int]:
    """Return the foreground's contrast threshold, its bounding box, and an upper bound on stroke width in pixels.

    The width is 0 if the image is blank.
    """
    threshold = max(int(contrast.max()) // 8, MIN_CONTRAST - 1)
    box = find_bounding_box((contrast > threshold).view(np.uint8))
    region = contrast[box]
    max_stroke_width = max(max(region.shape) // 50, 9) if region.size else 0
    return threshold, box, max_stroke_width
