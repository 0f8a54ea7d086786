"""A model's bytes and their content hash. This module parses no geometry."""

import hashlib
import os
import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NoReturn, Self
from urllib.parse import unquote

from sketchseek.core import limits
from sketchseek.core.errors import InputError
from sketchseek.core.files import read_file
from sketchseek.meshes.material_files import MaterialFiles, MaterialReader
from sketchseek.meshes.registry import MESH_FORMATS, get_mesh_extension, get_supported_extensions


@dataclass(frozen=True)
class MeshFile:
    """All the bytes that determine a model's geometry."""

    extension: str
    """A key of `MESH_FORMATS`."""
    data: bytes
    external_resources: dict[str, bytes]
    """The other files that hold geometry, such as glTF buffers, keyed by the URIs that the model uses."""
    material_files: MaterialFiles = field(default_factory=dict)
    """The MTL files and textures, if they were requested. They are not part of `content_hash`."""

    @classmethod
    def from_path(cls, path: Path, with_materials: bool = False) -> Self:
        """Read the file at `path` and its external resources, which must be in or below its directory."""
        return cls.from_readers(
            path.name,
            read_data=lambda: read_file(path),
            read_resource=lambda resource_path, subject: read_file(path.parent / resource_path, subject),
            read_material=partial(_read_material_file, path.parent) if with_materials else None,
        )

    @classmethod
    def from_bytes(cls, name: str, data: bytes, with_materials: bool = False) -> Self:
        """Wrap the bytes of a self-contained file. Raise `InputError` if it needs an external resource."""

        def reject_resource(resource_path: str, subject: str) -> NoReturn:
            raise InputError(f"{subject} is missing: send it with the model in a ZIP archive")

        return cls.from_readers(
            name, read_data=lambda: data, read_resource=reject_resource, read_material=str if with_materials else None
        )

    @classmethod
    def from_readers(
        cls,
        name: str,
        read_data: Callable[[], bytes],
        read_resource: Callable[[str, str], bytes],
        read_material: MaterialReader | None = None,
    ) -> Self:
        """Read the file `name` with `read_data`, and each of its external resources with `read_resource`.

        `read_resource` takes a path relative to the file's directory, and the subject for its error messages.
        """
        extension = get_mesh_extension(name)
        if extension is None:
            raise InputError(f"the file's extension is not one of {', '.join(get_supported_extensions())}")
        data = read_data()
        resources = {}
        byte_count = len(data)
        for uri in dict.fromkeys(MESH_FORMATS[extension].find_resource_uris(data)):
            resources[uri] = read_resource(get_resource_path(uri), f"the external resource {uri}")
            byte_count += len(resources[uri])
            limits.check_limit(byte_count, limits.MAX_FILE_BYTES, "bytes including external resources")
        mesh_file = cls(extension, data, resources)
        return mesh_file._add_material_files(read_material) if read_material else mesh_file

    @cached_property
    def content_hash(self) -> str:
        """The key of every artifact computed from this model. The file's directory and stem do not affect it."""
        digest = hashlib.sha256(self.extension.encode())
        for data in (self.data, *self.external_resources.values()):
            digest.update(struct.pack("<Q", len(data)))
            digest.update(data)
        return digest.hexdigest()[:32]

    @cached_property
    def material_hash(self) -> str:
        """A digest of `material_files`, or "" if there are none."""
        digest = hashlib.sha256()
        for contents in self.material_files.values():
            digest.update(hashlib.sha256(contents if isinstance(contents, bytes) else os.fsencode(contents)).digest())
        return digest.hexdigest()[:16] if self.material_files else ""

    def _add_material_files(self, read_material: MaterialReader) -> Self:
        byte_count = 0

        @cache
        def read_once(path: str) -> bytes | str:
            nonlocal byte_count
            contents = read_material(path)
            byte_count += len(contents)
            limits.check_limit(byte_count, limits.MAX_FILE_BYTES, "bytes of materials and textures")
            return contents

        mesh_format = MESH_FORMATS[self.extension]
        paths = mesh_format.find_material_paths(mesh_format.transcode_text(self.data), read_once)
        return replace(self, material_files={path: read_once(path) for path in paths})


def get_resource_path(uri: str) -> str:
    """Convert an external resource's `uri` to a path relative to the model's directory."""
    path = Path(unquote(uri))
    if path.anchor or ".." in path.parts or ":" in uri or "\0" in str(path):
        raise InputError(f"the external resource {uri} is outside the model's directory")
    return str(path)


def _read_material_file(directory: Path, relative_path: str) -> bytes | str:
    """A file outside `directory` is not read, and is identified by its absolute path. A missing one is by its name."""
    try:
        path = (directory / relative_path).resolve()
        if not path.is_relative_to(directory.resolve()):
            return str(path)
        return read_file(path) if path.exists() else relative_path
    except InputError:
        return str(path)
    except OSError, ValueError:  # The name is invalid on this system.
        return relative_path
