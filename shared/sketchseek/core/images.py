"""Image decoding and encoding, with size limits, EXIF orientation and alpha compositing."""

import io
import math
import re
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

# Importing a plugin registers its format. Without these three, `Image.open` and `Image.save` import all of Pillow's
# plugins on first use of one of them, which takes about four times as long.
from PIL import AvifImagePlugin, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError, WebPImagePlugin  # noqa: F401

from sketchseek.core import limits
from sketchseek.core.errors import InputError

# Pillow's other formats include some that it passes to external programs, and some that it decodes in Python.
_FORMATS = ("PNG", "JPEG", "WebP", "AVIF", "GIF", "BMP", "TIFF")
# HEIC is not decoded. Its suffixes are listed so that phone photos in a directory are reported, not ignored.
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff", ".heic", ".heif")
_HEIC_SIGNATURE = re.compile(rb"....ftyp(?:hei[cxms]|hev[cxms]|mif1.{4,40}?heic)", re.DOTALL)

_MAX_SIDE_PIXELS = 65_535  # JPEG's maximum. Each row costs memory and time, however narrow the image is.
# Larger images are downscaled by an integer factor. A 50-megapixel photo is halved, which preserves a faint hairline.
_MAX_WORKING_PIXELS = 16_000_000
_MIN_INVISIBLE_LEVEL = 236  # An image composited on white counts as invisible if no channel is darker than this.

# What Pillow's decoders raise on corrupt data. `Warning` covers callers that turn warnings into errors.
_DECODER_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    SyntaxError,
    RuntimeError,
    struct.error,
    Image.DecompressionBombError,
    Warning,
)
_WARNING_FILTER_LOCK = threading.Lock()  # `warnings.catch_warnings` replaces process-wide state.


def decode_image(data: bytes) -> Image.Image:
    """Decode an image file, or raise `InputError`. A JPEG above `_MAX_WORKING_PIXELS` is decoded at a reduced size."""
    limits.check_limit(len(data), limits.MAX_IMAGE_BYTES, "bytes", "the image")
    with _translate_decoder_errors():
        image = _open_image(data)
        factor = _compute_reduction_factor(image)
        image.draft(None, (max(image.width // factor, 1), max(image.height // factor, 1)))
        image.load()
    return image


def flatten_image(image: Image.Image, keep_gray: bool = False) -> NDArray[np.uint8]:
    """Return `image` as opaque (height, width, 3) RGB pixels, with its EXIF orientation applied.

    Transparency is composited on white, or on black if the result on white would be invisible. An image above
    `_MAX_WORKING_PIXELS` is downscaled. With `keep_gray`, an opaque grayscale image has shape (height, width, 1).
    """
    with _translate_decoder_errors():
        factor = _compute_reduction_factor(image)
        image = _convert_to_8_bit(image)
        image = ImageOps.exif_transpose(image.reduce(factor) if factor > 1 else image)
        if not image.has_transparency_data:
            return np.atleast_3d(np.asarray(image if keep_gray or image.mode == "RGB" else image.convert("RGB")))
        on_white = _composite_on_color(image, "white")
        return on_white if on_white.min() < _MIN_INVISIBLE_LEVEL else _composite_on_color(image, "black")


def encode_png(pixels: NDArray[np.uint8]) -> bytes:
    """Encode (height, width) or (height, width, channels) `pixels` as PNG, at the fastest compression level."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def encode_tiff(image: Image.Image) -> bytes:
    """Encode the flattened `image` as a lossless PackBits TIFF, which is faster to write and read than PNG.

    A grayscale image keeps one channel. Raises `InputError` if `image` exceeds a limit or cannot be loaded.
    """
    pixels = flatten_image(image, keep_gray=True)
    buffer = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(buffer, "TIFF", compression="packbits")
    return buffer.getvalue()


@contextmanager
def _translate_decoder_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise InputError("the image is too large for this machine's memory") from error
    except _DECODER_ERRORS as error:
        raise InputError(f"the image cannot be decoded: {error}") from error


def _open_image(data: bytes) -> Image.Image:
    """Parse the header of an image in one of `_FORMATS`, without decoding its pixels."""
    if _HEIC_SIGNATURE.match(data):
        raise InputError("the file is a HEIC image, which is not supported: export it as JPEG or PNG")
    try:
        # Pillow warns above `Image.MAX_IMAGE_PIXELS`, and raises above twice that. The caller checks our own limit.
        with _WARNING_FILTER_LOCK, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError as error:
        message = f"the file is not an image in a known format ({', '.join(_FORMATS)}), or its header is corrupt"
        raise InputError(message) from error
    except Image.DecompressionBombError as error:
        # Report our own limit if the image exceeds that too. Pillow gives the pixel count only in its message.
        if match := re.search(r"(\d+) pixels", str(error)):
            _check_pixel_count(int(match[1]))
        raise


def _check_pixel_count(pixel_count: int) -> None:
    limits.check_limit(pixel_count, limits.MAX_PIXELS, "pixels", "the image")


def _compute_reduction_factor(image: Image.Image) -> int:
    """Return the integer factor that reduces `image` to `_MAX_WORKING_PIXELS`, after checking the size limits."""
    pixel_count = image.width * image.height
    _check_pixel_count(pixel_count)
    limits.check_limit(max(image.size), _MAX_SIDE_PIXELS, "pixels on a side", "the image")
    if pixel_count == 0:
        raise InputError("the image has no pixels")
    return math.ceil(math.sqrt(pixel_count / _MAX_WORKING_PIXELS))


def _convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Convert `image` to mode L or RGB, or to RGBA if it has any transparency."""
    if image.mode.startswith(("I", "F")):
        image = _rescale_high_bit_depth(image)
    if image.has_transparency_data:
        mode = "RGBA"
    elif image.mode in ("1", "L"):
        mode = "L"
    else:
        mode = "RGB"
    return image if image.mode == mode else image.convert(mode)


def _rescale_high_bit_depth(image: Image.Image) -> Image.Image:
    """Scale a 16-bit, 32-bit or floating-point image to 8 bits. `Image.convert` would clip the values instead."""
    values = np.nan_to_num(np.asarray(image), posinf=0).clip(0)
    metadata = dict(image.info)
    # Only 16-bit images have a standard white level.
    white_level = 65535 if ";16" in image.mode else max(values.max(), 1)
    levels = np.multiply(values, 255.5 / white_level, out=np.empty(values.shape, np.uint8), casting="unsafe")
    rescaled = Image.fromarray(levels)
    if (transparent_value := metadata.pop("transparency", None)) is not None:
        rescaled.putalpha(Image.fromarray(values != transparent_value))
    rescaled.info = metadata
    return rescaled


def _composite_on_color(image: Image.Image, background_color: str) -> NDArray[np.uint8]:
    canvas = Image.new("RGB", image.size, background_color)
    canvas.paste(image, mask=image)
    return np.asarray(canvas)
