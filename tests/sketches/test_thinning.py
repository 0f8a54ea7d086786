import cv2
import numpy as np
import pytest
from skimage.morphology import skeletonize

from sketchseek.sketches.thinning import thin_mask


def assert_matches_scikit_image(mask):
    assert np.array_equal(thin_mask(mask.astype(np.uint8)), skeletonize(mask.astype(bool)))


def test_every_3_by_3_mask_matches_scikit_image():
    for code in range(512):
        assert_matches_scikit_image((code >> np.arange(9) & 1).reshape(3, 3))


@pytest.mark.parametrize("density", [0, 0.3, 0.5, 0.7, 0.9, 1])
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (2, 2), (80, 60), (300, 300)], ids=str)
def test_random_mask_matches_scikit_image(shape, density):
    assert_matches_scikit_image(np.random.default_rng(0).random(shape) < density)


@pytest.mark.parametrize("blur_sigma", [2, 8])
def test_thick_regions_match_scikit_image(blur_sigma):
    noise = np.random.default_rng(0).standard_normal((300, 400))
    assert_matches_scikit_image(cv2.GaussianBlur(noise, (0, 0), blur_sigma) > 0)


def test_input_is_not_modified_and_may_be_transposed():
    mask = (np.random.default_rng(0).random((30, 50)) < 0.7).astype(np.uint8).T
    original = mask.copy()
    assert np.array_equal(thin_mask(mask), skeletonize(original.astype(bool)))
    assert np.array_equal(mask, original)
