"""The storage backend for a local directory."""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import override

from sketchseek.core.files import PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE, sync_directory, write_synced

ABANDONED_AFTER_SECONDS = 24 * 60 * 60  # The age at which an incomplete write is assumed never to complete.

_TEMPORARY_DIRECTORY_NAME = ".drafts"
_RENAME_LOCK_NAME = ".lock"
_MIGRATION_LOCK_NAME = ".migration.lock"

# Waiting for a file lock polls, so the threads of one process queue on this lock first.
_rename_lock = threading.Lock()


class DirectoryBackend:
    """A `StorageBackend` with one file per key under `root`. Only the owner of `root` can access the files."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @override
    def __str__(self) -> str:
        return str(self._root)

    def create(self, key: str, data: bytes) -> bool:
        path = self.get_local_path(key)
        # A hard link would need no lock, but exFAT and many network shares do not support hard links.
        with (
            self._write_temporary_file(data) as temporary_path,
            _rename_lock,
            self._get_file_lock(_RENAME_LOCK_NAME, poll_seconds=0.002),
        ):
            self._create_directory(path.parent)
            if is_created := not path.exists():
                temporary_path.rename(path)
        # The caller also relies on an object that a concurrent writer has renamed but not yet synchronized.
        sync_directory(path.parent)
        return is_created

    def replace(self, key: str, data: bytes) -> None:
        path = self.get_local_path(key)
        with self._write_temporary_file(data) as temporary_path:
            if path.exists():
                temporary_path.replace(path)
                sync_directory(path.parent)

    def read(self, key: str) -> bytes:
        return self.get_local_path(key).read_bytes()

    def exists(self, key: str) -> bool:
        return self.get_local_path(key).exists()

    def delete(self, key: str) -> None:
        # Windows raises PermissionError for a file that a search has memory-mapped.
        with suppress(FileNotFoundError, PermissionError):
            self.get_local_path(key).unlink()

    def list_keys(self, prefix: str) -> Iterator[str]:
        for directory, _, file_names in os.walk(self.get_local_path(prefix), onerror=_raise_unless_missing):
            relative_directory = Path(directory).relative_to(self._root).as_posix()
            yield from (f"{relative_directory}/{file_name}" for file_name in file_names)

    def get_local_path(self, key: str) -> Path:
        return self._root / key

    def evict_cached_file(self, key: str) -> None:
        pass

    def remove_temporary_files(self) -> None:
        for temporary_path in (self._root / _TEMPORARY_DIRECTORY_NAME).glob("*"):
            with suppress(FileNotFoundError, PermissionError):
                if temporary_path.stat().st_mtime < time.time() - ABANDONED_AFTER_SECONDS:
                    temporary_path.unlink()

    def create_root(self) -> bool:
        for directory in (*reversed(self._root.parents), self._root):
            if not directory.exists():
                directory.mkdir(exist_ok=True)
                sync_directory(directory.parent)
        return all(name.startswith(".") or name == "lost+found" for name in os.listdir(self._root))

    def restrict_permissions(self) -> None:
        # A volume's root may belong to another user, so the directories inside it are private too.
        modes = {directory: PRIVATE_DIRECTORY_MODE for directory, _, _ in self._root.walk()}
        for path, mode in (modes | {self._root / _RENAME_LOCK_NAME: PRIVATE_FILE_MODE}).items():
            with suppress(OSError):  # Some file systems have no modes.
                path.chmod(mode)

    def lock_migration(self) -> AbstractContextManager[object]:
        return self._get_file_lock(_MIGRATION_LOCK_NAME, poll_seconds=0.05)

    @contextmanager
    def _write_temporary_file(self, data: bytes) -> Iterator[Path]:
        path = self._root / _TEMPORARY_DIRECTORY_NAME / uuid.uuid4().hex
        self._create_directory(path.parent)
        try:
            write_synced(path, data, PRIVATE_FILE_MODE)
            self._assign_to_owner(path)
            yield path
        finally:
            path.unlink(missing_ok=True)

    def _create_directory(self, directory: Path) -> None:
        if not directory.is_dir():
            self._create_directory(directory.parent)
            directory.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
            self._assign_to_owner(directory)
            sync_directory(directory.parent)

    def _get_file_lock(self, name: str, poll_seconds: float) -> AbstractContextManager[object]:
        from filelock import FileLock  # Slow to import, and readers never need it.

        path = self._root / name
        if not path.exists():
            path.touch(PRIVATE_FILE_MODE)
            self._assign_to_owner(path)
        return FileLock(path, mode=PRIVATE_FILE_MODE, poll_interval=poll_seconds)

    def _assign_to_owner(self, path: Path) -> None:
        """Give a file that root has created to the store's owner, whom a command under `sudo` would else lock out."""
        if os.name == "posix" and os.geteuid() == 0 and (root_stat := self._root.stat()).st_uid != 0:
            with suppress(PermissionError):
                os.chown(path, root_stat.st_uid, root_stat.st_gid)


def _raise_unless_missing(error: OSError) -> None:
    """Propagate a listing error: if it were treated as an empty listing, every object would look unreferenced."""
    if not isinstance(error, FileNotFoundError):
        raise error
