"""The interface to the medium that holds a store's bytes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol


class StorageBackend(Protocol):
    """Uninterpreted bytes under slash-separated keys. Writes are atomic and durable. `str` gives the path or URL."""

    def create(self, key: str, data: bytes) -> bool:
        """Store `data` unless `key` exists. Return whether this call created the object."""

    def replace(self, key: str, data: bytes) -> None:
        """Overwrite an existing object. Do nothing if it is missing, so that a concurrent deletion stays in effect."""

    def read(self, key: str) -> bytes:
        """Return the bytes of `key`, or raise `FileNotFoundError`."""

    def exists(self, key: str) -> bool: ...

    def delete(self, key: str) -> None:
        """Delete `key` on a best-effort basis."""

    def list_keys(self, prefix: str) -> Iterator[str]:
        """Yield every key under `prefix`, which ends with a slash, in arbitrary order."""

    def get_local_path(self, key: str) -> Path:
        """Return the path of a local file with the bytes of `key`."""

    def evict_cached_file(self, key: str) -> None:
        """Make the next `get_local_path` fetch `key` again, if the backend has a cache."""

    def remove_temporary_files(self) -> None:
        """Delete the stale files that are not objects."""

    def create_root(self) -> bool:
        """Create the directory or bucket if it is missing, and return whether it is empty."""

    def restrict_permissions(self) -> None:
        """Make the existing local files inaccessible to other users."""

    def lock_migration(self) -> AbstractContextManager[object]:
        """Exclude other migrations, if the medium has locks."""
