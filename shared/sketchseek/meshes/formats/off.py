"""OFF (Object File Format), in its text form."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchseek.core import limits
from sketchseek.core.errors import InputError
from sketchseek.meshes.formats.materials import Appearance, to_rgba
from sketchseek.meshes.formats.numbers import NumberRows, parse_rows
from sketchseek.meshes.formats.polygons import Scene, Triangles, triangulate_corners, triangulate_polygons

_SEPARATOR = rb"(?:\s|#[^\r\n]*+)*+"  # Whitespace and comments.
# The keyword is optional. The counts may follow it without a space, as they do throughout ModelNet.
_HEADER = re.compile(rb"(?i)%b((?:ST)?C?N?OFF)?%b(\d{1,12})\s+(\d{1,12})\b[ \t\d]*" % (_SEPARATOR, _SEPARATOR))


def parse_off(data: bytes) -> Triangles:
    _, vertex_rows, face_rows = _parse_sections(data)
    return triangulate_polygons(vertex_rows.get_columns([0, 1, 2], "a vertex"), *face_rows.get_index_lists(0))


def parse_off_scene(data: bytes) -> Scene:
    keyword, vertex_rows, face_rows = _parse_sections(data)
    vertex_indices, sizes = face_rows.get_index_lists(0)
    vertices = vertex_rows.get_columns([0, 1, 2], "a vertex")
    triangles, _, polygon_indices = triangulate_corners(vertices, vertex_indices, sizes)
    colors = _parse_colors(face_rows, sizes + 1)
    if colors is not None:
        colors = colors[polygon_indices, np.newaxis]
    elif b"C" in keyword and (colors := _parse_colors(vertex_rows, 6 if b"N" in keyword else 3)) is not None:
        colors = colors[triangles.faces]
    return Scene.from_triangles(triangles._replace(appearance=Appearance(corner_colors=colors)))


def _parse_colors(rows: NumberRows, start_columns: NDArray[Any] | int) -> NDArray[np.float32] | None:
    """Return the (rows, 4) colors that begin at `start_columns`, or None if no row has one. The default is white."""
    channel_counts = rows.lengths - start_columns
    has_color = channel_counts >= 3
    if not has_color.any():
        return None
    channels = np.arange(4 if channel_counts[has_color].min() > 3 else 3)
    colors = np.ones((len(has_color), 4), np.float32)
    colors[has_color] = to_rgba(rows.values[(rows.offsets + start_columns)[has_color, np.newaxis] + channels])
    return colors


def _parse_sections(data: bytes) -> tuple[bytes, NumberRows, NumberRows]:
    """Return the keyword in upper case, the rows of the vertices, and those of the faces."""
    header = _HEADER.match(data)
    if not header:
        raise InputError("the file does not have a valid OFF header: only text OFF is supported")
    vertex_count, face_count = int(header[2]), int(header[3])
    limits.check_limit(face_count, limits.MAX_TRIANGLES, "faces")
    rows = parse_rows(data, header.end())
    row_count = vertex_count + face_count
    if len(rows.lengths) < row_count:
        raise InputError(
            f"the file is truncated: it has {len(rows.lengths):,} of {row_count:,} lines of vertices and faces"
        )
    keyword = (header[1] or b"").upper()
    return keyword, rows.select_rows(slice(vertex_count)), rows.select_rows(slice(vertex_count, row_count))
