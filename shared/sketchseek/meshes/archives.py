"""ZIP archives of models."""

import io
import posixpath
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Self

from sketchseek.core.errors import InputError
from sketchseek.meshes.files import MeshFile, get_resource_path
from sketchseek.meshes.registry import get_mesh_extension
from sketchseek.meshes.zip_reader import SeekableFile, ZipReader, translate_zip_errors


def is_archive(name: str) -> bool:
    return name.lower().endswith(".zip")


class Archive(ZipReader):
    """A ZIP archive of models. The constructor checks their total size, before anything is unpacked."""

    def __init__(self, file: SeekableFile) -> None:
        super().__init__(file)
        self._check_total_size(self.list_models())

    def list_models(self) -> list[str]:
        """Return the sorted paths of the members that have a supported mesh format."""
        return list(filter(get_mesh_extension, self.list_members()))

    def read_model(self, name: str, with_materials: bool = False) -> MeshFile:
        """Read the member `name` and its external resources."""
        directory = posixpath.dirname(name)

        def read_material(path: str) -> bytes | str:
            member_name = posixpath.normpath(posixpath.join(directory, path))
            if not member_name.startswith("../"):
                with suppress(InputError):
                    return self.read_member(member_name)
            return path

        return MeshFile.from_readers(
            name,
            read_data=lambda: self.read_member(name),
            read_resource=lambda path, subject: self.read_member(posixpath.join(directory, path), subject),
            read_material=read_material if with_materials else None,
        )


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Open the archive at `path`. Members are read on demand.

    The parsed central directory is cached while the file is unchanged, so one call per member takes linear time in
    total. The file is closed between calls, because on Windows an open file cannot be moved.
    """
    if not path.is_file():  # Opening a named pipe would block forever.
        raise InputError("the file is not a regular file")
    with translate_zip_errors("the file cannot be read"):
        status = path.stat()
    with _get_archive_file(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns)) as file:
        # Each copy counts its own unpacked bytes against the limit.
        yield copy(file.load_archive())


def unpack_model(name: str, data: bytes) -> MeshFile:
    """Return the model in `data`: a self-contained mesh file, or a ZIP of one model and its external resources."""
    if not is_archive(name):
        return MeshFile.from_bytes(name, data)
    archive = Archive(io.BytesIO(data))
    model_names = archive.list_models()
    if len(model_names) != 1:
        raise InputError(f"the archive must contain exactly one model, but contains {len(model_names)}")
    return archive.read_model(model_names[0])


def pack_model(name: str, mesh_file: MeshFile) -> tuple[str, bytes]:
    """Return a file name and bytes to send or save: a ZIP if there are external resources. Inverts `unpack_model`."""
    if not mesh_file.external_resources:
        return name, mesh_file.data
    members = {posixpath.basename(name): mesh_file.data}
    members |= {get_resource_path(uri): data for uri, data in mesh_file.external_resources.items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member_name, data in members.items():
            archive.writestr(zipfile.ZipInfo(member_name), data)  # ZipInfo's fixed date makes the bytes reproducible.
    return f"{name.rpartition('.')[0]}.zip", buffer.getvalue()


class _ArchiveFile:
    """A `SeekableFile` that is open only inside `with` blocks, so that its `Archive` can outlive the file descriptor.

    Blocks may nest or run in several threads: they share one reference-counted descriptor, and zipfile serializes
    each seek with its read.
    """

    _file: BinaryIO

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._reference_count = 0
        self._archive: Archive | None = None

    def __enter__(self) -> Self:
        with self._lock, translate_zip_errors("the file cannot be read"):
            if self._reference_count == 0:
                self._file = self._path.open("rb")
            self._reference_count += 1
        return self

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                self._file.close()

    def load_archive(self) -> Archive:
        """Return the archive, parsing its central directory on the first call."""
        with self._lock:
            if self._archive is None:
                self._archive = Archive(self)
            return self._archive

    def read(self, size: int = -1, /) -> bytes:
        return self._file.read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def seekable(self) -> bool:
        return True


@lru_cache(maxsize=2)
def _get_archive_file(path: Path, stat_signature: tuple[int, int, int]) -> _ArchiveFile:
    """`stat_signature` is part of the cache key, so a modified file is parsed again."""
    return _ArchiveFile(path)
