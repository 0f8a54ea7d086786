"""The migration from format 1 to format 2, which adds checksums and replicas and changes no value.

Every step is one atomic write and is idempotent, so any number of processes may migrate at once. Whichever opens the
store next completes an interrupted migration.
"""

import logging
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from sketchseek.storage.backend import StorageBackend
from sketchseek.storage.checksums import append_trailer, has_trailer, strip_trailer
from sketchseek.storage.errors import CorruptObjectError
from sketchseek.storage.layout import (
    ARTIFACTS_PREFIX,
    EXAMPLES_PREFIX,
    FORMAT_MARKER_KEY,
    JOBS_PREFIX,
    MANIFESTS_PREFIX,
    PARTS_PREFIX,
    UPLOADS_PREFIX,
    get_manifest_key,
    get_replica_key,
    is_replicated,
    parse_manifest_versions,
    parse_part_version,
)
from sketchseek.storage.marker import (
    CURRENT_MARKER,
    FORMAT_VERSION,
    MARKER_KEYS,
    MIGRATING_MARKER,
    FormatState,
    read_format_state,
    write_marker,
)

# Threads overlap the latency of small writes. Parts and uploads can be large, and each thread holds a whole object.
_THREAD_COUNTS = {
    MANIFESTS_PREFIX: 1,
    PARTS_PREFIX: 1,
    EXAMPLES_PREFIX: 8,
    JOBS_PREFIX: 8,
    UPLOADS_PREFIX: 2,
    ARTIFACTS_PREFIX: 16,
}
_MIN_ANNOUNCED_OBJECTS = 2000  # Fewer take about a second.

_log = logging.getLogger(__name__)


def migrate_store(backend: StorageBackend) -> None:
    with backend.lock_migration():
        if read_format_state(backend) is not FormatState.OUTDATED:
            return
        write_marker(backend, FORMAT_MARKER_KEY, MIGRATING_MARKER)  # Releases that read format 1 now refuse the store.
        backend.restrict_permissions()
        _fence_running_writers(backend)
        for prefix, thread_count in _THREAD_COUNTS.items():
            keys = list(backend.list_keys(prefix))
            random.shuffle(keys)  # Concurrent migrations of a bucket then divide the writes.
            if len(keys) >= _MIN_ANNOUNCED_OBJECTS:
                _log.warning("Migrating %d objects in %s/%s to format %d", len(keys), backend, prefix, FORMAT_VERSION)
            with ThreadPoolExecutor(thread_count) as executor:
                for _ in executor.map(partial(_migrate_object, backend), keys, buffersize=4 * thread_count):
                    pass
        for key in reversed(MARKER_KEYS):
            write_marker(backend, key, CURRENT_MARKER)


def _fence_running_writers(backend: StorageBackend) -> None:
    """Publish the latest manifest again with a trailer, which a running process of an earlier release cannot decode.

    Such a process does not read the marker again, and would otherwise keep publishing snapshots without checksums.
    """
    while version := max(parse_manifest_versions(backend.list_keys(MANIFESTS_PREFIX)), default=0):
        with suppress(FileNotFoundError):
            data = backend.read(get_manifest_key(version))
            if has_trailer(get_manifest_key(version), data):
                return
            _create_manifest(backend, version + 1, data)
    # The manifests of format 1 are lost. An undecodable one protects the parts until `check` rebuilds it from them.
    if key := max(backend.list_keys(PARTS_PREFIX), key=parse_part_version, default=None):
        with suppress(FileNotFoundError):
            if parse_part_version(key) and not has_trailer(key, backend.read(key)):
                _create_manifest(backend, parse_part_version(key) + 1, b"")


def _create_manifest(backend: StorageBackend, version: int, value: bytes) -> None:
    key = get_manifest_key(version)
    backend.create(key, append_trailer(key, value))


def _migrate_object(backend: StorageBackend, key: str) -> None:
    # A missing object has been garbage-collected, and a corrupt one is left to `check`.
    with suppress(FileNotFoundError, CorruptObjectError):
        data = backend.read(key)
        if has_trailer(key, data):
            value = strip_trailer(key, data)
        else:
            value = data
            backend.replace(key, append_trailer(key, value))
        if is_replicated(key):
            replica_key = get_replica_key(key)
            backend.create(replica_key, append_trailer(replica_key, value))
