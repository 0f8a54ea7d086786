import io

import numpy as np
import pytest
from PIL import Image

from sketchseek import InputError
from sketchseek.core.images import decode_image, encode_tiff, flatten_image
from sketchseek.sketches.reader import parse_sketch, trace_image

from .variants import DIGITAL_VARIANTS, encode_image, simulate_photo

VARIANT_NAMES = [
    "transparent, white strokes",
    "16-bit",
    "16-bit, transparent",
    "palette",
    "palette, transparent",
    "CMYK JPEG",
    "EXIF rotation",
    "yellow strokes",
    "thick marker",
]


@pytest.fixture(scope="module")
def lamp_image(sample_sketches):
    with Image.open(sample_sketches["lamp"]) as image:
        return image.copy()


def assert_tiff_round_trips(image):
    """Check both readings of an image: as a sketch, and as the RGB pixels of a photo query."""
    tiff = encode_tiff(image)
    assert parse_sketch(tiff).id == trace_image(image).id
    assert np.array_equal(flatten_image(decode_image(tiff)), flatten_image(image))


@pytest.mark.parametrize("name", VARIANT_NAMES)
def test_tiff_round_trips_each_image_mode(lamp_image, name):
    data = DIGITAL_VARIANTS[name](lamp_image, np.random.default_rng(0))
    assert_tiff_round_trips(Image.open(io.BytesIO(data)))


def test_tiff_round_trips_photo(lamp_image):
    assert_tiff_round_trips(Image.open(io.BytesIO(simulate_photo(lamp_image, np.random.default_rng(0), side=600))))


@pytest.mark.parametrize(("mode", "expected_mode"), [("1", "L"), ("L", "L"), ("RGB", "RGB"), ("RGBA", "RGB")])
def test_tiff_is_packbits_and_keeps_grayscale(lamp_image, mode, expected_mode):
    decoded = decode_image(encode_tiff(lamp_image.convert(mode)))
    assert (decoded.format, decoded.info["compression"], decoded.mode) == ("TIFF", "packbits", expected_mode)


def test_encode_tiff_rejects_truncated_image(lamp_image):
    with pytest.raises(InputError, match="cannot be decoded"):
        encode_tiff(Image.open(io.BytesIO(encode_image(lamp_image)[:500])))


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF"])
def test_supported_format_is_decoded(image_format):
    image = decode_image(encode_image(Image.new("L", (20, 10), 100), image_format))
    assert (image.format, image.size) == (image_format, (20, 10))
    assert np.allclose(flatten_image(image), 100, atol=2)
