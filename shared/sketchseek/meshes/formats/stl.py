"""STL, binary and text."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchseek.core import limits
from sketchseek.core.errors import InputError
from sketchseek.meshes.formats.materials import Appearance, to_rgba
from sketchseek.meshes.formats.polygons import Scene, Triangles
from sketchseek.meshes.mesh import iter_blocks

type TriangleVertices = NDArray[np.float32]
"""Shape (F, 3, 3)."""

_HEADER_BYTES = 84
_FACET_DTYPE = np.dtype([("normal", "V12"), ("vertices", "V36"), ("color", "<u2")])
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x19]")
_LOOP_KEYWORDS = re.compile(rb"(?i)outer\s+loop\s+vertex")
_MAGICS_COLOR = re.compile(rb"(?s)COLOR=(...)")
_SAMPLE_TRIANGLE_COUNT = 1000
_HASH_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0x85EBCA77C2B2AE63, 0x165667B19E3779F9], np.uint64)


def parse_stl(data: bytes) -> Triangles:
    vertices: NDArray[Any] = _parse_binary(data).reshape(-1, 3) if _is_binary(data) else _parse_text(data)
    return Triangles(vertices, np.arange(len(vertices), dtype=np.int32).reshape(-1, 3))


def parse_stl_scene(data: bytes) -> Scene:
    triangles = parse_stl(data)
    appearance = _parse_colors(data, len(triangles.faces)) if _is_binary(data) else None
    return Scene.from_triangles(triangles._replace(appearance=appearance))


def _is_binary(data: bytes) -> bool:
    """A binary file's header is free text, and often starts with "solid", so the bytes after it are examined too."""
    return bool(_CONTROL_CHARACTER.search(data, 0, 1024)) and not _LOOP_KEYWORDS.search(data, 0, 1024)


def _parse_colors(data: bytes, face_count: int) -> Appearance | None:
    """Decode the facets' 15-bit colors: those of Magics if the header has a default color, and else those of VisCAM."""
    words = np.frombuffer(data, _FACET_DTYPE, face_count, _HEADER_BYTES)["color"][:, np.newaxis]
    channels = (words >> np.array([0, 5, 10], np.uint16) & 31) / np.float32(31)
    is_flagged = words >= 1 << 15
    if default_color := _MAGICS_COLOR.search(data, 0, 80):
        colors = np.where(is_flagged, np.frombuffer(default_color[1], np.uint8) / np.float32(255), channels)
    elif is_flagged.any():
        colors = np.where(is_flagged, channels[:, ::-1], 1)
    else:
        return None
    return Appearance(corner_colors=to_rgba(colors)[:, np.newaxis])


def _parse_binary(data: bytes) -> TriangleVertices:
    """The header's triangle count is often wrong, so it is trusted only where the file's length is ambiguous."""
    if len(data) < _HEADER_BYTES:
        raise InputError(f"the file is truncated: it has {len(data)} of the {_HEADER_BYTES} bytes of an STL header")
    declared_count = int.from_bytes(data[80:84], "little")
    available_count, remainder_bytes = divmod(len(data) - _HEADER_BYTES, _FACET_DTYPE.itemsize)
    limits.check_limit(available_count, limits.MAX_TRIANGLES, "triangles")
    facets = np.frombuffer(data, _FACET_DTYPE, available_count, _HEADER_BYTES)
    triangles = facets["vertices"].copy().view("<f4").reshape(-1, 3, 3)
    if declared_count == available_count:
        return triangles
    if 0 < declared_count < available_count and not _is_continuation(
        triangles[:declared_count], triangles[declared_count:]
    ):
        triangles = triangles[:declared_count]
    closed_count = _count_closed_triangles(triangles) if declared_count > available_count else 0
    if closed_count:
        triangles = triangles[:closed_count]
    if not _has_plausible_coordinates(triangles):
        raise InputError("the file is not an STL file: its bytes are not plausible coordinates")
    if (
        declared_count > available_count
        and not closed_count
        and (remainder_bytes or declared_count <= limits.MAX_TRIANGLES)
    ):
        raise InputError(
            f"the file is truncated: it has {available_count:,} of the {declared_count:,} triangles it declares"
        )
    return triangles


def _has_plausible_coordinates(triangles: TriangleVertices) -> bool:
    """Arbitrary bytes, interpreted as float32, span every order of magnitude."""
    sample = triangles[:_SAMPLE_TRIANGLE_COUNT]
    return bool(2 * (abs(sample) < 1e12).all(axis=(1, 2)).sum() >= len(sample))


def _count_closed_triangles(triangles: TriangleVertices) -> int:
    """Return the length of the prefix of `triangles` that is a closed surface followed only by padding or a trailer.

    Return 0 if there is none. In a closed surface every edge occurs twice, so the XOR of the edge hashes is zero.
    """
    running_hash = np.uint64(0)
    count = 0
    for block in iter_blocks(len(triangles)):
        vertex_hashes = (triangles[block] + np.float32(0)).view(np.uint32) @ _HASH_MULTIPLIERS
        vertex_hashes ^= vertex_hashes >> np.uint64(29)
        previous_hashes = np.roll(vertex_hashes, 1, axis=1)
        # Zero-length edges hash to zero, because padding parses as degenerate triangles.
        edge_hashes = (vertex_hashes + 1) * (previous_hashes + 1) * (vertex_hashes != previous_hashes)
        triangle_hashes = np.bitwise_xor.reduce(edge_hashes, axis=1)
        prefix_hashes = np.bitwise_xor.accumulate(triangle_hashes) ^ running_hash
        closing_indices = np.flatnonzero((prefix_hashes == 0) & (triangle_hashes != 0))
        if len(closing_indices):
            count = block.start + int(closing_indices[-1]) + 1
        running_hash = prefix_hashes[-1]
    return 0 if 0 < count < len(triangles) and _is_continuation(triangles[:count], triangles[count:]) else count


def _is_continuation(prefix: TriangleVertices, suffix: TriangleVertices) -> bool:
    """Return whether `suffix` is geometry, at the position and scale of `prefix`, rather than padding or a trailer."""
    prefix = np.nan_to_num(prefix[:: len(prefix) // _SAMPLE_TRIANGLE_COUNT + 1])
    suffix = suffix[:_SAMPLE_TRIANGLE_COUNT]
    model_extent = np.ptp(prefix, axis=(0, 1)).max()
    nearby_mask = abs(suffix - prefix[0]).max(axis=(1, 2)) < 1e4 * model_extent
    nondegenerate_mask = np.ptp(suffix, axis=1).max(axis=1) > 1e-6 * model_extent
    return bool(np.mean(nearby_mask & nondegenerate_mask) > 0.7)


def _parse_text(data: bytes) -> NDArray[np.float64]:
    from sketchseek.meshes.formats.numbers import parse_rows  # Imports numba, which binary files do not need.

    if not re.search(rb"(?i)solid|facet", data[:4096]):
        raise InputError("the file is text, but not a text STL file")
    if re.search(rb"(?i)loop[ \t]+vertex", data[:4096]):  # A facet, or the whole solid, is on one line.
        data = re.sub(rb"(?i)[ \t](?=vertex[ \t]+[-+.\d]|endloop)", b"\n", data)
    vertices = parse_rows(data, keywords=(b"vertex",)).get_columns([0, 1, 2], "a vertex")
    if len(vertices) and not re.search(rb"(?i)end ?solid|endfacet[\s\0\x1a]*\Z", data[-4096:]):
        raise InputError("the file is truncated: `endsolid` is missing")
    triangle_count = len(vertices) // 3
    limits.check_limit(triangle_count, limits.MAX_TRIANGLES, "triangles")
    loop_count = data.count(b"ndloop") + data.count(b"NDLOOP")
    if len(vertices) % 3 or 0 < loop_count < triangle_count:
        raise InputError("a facet does not have three vertices")
    return vertices
