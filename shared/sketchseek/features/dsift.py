"""Densely and randomly sampled SIFT descriptors of a range image.

See Furuya and Ohbuchi, "Dense Sampling and Fast Encoding for 3D Model Retrieval" (2009).
"""

import cv2
import numpy as np
from numpy.typing import NDArray

KEYPOINT_COUNT = 300

# Keypoints are divided evenly among these octaves, so descriptors span from a fifth of the image to nearly all of it.
_OCTAVES = (1, 2, 3)
# Gaussian blur of the first layer of an octave in SIFT's pyramid, in that octave's pixels.
_SIGMA = 1.6 * 2 ** (1 / 3)


def compute_dense_sift(image: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Return (300, 128) SIFT descriptors at random positions on and near the object, or (0, 128) for a blank `image`.

    OpenCV assigns orientations only to keypoints that it detects, so each keypoint is aligned here with the gradient at
    its own scale.
    """
    if not image.any():
        return np.empty((0, 128), np.uint8)
    keypoints = []
    for octave in _OCTAVES:
        step = 2**octave
        downsampled = cv2.resize(image.astype(np.float32), None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
        dy, dx = np.gradient(cv2.GaussianBlur(downsampled, (0, 0), 1.5 * _SIGMA))
        candidate_indices = np.flatnonzero(cv2.dilate(downsampled, np.ones((3, 3), np.uint8)))
        selected_indices = rng.choice(candidate_indices, KEYPOINT_COUNT // len(_OCTAVES))
        angles = np.degrees(np.arctan2(dy.take(selected_indices), dx.take(selected_indices))) % 360
        ys, xs = (step * (indices + 0.5) for indices in np.divmod(selected_indices, len(downsampled)))
        # OpenCV packs the layer index into the second byte of a keypoint's octave.
        keypoints += [
            cv2.KeyPoint(x, y, 2 * _SIGMA * step, angle, 0, octave | 1 << 8)
            for x, y, angle in zip(xs.tolist(), ys.tolist(), angles.tolist(), strict=True)
        ]
    _, descriptors = cv2.SIFT.create().compute(image, keypoints)
    return np.asarray(descriptors, np.uint8)
