import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from sketchseek import InputError
from sketchseek.sketches.foreground import compute_contrast
from sketchseek.sketches.reader import read_sketches, trace_image
from sketchseek.sketches.sketch import SKETCH_SIZE, Sketch

from .similarity import compute_sketch_distance

# A flag on a pole, which has no rotational or mirror symmetry.
FLAG = [[[0, 0], [0, 100]], [[0, 70, 70, 0], [0, 10, 45, 40]]]


def draw_flag(size=400, width=3, foreground="black", background="white", mode="RGB", scale=0.8):
    image = Image.new(mode, (size, size), background)
    for xs, ys in FLAG:
        points = np.column_stack([xs, ys]) * size * scale / 100 + size / 12
        ImageDraw.Draw(image).line(points.ravel().tolist(), foreground, width, joint="curve")
    return image


def read_single_sketch(path):
    ((_, sketch),) = read_sketches(path)
    return sketch


IMAGE_FACTORIES = {
    "plain.png": draw_flag,
    "small.png": lambda: draw_flag(90, 1),
    "hairline.png": lambda: draw_flag(2400, 1),
    "marker.png": lambda: draw_flag(width=16),
    "corner.png": lambda: draw_flag(900, scale=0.15),
    "chalk.png": lambda: draw_flag(foreground="white", background="#203020"),
    "faint on transparent.png": lambda: draw_flag(mode="RGBA", foreground=(0, 0, 0, 25), background=(0, 0, 0, 0)),
    "framed.png": lambda: ImageOps.expand(draw_flag(), 3, "black"),
}


@pytest.mark.parametrize("name", IMAGE_FACTORIES)
def test_traced_image_matches_source_strokes(tmp_path, name):
    IMAGE_FACTORIES[name]().save(tmp_path / name)
    assert compute_sketch_distance(read_single_sketch(tmp_path / name), Sketch.from_strokes(FLAG)) < 0.03


@pytest.mark.parametrize("name", ["plain.png", "marker.png", "chalk.png", "framed.png"])
def test_grayscale_and_rgb_images_trace_identically(name):
    gray = IMAGE_FACTORIES[name]().convert("L")
    ImageDraw.Draw(gray).ellipse([150, 220, 300, 340], 160, 60, 3)
    assert trace_image(gray).id == trace_image(gray.convert("RGB")).id


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (4, 1, 1), (1, 4, 1), (1, 1, 3), (4, 1, 3), (1, 3, 3), (5, 6, 3)], ids=str
)
def test_contrast_is_max_channel_difference_for_tiny_images(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    background = np.array([90.0, 9, 200])[: shape[2]]
    assert np.array_equal(compute_contrast(pixels, background), abs(pixels - background).max(axis=2))


def test_sketch_distance_detects_mirroring():
    assert compute_sketch_distance(trace_image(ImageOps.mirror(draw_flag())), Sketch.from_strokes(FLAG)) > 0.2


def test_filled_shape_is_traced_as_outline():
    image = Image.new("L", (300, 300), 255)
    ImageDraw.Draw(image).rectangle([50, 100, 250, 200], 0)
    assert compute_sketch_distance(trace_image(image), Sketch.from_strokes([[[0, 2, 2, 0, 0], [0, 0, 1, 1, 0]]])) < 0.02


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_ndjson_lines_are_parsed_independently(tmp_path, encoding):
    timestamped_strokes = [[*stroke, list(range(len(stroke[0])))] for stroke in FLAG]
    lines = [json.dumps({"drawing": FLAG}), "", "{oops", json.dumps({"word": "flag", "drawing": timestamped_strokes})]
    path = tmp_path / "flags.ndjson"
    path.write_bytes("\r\n".join(lines).encode(encoding))
    (first_name, simplified_sketch), (second_name, error), (third_name, raw_sketch) = read_sketches(path)
    assert (first_name, second_name, third_name) == (f"{path}:1", f"{path}:3", f"{path}:4")
    assert isinstance(error, InputError)
    assert (
        compute_sketch_distance(simplified_sketch, Sketch.from_strokes(FLAG))
        == compute_sketch_distance(raw_sketch, simplified_sketch)
        == 0
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("invalid_bytes", [b"{", b"\x81\xdc\x81"], ids=["truncated", "invalid bytes"])
def test_corrupt_last_line_does_not_affect_earlier_lines(tmp_path, encoding, invalid_bytes):
    path = tmp_path / "flags.ndjson"
    path.write_bytes(f"{json.dumps(FLAG)}\n[[".encode(encoding) + invalid_bytes)
    (_, sketch), (_, error) = read_sketches(path)
    assert sketch.id == Sketch.from_strokes(FLAG).id
    assert isinstance(error, InputError)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [("a.png", b"words", "not an image"), ("a.svg", b"<svg", "not a valid SVG"), ("a.ndjson", b"\n", "empty")],
)
def test_invalid_file_yields_descriptive_error(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    assert message in str(read_single_sketch(tmp_path / name))


@pytest.mark.parametrize(
    "image", [Image.new("L", (50, 50), 255), Image.new("RGBA", (50, 50)), Image.new("L", (1, 1), 9)]
)
def test_blank_image_is_rejected(image):
    with pytest.raises(InputError, match="blank"):
        trace_image(image)


@pytest.mark.parametrize(
    "strokes", [[], [[[], []]], [[[1], [1]]], [[[1, 2], [1]]], [[[0, np.nan], [0, 1]]], [[1, 2]], [[["a"], ["b"]]], 7]
)
def test_invalid_strokes_are_rejected(strokes):
    with pytest.raises(InputError):
        Sketch.from_strokes(strokes)


@given(
    st.lists(st.tuples(st.integers(0, 255), st.integers(0, 255)), min_size=2, max_size=30, unique=True),
    st.floats(0.01, 100),
    st.floats(-1e4, 1e4),
)
def test_strokes_are_invariant_to_scale_and_translation(points, scale, shift):
    stroke = np.array(points).T
    sketch = Sketch.from_strokes([stroke * scale + shift])
    assert max(sketch.lines.shape) == SKETCH_SIZE
    assert compute_sketch_distance(sketch, Sketch.from_strokes([stroke])) < 0.01


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(1, 60), st.floats(0, 1))
def test_random_bitmap_gives_visible_sketch_or_input_error(seed, width, height, density):
    pixels = np.random.default_rng(seed).random((height, width)) < density
    try:
        sketch = trace_image(Image.fromarray(pixels))
    except InputError:
        return
    assert sketch.render_image(224, 0.8, 0.016).min() < 128
