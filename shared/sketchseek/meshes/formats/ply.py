"""PLY, as text and as binary in both byte orders."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sketchseek.core import limits
from sketchseek.core.errors import InputError
from sketchseek.meshes.formats.materials import Appearance, Material, identify_texture, to_rgba
from sketchseek.meshes.formats.numbers import NumberRows, parse_rows
from sketchseek.meshes.formats.polygons import Scene, Triangles, triangulate_corners, triangulate_polygons
from sketchseek.meshes.material_files import MaterialFiles, find_ply_references

# NumPy's type code for each PLY type name.
_TYPE_CODES = {
    **dict(zip(("char", "uchar", "short", "ushort", "int", "uint", "float", "double"), "bBhHiIfd", strict=True)),
    **dict(zip(("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64"), "bBhHiIfd", strict=True)),
}
_INTEGER_TYPES = {name for name, code in _TYPE_CODES.items() if code not in "fd"}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_VERTEX_INDEX_NAMES = ("vertex_indices", "vertex_index")
_COLOR_NAMES = [[prefix + channel for channel in ("red", "green", "blue", "alpha")] for prefix in ("", "diffuse_")] + [
    list("rgba")
]
_UV_NAMES = [["s", "t"], ["u", "v"], ["texture_u", "texture_v"]]
_HEADER_END = re.compile(rb"[\r\n]end_header[ \t]*(\r\n|\n|\r)")
_MAX_HEADER_BYTES = 1 << 20
_NO_SIZES = np.empty(0, np.intp)

type _Values = tuple[NDArray[Any], NDArray[Any]]
"""The concatenated values of one property, and their number in each row if it is a list."""


class _Property(NamedTuple):
    name: str
    type_code: str
    length_type_code: str
    """The type of a list's length prefix, or empty for a scalar."""


class _Element(NamedTuple):
    name: str
    row_count: int
    properties: list[_Property]

    def find_property(self, *names: str) -> int:
        """Return the index of the first property that has one of `names`."""
        for index, ply_property in enumerate(self.properties):
            if ply_property.name in names:
                return index
        raise InputError(f"the file's element `{self.name}` has no property `{names[0]}`")


class _Table(NamedTuple):
    """An element, and a function that returns the values of the property at an index."""

    element: _Element
    read_values: Callable[[int], _Values]

    def read_columns(self, alternatives: list[list[str]], min_count: int) -> NDArray[Any] | None:
        """Return the (rows, N) values of the first of `alternatives` whose first `min_count` names are present."""
        present_names = {ply_property.name for ply_property in self.element.properties}
        for names in alternatives:
            if present_names.issuperset(names[:min_count]):
                indices = [self.element.find_property(name) for name in names if name in present_names]
                return np.column_stack([self.read_values(index)[0] for index in indices])
        return None


def parse_ply(data: bytes) -> Triangles:
    return triangulate_polygons(*_read_polygons(_parse_tables(data)))


def parse_ply_scene(data: bytes, files: MaterialFiles) -> Scene:
    tables = _parse_tables(data)
    vertices, vertex_indices, sizes = _read_polygons(tables)
    triangles, corners, polygon_indices = triangulate_corners(vertices, vertex_indices, sizes)
    vertex_table, face_table = tables["vertex"], tables["face"]

    colors = None
    if (vertex_colors := vertex_table.read_columns(_COLOR_NAMES, 3)) is not None:
        colors = to_rgba(vertex_colors)[triangles.faces]
    if (face_colors := face_table.read_columns(_COLOR_NAMES, 3)) is not None:
        colors = to_rgba(face_colors)[polygon_indices, np.newaxis] * (1 if colors is None else colors)
    appearance = Appearance(corner_colors=colors)
    if texture_id := " ".join(identify_texture(files, reference) for reference in find_ply_references(data)):
        if (uvs := face_table.read_columns([["texcoord"]], 1)) is not None:
            uvs = uvs.reshape(-1, 2)[corners]
        elif (uvs := vertex_table.read_columns(_UV_NAMES, 2)) is not None:
            uvs = uvs[triangles.faces]
        appearance = Appearance([Material(texture_id=texture_id)], 0, colors, uvs)
    return Scene.from_triangles(triangles._replace(appearance=appearance))


def _parse_tables(data: bytes) -> dict[str, _Table]:
    """Return the elements that have rows, by name."""
    byte_order, elements, offset = _parse_header(data)
    elements = [element for element in elements if element.row_count and element.properties]
    for element in elements:
        if element.name == "tristrips":
            raise InputError("the file has triangle strips, which are not supported: save it with plain faces")
        if element.name == "face":
            limits.check_limit(element.row_count, limits.MAX_TRIANGLES, "faces")
    if byte_order:
        return _parse_binary_body(data, offset, elements, byte_order)
    return _parse_text_body(data, offset, elements)


def _read_polygons(tables: dict[str, _Table]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the arguments of `triangulate_polygons`."""
    vertices: NDArray[Any] = np.empty((0, 3))
    if table := tables.get("vertex"):
        vertices = np.column_stack([table.read_values(table.element.find_property(axis))[0] for axis in "xyz"])
    if not (table := tables.get("face")):
        return vertices, np.empty(0), np.empty(0, np.intp)
    list_index = table.element.find_property(*_VERTEX_INDEX_NAMES)
    if not table.element.properties[list_index].length_type_code:
        raise InputError("the file's element `face` has vertex indices that are not a list")
    return vertices, *table.read_values(list_index)


def _parse_header(data: bytes) -> tuple[str, list[_Element], int]:
    """Return NumPy's byte order character (empty for text), the elements, and the offset of the body."""
    if not data.startswith((b"ply", b"PLY")) or not (header_end := _HEADER_END.search(data, 0, _MAX_HEADER_BYTES)):
        raise InputError("the file does not have a valid PLY header")
    byte_order = None
    elements: list[_Element] = []
    # Every keyword is ASCII, so the encoding of comments and of other names is irrelevant.
    for line in data[: header_end.start()].decode(errors="replace").lower().splitlines():
        match line.split():
            case ["format", name, *_] if name in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[name]
            case ["element", name, count] if count.isascii() and count.isdigit() and len(count) < 13:
                elements.append(_Element(name, int(count), []))
            case ["property", value_type, name, *_] if elements and value_type in _TYPE_CODES:
                elements[-1].properties.append(_Property(name, _TYPE_CODES[value_type], ""))
            case ["property", "list", length_type, value_type, name, *_] if (
                elements and value_type in _TYPE_CODES and length_type in _INTEGER_TYPES
            ):
                elements[-1].properties.append(_Property(name, _TYPE_CODES[value_type], _TYPE_CODES[length_type]))
            case ["format" | "element" | "property", *_]:
                raise InputError(f"the file's PLY header has an invalid line: {line[:60]!r}")
    if byte_order is None:
        raise InputError("the file's PLY header has no `format` line")
    return byte_order, elements, header_end.end()


def _make_truncation_error(element: _Element) -> InputError:
    return InputError(f"the file is truncated: the element `{element.name}` has fewer than {element.row_count:,} rows")


def _parse_text_body(data: bytes, offset: int, elements: list[_Element]) -> dict[str, _Table]:
    tables = {}
    remaining_rows = parse_rows(data, offset)
    for element in elements:
        if len(remaining_rows.lengths) < element.row_count:
            raise _make_truncation_error(element)
        rows = remaining_rows.select_rows(slice(element.row_count))
        remaining_rows = remaining_rows.select_rows(slice(element.row_count, None))
        tables[element.name] = _Table(element, partial(_read_text_values, rows, element))
    return tables


def _read_text_values(rows: NumberRows, element: _Element, index: int) -> _Values:
    column = 0
    for ply_property in element.properties[:index]:
        if ply_property.length_type_code:
            _, sizes = rows.get_index_lists(column)
            rows = rows._replace(offsets=rows.offsets + sizes, lengths=rows.lengths - sizes)
        column += 1
    if element.properties[index].length_type_code:
        return rows.get_index_lists(column)
    values = rows.get_columns([column], f"a {element.name}")[:, 0]
    is_byte = element.properties[index].type_code == "B" and np.isfinite(values).all()
    return values.astype(np.int32) if is_byte else values, _NO_SIZES


def _parse_binary_body(data: bytes, offset: int, elements: list[_Element], byte_order: str) -> dict[str, _Table]:
    tables = {}
    for element in elements:
        if element.name == "vertex" and any(ply_property.length_type_code for ply_property in element.properties):
            raise InputError("the file's element `vertex` has a list property, which is not supported")
        if (rows := _view_fixed_rows(data, offset, element, byte_order)) is not None:
            tables[element.name] = _Table(element, partial(_read_fixed_values, rows, element, byte_order))
            offset += rows.nbytes
            continue
        read_rows = cache(partial(_read_ragged_rows, data, offset, element, byte_order))
        tables[element.name] = _Table(element, lambda index, read_rows=read_rows: read_rows(index)[0])  # type: ignore[misc]
        # Finding the element's end takes a scan, which also yields a face's vertex indices.
        _, offset = read_rows(element.find_property(*_VERTEX_INDEX_NAMES) if element.name == "face" else -1)
    return tables


def _read_fixed_values(rows: NDArray[np.void], element: _Element, byte_order: str, index: int) -> _Values:
    ply_property = element.properties[index]
    if not ply_property.length_type_code:
        return rows[str(index)], _NO_SIZES
    return rows[str(index)].copy().view(byte_order + ply_property.type_code), np.full(element.row_count, 3, np.int8)


def _view_fixed_rows(data: bytes, offset: int, element: _Element, byte_order: str) -> NDArray[np.void] | None:
    """Return a zero-copy structured view of `element`, or None unless each of its lists has three items.

    Fields are named by property index. A list's items are left as raw bytes.
    """
    fields = []
    for index, ply_property in enumerate(element.properties):
        if ply_property.length_type_code:
            fields.append((f"{index} length", byte_order + ply_property.length_type_code))
            fields.append((str(index), f"V{3 * np.dtype(ply_property.type_code).itemsize}"))
        else:
            fields.append((str(index), byte_order + ply_property.type_code))
    row_dtype = np.dtype(fields)
    if element.row_count * row_dtype.itemsize > len(data) - offset:
        return None
    rows = np.frombuffer(data, row_dtype, element.row_count, offset)
    return rows if all((rows[name] == 3).all() for name, _ in fields if name.endswith("length")) else None


def _read_ragged_rows(
    data: bytes, offset: int, element: _Element, byte_order: str, list_index: int
) -> tuple[_Values, int]:
    """Return the values of the property `list_index`, and the element's end offset."""
    # Per property: the byte size of a value, and of the length prefix (zero for a scalar).
    byte_sizes = np.array(
        [
            [np.dtype(type_code).itemsize, np.dtype(length_type_code).itemsize if length_type_code else 0]
            for _, type_code, length_type_code in element.properties
        ]
    )
    min_row_bytes = int(np.where(byte_sizes[:, 1], byte_sizes[:, 1], byte_sizes[:, 0]).sum())
    if element.row_count * min_row_bytes > len(data) - offset:
        raise _make_truncation_error(element)
    list_bytes, lengths, end = _scan_ragged_rows(
        np.frombuffer(data, np.uint8), offset, element.row_count, byte_sizes, list_index, byte_order == ">"
    )
    if end < 0:
        raise _make_truncation_error(element)
    return (list_bytes.view(byte_order + element.properties[list_index].type_code), lengths), end


@njit(cache=True, nogil=True)
def _scan_ragged_rows(
    data: NDArray[np.uint8],
    offset: int,
    row_count: int,
    byte_sizes: NDArray[np.intp],
    list_index: int,
    is_big_endian: bool,
) -> tuple[NDArray[np.uint8], NDArray[np.intp], int]:
    """Scan sequentially, because a row's size depends on its lists. The end offset is -1 if `data` is truncated."""
    list_bytes = np.empty(len(data) - offset, np.uint8)
    lengths = np.zeros(row_count, np.intp)
    byte_count = 0
    for row in range(row_count):
        for property_index in range(len(byte_sizes)):
            value_size, prefix_size = byte_sizes[property_index, 0], byte_sizes[property_index, 1]
            if offset + prefix_size > len(data):
                return list_bytes, lengths, -1
            length = 0 if prefix_size else 1
            for byte in range(prefix_size):
                length = length << 8 | data[offset + (byte if is_big_endian else prefix_size - 1 - byte)]
            offset += prefix_size
            if offset + length * value_size > len(data):
                return list_bytes, lengths, -1
            if property_index == list_index:
                # Unsigned indices avoid numba's check for negative ones. For so few bytes, a slice copy is slower.
                for byte in range(length * value_size):
                    list_bytes[np.uint64(byte_count + byte)] = data[np.uint64(offset + byte)]
                byte_count += length * value_size
                lengths[row] = length
            offset += length * value_size
    return list_bytes[:byte_count], lengths, offset
