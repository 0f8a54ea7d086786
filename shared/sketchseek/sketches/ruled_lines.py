"""Removal of the printed lines of ruled and squared paper.

A ruled line is identified by spanning the page among parallel lines, not by its color. Only its own density is
subtracted, so a stroke that crosses or overlaps it stays connected.
"""

import cv2
import numpy as np

from sketchseek.sketches.foreground import MIN_CONTRAST, Pixels, apply_morphology

_MIN_LINE_COUNT = 6  # Fewer page-wide lines are part of the drawing.
_MAX_LINE_DENSITY = 70  # Half the background's intensity. A darker line is a stroke.
_MIN_RUN_LENGTH = 25  # Pixels for which a line stays in one row, when perspective and curl tilt it by a few degrees.
_SUBTRACTION_GAIN = (
    1.25  # Multiple of a line's density that is subtracted. Less leaves residue, more cuts faint strokes.
)
_SPECTRUM_SIZE = 512  # Side of the FFT that estimates the skew angle.


def has_ruled_lines(contrast: Pixels) -> bool:
    """Return whether many faint lines reach two opposite borders of the contrast image. Reads four lines of pixels."""
    return any(all(_is_ruled_profile(rows[:, column]) for column in (1, -2)) for rows in (contrast, contrast.T))


def remove_ruled_lines(density: Pixels, page_mask: Pixels) -> Pixels:
    """Subtract the ruled lines from a density image. `page_mask` is 1 on the page."""
    height, width = density.shape
    deskew = cv2.getRotationMatrix2D((width / 2, height / 2), _estimate_skew_angle(density), 1)
    corners = cv2.transform(np.array([[[0, 0], [width, 0], [0, height], [width, height]]], float), deskew)[0]
    deskew[:, 2] -= corners.min(axis=0)
    size = np.ptp(corners, axis=0).round().astype(int).tolist()
    deskewed_density = np.asarray(cv2.warpAffine(density, deskew, size), np.uint8)
    deskewed_mask = np.asarray(cv2.warpAffine(page_mask, deskew, size), np.uint8)

    horizontal_lines, is_ruled_horizontally = _extract_horizontal_lines(deskewed_density, deskewed_mask)
    vertical_lines, is_ruled_vertically = _extract_horizontal_lines(
        np.ascontiguousarray(deskewed_density.T), np.ascontiguousarray(deskewed_mask.T)
    )
    if not (is_ruled_horizontally or is_ruled_vertically):
        return density
    lines = cv2.add(horizontal_lines, np.ascontiguousarray(vertical_lines.T))
    lines = cv2.warpAffine(lines, deskew, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return np.asarray(cv2.subtract(density, lines))


def _is_ruled_profile(profile: Pixels) -> bool:
    """Return whether one column of a contrast image crosses more than `_MIN_LINE_COUNT` faint lines."""
    is_foreground = profile >= MIN_CONTRAST
    line_count = np.count_nonzero(is_foreground[1:] & ~is_foreground[:-1])
    return bool(line_count > _MIN_LINE_COUNT and np.percentile(profile[is_foreground], 75) < 150)


def _estimate_skew_angle(density: Pixels) -> float:
    """Return the dominant line direction modulo 90 degrees, in [-45, 45), from the power spectrum."""
    scale = _SPECTRUM_SIZE / max(density.shape)
    size = [max(round(side * scale), 1) for side in density.shape[::-1]]
    resized = cv2.resize(np.minimum(density, 20).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    power = abs(np.fft.rfft2(resized - resized.mean(), (_SPECTRUM_SIZE, _SPECTRUM_SIZE))) ** 2
    frequency_y, frequency_x = np.meshgrid(
        np.fft.fftfreq(_SPECTRUM_SIZE), np.fft.rfftfreq(_SPECTRUM_SIZE), indexing="ij"
    )
    # Each of the 180 bins is half a degree wide.
    angle_bins = np.rint(2 * np.degrees(np.arctan2(frequency_y, frequency_x))).astype(int) % 180
    histogram = np.bincount(angle_bins.ravel(), (power * (np.hypot(frequency_y, frequency_x) > 0.03)).ravel(), 180)
    smoothed_histogram = sum(np.roll(histogram, shift) * (7 - abs(shift)) for shift in range(-6, 7))
    return float((np.argmax(smoothed_histogram) / 2 + 45) % 90 - 45)


def _extract_horizontal_lines(density: Pixels, page_mask: Pixels) -> tuple[Pixels, bool]:
    """Return the density to subtract for the lines that span the page's width, and whether the page is ruled."""
    # The vertical lines of squared paper blur into a uniform tint, which the top-hat transform removes.
    response = apply_morphology(np.asarray(cv2.blur(density, (11, 1))), cv2.MORPH_TOPHAT, 1, 11)
    response = apply_morphology(response, cv2.MORPH_DILATE, 1, 3)
    response = apply_morphology(response, cv2.MORPH_OPEN, _MIN_RUN_LENGTH, 1)
    local_max = apply_morphology(response, cv2.MORPH_DILATE, 1, 5)
    ridge_mask = ((response >= 2) & (response >= 0.6 * local_max)).view(np.uint8)
    ridge_mask = apply_morphology(ridge_mask, cv2.MORPH_CLOSE, 2 * _MIN_RUN_LENGTH, 1)
    _, component_labels, stats, _ = cv2.connectedComponentsWithStats(ridge_mask)
    page_widths = np.count_nonzero(page_mask, axis=1)

    max_subtraction = np.zeros_like(density)
    line_densities = []
    for label in np.flatnonzero(stats[1:, cv2.CC_STAT_WIDTH] > density.shape[1] / 4) + 1:
        left, top, width, height, _ = stats[label]
        box = np.s_[top : top + height, left : left + width]
        is_line = component_labels[box] == label
        # A long stroke beside a line joins its component, but covers neither most of its area nor its full length.
        line_density = min(np.median(local_max[box][is_line]), np.percentile((response[box] * is_line).max(axis=0), 15))
        if width > 0.8 * page_widths[top + height // 2] and line_density < _MAX_LINE_DENSITY:
            max_subtraction[box][is_line] = _SUBTRACTION_GAIN * line_density + 2
            # Strokes may connect several lines into one component.
            line_count = max(round(np.count_nonzero(is_line[1:] & ~is_line[:-1]) / width), 1)
            line_densities += [line_density] * line_count
    max_subtraction = apply_morphology(max_subtraction, cv2.MORPH_DILATE, 1, 7)
    is_ruled = len(line_densities) >= _MIN_LINE_COUNT
    if is_ruled:
        # Noise breaks some lines into short fragments. Subtract every ridge that is as faint as the detected lines.
        max_subtraction[local_max <= _SUBTRACTION_GAIN * np.median(line_densities) + 2] = 255
    profile = np.minimum(apply_morphology(np.asarray(cv2.blur(density, (5, 1))), cv2.MORPH_OPEN, 13, 1), local_max)
    return np.minimum(np.asarray(cv2.multiply(profile, _SUBTRACTION_GAIN)), max_subtraction), is_ruled
