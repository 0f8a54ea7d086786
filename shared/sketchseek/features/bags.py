"""Furuya and Ohbuchi's bags of features: BF-fGALIF for sketches and model contours, and BF-DSIFT for models."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sketchseek.core.stage_configs import CLASSIC_FILL, CLASSIC_IMAGE_SIZE
from sketchseek.features.dsift import compute_dense_sift
from sketchseek.features.galif import compute_galif, normalize_rotation
from sketchseek.features.vocabularies import load_vocabularies
from sketchseek.sketches.sketch import Sketch


def render_sketch_images(sketch: Sketch) -> list[NDArray[np.uint8]]:
    """Return two light-on-black images: as drawn, to compare with sketches, and rotation-normalized, for models."""
    image = ~sketch.render_image(CLASSIC_IMAGE_SIZE, CLASSIC_FILL, stroke_width=0.012)
    return [image, normalize_rotation(image)]


def compute_bf_galif(images: Iterable[NDArray[np.uint8]]) -> csr_array:
    """Return one row of visual word counts per image."""
    codebook, _ = load_vocabularies()
    return _build_histograms([codebook.assign_words(compute_galif(image)) for image in images], codebook.word_count)


def compute_bf_dsift(images: Iterable[NDArray[np.uint8]]) -> csr_array:
    """Return a single row of visual word counts, pooled over all range `images` of one model."""
    _, tree = load_vocabularies()
    rng = np.random.default_rng(0)
    descriptors = np.concatenate([compute_dense_sift(image, rng) for image in images])
    return _build_histograms([tree.assign_words(descriptors)], tree.word_count)


def _build_histograms(bags: Iterable[NDArray[np.intp]], word_count: int) -> csr_array:
    return csr_array(np.array([np.bincount(words, minlength=word_count) for words in bags], np.uint16))
