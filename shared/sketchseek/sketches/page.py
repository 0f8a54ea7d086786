"""Segmentation of the page in a photo from the surface around it."""

import cv2
import numpy as np

from sketchseek.sketches.foreground import LOG_INTENSITY, Pixels, apply_morphology

PAGE_MARGIN = 12  # Pixels from the page edge within which the page's shadow and the pages under it may be visible.
_SUBSAMPLING_STEP = 4


def find_page_mask(pixels: Pixels, background: Pixels) -> Pixels:
    """Return the mask of the page in RGB `pixels`. `background` is the grayscale image with the strokes removed.

    A page is convex, so the convex hull restores any part that a shadow hides from either detector.
    """
    page_mask = np.ones_like(background)
    for region_mask in (_segment_by_hue(pixels), _segment_by_edges(background)):
        contours, _ = cv2.findContours(region_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        max_area = max(map(cv2.contourArea, contours), default=0)
        if large_contours := [contour for contour in contours if cv2.contourArea(contour) >= max_area / 10]:
            hull_mask = np.zeros_like(background)
            cv2.fillConvexPoly(hull_mask, _SUBSAMPLING_STEP * cv2.convexHull(np.concatenate(large_contours)), [1])
            page_mask &= hull_mask
    return apply_morphology(page_mask, cv2.MORPH_ERODE, PAGE_MARGIN)


def _segment_by_hue(pixels: Pixels) -> Pixels:
    """Return the subsampled mask of the pixels with the hue of the image center and the lightness of a shaded page."""
    subsampled = np.ascontiguousarray(pixels[::_SUBSAMPLING_STEP, ::_SUBSAMPLING_STEP])
    smoothed = np.asarray(cv2.blur(apply_morphology(subsampled, cv2.MORPH_CLOSE, 5), (3, 3)), np.uint8)
    log_colors = LOG_INTENSITY[smoothed]
    lightness = log_colors.mean(axis=2)
    hues = log_colors - lightness[..., np.newaxis]
    center_box = tuple(slice(side // 4, side - side // 4) for side in lightness.shape)
    is_lit = lightness[center_box] >= np.percentile(lightness[center_box], 75)
    is_page = abs(hues - np.median(hues[center_box][is_lit], axis=0)).max(axis=2) < 16
    is_page &= lightness > np.median(lightness[center_box][is_lit]) - 120
    return apply_morphology(is_page.view(np.uint8), cv2.MORPH_OPEN, 7)


def _segment_by_edges(background: Pixels) -> Pixels:
    """Return the subsampled mask of a large, light region that sharp edges separate from the image border.

    This finds a page on a surface of the same hue. The mask is empty if there is no such region.
    """
    subsampled = np.ascontiguousarray(background[::_SUBSAMPLING_STEP, ::_SUBSAMPLING_STEP])
    local_max = apply_morphology(subsampled, cv2.MORPH_DILATE, 3)
    local_min = apply_morphology(subsampled, cv2.MORPH_ERODE, 3)
    gradient = LOG_INTENSITY[local_max] - LOG_INTENSITY[local_min]
    _, labels, stats, _ = cv2.connectedComponentsWithStats((gradient < 8).view(np.uint8), connectivity=4)
    keep_mask = stats[:, cv2.CC_STAT_AREA] > 0.03 * subsampled.size
    keep_mask[np.concatenate([[0], labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = False
    is_enclosed = np.asarray(keep_mask[np.asarray(labels, np.int32)])
    is_page = is_enclosed.mean() > 0.3 and np.median(subsampled[is_enclosed]) > np.median(subsampled[~is_enclosed])
    return np.asarray(is_enclosed & is_page, np.uint8)
