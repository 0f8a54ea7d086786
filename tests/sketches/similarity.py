"""A geometric distance between sketches, for comparing a traced sketch with the expected one."""

import cv2
import numpy as np

_IMAGE_SIZE = 256


def compute_sketch_distance(first, second):
    """Return the Hausdorff distance between the two rendered sketches, as a fraction of the image size."""
    first_mask = first.render_image(_IMAGE_SIZE, 0.8, 0.01) < 200
    second_mask = second.render_image(_IMAGE_SIZE, 0.8, 0.01) < 200
    forward_distance = _compute_directed_distance(first_mask, second_mask)
    backward_distance = _compute_directed_distance(second_mask, first_mask)
    return max(forward_distance, backward_distance) / _IMAGE_SIZE


def _compute_directed_distance(source_mask, target_mask):
    return cv2.distanceTransform((~target_mask).astype(np.uint8), cv2.DIST_L2, 3)[source_mask].max()
