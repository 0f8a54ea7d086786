"""The registry of mesh formats. To add a format, define one `MeshFormat` subclass here with `@register_format`.

This module must not import NumPy, because `sketchseek status` lists formats. Each format imports its parser on
first use, since numba and trimesh take longer to import than most models take to parse.
"""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar, override

from sketchseek.core.text import decode_text
from sketchseek.meshes import material_files
from sketchseek.meshes.formats.gltf_json import find_buffer_uris, find_image_references, get_json_chunk
from sketchseek.meshes.formats.third_party import translate_library_errors
from sketchseek.meshes.material_files import MaterialFiles, MaterialReader, resolve_reference

if TYPE_CHECKING:
    from sketchseek.meshes.formats.polygons import Scene, Triangles

type Resources = Mapping[str, bytes]
"""The bytes of a model's external resources, keyed by the URIs that the model uses."""

_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_UTF16_LOOP_KEYWORD = re.compile(rb"(?i)l\0o\0o\0p")

# Extensions of 3D files and archives that `status` counts as unsupported. A registered format takes precedence.
_KNOWN_EXTENSIONS = {
    *("3dm", "3ds", "abc", "amf", "blend", "c4d", "drc", "lwo", "lxo", "ma", "max", "mb", "pmx", "skp", "vox", "vrm"),
    *("kmz", "usd", "usda", "usdc", "usdz", "vrml", "wrl", "x3d", "zae", "zpr", "ztl", "e57", "las", "laz", "pcd"),
    *("3dxml", "brep", "catpart", "catproduct", "dwg", "dxf", "f3d", "f3z", "fcstd", "iam", "ifc", "iges", "igs"),
    *("ipt", "jt", "prt", "rfa", "rvt", "sat", "scad", "shapr", "sldasm", "sldprt", "stpz", "x_b", "x_t"),
    *("7z", "bz2", "gz", "rar", "tar", "tgz", "unitypackage", "xz", "zst"),
}


class MeshFormat(ABC):
    """Everything that depends on a mesh file's format."""

    extensions: ClassVar[tuple[str, ...]]
    """Lowercase, without the dot."""
    is_zip_container: ClassVar[bool] = False
    """If false, a file with a ZIP signature is rejected as a misnamed archive."""
    accepts_utf16: ClassVar[bool] = False
    """If false, UTF-16 text is rejected with advice to save it as UTF-8."""
    strips_leading_whitespace: ClassVar[bool] = True
    """Whether a UTF-8 byte order mark and leading whitespace are removed before `parse_triangles` is called."""
    has_material_files: ClassVar[bool] = False
    """Whether materials and textures are usually separate files, so that a download must be the whole uploaded ZIP."""

    @property
    def family(self) -> str:
        """The name that formats share if they store the same content."""
        return self.extensions[0]

    @abstractmethod
    def parse_triangles(self, data: bytes, resources: Resources) -> list[Triangles]:
        """Return the unvalidated triangles of each object to be indexed separately, usually one, or raise `InputError`.

        `resources` has an entry for each URI from `find_resource_uris`. A parser must open no other file or URL.
        """

    def parse_scene(self, data: bytes, resources: Resources, files: MaterialFiles) -> Scene:
        """Return the triangles with their colors and unit, for duplicate detection. The default has neither.

        `files` has an entry for each path from `find_material_paths`.
        """
        from sketchseek.meshes.formats.polygons import Scene

        return Scene.from_triangles(*self.parse_triangles(data, resources))

    def find_material_paths(self, data: bytes, read_file: MaterialReader) -> Iterable[str]:
        """Return the paths of the MTL files and textures. `read_file` reads one that may reference others."""
        return ()

    def find_resource_uris(self, data: bytes) -> list[str]:
        """Return the relative URIs of the external files that hold geometry. Their bytes enter the content hash.

        Directory scans call this. It must be fast, and must leave an invalid file for `parse_triangles` to reject.
        """
        return []

    def transcode_text(self, data: bytes) -> bytes:
        """Return `data` in an encoding that `parse_triangles` reads."""
        return data


class TextMeshFormat(MeshFormat):
    """A format whose parser scans ASCII bytes. UTF-8 and 8-bit encodings reach it without being decoded."""

    accepts_utf16 = True

    @override
    def transcode_text(self, data: bytes) -> bytes:
        return decode_text(data).encode() if data.startswith(_UTF16_BOMS) else data


MESH_FORMATS: dict[str, MeshFormat] = {}
"""The supported formats, keyed by extension."""


def register_format[Format: MeshFormat](format_class: type[Format]) -> type[Format]:
    """Class decorator that adds a format to `MESH_FORMATS` under each of its extensions."""
    MESH_FORMATS.update(dict.fromkeys(format_class.extensions, format_class()))
    return format_class


def get_supported_extensions() -> list[str]:
    return sorted(MESH_FORMATS)


def get_mesh_extension(name: str) -> str | None:
    """Return the lowercase extension of the file `name` if it belongs to a supported mesh format."""
    extension = _get_extension(name)
    return extension if extension in MESH_FORMATS else None


def get_unsupported_extension(name: str) -> str | None:
    """Return the lowercase extension of the file `name` if it belongs to an unsupported 3D or archive format."""
    extension = _get_extension(name)
    return extension if extension in _KNOWN_EXTENSIONS and extension not in MESH_FORMATS else None


def has_material_files(name: str) -> bool:
    """Return whether the format of the file `name` keeps materials and textures in separate files."""
    mesh_format = MESH_FORMATS.get(_get_extension(name))
    return mesh_format is not None and mesh_format.has_material_files


def can_reference_materials(name: str) -> bool:
    """Return whether files that have the format of `name` and the same bytes can have different colors."""
    mesh_format = MESH_FORMATS.get(_get_extension(name))
    return mesh_format is not None and type(mesh_format).find_material_paths is not MeshFormat.find_material_paths


def _get_extension(name: str) -> str:
    _, dot, extension = name.lower().rpartition(".")
    return extension if dot else ""


@register_format
class StlFormat(TextMeshFormat):
    extensions = ("stl",)
    strips_leading_whitespace = False  # A binary file starts with 80 bytes of free text, which fix all later offsets.

    @override
    def transcode_text(self, data: bytes) -> bytes:
        # The keyword distinguishes UTF-16 text from a binary file whose header is in UTF-16.
        return super().transcode_text(data) if _UTF16_LOOP_KEYWORD.search(data, 0, 2048) else data

    @override
    def parse_triangles(self, data: bytes, resources: Resources) -> list[Triangles]:
        from sketchseek.meshes.formats.stl import parse_stl

        return [parse_stl(data)]

    @override
    def parse_scene(self, data: bytes, resources: Resources, files: MaterialFiles) -> Scene:
        from sketchseek.meshes.formats.stl import parse_stl_scene

        return parse_stl_scene(data)


@register_format
class ObjFormat(TextMeshFormat):
    extensions = ("obj",)
    has_material_files = True

    @override
    def parse_triangles(self, data: bytes, resources: Resources) -> list[Triangles]:
        from sketchseek.meshes.formats.obj import parse_obj

        return [parse_obj(data)]

    @override
    def parse_scene(self, data: bytes, resources: Resources, files: MaterialFiles) -> Scene:
        from sketchseek.meshes.formats.obj import parse_obj_scene

        return parse_obj_scene(data, files)

    @override
    def find_material_paths(self, data: bytes, read_file: MaterialReader) -> Iterable[str]:
        return material_files.find_obj_material_paths(data, read_file)


@register_format
class OffFormat(TextMeshFormat):
    extensions = ("off",)

    @override
    def parse_triangles(self, data: bytes, resources: Resources) -> list[Triangles]:
        from sketchseek.meshes.formats.off import parse_off

        return [parse_off(data)]

    @override
    def parse_scene(self, data: bytes, resources: Resources, files: MaterialFiles) -> Scene:
        from sketchseek.meshes.formats.off import parse_off_scene

        return parse_off_scene(data)


@register_format
class PlyFormat(TextMeshFormat):
    extensions = ("ply",)

    @override
    def parse_triangles(self, data: bytes, resources: Resources) -> list[Triangles]:
        from sketchseek.meshes.formats.ply import parse_ply

        return [parse_ply(data)]

    @override
    def parse_scene(self, data: bytes, resources: Resources, files: MaterialFiles) -> Scene:
        from sketchseek.meshes.formats.ply import parse_ply_scene

        return parse_ply_scene(data, files)

    @override
    def find_material_paths(self, data: bytes, read_file: MaterialReader) -> Iterable[str]:
        return map(resolve_reference, material_files.find_ply_references(data))


@register_format
class ThreeMfFormat(MeshFormat):
    extensions = ("3mf",)
    is_zip_container = True

    @override
    def parse_triangles(self, data: bytes, resources: Resources) -> list[Triangles]:
        from sketchseek.meshes.formats.threemf import parse_3mf

        return parse_3mf(data)

    @override
    def parse_scene(self, data: bytes, resources: Resources, files: MaterialFiles) -> Scene:
        from sketchseek.meshes.formats.threemf import parse_3mf_scene

        return parse_3mf_scene(data)


@register_format
class GltfFormat(MeshFormat):
    extensions = ("gltf",)
    has_material_files = True

    @override
    def find_resource_uris(self, data: bytes) -> list[str]:
        return find_buffer_uris(data)

    @override
    def parse_triangles(self, data: bytes, resources: Resources) -> list[Triangles]:
        from sketchseek.meshes.formats.gltf import parse_gltf

        with translate_library_errors("GLTF"):
            return [parse_gltf(data, resources)]

    @override
    def parse_scene(self, data: bytes, resources: Resources, files: MaterialFiles) -> Scene:
        from sketchseek.meshes.formats.gltf import parse_gltf_scene

        return parse_gltf_scene(data, resources, files)

    @override
    def find_material_paths(self, data: bytes, read_file: MaterialReader) -> Iterable[str]:
        return map(resolve_reference, find_image_references(data))


@register_format
class GlbFormat(MeshFormat):
    extensions = ("glb",)

    @property
    @override
    def family(self) -> str:
        return "gltf"

    @override
    def find_resource_uris(self, data: bytes) -> list[str]:
        return find_buffer_uris(get_json_chunk(data))

    @override
    def parse_triangles(self, data: bytes, resources: Resources) -> list[Triangles]:
        from sketchseek.meshes.formats.gltf import parse_glb

        with translate_library_errors("GLB"):
            return [parse_glb(data, resources)]

    @override
    def parse_scene(self, data: bytes, resources: Resources, files: MaterialFiles) -> Scene:
        from sketchseek.meshes.formats.gltf import parse_glb_scene

        return parse_glb_scene(data, resources, files)

    @override
    def find_material_paths(self, data: bytes, read_file: MaterialReader) -> Iterable[str]:
        return map(resolve_reference, find_image_references(get_json_chunk(data)))


@register_format
class ColladaFormat(MeshFormat):
    extensions = ("dae",)
    accepts_utf16 = True  # The XML parser detects the encoding.

    @override
    def parse_triangles(self, data: bytes, resources: Resources) -> list[Triangles]:
        from sketchseek.meshes.formats.dae import parse_dae

        with translate_library_errors("DAE"):
            return [parse_dae(data)]

    @override
    def parse_scene(self, data: bytes, resources: Resources, files: MaterialFiles) -> Scene:
        from sketchseek.meshes.formats.dae import parse_dae_scene

        return parse_dae_scene(data, files)

    @override
    def find_material_paths(self, data: bytes, read_file: MaterialReader) -> Iterable[str]:
        return map(resolve_reference, material_files.find_dae_references(data))


@register_format
class StepFormat(MeshFormat):
    extensions = ("step", "stp")

    @override
    def parse_triangles(self, data: bytes, resources: Resources) -> list[Triangles]:
        from sketchseek.meshes.formats.step import parse_step

        with translate_library_errors("STEP"):
            return [parse_step(data)]

    @override
    def parse_scene(self, data: bytes, resources: Resources, files: MaterialFiles) -> Scene:
        from sketchseek.meshes.formats.step import parse_step_scene

        return parse_step_scene(data)


@register_format
class FbxFormat(MeshFormat):
    extensions = ("fbx",)

    @override
    def parse_triangles(self, data: bytes, resources: Resources) -> list[Triangles]:
        from sketchseek.meshes.formats.fbx import parse_fbx

        with translate_library_errors("FBX"):
            return [parse_fbx(data)]

    @override
    def parse_scene(self, data: bytes, resources: Resources, files: MaterialFiles) -> Scene:
        from sketchseek.meshes.formats.fbx import parse_fbx_scene

        return parse_fbx_scene(data, files)

    @override
    def find_material_paths(self, data: bytes, read_file: MaterialReader) -> Iterable[str]:
        return map(resolve_reference, material_files.find_fbx_references(data))
