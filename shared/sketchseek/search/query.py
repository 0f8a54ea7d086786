"""A decoded query, as the search methods receive it."""

import os
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from sketchseek.catalog.records import FileRecord
from sketchseek.core.errors import InputError, SketchError
from sketchseek.core.files import PathLike, prefix_errors, read_file
from sketchseek.core.limits import MAX_IMAGE_BYTES
from sketchseek.meshes.files import MeshFile
from sketchseek.sketches.reader import parse_sketch, trace_image
from sketchseek.sketches.sketch import Sketch, Strokes

type SketchSource = PathLike | bytes | Image.Image | Strokes
type MeshQuery = MeshFile | FileRecord


@dataclass(frozen=True)
class Query:
    """The inputs that are present have equal weight."""

    sketch: Sketch | None = None
    text: str = ""
    photo: Image.Image | None = None
    mesh: MeshQuery | None = None
    parts: tuple[str, ...] = ()
    """Part names, which replace those segmented from the sketch."""


def load_sketch(source: SketchSource | Sketch) -> Sketch:
    """Read or trace a sketch, or raise `SketchError`."""
    try:
        if isinstance(source, str | os.PathLike):
            with prefix_errors(source):
                return parse_sketch(read_file(Path(source), max_bytes=MAX_IMAGE_BYTES))
        if isinstance(source, bytes):
            return parse_sketch(source)
        if isinstance(source, Image.Image):
            return trace_image(source)
        return source if isinstance(source, Sketch) else Sketch.from_strokes(source)
    except InputError as error:
        raise SketchError(str(error)) from error
