"""The format registry: one definition makes a format work everywhere, and parsers are imported on first use."""

import io
import json
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

from meshes.mesh_variants import BOX, make_binary_stl, make_zip
from sketchseek.meshes.archives import Archive
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.formats.polygons import Triangles
from sketchseek.meshes.reader import parse_mesh, read_mesh
from sketchseek.meshes.registry import (
    MESH_FORMATS,
    MeshFormat,
    get_mesh_extension,
    get_supported_extensions,
    get_unsupported_extension,
    has_material_files,
    register_format,
)

TOY_FILES = {
    "box.vox": json.dumps({"vertices": "vertices.bin", "faces": BOX.faces.tolist()}).encode(),
    "vertices.bin": BOX.vertices.astype("<f4").tobytes(),
}


class ToyFormat(MeshFormat):
    """JSON faces, with the vertices in an external file. Without this class, `.vox` is an unsupported extension."""

    extensions = ("vox",)

    def find_resource_uris(self, data):
        return [json.loads(data)["vertices"]]

    def parse_triangles(self, data, resources):
        document = json.loads(data)
        vertices = np.frombuffer(resources[document["vertices"]], "<f4").reshape(-1, 3)
        return [Triangles(vertices, np.array(document["faces"]))]


@pytest.fixture
def toy_format():
    with mock.patch.dict(MESH_FORMATS):
        yield register_format(ToyFormat)


def test_registered_format_is_listed_as_supported(toy_format):
    assert "vox" in get_supported_extensions()
    assert get_mesh_extension("box.VOX") == "vox"
    assert get_unsupported_extension("box.VOX") is None


def test_registered_format_is_read_from_directory(toy_format, tmp_path):
    for name, data in TOY_FILES.items():
        (tmp_path / name).write_bytes(data)
    assert read_mesh(tmp_path / "box.vox").extents == pytest.approx([2, 3, 6])
    assert list(MeshFile.from_path(tmp_path / "box.vox").external_resources) == ["vertices.bin"]


def test_registered_format_is_read_from_archive(toy_format):
    archive = Archive(io.BytesIO(make_zip(TOY_FILES)))
    assert archive.list_models() == ["box.vox"]
    assert parse_mesh(archive.read_model("box.vox")).extents == pytest.approx([2, 3, 6])


def test_unsupported_formats_are_recognized_by_extension():
    names = ["a.BLEND", "b.tar.gz", "c.sldprt", "d.vox", "e.zip", "f.stl", "g.txt", "rar"]
    assert list(map(get_unsupported_extension, names)) == ["blend", "gz", "sldprt", "vox", None, None, None, None]


def test_formats_with_separate_material_files():
    assert list(filter(has_material_files, ["a.OBJ", "b.gltf", "c.glb", "d.stl", "e.txt"])) == ["a.OBJ", "b.gltf"]


def test_slow_modules_are_imported_only_when_format_needs_them(tmp_path):
    (tmp_path / "a.stl").write_bytes(make_binary_stl(BOX.vertices, BOX.faces) + bytes(1000))
    script = """
import pathlib, sys
import sketchseek.meshes.archives
from sketchseek.meshes.registry import get_supported_extensions
get_supported_extensions()
print(*{"numpy"} & set(sys.modules))
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.reader import parse_objects
parse_objects(MeshFile.from_path(pathlib.Path(sys.argv[1])))
print(*{"numba", "trimesh", "scipy", "collada", "bs4"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.stl"]).split() == []
