"""The object store: immutable values with checksums, and a replica of those that cannot be recomputed."""

import errno
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import override

from sketchseek.core.errors import SetupError, StoreError
from sketchseek.storage.backend import StorageBackend
from sketchseek.storage.checksums import append_trailer, has_trailer, strip_trailer
from sketchseek.storage.directory import DirectoryBackend
from sketchseek.storage.errors import CorruptObjectError, MissingObjectError
from sketchseek.storage.layout import (
    ARTIFACTS_PREFIX,
    FORMAT_MARKER_KEY,
    REPLICAS_PREFIX,
    get_replica_key,
    is_replicated,
)
from sketchseek.storage.mapping import MappedObject
from sketchseek.storage.marker import CURRENT_MARKER, FORMAT_VERSION, MARKER_KEYS, FormatState, read_format_state

_log = logging.getLogger(__name__)


class Store:
    """Immutable objects under slash-separated keys. Each is created atomically. `str(store)` is its path or URL.

    The first write initializes the store. The first operation migrates a store of format 1, unless it is read-only:
    then it is read as it is, without checksums.
    """

    def __init__(self, backend: StorageBackend) -> None:
        self.backend = backend
        self._is_current = False
        self._is_writable = False
        self.is_unmigrated = False
        """Whether this instance reads a store of format 1 as it is."""

    @override
    def __str__(self) -> str:
        return str(self.backend)

    def create_object(self, key: str, value: bytes) -> bool:
        """Store `value` durably unless `key` exists. Return whether this call created the object."""
        self.prepare_writes()
        is_created = self.backend.create(key, append_trailer(key, value))
        if is_created and is_replicated(key):
            self.write_copy(get_replica_key(key), value)
        return is_created

    def read_object(self, key: str) -> bytes:
        """Return the verified value of `key`, or raise `CorruptObjectError`, which is `MissingObjectError` if absent.

        A corrupt artifact is deleted and reported as missing, so that it is recomputed.
        """
        try:
            return self.read_copy(key)
        except CorruptObjectError as error:
            if is_replicated(key):
                with suppress(MissingObjectError):
                    value = self.read_copy(get_replica_key(key))
                    _log.warning("%s is missing or corrupt, so its replica was read. Run `sketchseek check`", key)
                    return value
            elif key.startswith(ARTIFACTS_PREFIX) and not isinstance(error, MissingObjectError):
                self.backend.delete(key)
                raise MissingObjectError(key, error.problem) from error
            raise

    def map_object(self, key: str, verify: Callable[[MappedObject], object]) -> MappedObject:
        """Memory-map `key`, and call `verify`. If that fails on a cached file, download the object again."""

        def map_and_verify() -> MappedObject:
            with _translate_missing(key):
                mapped = MappedObject(key, self.backend.get_local_path(key), self.is_unmigrated)
            verify(mapped)
            return mapped

        self._prepare_reads()
        with suppress(CorruptObjectError):
            return map_and_verify()
        self.backend.evict_cached_file(key)
        return map_and_verify()

    def get_local_path(self, key: str) -> Path:
        """Return the path of a verified local file that contains the value of `key`, followed by its trailer."""
        return self.map_object(key, MappedObject.verify_value).path

    def has_object(self, key: str) -> bool:
        return self.backend.exists(key)

    def list_keys(self, prefix: str) -> Iterator[str]:
        """Yield every key under `prefix`, which ends with a slash, in arbitrary order."""
        self._prepare_reads()
        return self.backend.list_keys(prefix)

    def list_replicated_keys(self, prefix: str = "") -> list[str]:
        """Return the keys under `prefix` that have a replica."""
        return [key.removeprefix(REPLICAS_PREFIX) for key in self.list_keys(get_replica_key(prefix))]

    def delete_object(self, key: str) -> None:
        """Delete `key` on a best-effort basis. The next garbage collection retries a deletion that failed."""
        if is_replicated(key):
            self.backend.delete(get_replica_key(key))  # First, so that an interruption leaves `key` listed.
        self.backend.delete(key)

    def remove_temporary_files(self) -> None:
        """Delete the stale temporary files that killed writers left behind, and stale cached files."""
        self.backend.remove_temporary_files()

    def read_copy(self, key: str) -> bytes:
        """Like `read_object`, but read exactly `key`, which may be a replica's, and never delete it."""
        self._prepare_reads()
        with _translate_missing(key):
            data = self.backend.read(key)
        return data if self.is_unmigrated and not has_trailer(key, data) else strip_trailer(key, data)

    def write_copy(self, key: str, value: bytes) -> None:
        """Create or overwrite exactly `key`, which may be a replica's."""
        data = append_trailer(key, value)
        if not self.backend.create(key, data):
            self.backend.replace(key, data)

    def defer_migration(self) -> None:
        """Leave a store of format 1 unchanged until the first write."""
        if not self._is_current and read_format_state(self.backend) is FormatState.OUTDATED:
            self.is_unmigrated = True

    def prepare_writes(self) -> None:
        """Initialize or migrate the store if necessary. Raise `StoreError` if it has format 1 and is read-only."""
        if self._is_writable:
            return
        state = read_format_state(self.backend)
        if state is FormatState.UNINITIALIZED:
            self._initialize_store()
        elif state is FormatState.OUTDATED and (error := self._migrate_if_writable()):
            raise StoreError(f"{self} is read-only, so it cannot be migrated to format {FORMAT_VERSION}: {error}")
        self._verify_backend()
        self._is_current, self._is_writable, self.is_unmigrated = True, True, False

    def _verify_backend(self) -> None:
        """Raise `SetupError` if the backend of an initialized store is unsafe for concurrent writers."""

    def _prepare_reads(self) -> None:
        if self._is_current or self.is_unmigrated:
            return
        state = read_format_state(self.backend)
        if state is FormatState.OUTDATED and self._migrate_if_writable():
            self.is_unmigrated = True
        else:
            self._is_current = state is not FormatState.UNINITIALIZED

    def _migrate_if_writable(self) -> Exception | None:
        """Migrate the store, or return the error that shows that it is read-only."""
        from sketchseek.storage.migration import migrate_store  # Its imports would slow down every other start.

        try:
            migrate_store(self.backend)
        except (PermissionError, SetupError) as error:
            return error
        except OSError as error:
            if error.errno == errno.EROFS:
                return error
            raise StoreError(f"the migration of {self} failed, and resumes at the next start: {error}") from error
        return None

    def _initialize_store(self) -> None:
        """Write the format marker. Refuse a location that has other files, which garbage collection could delete."""
        # List before checking the marker: a concurrent initializer writes the marker before any other object.
        if not self.backend.create_root() and not self.backend.exists(FORMAT_MARKER_KEY):
            raise StoreError(f"{self} contains other files: a library's directory or bucket must be new or empty")
        self.backend.restrict_permissions()
        for key in MARKER_KEYS:
            self.backend.create(key, CURRENT_MARKER)


class LocalStore(Store):
    """A `Store` in the local directory `root`."""

    def __init__(self, root: Path) -> None:
        super().__init__(DirectoryBackend(root))
        self.root = root
        self._is_current = read_format_state(self.backend) is FormatState.CURRENT

    @override
    def prepare_writes(self) -> None:
        self._is_writable &= self.backend.exists(FORMAT_MARKER_KEY)  # The user may have deleted the directory.
        super().prepare_writes()


@contextmanager
def _translate_missing(key: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise MissingObjectError(key, "is missing") from None
