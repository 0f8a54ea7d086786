"""Wavefront OBJ, and the materials in its MTL files."""

import posixpath
import re
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from sketchseek.meshes.formats.materials import Appearance, Material, create_diffuse_material, identify_texture, to_rgba
from sketchseek.meshes.formats.numbers import NumberRows, parse_rows
from sketchseek.meshes.formats.polygons import Scene, Triangles, triangulate_corners, triangulate_polygons
from sketchseek.meshes.material_files import (
    MaterialFiles,
    MtlStatements,
    decode_name,
    find_statements,
    get_mtl_textures,
    parse_mtl,
    read_material_libraries,
)

# The lookahead requires a number, because a comment with a Windows path may also end in a backslash.
_LINE_CONTINUATION = re.compile(rb"\\[ \t]*(?:\r\n?|\n)(?=[ \t]*[-\d.])")
# A corner's vertex index and, if it has a UV index, the slash before that.
_VERTEX_INDEX = re.compile(rb"(?<=[ \t])-?\d+(?:/(?=[-\d])|(?=//))")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_SETTING_KEYWORDS = ("ks", "ke", "ns", "pr", "pm")


def parse_obj(data: bytes) -> Triangles:
    vertex_rows, vertex_indices, sizes = _parse_polygons(_join_lines(data), b"v")
    return triangulate_polygons(vertex_rows.get_columns([0, 1, 2], "a vertex"), vertex_indices, sizes)


def parse_obj_scene(data: bytes, files: MaterialFiles) -> Scene:
    data = _join_lines(data)
    vertex_rows, vertex_indices, sizes = _parse_polygons(data, b"v")
    vertices = vertex_rows.get_columns([0, 1, 2], "a vertex")
    triangles, corners, polygon_indices = triangulate_corners(vertices, vertex_indices, sizes)
    materials, polygon_counts = _parse_material_runs(data, files)
    material_indices = np.repeat(np.arange(len(materials)), polygon_counts)[polygon_indices]

    colors = uvs = None
    if (has_color := vertex_rows.lengths >= 6).any():
        colors = np.ones((len(vertices), 4), np.float32)
        colors[has_color] = to_rgba(vertex_rows.select_rows(has_color).get_columns([3, 4, 5], "a vertex"))
        colors = colors[triangles.faces]
    if any(material and material.texture_id for material in materials):
        uvs = _parse_uvs(data)[corners]
    return Scene.from_triangles(triangles._replace(appearance=Appearance(materials, material_indices, colors, uvs)))


def _join_lines(data: bytes) -> bytes:
    return _LINE_CONTINUATION.sub(b" ", data) if b"\\" in data else data


def _parse_polygons(data: bytes, keyword: bytes) -> tuple[NumberRows, NDArray[np.float64], NDArray[np.int32]]:
    """Return the rows of `keyword`, the index into them of each corner of each polygon, and the polygons' sizes."""
    rows = parse_rows(data, keywords=(keyword, b"f"))
    vertex_mask = rows.keyword_indices == 0
    face_rows = rows.select_rows(~vertex_mask)
    vertex_indices = face_rows.get_slices(0, face_rows.lengths)
    negative_mask = vertex_indices < 0
    if negative_mask.any():
        # A negative index is relative to the last vertex before its line.
        vertex_indices += negative_mask * np.repeat(np.cumsum(vertex_mask)[~vertex_mask] + 1, face_rows.lengths)
    vertex_indices -= 1
    return rows.select_rows(vertex_mask), vertex_indices, face_rows.lengths


def _parse_uvs(data: bytes) -> NDArray[np.float64]:
    """Return the UV of each corner of each polygon, or zero for a corner without one."""
    # The scanner ignores the rest of a token after a slash, so each token must start with its UV index, or with 0.
    uv_data = _VERTEX_INDEX.sub(lambda match: b"" if match[0].endswith(b"/") else b"0", data)
    uv_rows, uv_indices, _ = _parse_polygons(uv_data, b"vt")
    uvs = np.vstack([uv_rows.get_columns([0, 1], "a texture coordinate"), np.zeros(2)])
    return uvs[uv_indices.clip(-1, len(uvs) - 1).astype(np.intp)]


def _parse_material_runs(data: bytes, files: MaterialFiles) -> tuple[list[Material | None], list[int]]:
    """Return the material of each run of polygons between `usemtl` statements, and the number of its polygons."""
    libraries = read_material_libraries(data, lambda path: files.get(path, path))
    materials = {
        name: _build_material(statements, files, posixpath.dirname(path))
        for path, contents in libraries.items()
        if isinstance(contents, bytes)
        for name, statements in parse_mtl(contents).items()
    }
    # A material in a library that was not read may be any color or texture, so it equals only the same reference.
    unread_libraries = " ".join(contents for contents in libraries.values() if isinstance(contents, str))

    def get_material(name: str) -> Material | None:
        return materials.get(name, Material(texture_id=f"{name} in {unread_libraries}") if unread_libraries else None)

    statements = list(find_statements(data, b"usemtl"))
    offsets = [0, *(statement.start() for statement in statements), len(data)]
    polygon_counts = [len(parse_rows(data[start:end], keywords=(b"f",)).lengths) for start, end in pairwise(offsets)]
    return [None, *(get_material(decode_name(statement[1])) for statement in statements)], polygon_counts


def _build_material(statements: MtlStatements, files: MaterialFiles, directory: str) -> Material:
    numbers = {
        keyword: list(map(float, _NUMBER.findall(text.replace(",", ".")))) for keyword, text in statements.items()
    }
    textures = {
        keyword: identify_texture(files, texture.reference, directory) + texture.options
        for keyword, texture in get_mtl_textures(statements).items()
    }
    rgb = (3 * (numbers.get("kd") or [1.0]))[:3]
    alpha, *_ = chain(numbers.get("d", ()), (1 - value for value in numbers.get("tr", ())), [1.0])
    texture_id = textures.pop("map_kd", "")
    settings = [[round(value, 2) for value in numbers.get(keyword, ())] for keyword in _SETTING_KEYWORDS]
    return create_diffuse_material(rgb, alpha, texture_id, [settings, sorted(textures.items())])
