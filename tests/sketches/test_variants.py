import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from sketchseek import InputError
from sketchseek.sketches import tracing
from sketchseek.sketches.reader import is_sketch_file, parse_sketch, trace_image
from sketchseek.sketches.sketch import SKETCH_SIZE, Sketch
from sketchseek.sketches.thinning import thin_mask

from .similarity import compute_sketch_distance
from .variants import DIGITAL_VARIANTS, PHOTO_VARIANTS, crop_drawing, encode_image, simulate_photo


@pytest.fixture(scope="module")
def lamp_image(sample_sketches):
    with Image.open(sample_sketches["lamp"]) as image:
        return image.copy()


def create_rng(name):
    return np.random.default_rng(list(name.encode()))


@pytest.mark.parametrize("name", DIGITAL_VARIANTS)
def test_digital_variant_matches_clean_drawing(lamp_image, name):
    assert (
        compute_sketch_distance(
            parse_sketch(DIGITAL_VARIANTS[name](lamp_image, create_rng(name))), trace_image(lamp_image)
        )
        < 0.03
    )


@pytest.mark.parametrize(("dtype", "white_level"), [("float32", 1), ("float32", 255), ("int32", 255), ("int32", 2**30)])
def test_32_bit_tiff_matches_clean_drawing(lamp_image, dtype, white_level):
    image = Image.fromarray((np.asarray(lamp_image) / 255 * white_level).astype(dtype))
    assert compute_sketch_distance(parse_sketch(encode_image(image, "TIFF")), trace_image(lamp_image)) < 0.03


@pytest.mark.parametrize("name", PHOTO_VARIANTS)
def test_photo_matches_clean_drawing_within_tilt_tolerance(lamp_image, name):
    sketch = parse_sketch(PHOTO_VARIANTS[name](lamp_image, create_rng(name), side=1000))
    assert compute_sketch_distance(sketch, trace_image(lamp_image)) < 0.06


@pytest.mark.parametrize("name", list(PHOTO_VARIANTS)[::2])
def test_photo_of_blank_page_is_rejected(name):
    with pytest.raises(InputError, match="blank"):
        parse_sketch(PHOTO_VARIANTS[name](None, create_rng(name), side=800))


def add_ruled_lines(drawing, angle=0):
    page = Image.new("L", (1200, 1200), 255)
    for row in range(0, 1200, 30):
        ImageDraw.Draw(page).line((0, row, 1200, row), 190, 2)
    return ImageChops.darker(page.rotate(angle, Image.Resampling.BICUBIC).crop((400, 400, 800, 800)), drawing)


@pytest.mark.parametrize("angle", [0, 70])
def test_ruled_lines_are_removed_from_white_page_at_any_angle(lamp_image, angle):
    assert compute_sketch_distance(trace_image(add_ruled_lines(lamp_image, angle)), trace_image(lamp_image)) < 0.03


def test_shadow_is_removed_from_overexposed_page(lamp_image):
    illumination = np.clip(np.linspace(2, 0.5, lamp_image.width), 0, 1)
    assert (
        compute_sketch_distance(
            trace_image(Image.fromarray((lamp_image * illumination).astype(np.uint8))), trace_image(lamp_image)
        )
        < 0.03
    )


def test_light_on_dark_photo_is_traced(lamp_image):
    blackboard = ImageOps.invert(lamp_image).point(lambda value: 50 + value * 0.6) + create_rng("chalk").normal(
        0, 4, lamp_image.size
    )
    assert (
        compute_sketch_distance(trace_image(Image.fromarray(blackboard.astype(np.uint8))), trace_image(lamp_image))
        < 0.03
    )


def test_filled_shape_in_photo_is_traced_as_outline():
    image = Image.new("L", (300, 300), 220)
    ImageDraw.Draw(image).ellipse([50, 100, 250, 200], 30)
    noisy = Image.fromarray((image + create_rng("blot").normal(0, 4, image.size)).astype(np.uint8))
    assert compute_sketch_distance(trace_image(noisy), trace_image(image)) < 0.03


def test_noise_components_and_punched_holes_are_removed(lamp_image):
    photo = Image.open(io.BytesIO(simulate_photo(lamp_image, create_rng("holes"), side=900)))
    expected = trace_image(photo)
    draw = ImageDraw.Draw(photo)
    for x, y, radius in ((30, 300, 9), (30, 600, 9), (600, 70, 2)):
        draw.circle((x, y), radius, "#222")
    assert compute_sketch_distance(trace_image(photo), expected) < 0.01


def make_rectangle(left, top, right, bottom):
    return [[left, right, right, left, left], [top, top, bottom, bottom, top]]


CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 30)
RECTANGULAR_OBJECTS = {
    "television": [
        make_rectangle(0, 0, 300, 200),
        make_rectangle(20, 20, 240, 180),
        [270 + 10 * np.cos(CIRCLE_ANGLES), 50 + 10 * np.sin(CIRCLE_ANGLES)],
    ],
    "door": [make_rectangle(0, 0, 140, 300), [115 + 6 * np.cos(CIRCLE_ANGLES), 160 + 6 * np.sin(CIRCLE_ANGLES)]],
    "paneled door": [
        make_rectangle(0, 0, 140, 300),
        make_rectangle(25, 30, 115, 130),
        make_rectangle(25, 170, 115, 270),
    ],
    "window": [make_rectangle(0, 0, 240, 300), [[120, 120], [0, 300]], [[0, 240], [150, 150]]],
    "envelope": [make_rectangle(0, 0, 300, 180), [[0, 150, 300], [0, 100, 0]]],
    "table": [[[0, 300], [0, 0]], [[30, 20], [0, 200]], [[270, 280], [0, 200]]],
    "shelves": [make_rectangle(0, 0, 200, 300), *([[0, 200], [row, row]] for row in range(30, 300, 30))],
    "freehand picture frame": [
        [[0, 150, 298, 300, 297, 140, 3, 0], [3, 0, 4, 100, 200, 197, 200, 3]],
        [150 + 70 * np.cos(CIRCLE_ANGLES), 100 + 60 * np.sin(2 * CIRCLE_ANGLES)],
    ],
}


@pytest.mark.parametrize("margin", [0, 15, 200])
@pytest.mark.parametrize("name", RECTANGULAR_OBJECTS)
def test_rectangular_object_is_not_detected_as_frame(name, margin):
    sketch = Sketch.from_strokes(RECTANGULAR_OBJECTS[name])
    image = ImageOps.expand(crop_drawing(Image.fromarray(sketch.render_image(640, 0.8, 0.008))), margin, 255)
    assert compute_sketch_distance(trace_image(image), sketch) < 0.02


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
@pytest.mark.parametrize("sides", [(3, 3, 3, 3), (0, 3, 0, 0), (3, 0, 0, 3), (0, 60, 0, 60)])
def test_frame_in_stroke_color_is_removed(lamp_image, sides, image_format):
    assert (
        compute_sketch_distance(
            parse_sketch(encode_image(ImageOps.expand(lamp_image, sides, 0), image_format)), trace_image(lamp_image)
        )
        < 0.02
    )


def draw_face(fill=None, outline="black", features="black", ears="black", radius=170, stroke_width=4):
    image = Image.new("RGB", (600, 500), "white")
    draw = ImageDraw.Draw(image)
    draw.circle((300, 250), radius, fill, outline, stroke_width)
    draw.arc((210, 200, 390, 350), 20, 160, features, stroke_width)
    for side in (-1, 1):
        draw.circle((300 + 60 * side, 200), 25, None, features, stroke_width)
        draw.line((300 + radius * side, 250, 300 + 280 * side, 60), ears, stroke_width)
    return image


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
@pytest.mark.parametrize("radius", [170, 245], ids=["small fill", "fill covers most of the image"])
@pytest.mark.parametrize("fill", ["yellow", "bisque", "red", "royalblue", "gray"])
def test_lines_survive_fill_removal(fill, radius, image_format):
    assert (
        compute_sketch_distance(
            parse_sketch(encode_image(draw_face(fill, radius=radius), image_format)),
            trace_image(draw_face(radius=radius)),
        )
        < 0.015
    )


@pytest.mark.parametrize("fill", ["yellow", "bisque", "red"])
def test_unoutlined_fill_keeps_its_edge_and_interior_lines(fill):
    assert compute_sketch_distance(trace_image(draw_face(fill, outline=None)), trace_image(draw_face())) < 0.015


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
@pytest.mark.parametrize("gray", [150, 175, 190, 210])
@pytest.mark.parametrize("part", ["features", "ears"])
def test_faint_strokes_are_kept_beside_black_strokes(part, gray, image_format):
    assert (
        compute_sketch_distance(
            parse_sketch(encode_image(draw_face(**{part: (gray,) * 3}), image_format)), trace_image(draw_face())
        )
        < 0.015
    )


def test_wide_colored_stroke_crossed_by_black_strokes_has_one_centerline():
    crossed = [draw_face(), draw_face()]
    for image, color, width in zip(crossed, ("orange", "black"), (20, 4), strict=True):
        ImageDraw.Draw(image).line((30, 385, 570, 385), color, width)
    assert compute_sketch_distance(*map(trace_image, crossed)) < 0.03


def test_hairline_is_kept_beside_wide_stroke():
    image = Image.new("L", (2400, 2400), 255)
    ImageDraw.Draw(image).line((200, 200, 2200, 200), 0, 30)
    ImageDraw.Draw(image).line((1200, 200, 1200, 2200), 0, 1)
    assert (
        compute_sketch_distance(trace_image(image), Sketch.from_strokes([[[0, 2], [0, 0]], [[1, 1], [0, 2]]])) < 0.015
    )


@pytest.mark.parametrize(("blur", "quality"), [(0, 20), (4, 90)])
def test_ringing_and_blur_are_not_boosted_as_faint_strokes(blur, quality):
    data = encode_image(draw_face(stroke_width=8).filter(ImageFilter.GaussianBlur(blur)), "JPEG", quality=quality)
    assert compute_sketch_distance(parse_sketch(data), trace_image(draw_face(stroke_width=8))) < 0.015


def trace_with_dots(drawing, corners):
    page = ImageOps.expand(drawing, 500, "white")
    for x, y in corners:
        page.paste("black", (x, y, x + 2, y + 2))
    return trace_image(page)


@pytest.mark.parametrize("corners", [[(20, 20)], [(20, 20), (1550, 300), (700, 1480)]])
def test_distant_noise_components_do_not_change_sketch_id(corners):
    assert trace_with_dots(draw_face(), corners).id == trace_image(draw_face()).id


def test_chain_of_dots_from_drawing_is_kept():
    lines = trace_with_dots(draw_face(), [(800, row) for row in range(1000, 1500, 80)]).lines
    assert len(lines) > 1.5 * lines.shape[1]
    assert lines[-3:].any()


def test_large_image_is_thinned_only_at_sketch_size(monkeypatch):
    shapes = []

    def record_shape_and_thin(mask):
        shapes.append(mask.shape)
        return thin_mask(mask)

    monkeypatch.setattr(tracing, "thin_mask", record_shape_and_thin)
    image = Image.new("L", (1500, 1500), 255)
    ImageDraw.Draw(image).circle((750, 750), 500, 0)
    assert compute_sketch_distance(trace_image(ImageOps.expand(image, 6, 0)), trace_image(image)) == 0
    assert np.max(shapes) == SKETCH_SIZE + 2


def test_heic_suffix_is_recognized_and_ppm_is_rejected():
    assert list(map(is_sketch_file, ["a.HEIC", "a.heif", "a.jfif", "a.ppm"])) == [True, True, True, False]
    with pytest.raises(InputError, match="known format"):
        parse_sketch(encode_image(draw_face(), "PPM"))


def test_merged_wide_strokes_are_split():
    sketch = Sketch.from_strokes([make_rectangle(0, 0, 300, 100), make_rectangle(150, 100, 160, 300)])
    traced = trace_image(Image.fromarray(sketch.render_image(640, 0.8, 0.035)))
    assert compute_sketch_distance(traced, sketch) < 0.03
    assert np.count_nonzero(traced.lines[400]) == 2


def test_tracing_does_not_import_slow_modules(sample_sketches):
    script = (
        "import sys; from sketchseek.sketches.reader import parse_sketch;"
        "parse_sketch(sys.stdin.buffer.read()); print(*sys.modules)"
    )
    data = sample_sketches["lamp"].read_bytes()
    modules = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True, check=True).stdout.split()
    assert not {b"scipy.ndimage", b"skimage.morphology", b"lxml", b"bs4"} & set(modules)
