"""Conversion of per-pixel part indices to a list of parts, with their component counts."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from sketchseek.core.results import Part
from sketchseek.sketches.sketch import Sketch

_MERGE_DISTANCE = 11  # Pixels of one part that are closer than this, in pixels, are in the same component.
_MIN_COMPONENT_RATIO = 0.15  # A component below this fraction of its part's largest is noise, and is not counted.


def list_parts(sketch: Sketch, part_names: Sequence[str], part_indices: NDArray[np.uint8]) -> list[Part]:
    """Return the parts that have any pixels, by descending share of the sketch's pixels.

    `part_indices` has an index into `part_names` for each row of `Sketch.pixel_coordinates`.
    """
    pixels = sketch.pixel_coordinates
    kernel = np.ones((_MERGE_DISTANCE, _MERGE_DISTANCE), np.uint8)
    parts = []
    for part_index in np.unique(part_indices).tolist():
        x, y = pixels[part_indices == part_index].T
        part_mask = np.zeros_like(sketch.lines)
        part_mask[y, x] = 1
        _, component_labels = cv2.connectedComponents(cv2.dilate(part_mask, kernel))
        component_sizes = np.bincount(component_labels[y, x])
        component_count = int((component_sizes >= _MIN_COMPONENT_RATIO * component_sizes.max()).sum())
        parts.append(Part(part_names[part_index], component_count, round(len(x) / len(pixels), 4)))
    return sorted(parts, key=lambda part: -part.share)
