"""Each format's parser, on the variants that real exporters produce."""

import struct
import sys

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from meshes.mesh_variants import (
    GLTF_COMPONENT_TYPES,
    make_binary_stl,
    make_flat_sheet_file,
    make_gltf,
    make_invalid_files,
    make_quantized_gltf,
    make_trimesh,
    make_valid_files,
    make_zip,
    replace_stl_count,
)
from sketchseek import InputError
from sketchseek.meshes.archives import is_archive, unpack_model
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.formats.numbers import parse_rows
from sketchseek.meshes.reader import parse_detailed_mesh, parse_mesh, parse_objects, parse_triangles
from sketchseek.meshes.registry import get_mesh_extension

MODEL = trimesh.creation.icosphere(2)
MODEL.vertices = MODEL.vertices * [2, 3, 5] + np.sin(3 * MODEL.vertices[:, ::-1] + 1) / 2
VALID_FILES = make_valid_files(MODEL.vertices, MODEL.faces)
INVALID_FILES = make_invalid_files()
MULTI_OBJECT_FILES = ("copies on a plate.3mf", "several on a plate.3mf", "ground plane.obj", "print base.stl")


def measure_surface(mesh):
    """Return the area, extents and centroid, which do not depend on the triangulation."""
    surface = make_trimesh(mesh.vertices.astype(float) * mesh.radius, mesh.faces)
    return [surface.area, *surface.extents, *surface.centroid]


@pytest.mark.parametrize(
    "name", [name for name in VALID_FILES if get_mesh_extension(name) or is_archive(name)], ids=ascii
)
def test_valid_variant_gives_original_model(name):
    if is_archive(name):
        mesh_file = unpack_model(name, VALID_FILES[name])
    else:
        mesh_file = MeshFile.from_readers(name, lambda: VALID_FILES[name], lambda path, _: VALID_FILES[path])
    full_mesh, object_meshes = parse_objects(mesh_file)
    model_index = 1 if name == "several on a plate.3mf" else 0
    expected = [MODEL.area, *MODEL.extents, *(MODEL.centroid - MODEL.bounds.mean(axis=0))]
    assert measure_surface(object_meshes[model_index]) == pytest.approx(expected, rel=1e-4, abs=1e-3)
    assert [mesh is full_mesh for mesh in object_meshes].count(True) == 1
    assert (len(object_meshes) > 1) == (name in MULTI_OBJECT_FILES)
    detailed_mesh = parse_detailed_mesh(mesh_file)
    assert make_trimesh(detailed_mesh.vertices, detailed_mesh.faces).area == pytest.approx(
        measure_surface(full_mesh)[0], rel=1e-4
    )


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_variant_raises_specific_error_without_printing(name, capfd):
    data, expected_error = INVALID_FILES[name]
    with pytest.raises(InputError, match=expected_error):
        parse_mesh(unpack_model(name, data))
    assert not capfd.readouterr().out


def test_flat_sheet_is_not_removed_as_ground_plane():
    full_mesh, (object_mesh,) = parse_objects(MeshFile.from_bytes(*make_flat_sheet_file().popitem()))
    assert full_mesh.extents == pytest.approx([2, 0, 2])
    assert object_mesh is full_mesh


@pytest.mark.parametrize("is_normalized", [True, False], ids=["normalized", "unnormalized"])
@pytest.mark.parametrize("dtype", GLTF_COMPONENT_TYPES)
def test_quantized_gltf_positions_keep_their_scale(dtype, is_normalized):
    data = make_quantized_gltf(MODEL.vertices, MODEL.faces, MODEL.faces, dtype, is_normalized)
    (triangles,) = parse_triangles(MeshFile("gltf", data, {}))
    quantization_step = MODEL.extents.max() / np.iinfo(dtype).max
    expected = np.concatenate([MODEL.triangles, MODEL.triangles])
    assert triangles.vertices[triangles.faces] == pytest.approx(expected, abs=quantization_step)


def test_normalized_positions_in_draco_are_rejected():
    primitive = {"attributes": {"POSITION": 0}, "extensions": {"KHR_draco_mesh_compression": {}}}
    data = make_gltf(accessors=[{"componentType": 5122, "normalized": True}], meshes=[{"primitives": [primitive]}])
    with pytest.raises(InputError, match="KHR_mesh_quantization with Draco"):
        parse_mesh(MeshFile("gltf", data, {}))


@pytest.mark.parametrize("declared_count", [1000, 2**32 - 1])
@pytest.mark.parametrize("trailer", [b"", b"\r\n", bytes(1000), b" " * 230, b"Exported by a slicer\n" * 9], ids=len)
def test_closed_stl_is_accepted_despite_excessive_count(declared_count, trailer):
    data = replace_stl_count(make_binary_stl(MODEL.vertices, MODEL.faces), declared_count) + trailer
    assert len(parse_mesh(MeshFile("stl", data, {})).faces) == len(MODEL.faces)


def test_stl_truncated_in_second_solid_is_rejected():
    pair = trimesh.util.concatenate([MODEL, MODEL.copy().apply_translation([20, 0, 0])])
    with pytest.raises(InputError, match="truncated"):
        parse_mesh(MeshFile("stl", make_binary_stl(pair.vertices, pair.faces)[:-520], {}))


def test_binary_stl_with_utf16_header_is_not_transcoded():
    data = "solid model".ljust(39).encode("utf-16") + make_binary_stl(MODEL.vertices, MODEL.faces)[80:]
    assert len(parse_mesh(MeshFile("stl", data, {})).faces) == len(MODEL.faces)


@pytest.mark.parametrize(
    ("extension", "text"),
    [
        ("obj", "v 0 0 0\nv 2,5 0 0\nv 0 1,0e0 0\nf 1 2 3"),
        ("obj", "v 0.0, 0.0, 0.0\nv 2.5, 0.0, 0.0\nv 0.0, 1.0, 0.0\nf 1, 2, 3\n"),
        ("obj", "# C:\\models\\\nv 0 0 0 1 1 1\n\tv\t+2.5 \\\n 0 0#x\nv 0 1. .0\nl 1 2\nf 1//1 \\\r\n2//1 3//1 # y\n"),
        ("obj", "v 0 0 0\nv 2.5 0 0\nv 0 1 0\nv 1.#QNAN0 -1.#IND00 -nan(ind)\nf 1 2 3\nf 1 2 4\n"),
        (
            "stl",
            "solid a facet normal 0 0 1 outer loop vertex 0 0 0 vertex 2.5 0 0 vertex 0 1 0 endloop endfacet endsolid",
        ),
        ("stl", "solid\nfacet\nouter loop\nvertex 0 0 0\nvertex 25E-1 0 0\nvertex 0 1 0\nendloop\nendfacet\n\0\0"),
        ("obj", "v 0 0 0\rv 2.5 0 0\rv 0 1 0\rf 1 2 \\\r3\r"),
        ("off", "3 1\n0 0 0\n2.5 0 0\n0 1 0\n3 0 1 2"),
    ],
)
def test_text_syntax_variants_give_same_triangle(extension, text):
    mesh = parse_mesh(MeshFile(extension, text.encode(), {}))
    assert len(mesh.faces) == 1
    assert mesh.extents == pytest.approx([2.5, 1, 0])


@given(st.lists(st.floats(1e-200, 1e200) | st.floats(-1e9, -1e-9)), st.sampled_from(["%r", "%.6f", "%.9e", "%G"]))
def test_number_scanner_matches_python_float(values, template):
    tokens = [template % value for value in values]
    assert parse_rows(" ".join(tokens).encode()).values == pytest.approx(list(map(float, tokens)), rel=1e-14, abs=0)


def test_number_scanner_reads_across_chunk_boundaries():
    rows = parse_rows(b"".join(b"%d 0.5\r\n" % index for index in range(200_000)))
    assert np.array_equal(rows.get_columns([0], "a row")[:, 0], np.arange(200_000))


def make_3mf_file(vertex_elements, triangle_elements):
    mesh = f"<vertices>{''.join(vertex_elements)}</vertices><triangles>{''.join(triangle_elements)}</triangles>"
    model = f'<model><object id="1"><mesh>{mesh}</mesh></object><item objectid="1"/></model>'
    return MeshFile("3mf", make_zip({"3D/3dmodel.model": model}), {})


def test_3mf_keeps_element_order_across_xml_syntax_variants():
    templates = [
        '<vertex x="{}" y="{}" z="{}"/>',
        '<vertex x="{}" y="{}" z="{}" />\r\n',
        '<vertex z="{2}" y="{1}" x="{0}"/>',
        "<vertex x='{}' y=' {}' z='{}'></vertex>",
        '<!-- <vertex x="9" y="9" z="9"/> --><vertex x="{:e}" y="{}" z="{}"/>',
    ]
    vertices = np.arange(-99.0, 201).reshape(-1, 3) / 4
    faces = np.arange(75_000).reshape(-1, 3) % 97
    vertex_elements = [templates[row // 3 % 5].format(*vertex) for row, vertex in enumerate(vertices.tolist())]
    triangle_elements = [f'<triangle v1="{a}" v2="{b}" v3="{c}"/>' for a, b, c in faces.tolist()]
    triangle_elements[7] = triangle_elements[7].replace("/>", ' paint_color="4"/>')
    (triangles,) = parse_triangles(make_3mf_file(vertex_elements, triangle_elements))
    assert np.array_equal(triangles.vertices[triangles.faces], vertices[faces])


@pytest.mark.parametrize(
    ("last_element", "expected_error"),
    [('<vertex x="1" y="1"/>', "line 6 .* no 'z'"), ('<vertex x="1" y="1" z="-"/>', "a number")],
)
def test_3mf_reports_invalid_vertex_after_collapsed_run(last_element, expected_error):
    with pytest.raises(InputError, match=expected_error):
        parse_mesh(make_3mf_file(['<vertex x="0" y="0" z="0"/>\n'] * 5 + [last_element], []))


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("last_polygon", [[1, 2, 3], [0, 1, 2, 3]], ids=["fixed-size rows", "ragged rows"])
def test_binary_ply_with_faces_before_vertices(byte_order, last_polygon):
    vertices = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    polygons = [[0, 1, 2], [3, 0, 1], last_polygon]
    header = (
        f"ply\nformat binary_{'little' if byte_order == '<' else 'big'}_endian 1.0\nelement face 3\n"
        "property list ushort short vertex_index\nproperty uchar flags\n"
        "element vertex 4\nproperty float x\nproperty float y\nproperty float z\nend_header\n"
    )
    rows = [struct.pack(f"{byte_order}H{len(polygon)}hB", len(polygon), *polygon, 3) for polygon in polygons]
    data = b"".join([header.encode(), *rows, vertices.astype(f"{byte_order}f4").tobytes()])
    (triangles,) = parse_triangles(MeshFile("ply", data, {}))
    assert np.array_equal(triangles.vertices, vertices)
    assert triangles.faces.tolist() == (polygons if len(last_polygon) == 3 else [*polygons[:2], [0, 1, 2], [0, 2, 3]])


@pytest.mark.parametrize(
    ("name", "module_name", "extra_name"), [("cad.step", "cascadio", "step"), ("scene.fbx", "assimp_py", "fbx")]
)
def test_missing_optional_dependency_error_names_extra(monkeypatch, name, module_name, extra_name):
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(InputError, match=rf"sketchseek\[{extra_name}\]"):
        parse_mesh(MeshFile.from_bytes(name, VALID_FILES[name]))
