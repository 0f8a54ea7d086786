"""Parse a model's bytes into meshes."""

import codecs
import re
from pathlib import Path

import numpy as np

from sketchseek.core.errors import InputError
from sketchseek.meshes.detailed_mesh import DetailedMesh
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.formats.polygons import Triangles, merge_instances
from sketchseek.meshes.formats.third_party import translate_library_errors
from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.objects import extract_objects
from sketchseek.meshes.registry import MESH_FORMATS, MeshFormat

_HTML_SIGNATURE = re.compile(rb"(?is)\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html|head|body)")
_GIT_LFS_SIGNATURE = re.compile(rb"version https?://\S*git-lfs")
_GZIP_SIGNATURE = b"\x1f\x8b\x08"
_ZIP_SIGNATURE = b"PK\x03\x04"
_UTF16_SIGNATURE = re.compile(rb"(\xff\xfe|\xfe\xff\0)([^\0]\0){8}")


def read_mesh(path: Path) -> Mesh:
    """Read the mesh file at `path`, or raise an `InputError` that says why it is unusable."""
    return parse_mesh(MeshFile.from_path(path))


def parse_mesh(mesh_file: MeshFile) -> Mesh:
    """Return all the triangles of `mesh_file` as one mesh, with each instance at its position in the scene."""
    return _build_full_mesh(parse_triangles(mesh_file))


def parse_objects(mesh_file: MeshFile) -> tuple[Mesh, list[Mesh]]:
    """Return the full mesh of `mesh_file`, and the object meshes to index for it, the primary one first.

    There are at most `objects.MAX_OBJECTS`. The full mesh is among them, and is the only one for a typical file.
    """
    items = parse_triangles(mesh_file)
    full_mesh = _build_full_mesh(items)
    if len(items) == 1:
        items.clear()  # Frees as much memory as the full mesh takes.
    return full_mesh, extract_objects(full_mesh, items)


@np.errstate(all="ignore")
def parse_triangles(mesh_file: MeshFile) -> list[Triangles]:
    """Return the unvalidated triangles of `mesh_file`: one item per object on a 3MF build plate, otherwise one item."""
    mesh_format = MESH_FORMATS[mesh_file.extension]
    return mesh_format.parse_triangles(_prepare_data(mesh_file, mesh_format), mesh_file.external_resources)


@np.errstate(all="ignore")
def parse_detailed_mesh(mesh_file: MeshFile) -> DetailedMesh:
    """Return the geometry and the colors of `mesh_file`, which should have been read with its material files."""
    mesh_format = MESH_FORMATS[mesh_file.extension]
    data = _prepare_data(mesh_file, mesh_format)
    with translate_library_errors(mesh_file.extension.upper()):
        scene = mesh_format.parse_scene(data, mesh_file.external_resources, mesh_file.material_files)
        return DetailedMesh.from_scene(scene, mesh_format.family)


def _prepare_data(mesh_file: MeshFile, mesh_format: MeshFormat) -> bytes:
    data = mesh_format.transcode_text(mesh_file.data)
    if not data or data.isspace():
        raise InputError("the file is empty")
    _check_signature(data[:1024].removeprefix(codecs.BOM_UTF8), mesh_format)
    if mesh_format.strips_leading_whitespace:
        # The bytes are not decoded, because a text header may precede binary data.
        data = data.removeprefix(codecs.BOM_UTF8).lstrip()
    return data


def _check_signature(head: bytes, mesh_format: MeshFormat) -> None:
    """Reject a file whose first bytes, `head`, identify something other than `mesh_format`."""
    if _HTML_SIGNATURE.match(head):
        raise InputError("the file is a web page, not a model: download it again")
    if _GIT_LFS_SIGNATURE.match(head):
        raise InputError("the file is a Git LFS pointer, not a model: run `git lfs pull`")
    if head.startswith(_GZIP_SIGNATURE):
        raise InputError("the file is compressed with gzip: decompress it")
    if head.startswith(_ZIP_SIGNATURE) and not mesh_format.is_zip_container:
        raise InputError("the file is a ZIP archive: give it the extension .zip")
    if _UTF16_SIGNATURE.match(head) and not mesh_format.accepts_utf16:
        raise InputError("the file is UTF-16 text: save it as UTF-8")


@np.errstate(all="ignore")
def _build_full_mesh(items: list[Triangles]) -> Mesh:
    vertices, faces, *_ = items[0] if len(items) == 1 else merge_instances((item, np.eye(4)) for item in items)
    if len(faces):
        return Mesh.from_arrays(vertices, faces)
    if len(vertices):
        raise InputError("the file has points or lines but no faces")
    raise InputError("the file has no faces: it may be truncated, or its extension may be wrong")
