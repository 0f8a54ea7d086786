"""Any input gives a valid sketch or an `InputError`, and a known share of the inputs gives the expected sketch."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sketchseek import InputError
from sketchseek.sketches.reader import parse_sketch, split_sketch_file
from sketchseek.sketches.sketch import SKETCH_SIZE, Sketch

from .similarity import compute_sketch_distance
from .variants import encode_image, encode_svg

FLAG_STROKES = [[[0, 0], [0, 100]], [[0, 70, 70, 0], [0, 10, 45, 40]]]
FLAG = Sketch.from_strokes(FLAG_STROKES)


def parse_or_reject(data):
    """Return the parsed sketch after checking its invariants, or None if `data` is rejected with a message."""
    try:
        sketch = parse_sketch(data)
    except InputError as error:
        message = str(error)
    else:
        assert max(sketch.lines.shape) == SKETCH_SIZE
        assert sketch.lines.any()
        return sketch
    assert message
    return None


def corrupt_bytes(data, rng):
    """Apply 1 to 4 edits at random offsets. Each overwrites up to 4 bytes, or replaces one byte with up to 4."""
    corrupted = bytearray(data)
    for _ in range(rng.integers(1, 5)):
        start = rng.integers(len(corrupted) + 1)
        patch = rng.bytes(rng.integers(5))
        corrupted[start : start + rng.choice([len(patch), len(patch), 1])] = patch
    return bytes(corrupted)


@st.composite
def corrupt_files(draw, files):
    return corrupt_bytes(draw(files), np.random.default_rng(draw(st.integers(0, 2**32))))


NUMBERS = st.integers(-300, 300) | st.floats() | st.integers()
JSON_VALUES = st.recursive(NUMBERS | st.none() | st.text(max_size=2), lambda items: st.lists(items, max_size=4))
STROKES = st.lists(st.lists(st.tuples(NUMBERS, NUMBERS), max_size=4).map(lambda points: [*zip(*points, strict=True)]))
RECORDS = (STROKES | JSON_VALUES).map(lambda drawing: json.dumps({"drawing": drawing}).encode())


@settings(max_examples=30)
@given(st.lists(RECORDS | corrupt_files(RECORDS), min_size=1, max_size=3))
def test_arbitrary_ndjson_gives_sketches_or_input_errors(lines):
    for _, data in split_sketch_file("a.ndjson", b"\n".join(lines)):
        parse_or_reject(data)


def generate_strokes(rng):
    """Return 1 to 4 strokes of 2 to 6 integer points, in Quick, Draw!'s coordinate range."""
    return [rng.integers(0, 256, (2, rng.integers(2, 7))).tolist() for _ in range(rng.integers(1, 5))]


def test_valid_lines_among_corrupt_lines_are_all_parsed_correctly():
    rng = np.random.default_rng(0)
    drawings = [generate_strokes(rng) for _ in range(200)]
    lines = []
    for strokes in drawings:
        record = json.dumps({"word": "test", "drawing": strokes}).encode()
        lines += [record, corrupt_bytes(record, rng).replace(b"\n", b"").replace(b"\r", b"")]
    sketches = [parse_or_reject(data) for _, data in split_sketch_file("a.ndjson", b"\n".join(lines))]

    for strokes, sketch in zip(drawings, sketches[::2], strict=True):
        points = np.concatenate(strokes, axis=1).T
        points -= points.min(axis=0)
        expected_points = points * (SKETCH_SIZE - 1) / points.max()
        actual_points = np.concatenate([stroke[:-1] for stroke in sketch.strokes])
        assert abs(actual_points - expected_points).max() <= 0.5 + 1e-9
        assert sketch.lines[actual_points[:, 1], actual_points[:, 0]].all()

    # A corrupt line that is still valid JSON gives the strokes that the standard library reads from it.
    accepted = [(line, sketch) for line, sketch in zip(lines[1::2], sketches[1::2], strict=True) if sketch]
    assert 5 <= len(accepted) <= 50
    for line, sketch in accepted:
        assert sketch.id == Sketch.from_strokes(json.loads(line.decode(errors="replace"))["drawing"]).id


@pytest.mark.parametrize("seed", range(6))
def test_random_valid_svg_matches_its_strokes(seed):
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-3, 3)
    left, top = rng.uniform(-1000, 1000, 2) * scale
    page_size = rng.uniform(200, 2000) * scale
    svg = encode_svg(
        FLAG_STROKES,
        root_attributes=f'viewBox="{left} {top} {page_size} {page_size}"',
        stroke_width=f"{10 ** rng.uniform(-3, 0.3):f}",
        transform=f"translate({left + 50 * scale} {top + 50 * scale}) scale({scale})",
    )
    assert compute_sketch_distance(parse_sketch(svg), FLAG) < 0.02


EXTREME_NUMBERS = ["0", "1", "-7", "50", "300", ".001", "1e-40", "1e9", "1e38", "1e999", "nan", ""]


def generate_extreme_attributes(rng):
    """Return a random subset of the geometry attributes, with values at the limits of their ranges."""

    def generate_numbers(count):
        return " ".join(rng.choice(EXTREME_NUMBERS, count))

    attributes = {
        name: generate_numbers(1) + rng.choice(["", "", "mm", "%", "em"])
        for name in ("width", "height", "r", "x", "stroke-width")
    }
    attributes["viewBox"] = generate_numbers(4)
    attributes["transform"] = f"{rng.choice(['scale', 'matrix', 'rotate'])}({generate_numbers(rng.integers(1, 7))})"
    attributes["d"] = f"M0 0L9 5{rng.choice(list('LCAq'))}{generate_numbers(rng.integers(1, 7))}"
    attributes["href"] = rng.choice(["#a", "#"])
    return " ".join(f'{name}="{value}"' for name, value in attributes.items() if rng.random() < 0.2)


def generate_extreme_svg(rng):
    tags = rng.choice(["path", "rect", "circle", "use", "svg"], rng.integers(4))
    elements = "".join(f"<{tag} {generate_extreme_attributes(rng)}/>" for tag in tags)
    root_attributes = generate_extreme_attributes(rng)
    # Without a view box, one huge number makes the estimated page so large that the path is invisible.
    if "viewBox" not in root_attributes and rng.random() < 0.7:
        root_attributes += ' viewBox="0 0 50 50"'
    return (
        f'<svg stroke="red" {root_attributes}><g id="a" {generate_extreme_attributes(rng)}>'
        f'{elements}<path d="M1 2L40 9 3 30" fill="none"/></g></svg>'
    ).encode()


def test_svg_with_extreme_attributes_often_gives_its_path():
    rng = np.random.default_rng(0)
    expected = Sketch.from_strokes([[[1, 40, 3], [2, 9, 30]]])
    sketches = [parse_or_reject(generate_extreme_svg(rng)) for _ in range(10)]
    distances = [compute_sketch_distance(sketch, expected) for sketch in sketches if sketch]
    assert sum(distance < 0.05 for distance in distances) >= 3


def test_corrupt_svg_gives_sketch_or_input_error():
    rng = np.random.default_rng(0)
    for _ in range(4):
        parse_or_reject(corrupt_bytes(generate_extreme_svg(rng), rng))


def test_corrupt_images_are_rejected_or_often_match_the_original():
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "maker", 0x011A: 72.0})  # Orientation, Make, XResolution.
    image = Image.fromarray(np.eye(16, dtype=np.uint8) * 255)
    rng = np.random.default_rng(0)
    match_count = 0
    for image_format in ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF"):
        data = encode_image(image, image_format, exif=exif)
        expected = parse_sketch(data)
        sketches = [parse_or_reject(corrupt_bytes(data, rng)) for _ in range(30)]
        assert None in sketches
        match_count += sum(sketch.id == expected.id for sketch in sketches if sketch)
    assert match_count >= 15  # Of 210. An edit to metadata or an unused palette entry does not change the pixels.


@pytest.mark.parametrize("width", [32, 70, 3000])
@pytest.mark.parametrize("height", [1, 32, 200])
def test_noise_image_gives_sketch_or_input_error(width, height):
    rng = np.random.default_rng([width, height])
    noise = rng.normal(rng.uniform(0, 255), rng.uniform(0, 99), (height, width, 3))
    parse_or_reject(encode_image(Image.fromarray(noise.clip(0, 255).astype(np.uint8))))


@pytest.mark.parametrize(("background_level", "noise_deviation"), [(255, 2), (230, 5), (160, 8)])
def test_drawing_is_recovered_from_noise(background_level, noise_deviation):
    drawing = FLAG.render_image(500, 0.6, 0.01) / 255 * background_level
    pixels = np.random.default_rng(0).normal(drawing, noise_deviation).clip(0, 255).astype(np.uint8)
    assert compute_sketch_distance(parse_sketch(encode_image(Image.fromarray(pixels))), FLAG) < 0.03
