import base64
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw

from sketchseek import InputError
from sketchseek.core import limits
from sketchseek.core.images import decode_image
from sketchseek.encoders.query_images import resize_photo
from sketchseek.sketches.reader import parse_sketch, trace_image
from sketchseek.sketches.sketch import Sketch

from .similarity import compute_sketch_distance
from .variants import encode_image


def make_png_header(width, height):
    def make_chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = make_chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + make_chunk(b"IDAT" + zlib.compress(bytes(1000))) + make_chunk(b"IEND")


def test_faint_hairline_survives_downscaling_of_50_megapixels():
    page = Image.new("L", (8160, 6144), 255)
    ImageDraw.Draw(page).line([(1000, 1000), (1000, 5000), (7000, 4000)], 215)
    image = decode_image(encode_image(page, "JPEG", quality=95))
    assert image.width * image.height < 13e6
    assert compute_sketch_distance(trace_image(image), Sketch.from_strokes([[[1, 1, 7], [1, 5, 4]]])) < 0.01
    assert resize_photo(page).shape == (224, 224, 3)


@pytest.mark.parametrize("pillow_limit", [None, 1500, Image.MAX_IMAGE_PIXELS])
def test_pixel_limit_and_message_do_not_depend_on_pillow_limit(monkeypatch, pillow_limit):
    # At 1,500, Pillow warns about the small image and raises for the others.
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillow_limit)
    assert decode_image(encode_image(Image.new("L", (50, 40)))).size == (50, 40)
    for side in (9450, 9500, 60_000):
        with pytest.raises(InputError, match=f"^the image has {side * side:,} pixels, and the limit is 89,000,000$"):
            decode_image(make_png_header(side, side))


def test_side_limit_is_enforced():
    with pytest.raises(InputError, match="80,000,000 pixels on a side, and the limit is 65,535"):
        decode_image(make_png_header(1, 80_000_000))


def test_lower_pillow_limit_of_the_host_process_is_reported(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with pytest.raises(InputError, match=r"cannot be decoded.*2000 pixels"):
        decode_image(encode_image(Image.new("L", (50, 40))))


def test_pixel_limit_applies_to_pillow_images():
    with pytest.raises(InputError, match="the limit is"):
        trace_image(Image.new("1", (9500, 9500)))


@pytest.mark.parametrize(
    ("limit_name", "prefix"),
    [
        ("MAX_IMAGE_BYTES", b"\x89PNG"),
        ("MAX_VECTOR_BYTES", b"<svg>"),
        ("MAX_VECTOR_BYTES", b"[[["),
        ("MAX_VECTOR_BYTES", b"\xff\xfe<\0"),
    ],
)
def test_byte_limit_is_enforced(monkeypatch, limit_name, prefix):
    monkeypatch.setattr(limits, limit_name, 1000)
    with pytest.raises(InputError, match=r"bytes.*the limit is 1,000"):
        parse_sketch(prefix + b" " * 1000)


def test_stroke_point_limit_is_enforced(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STROKE_POINTS", 1000)
    for repeated_stroke in ([[0, 1], [0, 1]], [[], []]):
        with pytest.raises(InputError, match="points"):
            Sketch.from_strokes(iter(lambda stroke=repeated_stroke: stroke, None))
    with pytest.raises(InputError, match="the limit is"):
        parse_sketch(b"[" + b"[]," * 1000 + b"[]]")
    assert Sketch.from_strokes([np.arange(2000).reshape(2, 1000)]).lines.any()


def test_heic_error_names_format_and_alternative():
    with pytest.raises(InputError, match=r"HEIC.*JPEG"):
        parse_sketch(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")


def test_svg_cpu_limit_is_enforced(monkeypatch):
    monkeypatch.setattr("sketchseek.sketches.svg._MAX_CPU_SECONDS", 1)
    with pytest.raises(InputError, match="too complex"):
        parse_sketch(make_svg('<rect width="9" height="9" fill-opacity=".1"/>' * 20_000).encode())


def make_svg(body):
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9">{body}</svg>'


NESTED_ENTITIES = "".join(f'<!ENTITY e{depth + 1} "{f"&e{depth};" * 10}">' for depth in range(9))
NESTED_USES = "".join(f'<g id="g{depth + 1}">' + f'<use href="#g{depth}"/>' * 10 + "</g>" for depth in range(9))
OVERSIZED_PNG_BASE64 = base64.b64encode(make_png_header(30_000, 30_000)).decode()
SVG_BOMBS = {
    "entities": f'<!DOCTYPE svg [<!ENTITY e0 "<g/>">{NESTED_ENTITIES}]>' + make_svg("&e9;"),
    "uses": make_svg(f'<path id="g0" d="M0 0L9 9" stroke="red"/>{NESTED_USES}'),
    "layers": make_svg('<g opacity=".9">' * 240 + '<rect x="-99" y="-99" width="200" height="200"/>' + "</g>" * 240),
    "image": make_svg(f'<image width="9" height="9" href="data:image/png;base64,{OVERSIZED_PNG_BASE64}"/>'),
}
MEMORY_LIMITED_SCRIPT = """
import os, resource, sys
from sketchseek.core.errors import InputError
from sketchseek.sketches.reader import parse_sketch
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
try:
    parse_sketch(sys.stdin.buffer.read())
except InputError:
    print(sum(os.times()[:4]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
@pytest.mark.parametrize("name", SVG_BOMBS)
def test_svg_bomb_is_rejected_within_2_gb_and_5_cpu_seconds(name):
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_SCRIPT], input=SVG_BOMBS[name].encode(), capture_output=True, check=True
    )
    assert float(process.stdout) < 5
