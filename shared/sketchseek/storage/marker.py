"""The format marker, `sketchseek.json`. It is plain JSON, so that every release can read it."""

from contextlib import suppress
from enum import Enum, auto

import msgspec

from sketchseek.core.errors import StoreError
from sketchseek.storage.backend import StorageBackend
from sketchseek.storage.layout import FORMAT_MARKER_KEY, MANIFESTS_PREFIX, get_replica_key, parse_manifest_versions

FORMAT_VERSION = 2
MARKER_KEYS = (FORMAT_MARKER_KEY, get_replica_key(FORMAT_MARKER_KEY))


class Marker(msgspec.Struct, frozen=True, omit_defaults=True):
    format_version: int = msgspec.field(name="format")
    is_migrating: bool = msgspec.field(default=False, name="migrating")
    """Whether some objects may still have the preceding format."""


CURRENT_MARKER = msgspec.json.encode(Marker(FORMAT_VERSION))
MIGRATING_MARKER = msgspec.json.encode(Marker(FORMAT_VERSION, is_migrating=True))


class FormatState(Enum):
    UNINITIALIZED = auto()
    OUTDATED = auto()  # Format 1, or partly migrated.
    CURRENT = auto()


def read_format_state(backend: StorageBackend) -> FormatState:
    """Raise `StoreError` if the store has a newer format, or if its format cannot be determined."""
    data = _read_marker(backend, FORMAT_MARKER_KEY)
    if data == CURRENT_MARKER:
        return FormatState.CURRENT
    has_current_replica = _read_marker(backend, get_replica_key(FORMAT_MARKER_KEY)) == CURRENT_MARKER
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        marker = msgspec.json.decode(data or b"", type=Marker)
        if marker.format_version > FORMAT_VERSION:
            remedy = f". If no newer version has opened it, delete {FORMAT_MARKER_KEY} and run `sketchseek check`"
            raise StoreError(
                f"{backend} has store format {marker.format_version}, but this version of sketchseek reads format "
                f"{FORMAT_VERSION}: upgrade sketchseek{remedy if has_current_replica else ''}"
            )
        if marker.format_version == 1 or marker.is_migrating:
            return FormatState.OUTDATED
    # The marker is missing or corrupt. Format 1 has no replica of it, and a migration also completes any other state.
    if has_current_replica:
        return FormatState.CURRENT
    if parse_manifest_versions(backend.list_keys(MANIFESTS_PREFIX)):
        return FormatState.OUTDATED
    if data is not None:
        raise StoreError(f"{backend} cannot be opened as a library: {FORMAT_MARKER_KEY} is not a format marker")
    return FormatState.UNINITIALIZED


def write_marker(backend: StorageBackend, key: str, data: bytes) -> None:
    if not backend.create(key, data):
        backend.replace(key, data)


def repair_markers(backend: StorageBackend) -> list[str]:
    """Rewrite the missing or corrupt markers of a store of the current format, and return their keys."""
    corrupt_keys = [key for key in MARKER_KEYS if _read_marker(backend, key) != CURRENT_MARKER]
    for key in corrupt_keys:
        write_marker(backend, key, CURRENT_MARKER)
    return corrupt_keys


def _read_marker(backend: StorageBackend, key: str) -> bytes | None:
    try:
        return backend.read(key)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StoreError(f"{backend} cannot be opened as a library: {error}") from error
