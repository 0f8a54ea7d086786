"""Failures of the indexing stages, and the retrying of those that are not the file's fault."""

import time
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.manifest import Manifest
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.core.errors import InputError
from sketchseek.indexing.plan import plan_indexing

# A server's delay before it retries a transient failure. It grows by `RETRY_DELAY_FACTOR` with each further failure.
FIRST_RETRY_DELAY_SECONDS = 60
RETRY_DELAY_FACTOR = 4
MAX_RETRY_DELAY_SECONDS = 24 * 60 * 60


class TransientError(InputError):
    """A file could not be processed because of the environment, such as low memory, so a retry may succeed."""


def publish_failures(catalog: Catalog, errors_by_hash: Mapping[str, InputError]) -> None:
    """Set the `processing_error` of every file that has one of these content hashes, so that it is skipped."""

    def mark_failed(record: FileRecord, error: InputError) -> FileRecord:
        delay_seconds = FIRST_RETRY_DELAY_SECONDS * RETRY_DELAY_FACTOR**record.failure_count
        retry_time = time.time() + min(delay_seconds, MAX_RETRY_DELAY_SECONDS)
        return replace(
            record,
            processing_error=str(error),
            retry_time=retry_time if isinstance(error, TransientError) else 0.0,
            failure_count=record.failure_count + 1,
        )

    def build_manifest(snapshot: Snapshot) -> Manifest:
        failed_records = [
            mark_failed(record, error)
            for content_hash, error in errors_by_hash.items()
            for record in snapshot.records_by_hash.get(content_hash, [])
        ]
        return SnapshotWriter(snapshot).build_updated_manifest(failed_records)

    if errors_by_hash:
        catalog.publish_snapshot(build_manifest)


def retry_due_failures(catalog: Catalog, now: float) -> None:
    """Make the files pending again whose `retry_time` is at most `now`."""
    retry_transient_failures(catalog, lambda record: record.retry_time <= now)


def retry_transient_failures(catalog: Catalog, is_selected: Callable[[FileRecord], bool]) -> None:
    """Make the selected files pending again, of those whose failure was not their fault."""

    def build_manifest(snapshot: Snapshot) -> Manifest:
        records = filter(is_selected, plan_indexing(snapshot).retryable_records)
        return SnapshotWriter(snapshot).build_updated_manifest([record.clear_failure() for record in records])

    catalog.publish_snapshot(build_manifest)
