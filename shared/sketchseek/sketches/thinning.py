"""Zhang-Suen thinning, with the same output as `skimage.morphology.skeletonize`.

Importing `skimage.morphology` loads much of SciPy, and would add about 0.5 seconds to the first search by image.

Reference: T. Y. Zhang and C. Y. Suen, "A fast parallel algorithm for thinning digital patterns", Communications of the
ACM 27(3), 1984.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

# A pixel's neighborhood code is the sum of these weights over its foreground neighbors.
_NEIGHBOR_WEIGHTS = np.array([[1, 2, 4], [128, 0, 8], [64, 32, 16]], np.uint8)

# The neighborhood codes at which each of the two subiterations deletes a pixel. These are scikit-image's rules, which
# differ from the paper's at stroke ends and diagonal steps.
# fmt: off
_DELETION_CODES = (
    (3, 6, 7, 10, 11, 12, 14, 15, 28, 30, 31, 40, 60, 112, 120, 124, 130, 131, 134, 135, 143, 159, 160, 161, 193, 194,
     195, 198, 199, 207, 225, 227, 231, 240, 241, 243),
    (7, 10, 15, 24, 26, 28, 30, 31, 40, 56, 60, 62, 63, 96, 104, 108, 112, 120, 124, 126, 130, 135, 160, 176, 192, 193,
     195, 199, 224, 225, 240, 241, 248, 249, 252),
)
# fmt: on
_DELETION_TABLES = [np.bincount(codes, minlength=256) > 0 for codes in _DELETION_CODES]


def thin_mask(mask: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Thin a (height, width) mask of 0 and 1 to 8-connected lines one pixel wide.

    The neighborhood codes are computed once and then updated around each deleted pixel, so a subiteration takes time
    proportional to the remaining foreground, not to the image size.
    """
    padded = np.pad(mask, 1)
    codes = np.asarray(cv2.filter2D(padded, -1, _NEIGHBOR_WEIGHTS, borderType=cv2.BORDER_CONSTANT), np.uint8).ravel()
    neighbors = [
        ((row - 1) * padded.shape[1] + column - 1, weight)
        for (row, column), weight in np.ndenumerate(_NEIGHBOR_WEIGHTS)
        if weight
    ]
    indices = np.flatnonzero(padded.view(bool))
    previous_count = None
    while len(indices) != previous_count:
        previous_count = len(indices)
        for table in _DELETION_TABLES:
            is_deleted = table.take(codes.take(indices))
            deleted_indices = indices[is_deleted]
            indices = indices[~is_deleted]
            for offset, weight in neighbors:
                codes[deleted_indices - offset] -= weight

    skeleton = np.zeros(padded.shape, np.uint8)
    skeleton.put(indices, 1)
    return skeleton[1:-1, 1:-1]
