"""Synchronization of the file records with the user's directories."""

import os
import time
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sketchseek.catalog.artifacts import is_rendered
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.identity import reconcile_records, write_record_changes
from sketchseek.catalog.manifest import Manifest
from sketchseek.catalog.mounts import get_recorded_mount_ids
from sketchseek.catalog.path_resolver import PathResolver, get_ancestor_directories, is_within
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.scan import (
    ScanResult,
    is_being_written,
    is_mesh_or_archive,
    is_unchanged,
    scan_directories,
    scan_file,
)
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.core.errors import InputError
from sketchseek.core.progress import ProgressCallback
from sketchseek.meshes.registry import get_mesh_extension, get_supported_extensions

# The longest that completed work stays unpublished. Trades the staleness of searches against the cost of deltas.
PUBLISH_INTERVAL_SECONDS = 3.0


class SyncResult(NamedTuple):
    unreachable: dict[str, str]
    """The reason for each directory that is unreachable, and whose records were therefore left unchanged."""
    deferred_count: int
    """The number of files that were skipped because they are still being written."""


def sync_directories(
    catalog: Catalog, locations: set[bytes], progress: ProgressCallback, defer_unstable: bool = False
) -> SyncResult:
    """Record the new, modified, moved and deleted files under `locations`, which are directories or files.

    With `defer_unstable`, skip the files that are still being written.
    """
    initial_snapshot = catalog.get_latest_snapshot()
    recorded_files = initial_snapshot.records_by_disk_location
    roots = {_get_disk_location(initial_snapshot, location) for location in locations}
    directories = {root for root in roots if os.path.isdir(root) or root in initial_snapshot.manifest.directories}
    for location in roots - directories:
        if location not in recorded_files:
            _validate_new_file(location)

    scan_result = scan_directories(directories)
    unreachable = _find_unreachable_directories(initial_snapshot, directories, scan_result) if directories else {}
    existing_files = {*scan_result.files, *filter(os.path.lexists, roots - directories)}
    missing_files = {
        location
        for location in (recorded_files.keys() if directories else roots) - existing_files
        if is_within(location, roots) and not is_within(location, unreachable)
    }

    modified_files = sorted(
        location for location in existing_files & recorded_files.keys() if not is_unchanged(recorded_files[location])
    )
    new_files = sorted(existing_files - recorded_files.keys())
    deferred_files = set(filter(is_being_written, modified_files + new_files)) if defer_unstable else set()

    mount_ids = {
        directory: scan_result.mounts.get_mount_id(directory)
        for directory in _list_possible_mounts(initial_snapshot, directories, roots & existing_files, scan_result)
        if not is_within(directory, unreachable)
    }
    updater = _RecordUpdater(catalog, initial_snapshot, directories, scan_result.mount_points, mount_ids)
    queue = [location for location in modified_files + new_files if location not in deferred_files]
    updater.update_records(queue, missing_files, progress)
    return SyncResult({os.fsdecode(path): reason for path, reason in unreachable.items()}, len(deferred_files))


class _RecordUpdater:
    """Hashes the files that one scan of `directories` found, and publishes their records in batches."""

    def __init__(
        self,
        catalog: Catalog,
        initial_snapshot: Snapshot,
        directories: set[bytes],
        mount_points: Sequence[bytes],
        mount_ids: dict[bytes, str],
    ) -> None:
        self._catalog = catalog
        self._initial_snapshot = initial_snapshot
        self._directories = directories
        self._mount_points = mount_points
        self._mount_ids = mount_ids
        self._visited_files: set[bytes] = set()
        self._scanned_records: list[FileRecord] = []  # The unpublished batch.
        self._missing_locations: set[bytes] = set()

    def update_records(self, files: list[bytes], missing_files: set[bytes], progress: ProgressCallback) -> None:
        """Hash `files`. The last batch marks the records of `missing_files` as missing."""
        self._visited_files |= missing_files
        last_publish_time = time.monotonic()
        for done_count, location in enumerate(files, 1):
            self._scan_with_sources(location)
            progress("Reading", done_count, len(files))
            if time.monotonic() - last_publish_time > PUBLISH_INTERVAL_SECONDS:
                self._publish_batch()
                last_publish_time = time.monotonic()
        recorded_files = self._initial_snapshot.records_by_disk_location
        self._missing_locations.update(record.location for path in missing_files for record in recorded_files[path])
        self._publish_batch()

    def _scan_with_sources(self, first_location: bytes) -> None:
        """Add a file to the batch, and each modified file that was recorded with its bytes.

        Such a file's bytes have moved, as in a swap of names, and only a batch that has both files shows that.
        """
        recorded_files = self._initial_snapshot.records_by_disk_location
        stack = [first_location]
        while stack:
            if (location := stack.pop()) in self._visited_files:
                continue
            self._visited_files.add(location)
            if location != first_location and is_unchanged(recorded_files[location]):
                continue
            if (scanned_records := scan_file(location)) is None:
                continue
            self._scanned_records += scanned_records
            recorded_members = {record.location for record in recorded_files.get(location, ())}
            self._missing_locations |= recorded_members - {scanned.location for scanned in scanned_records}
            for scanned in scanned_records:
                stack += self._recorded_files_by_hash.pop(scanned.content_hash, ())

    @cached_property
    def _recorded_files_by_hash(self) -> dict[str, list[bytes]]:
        files_by_hash: dict[str, list[bytes]] = {}
        for location, records in self._initial_snapshot.records_by_disk_location.items():
            for record in records:
                if record.content_hash:
                    files_by_hash.setdefault(record.content_hash, []).append(location)
        return files_by_hash

    def _publish_batch(self) -> None:
        def build_manifest(snapshot: Snapshot) -> Manifest:
            # Do not restore a directory that a concurrent `forget_directory` has removed since the scan started.
            forgotten = set(self._initial_snapshot.manifest.directories) - set(snapshot.manifest.directories)
            records = self._scanned_records
            if forgotten:
                records = [record for record in records if not is_within(record.location, forgotten)]
            updated_records = reconcile_records(
                snapshot.records,
                snapshot.annotations,
                records,
                self._missing_locations,
                os.path.lexists,
                partial(_has_geometry, snapshot),
            )
            manifest = write_record_changes(snapshot, updated_records)
            mount_ids = dict(manifest.mount_ids) | self._mount_ids
            return replace(
                manifest,
                directories=tuple(sorted({*manifest.directories, *self._directories} - forgotten)),
                mount_points=tuple(sorted({*manifest.mount_points, *self._mount_points})),
                mount_ids=tuple(item for item in sorted(mount_ids.items()) if item[0] not in forgotten),
            )

        self._catalog.publish_snapshot(build_manifest)
        self._scanned_records, self._missing_locations = [], set()


def _has_geometry(snapshot: Snapshot, content_hash: str) -> bool:
    return bool(content_hash) and any(
        is_rendered(snapshot.store, content_hash, is_coarse) for is_coarse in (False, True)
    )


def _get_disk_location(snapshot: Snapshot, location: bytes) -> bytes:
    """Return the path of the archive if `location` is a recorded archive member, and otherwise `location`."""
    if not os.path.lexists(location) and (record := snapshot.find_record(os.fsdecode(location))):
        return record.disk_location
    return location


def _validate_new_file(location: bytes) -> None:
    path = os.fsdecode(location)
    if not os.path.lexists(location):
        raise InputError(f"{path} does not exist")
    if not is_mesh_or_archive(path):
        extensions = ", ".join(get_supported_extensions())
        raise InputError(f"{path} is not a directory, a ZIP archive or a mesh file ({extensions})")


def _list_possible_mounts(
    snapshot: Snapshot, directories: set[bytes], root_files: set[bytes], scan_result: ScanResult
) -> set[bytes]:
    """Return the directories that a sync of `directories` and `root_files` covers, and that can go offline."""
    manifest = snapshot.manifest
    indexed_directories = {*manifest.directories, *directories}
    return {
        *(path for path in (*indexed_directories, *manifest.mount_points) if is_within(path, directories)),
        *scan_result.mount_points,
        *(os.path.dirname(path) for path in root_files if not is_within(path, indexed_directories)),
    }


def _find_unreachable_directories(
    snapshot: Snapshot, roots: Collection[bytes], scan_result: ScanResult
) -> dict[bytes, str]:
    """Return the reason for each directory in which finding no models does not mean that they were deleted.

    Those are the unreadable directories, and the roots and mount points that have lost all their models while their
    file system may be unmounted.
    """
    mount_ids = get_recorded_mount_ids(snapshot.manifest)
    unreachable = {
        directory: error.strerror or str(error)
        for directory, error in scan_result.unreadable.items()
        if not (isinstance(error, FileNotFoundError) and scan_result.mounts.is_mounted(directory, mount_ids))
    }
    recorded_models = {
        location
        for location, records in snapshot.records_by_disk_location.items()
        if not all(record.unsupported_extension for record in records)
    }
    scanned_models = (
        location
        for location in scan_result.files
        if location in recorded_models or get_mesh_extension(os.fsdecode(location))
    )
    emptied_directories = get_ancestor_directories(recorded_models) - get_ancestor_directories(scanned_models)
    emptied_directories -= unreachable.keys() | scan_result.aliases
    manifest = snapshot.manifest
    possible_mounts = {*roots, *filter(os.path.lexists, manifest.directories + manifest.mount_points)}
    for directory in emptied_directories & possible_mounts:
        if is_within(directory, roots) and not scan_result.mounts.is_mounted(directory, mount_ids):
            unreachable[directory] = "the directory has no models, and its file system may be unmounted"
    return unreachable


def register_directories(catalog: Catalog, directories: Iterable[Path]) -> None:
    """Add `directories` to the manifest without scanning them. The next synchronization scans them."""
    resolver = PathResolver(catalog.get_latest_snapshot())
    locations = {resolver.resolve_path(directory) for directory in directories}
    for location in locations - set(catalog.get_latest_snapshot().manifest.directories):
        if not os.path.isdir(location):
            raise InputError(f"{os.fsdecode(location)} is not a directory")

    def build_manifest(snapshot: Snapshot) -> Manifest:
        return replace(snapshot.manifest, directories=tuple(sorted(locations.union(snapshot.manifest.directories))))

    catalog.publish_snapshot(build_manifest)


def set_hidden(catalog: Catalog, locations: Collection[bytes], is_hidden: bool) -> None:
    """Exclude the files at `locations` from results, or include them again. Rescanning preserves the flag."""

    def update_record(record: FileRecord) -> FileRecord:
        # The user's choice also overrides the flag that an edited file is still to inherit.
        predecessors = tuple(replace(predecessor, is_hidden=False) for predecessor in record.predecessors)
        return replace(record, is_hidden=is_hidden, predecessors=predecessors)

    def build_manifest(snapshot: Snapshot) -> Manifest:
        records = (snapshot.find_record(os.fsdecode(location)) for location in locations)
        updated_records = [updated for record in records if record and (updated := update_record(record)) != record]
        return SnapshotWriter(snapshot).build_updated_manifest(updated_records)

    catalog.publish_snapshot(build_manifest)


def reset_failed_records(catalog: Catalog, root_paths: Collection[bytes]) -> None:
    """Make the next scan hash and parse the failed files under `root_paths` again.

    This clears their `processing_error` and `stat_signature`.
    """

    def build_manifest(snapshot: Snapshot) -> Manifest:
        updated_records = [
            replace(record.clear_failure(), stat_signature="")
            for record in snapshot.records.values()
            if record.error and (record.processing_error or record.stat_signature)
            if is_within(record.location, root_paths)
        ]
        return SnapshotWriter(snapshot).build_updated_manifest(updated_records)

    catalog.publish_snapshot(build_manifest)


def forget_directory(catalog: Catalog, directory: Path) -> int:
    """Remove the records under `directory`, and return how many of them were present.

    An annotated model's record is kept and marked as missing, so its annotations return if it is indexed again.
    """
    initial_snapshot = catalog.get_latest_snapshot()
    root = PathResolver(initial_snapshot).resolve_path(directory)

    def is_forgotten(location: bytes) -> bool:
        return is_within(location, [root])

    forgotten_records = [record for record in initial_snapshot.records.values() if is_forgotten(record.location)]
    if not forgotten_records and not any(map(is_forgotten, initial_snapshot.manifest.directories)):
        raise InputError(f"nothing in {os.fsdecode(root)} is in the library")

    def build_manifest(snapshot: Snapshot) -> Manifest:
        remaining_records = []
        for record in snapshot.records.values():
            if not is_forgotten(record.location):
                remaining_records.append(record)
            elif snapshot.annotations.has_model(record.id):
                remaining_records.append(replace(record, is_missing=True))
        manifest = snapshot.manifest
        if remaining_records != list(snapshot.records.values()):
            manifest = replace(manifest, record_parts=SnapshotWriter(snapshot).write_records(remaining_records))
            manifest = manifest.add_deleted_hashes(
                record.content_hash for record in snapshot.records.values() if is_forgotten(record.location)
            )
        return replace(
            manifest,
            directories=tuple(location for location in manifest.directories if not is_forgotten(location)),
            mount_points=tuple(location for location in manifest.mount_points if not is_forgotten(location)),
            mount_ids=tuple(item for item in manifest.mount_ids if not is_forgotten(item[0])),
        )

    catalog.publish_snapshot(build_manifest)
    return sum(record.is_present for record in forgotten_records)
