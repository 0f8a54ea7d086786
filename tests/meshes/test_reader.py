"""Reading mesh files: formats, text encodings, external resources, content hashes and normalization."""

import codecs
import json
import os
from functools import partial

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from meshes.mesh_variants import BOX, make_fbx, make_gltf, make_obj, make_off, make_ply, make_step, make_text_stl
from sketchseek import InputError
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.reader import parse_mesh, read_mesh

BOX_RADIUS = 3.5


def measure_scaled_extents(mesh):
    return np.ptp(mesh.vertices, axis=0) * BOX_RADIUS


def write_gltf(directory):
    """Write `BOX` with an external buffer, and return the paths of the glTF file and the buffer."""
    for name, data in trimesh.exchange.gltf.export_gltf(BOX.scene(), merge_buffers=True).items():
        (directory / name).write_bytes(data)
    return directory / "model.gltf", next(directory.glob("*.bin"))


@pytest.mark.parametrize("extension", ["3mf", "dae", "fbx", "glb", "gltf", "obj", "off", "ply", "step", "stl", "stp"])
def test_formats_give_same_geometry(tmp_path, extension):
    path = tmp_path / f"box.{extension}"
    if extension == "gltf":
        path, _ = write_gltf(tmp_path)
    elif make_data := {"step": make_step, "stp": make_step, "fbx": make_fbx}.get(extension):
        path.write_bytes(make_data(BOX.vertices, BOX.faces))
    else:
        BOX.export(path)
    mesh = read_mesh(path.rename(tmp_path / f"Ziegel ü.{extension.upper()}"))
    assert len(mesh.faces) == 12
    assert mesh.extents == pytest.approx([2, 3, 6], abs=1e-5)


@pytest.mark.parametrize("extension", ["glb", "3mf"])
def test_scene_transforms_are_applied_to_instances(tmp_path, extension):
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box(), geom_name="cube")
    scene.graph.update("far", matrix=trimesh.transformations.translation_matrix([1, 2, 5]), geometry="cube")
    scene.export(tmp_path / f"pair.{extension}")
    mesh = read_mesh(tmp_path / f"pair.{extension}")
    assert len(mesh.faces) == 24
    assert measure_scaled_extents(mesh) == pytest.approx([2, 3, 6], abs=1e-5)


@pytest.mark.parametrize("extension", ["obj", "off", "ply", "stl", "gltf"])
@pytest.mark.parametrize(
    "encode_text",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: ("\n\n" + text + "\n\n").encode(),
    ],
    ids=["bom", "crlf", "cr", "blank lines"],
)
def test_text_formats_tolerate_bom_and_line_endings(extension, encode_text):
    text = {
        "obj": lambda: BOX.export(file_type="obj", header=None).lstrip(),
        "off": lambda: BOX.export(file_type="off"),
        "ply": lambda: BOX.export(file_type="ply", encoding="ascii").decode(),
        "stl": lambda: BOX.export(file_type="stl_ascii"),
        "gltf": lambda: BOX.export(file_type="gltf", embed_buffers=True)["model.gltf"].decode(),
    }[extension]()
    mesh = parse_mesh(MeshFile(extension, encode_text(text), {}))
    assert len(mesh.faces) == 12
    assert measure_scaled_extents(mesh) == pytest.approx([2, 3, 6], abs=1e-5)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("extension", "make_data"),
    [("obj", make_obj), ("off", make_off), ("ply", partial(make_ply, byte_order="")), ("stl", make_text_stl)],
)
def test_text_formats_accept_utf16(extension, make_data, encoding):
    data = f"\ufeff{make_data(BOX.vertices, BOX.faces).decode()}".encode(encoding)
    assert parse_mesh(MeshFile(extension, data, {})).extents == pytest.approx([2, 3, 6])


def test_content_hash_is_stable():
    assert MeshFile("gltf", b"model", {"a.bin": b"buffer"}).content_hash == "6631e856da7323700e75d0f6fe628a3a"


def test_content_hash_depends_on_external_resources_but_not_file_name(tmp_path):
    gltf_path, buffer_path = write_gltf(tmp_path)
    original_hash = MeshFile.from_path(gltf_path).content_hash
    gltf_path = gltf_path.rename(tmp_path / "renamed.gltf")
    assert MeshFile.from_path(gltf_path).content_hash == original_hash
    buffer_path.write_bytes(buffer_path.read_bytes()[::-1])
    assert MeshFile.from_path(gltf_path).content_hash != original_hash


def test_buffer_uri_is_percent_decoded(tmp_path):
    gltf_path, buffer_path = write_gltf(tmp_path)
    buffer_path.rename(tmp_path / "my buffer.bin")
    gltf_path.write_text(gltf_path.read_text().replace(buffer_path.name, "my%20buffer.bin"))
    assert len(read_mesh(gltf_path).faces) == 12


@pytest.mark.parametrize(
    ("uri", "expected_error"),
    [("absent.bin", "absent.bin cannot be read"), ("../x.bin", "outside"), ("/x.bin", "outside"), ("a:x", "outside")],
)
def test_buffer_must_be_in_model_directory(tmp_path, uri, expected_error):
    (tmp_path / "a.gltf").write_text(json.dumps({"buffers": [{"uri": uri}]}))
    with pytest.raises(InputError, match=expected_error):
        read_mesh(tmp_path / "a.gltf")


def test_gltf_from_bytes_reports_missing_buffer():
    with pytest.raises(InputError, match=r"the external resource a\.bin is missing"):
        MeshFile.from_bytes("a.gltf", b'{"buffers": [{"uri": "a.bin"}]}')


@pytest.mark.parametrize(
    ("extension", "data", "expected_error"),
    [
        ("glb", b"words", "not a valid GLB"),
        ("gltf", b'{"accessors": {}}', "glTF 1"),
        ("gltf", make_gltf(extensionsRequired=["EXT_meshopt_compression"]), "EXT_meshopt_compression"),
        ("dae", b"<COLLADA", "not a valid DAE"),
        ("fbx", b"; FBX 6.1.0\nFBXHeaderExtension: {\nFBXVersion: 6100\n}\n", "2011 or later"),
        ("gltf", make_gltf().decode().encode("utf-16"), "UTF-16"),
        ("obj", b"v 1 1 1\nv 1 1 1\nv 1 1 1\nf 1 2 3\n", "one point"),
        ("obj", b"v nan 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 3\n", "not finite"),
    ],
    ids=["plain text", "gltf 1", "meshopt", "xml", "old fbx", "utf-16", "single point", "nan"],
)
def test_unusable_file_raises_specific_error(extension, data, expected_error):
    with pytest.raises(InputError, match=expected_error):
        parse_mesh(MeshFile(extension, data, {}))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="requires named pipes")
def test_named_pipe_is_rejected_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe.stl")
    with pytest.raises(InputError, match="not a regular file"):
        read_mesh(tmp_path / "pipe.stl")


@given(st.floats(1e-3, 1e6), st.floats(-1e7, 1e7))
def test_normalization_removes_scale_and_translation(scale, offset):
    mesh = Mesh.from_arrays(BOX.vertices * scale + offset, BOX.faces)
    assert mesh.vertices == pytest.approx(BOX.vertices / BOX_RADIUS, abs=1e-5)


def test_normalization_ignores_unused_and_nonfinite_vertices():
    vertices = [[1e9, 0, 0], [np.nan, 0, 0], *BOX.vertices]
    mesh = Mesh.from_arrays(vertices, [*(BOX.faces + 2), [1, 2, 3]])
    assert mesh.vertices[mesh.faces] == pytest.approx(BOX.triangles / BOX_RADIUS)
