"""Detection of image frames and screenshot bars, as distinct from the outline of a rectangular object."""

import cv2
import numpy as np

from sketchseek.sketches.foreground import (
    MIN_CONTRAST,
    Box,
    Pixels,
    apply_morphology,
    erode_with_border,
    estimate_stroke_contrast,
    find_bounding_box,
    threshold_strokes,
)

_MAX_NESTED_FRAMES = 3
_MIN_ROW_COVERAGE = 0.97  # Fraction of a row that a frame line covers. A freehand line drifts across rows.
_FRINGE_PIXELS = 2  # Rows beside a frame line that antialiasing and compression may have tinted.


def find_content_box(contrast: Pixels) -> Box:
    """Return the region of the contrast image inside all of its frames: the whole image if it has none."""
    box = np.s_[0 : contrast.shape[0], 0 : contrast.shape[1]]
    for _ in range(_MAX_NESTED_FRAMES):
        # The low threshold finds a frame much fainter than the drawing, the high one a frame with compression ringing.
        interior_box = _find_frame_interior(contrast, MIN_CONTRAST)
        if interior_box is None:
            interior_box = _find_frame_interior(contrast, max(int(contrast.max()) // 3, MIN_CONTRAST))
        if interior_box is None:
            break
        contrast = contrast[interior_box]
        box = _compose_boxes(box, interior_box)
    return box


def _compose_boxes(outer_box: Box, inner_box: Box) -> Box:
    """Convert `inner_box`, which is relative to `outer_box`, to the coordinates that `outer_box` is in."""
    rows, columns = (
        slice(outer.start + inner.start, outer.start + inner.stop)
        for outer, inner in zip(outer_box, inner_box, strict=True)
    )
    return rows, columns


def _find_frame_interior(contrast: Pixels, threshold: int) -> Box | None:
    """Return the region inside the outermost frame, or None if there is no frame.

    A frame has lines on all four sides, or lines on fewer sides that span the image from edge to edge.
    """
    mask = (contrast >= threshold).view(np.uint8)
    box = find_bounding_box(mask)
    region = contrast[box]
    mask = mask[box]
    height, width = region.shape
    if min(height, width) < 16 or (height < 0.6 * contrast.shape[0] and width < 0.6 * contrast.shape[1]):
        return None
    # In the order top, bottom, left, right.
    thicknesses = [_measure_border_thickness(rows) for rows in (mask, mask[::-1], mask.T, mask.T[::-1])]
    if not all(thicknesses):
        spans_image = [width == contrast.shape[1]] * 2 + [height == contrast.shape[0]] * 2
        thicknesses = [thickness if spans else 0 for thickness, spans in zip(thicknesses, spans_image, strict=True)]
    if not any(thicknesses):
        return None

    top, bottom, left, right = (thickness + _FRINGE_PIXELS if thickness else 0 for thickness in thicknesses)
    interior_box = np.s_[top : max(height - bottom, 0), left : max(width - right, 0)]
    interior = region[interior_box]
    if not interior.size or interior.max() < MIN_CONTRAST:
        return None
    border = region.copy()
    border[interior_box] = 0
    return None if _is_object_outline(border, interior, thicknesses) else _compose_boxes(box, interior_box)


def _measure_border_thickness(mask: Pixels) -> int:
    """Return the row count of the line or bar at the top of `mask`, or 0. A bar may contain icons."""
    if max(np.count_nonzero(row) for row in mask[:2]) < _MIN_ROW_COVERAGE * mask.shape[1]:
        return 0
    is_full_row = np.count_nonzero(mask, axis=1) >= _MIN_ROW_COVERAGE * mask.shape[1]
    last_full_row = int(np.flatnonzero(is_full_row[: max(len(mask) // 8, 2)])[-1])
    return last_full_row + int(np.append(is_full_row[last_full_row:], False).argmin())


def _is_object_outline(border: Pixels, interior: Pixels, thicknesses: list[int]) -> bool:
    """Return whether the straight lines in `border` are part of the drawing in `interior`.

    They are if both have a similar contrast and stroke width, and the interior strokes touch the lines, are mostly
    rectilinear, or are short. So an exact rectangle around a large circle, as in a washing machine, is a frame.
    """
    stroke_mask = threshold_strokes(interior)
    # The stroke length is about half the perimeter. Thinning would take one pass per pixel of a filled shape's depth.
    perimeter_mask = cv2.dilate(stroke_mask, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > stroke_mask
    stroke_length = max(np.count_nonzero(perimeter_mask) / 2, 1)
    stroke_width = np.count_nonzero(stroke_mask) / stroke_length
    contrast_ratio = estimate_stroke_contrast(border) / estimate_stroke_contrast(interior)
    min_thickness = min(thickness for thickness in thicknesses if thickness)
    if not (0.7 < contrast_ratio < 1.4 and stroke_width / 2 <= min_thickness <= 2 * stroke_width + 1):
        return False
    edges = (stroke_mask[0], stroke_mask[-1], stroke_mask[:, 0], stroke_mask[:, -1])
    touches_border = any(thickness and edge.any() for thickness, edge in zip(thicknesses, edges, strict=True))
    if touches_border or not all(thicknesses):
        return touches_border
    return stroke_length < 0.15 * sum(interior.shape) or _is_rectilinear(stroke_mask)


def _is_rectilinear(stroke_mask: Pixels) -> bool:
    """Return whether most stroke edges lie in long horizontal and vertical runs, with some in each direction."""
    edge_mask = stroke_mask - erode_with_border(stroke_mask, 3)
    edge_pixel_count = max(cv2.countNonZero(edge_mask), 1)
    horizontal_share, vertical_share = (
        np.count_nonzero(apply_morphology(rows, cv2.MORPH_OPEN, max(rows.shape[1] // 8, 9), 1)) / edge_pixel_count
        for rows in (edge_mask, edge_mask.T)
    )
    return bool(horizontal_share + vertical_share > 0.55 and min(horizontal_share, vertical_share) > 0.15)
