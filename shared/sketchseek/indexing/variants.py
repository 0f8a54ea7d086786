"""Variants: files with the same bytes differ in color if their MTL files or textures do."""

import os
import time
from collections.abc import Iterable
from typing import Self

import msgspec

from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.scan import TIMESTAMP_RESOLUTION_NS
from sketchseek.catalog.uploads import open_model
from sketchseek.core.errors import InputError
from sketchseek.meshes.files import MeshFile
from sketchseek.storage.store import Store

type VariantKey = str
"""A content hash, followed by a hyphen and a digest of the material files if the model references any."""


class MaterialState(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The variant of one file, and the means to tell whether it has changed without reading the file."""

    variant_key: VariantKey
    location: bytes
    watched_paths: tuple[bytes, ...]
    """The material files, including missing ones, or the archive that contains them."""
    stat_signature: str | None
    """Of `watched_paths`. None if one had just been modified, so that a further change might not alter it."""

    @classmethod
    def from_record(cls, store: Store, record: FileRecord) -> Self:
        """Read the file of `record` and its material files. Raise `InputError` if it is unreadable or has changed."""
        start_time_ns = time.time_ns()
        mesh_file = open_model(store, record, with_materials=True)
        if mesh_file.content_hash != record.content_hash:
            raise InputError("the file has changed since it was indexed")
        paths: tuple[bytes, ...] = ()
        if record.archive_member and mesh_file.material_files:
            paths = (record.disk_location,)
        elif not record.upload_key:
            directory = os.path.dirname(record.location)
            paths = tuple(os.path.join(directory, os.fsencode(path)) for path in mesh_file.material_files)
        return cls(compute_variant_key(mesh_file), record.location, paths, _compute_signature(paths, start_time_ns))

    def is_of_record(self, record: FileRecord) -> bool:
        return self.location == record.location and get_content_hash(self.variant_key) == record.content_hash

    def is_current(self) -> bool:
        signature = _compute_signature(self.watched_paths, time.time_ns())
        return signature is not None and signature == self.stat_signature


def compute_variant_key(mesh_file: MeshFile) -> VariantKey:
    return "-".join(filter(None, (mesh_file.content_hash, mesh_file.material_hash)))


def get_content_hash(variant_key: VariantKey) -> str:
    return variant_key.partition("-")[0]


def _compute_signature(paths: Iterable[bytes], start_time_ns: int) -> str | None:
    signatures = []
    for path in paths:
        try:
            stat = os.stat(path)
        except OSError, ValueError:
            signatures.append("missing")
            continue
        unreliable_times = range(start_time_ns - TIMESTAMP_RESOLUTION_NS, time.time_ns() + TIMESTAMP_RESOLUTION_NS)
        if stat.st_mtime_ns in unreliable_times or stat.st_ctime_ns in unreliable_times:
            return None
        signatures.append(f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}")
    return " ".join(signatures)
