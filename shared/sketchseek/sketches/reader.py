"""Readers for sketch files: raster images, SVG, and strokes in Quick, Draw!'s ndjson format."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from PIL import Image

from sketchseek.core import limits
from sketchseek.core.errors import InputError
from sketchseek.core.files import read_file
from sketchseek.core.images import IMAGE_SUFFIXES, decode_image, flatten_image
from sketchseek.core.text import decode_text
from sketchseek.sketches.sketch import Sketch
from sketchseek.sketches.svg import rasterize_svg
from sketchseek.sketches.tracing import trace_pixels

STROKE_SUFFIXES = (".ndjson", ".jsonl")
_SKETCH_SUFFIXES = (*STROKE_SUFFIXES, ".svg", *IMAGE_SUFFIXES)
_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # Windows PowerShell's `>` writes UTF-16.


class _QuickDrawRecord(msgspec.Struct):
    strokes: list[list[list[float]]] = msgspec.field(name="drawing")


def is_sketch_file(name: str) -> bool:
    """Return whether the file `name` has the suffix of an image, SVG or stroke file."""
    return name.lower().endswith(_SKETCH_SUFFIXES)


def read_sketches(path: Path) -> Iterator[tuple[str, Sketch | InputError]]:
    """Yield the name of each sketch in the file at `path`, with the parsed sketch or the error that rejected it."""
    for name, data in read_encoded_sketches(path):
        try:
            yield name, data if isinstance(data, InputError) else parse_sketch(data)
        except InputError as error:
            yield name, error


def read_encoded_sketches(path: Path) -> list[tuple[str, bytes | InputError]]:
    """Return `split_sketch_file` of the file at `path`, or one entry with the error if the file cannot be read."""
    try:
        return list(split_sketch_file(str(path), read_file(path, max_bytes=limits.MAX_IMAGE_BYTES)))
    except InputError as error:
        return [(str(path), error)]


def split_sketch_file(name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the name and bytes of each sketch in a file.

    A stroke file yields each nonblank line as `name:line_number`. Any other file, or a blank one, is yielded whole.
    """
    if not name.lower().endswith(STROKE_SUFFIXES):
        yield name, data
        return
    data = _transcode_to_utf8(data)
    if not data.strip():
        yield name, data
        return
    newline = b"\n" if b"\n" in data else b"\r"
    line_number = 1
    previous_offset = 0
    for line in re.finditer(rb"\S[^\r\n]*", data):
        line_number += data.count(newline, previous_offset, line.start())
        previous_offset = line.start()
        yield f"{name}:{line_number}", line[0]


def parse_sketch(data: bytes) -> Sketch:
    """Parse an image, an SVG or one Quick, Draw! drawing, or raise `InputError`. The content determines the format."""
    is_utf16 = data.startswith(_UTF16_BOMS)
    if is_utf16:
        limits.check_limit(len(data), limits.MAX_VECTOR_BYTES, "bytes", "the file")
    text = _transcode_to_utf8(data).lstrip()
    if not text:
        raise InputError("the file is empty")
    if text.startswith((b"{", b"[")):
        return _parse_json_strokes(text)
    if text.startswith(b"<"):
        # The XML parser decodes UTF-16 itself, and rejects transcoded text that still declares that encoding.
        return trace_image(rasterize_svg(data if is_utf16 else text))
    return trace_image(decode_image(data))


def trace_image(image: Image.Image) -> Sketch:
    """Trace the drawing in a Pillow image of any mode, or raise `InputError`."""
    return trace_pixels(flatten_image(image, keep_gray=True))


def _transcode_to_utf8(data: bytes) -> bytes:
    """Convert UTF-16 text to UTF-8, and remove the BOM. Other data is not decoded, because it may be an image."""
    if data.startswith(_UTF16_BOMS):
        # Drop a partial code unit, so that the complete lines of a truncated file still decode.
        return decode_text(data[: len(data) // 2 * 2]).encode()
    return data.removeprefix(codecs.BOM_UTF8)


def _parse_json_strokes(text: bytes) -> Sketch:
    """Parse a Quick, Draw! record, or a bare list of strokes."""
    limits.check_limit(len(text), limits.MAX_VECTOR_BYTES, "bytes of strokes", "the file")
    # A Python list takes about 30 times the memory of its brackets, so count the lists before decoding any.
    limits.check_limit(text.count(b"["), limits.MAX_STROKE_POINTS, "lists", "the file")
    if re.search(rb"\}\s*[\r\n]\{", text):
        raise InputError("the file contains several sketches: pass each one separately")
    try:
        decoded = msgspec.json.decode(text, type=_QuickDrawRecord | list[list[list[float]]])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"the file is not a Quick, Draw! drawing in UTF-8: {error}") from error
    return Sketch.from_strokes(decoded.strokes if isinstance(decoded, _QuickDrawRecord) else decoded)
