"""Sketches with a part label for every pixel, and a reader for the SPG dataset's format."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from sketchseek.core.errors import InputError
from sketchseek.core.files import prefix_errors
from sketchseek.core.text import read_text
from sketchseek.sketches.sketch import Sketch

MAX_PARTS = 256  # Per class, because part indices are uint8.


class LabeledDrawing(NamedTuple):
    sketch: Sketch
    class_name: str
    part_names: Sequence[str]
    part_indices: NDArray[np.uint8]
    """An index into `part_names` for each row of `Sketch.pixel_coordinates`."""


class _SpgStroke(msgspec.Struct, array_like=True):
    """A JSON array ``[xs, ys, parts]``. Further elements are ignored."""

    xs: list[float]
    ys: list[float]
    part_indices: list[int]


class _SpgRecord(msgspec.Struct):
    strokes: list[_SpgStroke] = msgspec.field(name="drawing")


def read_spg(path: Path) -> Iterator[LabeledDrawing]:
    """Yield the drawings of one class in SPG's format.

    `path` is ``CLASS.ndjson``, whose strokes are ``[xs, ys, parts]``. ``CLASS.txt`` has one part name per line.
    """
    names_path = path.with_suffix(".txt")
    with prefix_errors(names_path):
        part_names = [" ".join(line.split()) for line in read_text(names_path).splitlines()]
    with prefix_errors(path):
        lines = read_text(path).splitlines()
    class_name = path.stem.replace("_", " ")
    for line_number, line in enumerate(lines, 1):
        if line.strip():
            with prefix_errors(f"{path}:{line_number}"):
                yield _parse_drawing(line, class_name, part_names)


def _parse_drawing(line: str, class_name: str, part_names: Sequence[str]) -> LabeledDrawing:
    try:
        record = msgspec.json.decode(line, type=_SpgRecord)
    except msgspec.DecodeError as error:
        raise InputError(f"the line is not a drawing of [xs, ys, parts] strokes: {error}") from error
    strokes = [stroke for stroke in record.strokes if stroke.xs]
    sketch = Sketch.from_strokes([(stroke.xs, stroke.ys) for stroke in strokes])
    part_map = np.zeros_like(sketch.lines)
    for polyline, stroke in zip(sketch.strokes, strokes, strict=True):
        _validate_part_indices(stroke, part_names)
        for part_index in set(stroke.part_indices):
            starts = np.flatnonzero(np.equal(stroke.part_indices, part_index))
            segments = np.stack([polyline[starts], polyline[starts + 1]], axis=1)
            cv2.polylines(part_map, list(segments), isClosed=False, color=[part_index])
    return LabeledDrawing(sketch, class_name, part_names, part_map[sketch.lines > 0])


def _validate_part_indices(stroke: _SpgStroke, part_names: Sequence[str]) -> None:
    if len(stroke.part_indices) != len(stroke.xs):
        raise InputError(f"a stroke has {len(stroke.xs)} points, but {len(stroke.part_indices)} part indices")
    for part_index in stroke.part_indices:
        if not (0 <= part_index < min(len(part_names), MAX_PARTS) and part_names[part_index]):
            raise InputError(
                f"part index {part_index} must be the zero-based number, below {MAX_PARTS}, "
                "of a line that names a part in the .txt file"
            )
