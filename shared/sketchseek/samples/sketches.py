"""Sample sketches of six model classes, as strokes on a 100 by 100 canvas with y pointing down."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from sketchseek.samples.files import write_if_changed
from sketchseek.samples.solids import Array, sample_arc, sample_spline

_IMAGE_SIZE = 400
_STROKE_WIDTH = 3  # In pixels.
_OVERSAMPLING = 3  # Pillow does not antialias lines, so the canvas is drawn this much larger and downscaled.
_JITTER_DEVIATION = 0.4  # Standard deviation of the stroke noise, in canvas units.


def _make_polyline(*points: tuple[float, float]) -> Array:
    return np.array(points, float)


def _make_curve(*points: tuple[float, float]) -> Array:
    return sample_spline(points, 8)


def _make_ellipse(x: float, y: float, radius_x: float, radius_y: float) -> Array:
    """Return an ellipse centered at (x, y). Its end overlaps its start by 8 degrees, as in a freehand stroke."""
    return sample_arc(40, -100, 268) * (radius_x, radius_y) + (x, y)


def _add_mirror(stroke: Array) -> list[Array]:
    """Return `stroke` and its reflection about the canvas's vertical center line."""
    return [stroke, stroke * (-1, 1) + (100, 0)]


def _make_wheel(x: float, y: float, radius: float) -> list[Array]:
    spokes = [np.array([-tip, tip]) * 0.95 * radius + (x, y) for tip in sample_arc(4, 15, 150)]
    return [_make_ellipse(x, y, radius, radius), *spokes]


SKETCH_STROKES = {
    "airplane": [
        _make_curve((43, 56), (30, 55), (17, 53), (11, 49)),
        _make_polyline((11, 49), (6, 30), (13, 30), (24, 44)),
        _make_curve((24, 44), (50, 43), (76, 43), (88, 46), (94, 52), (86, 56), (60, 56)),
        _make_polyline((61, 52), (38, 80), (29, 80), (44, 52)),
        _make_polyline((61, 43), (42, 21), (34, 21), (45, 43)),
        _make_polyline((22, 50), (11, 62), (5, 62), (13, 51)),
        _make_polyline((81, 44), (81, 49), (91, 49)),
        *(_make_ellipse(x, 48.5, 1.3, 1.3) for x in (32, 39, 67, 74)),
    ],
    "bicycle": [
        *_make_wheel(23, 63, 17),
        *_make_wheel(77, 63, 17),
        _make_polyline((23, 63), (38, 39), (68, 39), (47, 64), (23, 63)),
        _make_polyline((47, 64), (36, 33)),
        _make_polyline((77, 63), (65, 27)),
        _make_curve((57, 25), (64, 27), (71, 24), (75, 28)),
        _make_ellipse(36, 31, 7, 2),
        _make_ellipse(47, 64, 3.5, 3.5),
        _make_polyline((47, 64), (51, 73), (56, 73)),
    ],
    "chair": [
        _make_polyline((29, 54), (27, 8), (59, 8), (60, 54)),
        _make_polyline((27, 17), (59, 17)),
        *(_make_polyline((x, 17), (x + 1, 54)) for x in (35, 43, 51)),
        _make_polyline((29, 54), (60, 54), (75, 64), (42, 64), (29, 54)),
        _make_polyline((29, 54), (29, 58), (42, 68), (75, 68), (75, 64)),
        _make_polyline((29, 58), (28, 84), (32, 84), (33, 61)),
        _make_polyline((42, 68), (42, 94), (46, 94), (46, 68)),
        _make_polyline((71, 68), (72, 94), (76, 94), (75, 68)),
        _make_polyline((57, 68), (57, 84), (61, 84), (61, 68)),
    ],
    "lamp": [
        _make_ellipse(50, 11, 13, 2.5),
        *_add_mirror(_make_polyline((37, 11), (24, 44))),
        _make_curve((24, 44), (36, 47), (50, 48), (64, 47), (76, 44)),
        *_add_mirror(_make_polyline((48, 48), (48, 83))),
        _make_curve((33, 91), (38, 85), (50, 83), (62, 85), (67, 91)),
        _make_polyline((33, 91), (67, 91)),
        _make_polyline((60, 47), (60, 58)),
        _make_ellipse(60, 60, 1.3, 1.8),
    ],
    "table": [
        _make_polyline((24, 26), (93, 26), (78, 43), (7, 43), (24, 26)),
        _make_polyline((7, 43), (7, 48), (78, 48), (93, 31), (93, 26)),
        _make_polyline((78, 43), (78, 48)),
        _make_polyline((11, 48), (11, 82), (16, 82), (16, 48)),
        _make_polyline((71, 48), (71, 82), (76, 82), (76, 48)),
        _make_polyline((86, 39), (86, 65), (90, 65), (90, 35)),
        _make_polyline((27, 48), (27, 66), (31, 66), (31, 48)),
    ],
    "vase": [
        _make_ellipse(50, 11, 15, 3.5),
        *_add_mirror(_make_curve((35, 11), (42, 23), (40, 35), (27, 52), (28, 71), (39, 90))),
        _make_curve((39, 90), (50, 92), (61, 90)),
    ],
}


def write_sketches(directory: Path) -> dict[Path, str]:
    """Write each sketch to `directory` as `<class_name>.png`, black on white, and return the class of each file.

    The output is deterministic.
    """
    class_names = {}
    for class_name, strokes in SKETCH_STROKES.items():
        path = directory / f"{class_name}.png"
        write_if_changed(path, _render_png(strokes, np.random.default_rng(0)))
        class_names[path] = class_name
    return class_names


def _render_png(strokes: list[Array], rng: np.random.Generator) -> bytes:
    canvas_size = _IMAGE_SIZE * _OVERSAMPLING
    canvas = Image.new("L", (canvas_size, canvas_size), "white")
    draw = ImageDraw.Draw(canvas)
    for stroke in strokes:
        points = _jitter_stroke(stroke, rng) * canvas_size / 100
        draw.line(points.ravel().tolist(), "black", _STROKE_WIDTH * _OVERSAMPLING, joint="curve")
    buffer = BytesIO()
    canvas.reduce(_OVERSAMPLING).save(buffer, "PNG")
    return buffer.getvalue()


def _jitter_stroke(stroke: Array, rng: np.random.Generator) -> Array:
    """Resample `stroke` uniformly and add smooth noise, with one random control point per 12 canvas units."""
    arc_lengths = np.append(0, np.linalg.norm(np.diff(stroke, axis=0), axis=1).cumsum())
    offsets = sample_spline(rng.normal(0, _JITTER_DEVIATION, (int(arc_lengths[-1] / 12) + 2, 2)), 16)
    sample_lengths = np.linspace(0, arc_lengths[-1], len(offsets))
    resampled: Array = np.column_stack([np.interp(sample_lengths, arc_lengths, axis) for axis in stroke.T])
    return resampled + offsets
