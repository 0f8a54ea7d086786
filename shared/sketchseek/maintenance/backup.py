"""Export and import: copying a library between stores, to move it or to back it up."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from sketchseek.catalog import uploads
from sketchseek.catalog.artifacts import EXPORTS_PREFIX, get_input_id
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.garbage_collection import find_orphaned_hashes
from sketchseek.catalog.manifest import Manifest, PartRef
from sketchseek.catalog.records import UPLOAD_PATH_PREFIX, FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.upload_archives import purge_deleted_members
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.core.errors import InputError, StoreError
from sketchseek.core.files import sanitize_path
from sketchseek.core.hashing import compute_short_hash
from sketchseek.core.progress import ProgressCallback
from sketchseek.core.results import Skipped
from sketchseek.core.stage_configs import get_classic_config
from sketchseek.indexing.bags import write_manifold
from sketchseek.indexing.segments import build_compacted_segment, write_segment
from sketchseek.meshes.archives import pack_model
from sketchseek.storage.errors import CorruptObjectError, MissingObjectError
from sketchseek.storage.layout import ARTIFACTS_PREFIX, PARTS_PREFIX, UPLOADS_PREFIX
from sketchseek.storage.store import Store

_COPY_THREAD_COUNT = 8  # Copying is I/O-bound, and a disk or a network serves several writes as fast as one.
_CONVERTED_FILES_PREFIX = f"{UPLOADS_PREFIX}export-"


def copy_library(source: Catalog, target: Catalog, with_files: bool, progress: ProgressCallback) -> list[Skipped]:
    """Copy one snapshot of `source`, with its artifacts, uploads and annotations, into the empty catalog `target`.

    Other processes may write to `source` meanwhile. The manifest is published last, so an interrupted copy leaves no
    library in `target` and can be repeated. `with_files` converts the models in indexed directories to uploads, for a
    store that has no access to those directories. Return the files that could not be copied, whose annotations are.
    """
    source.store.defer_migration()  # A backup of format 1 stays readable by the release that made it.
    if not source.get_latest_snapshot().version:
        raise InputError(f"the source store {source.store} contains no library")
    empty_snapshot = target.get_latest_snapshot()
    if empty_snapshot.records or empty_snapshot.manifest.annotations_part:
        raise StoreError(
            f"the target store {target.store} is not empty: it contains a library"
            f" with {len(empty_snapshot.records):,} file records"
        )

    writer = SnapshotWriter(empty_snapshot)
    copier = _ObjectCopier(source, writer, progress)
    copier.copy_artifacts(source.get_latest_snapshot(), "Features")
    snapshot, manifest = source.read_snapshot(copier.copy_snapshot_objects)
    copier.delete_unneeded_objects(snapshot)

    records, skipped = snapshot.records, copier.list_corrupt_objects(snapshot)
    if with_files:
        records, skipped_files = _convert_to_uploads(snapshot, target.store, progress)
        skipped += skipped_files
        manifest = replace(manifest, directories=(), mount_points=(), mount_ids=())
    manifest = replace(
        manifest,
        record_parts=writer.write_records(records.values()),
        annotations_part=writer.write_annotations(snapshot.annotations),
        marked_for_deletion=(),
        deleted_hashes=(),
    )
    target.publish_snapshot(lambda latest: manifest if latest.version == empty_snapshot.version else latest.manifest)

    published = target.get_latest_snapshot()
    missing_records = records.keys() - published.records.keys()
    missing_examples = snapshot.annotations.examples.keys() - published.annotations.examples.keys()
    if missing_records or missing_examples:
        raise StoreError(
            f"another process wrote to the target store {target.store} during the copy:"
            " stop that process, and copy into an empty store"
        )
    # An interrupted copy may have converted files that have changed since.
    for key in set(target.store.list_keys(UPLOADS_PREFIX)) - {record.upload_key for record in records.values()}:
        if key.startswith(_CONVERTED_FILES_PREFIX):
            target.store.delete_object(key)
    purge_deleted_members(target)
    return skipped


class _ObjectCopier:
    """Copies objects in parallel, and each at most once, into the store of `writer`."""

    def __init__(self, source: Catalog, writer: SnapshotWriter, progress: ProgressCallback) -> None:
        self._source = source
        self._writer = writer
        self._target_store = writer.snapshot.store
        self._progress = progress
        self._copied_keys: set[str] = set()
        self._copied_parts: dict[PartRef, PartRef] = {}  # From each source part with a row index to its copy.

    def copy_artifacts(self, snapshot: Snapshot, phase: str) -> None:
        """Copy the artifacts of the models and examples of `snapshot`, and none of a deleted one."""
        self._copy_objects(_select_artifacts(snapshot, self._source.store.list_keys(ARTIFACTS_PREFIX)), phase)

    def copy_snapshot_objects(self, snapshot: Snapshot) -> tuple[Snapshot, Manifest]:
        """Copy everything except the records and annotations. Return `snapshot`, and its manifest with the new parts.

        Raises FileNotFoundError if garbage collection deletes an object. `Catalog.read_snapshot` then retries with a
        later snapshot, of which only the new objects are copied.
        """
        orphaned_hashes = find_orphaned_hashes(snapshot)
        segments = self._copy_segments(snapshot, orphaned_hashes)
        self.copy_artifacts(snapshot, "New features")
        classic_part = self._copy_classic_part(snapshot, orphaned_hashes)

        user_keys = _get_user_objects(snapshot).keys()
        self._copy_objects(user_keys, "Sketches and uploads")
        latest_keys = _get_user_objects(self._source.get_latest_snapshot()).keys()
        if deleted_keys := user_keys - self._copied_keys - latest_keys:
            raise MissingObjectError(min(deleted_keys), "was deleted during the copy")
        return snapshot, replace(snapshot.manifest, segments=segments, classic_part=classic_part)

    def delete_unneeded_objects(self, snapshot: Snapshot) -> None:
        """Delete the copies of whatever the user deleted between the start of the copy and `snapshot`."""
        needed_keys = {*_select_artifacts(snapshot, self._copied_keys), *_get_user_objects(snapshot)}
        for key in self._copied_keys - needed_keys:
            self._target_store.delete_object(key)

    def list_corrupt_objects(self, snapshot: Snapshot) -> list[Skipped]:
        reason = "the stored file is missing or corrupt: run `sketchseek check`"
        objects = _get_user_objects(snapshot).items()
        return [Skipped(name, reason) for key, names in objects if key not in self._copied_keys for name in names]

    def _copy_segments(self, snapshot: Snapshot, orphaned_hashes: set[str]) -> tuple[PartRef, ...]:
        """Copy the segments, or compact them if they have rows of deleted models."""
        if orphaned_hashes.isdisjoint(snapshot.row_hashes):
            return self._copy_parts(snapshot.manifest.segments)
        base = build_compacted_segment(snapshot)
        return (write_segment(self._writer.snapshot, *base),) if base else ()

    def _copy_classic_part(self, snapshot: Snapshot, orphaned_hashes: set[str]) -> PartRef | None:
        """Copy the classic manifold, or rebuild it from the copied bags if it has deleted models."""
        manifest = snapshot.manifest
        if manifest.classic_part and orphaned_hashes.isdisjoint(snapshot.classic_hashes):
            return self._copy_parts([manifest.classic_part])[0]
        content_hashes = [
            content_hash for content_hash in snapshot.classic_hashes if content_hash not in orphaned_hashes
        ]
        if content_hashes and manifest.classic_digest == get_classic_config().digest:
            return write_manifold(self._writer.snapshot, content_hashes)
        return None

    def _copy_parts(self, parts: Sequence[PartRef]) -> tuple[PartRef, ...]:
        new_parts = set(parts) - self._copied_parts.keys()
        part_keys = list(self._source.store.list_keys(PARTS_PREFIX))
        if obsolete_parts := new_parts.difference(self._source.get_latest_snapshot().manifest.row_index_parts):
            raise MissingObjectError(obsolete_parts.pop().get_key("*"), "may have been partly garbage-collected")
        # Small parts are deltas, which are the first to be merged and deleted.
        for part in sorted(new_parts, key=lambda part: part.size):
            target_part = self._writer.write_part(part.size, {})
            for file_name in part.get_file_names(part_keys):
                data = self._source.store.read_object(part.get_key(file_name))
                self._target_store.create_object(target_part.get_key(file_name), data)
            self._copied_parts[part] = target_part
        return tuple(self._copied_parts[part] for part in parts)

    def _copy_objects(self, keys: Iterable[str], phase: str) -> None:
        """Copy the objects with these `keys`, except the missing and corrupt ones."""

        def copy_object(key: str) -> None:
            with suppress(CorruptObjectError):
                if not self._target_store.has_object(key):
                    self._target_store.create_object(key, self._source.store.read_object(key))
                self._copied_keys.add(key)

        remaining_keys = sorted(set(keys) - self._copied_keys)
        with ThreadPoolExecutor(_COPY_THREAD_COUNT) as executor:
            for completed_count, _ in enumerate(executor.map(copy_object, remaining_keys), 1):
                self._progress(phase, completed_count, len(remaining_keys))


def _select_artifacts(snapshot: Snapshot, keys: Iterable[str]) -> list[str]:
    """Return those of `keys` that are artifacts of the models and examples of `snapshot`, or that a search reads."""
    input_ids = snapshot.record_hashes.union(snapshot.annotations.examples) - set(snapshot.manifest.marked_for_deletion)
    return [key for key in keys if get_input_id(key) in input_ids or key.startswith(EXPORTS_PREFIX)]


def _get_user_objects(snapshot: Snapshot) -> dict[str, list[str]]:
    """Return the names of the example or of the uploaded models in each object, by key."""
    names = {example.key: [f"example {example.id}"] for example in snapshot.annotations.examples.values()}
    for record in snapshot.present_records:
        if record.upload_key:
            names.setdefault(record.upload_key, []).append(record.path)
    return names


def _convert_to_uploads(
    snapshot: Snapshot, target_store: Store, progress: ProgressCallback
) -> tuple[dict[str, FileRecord], list[Skipped]]:
    """Upload the files in indexed directories to `target_store`. Return the copy's records by id, and the failures."""
    records = {record.id: record for record in snapshot.records.values() if not record.unsupported_extension}
    disk_records = [record for record in snapshot.present_records if not record.upload_key]
    skipped = []
    for completed_count, record in enumerate(disk_records, 1):
        try:
            records[record.id] = _upload_file(snapshot, record, target_store)
        except InputError as error:
            records[record.id] = replace(record, is_missing=True)
            skipped.append(Skipped(record.path, str(error)))
        progress("Files", completed_count, len(disk_records))
    return records, skipped


def _upload_file(snapshot: Snapshot, record: FileRecord, target_store: Store) -> FileRecord:
    """Return the record of the upload, which keeps the id and therefore the annotations.

    A file that failed to index is not uploaded, and its record is marked as missing.
    """
    if record.error:
        return replace(record, is_missing=True)
    mesh_file = uploads.open_model(snapshot.store, record)
    if mesh_file.content_hash != record.content_hash:
        raise InputError("the file has changed since it was indexed")
    relative_path = sanitize_path(snapshot.get_relative_path(record))
    upload_path, data = pack_model(relative_path, mesh_file)
    # A repeated copy computes the same key, and so stores the file once.
    upload_key = _CONVERTED_FILES_PREFIX + compute_short_hash(record.location + record.content_hash.encode(), 32)
    target_store.create_object(upload_key, data)
    if mesh_file.external_resources:  # The upload is then a ZIP archive, and the model is one of its members.
        upload_path += f"//{relative_path.rpartition('/')[2]}"
    return replace(
        record,
        location=os.fsencode(f"{UPLOAD_PATH_PREFIX}/{record.id[:12]}/{upload_path}"),
        external_resources=(),
        stat_signature="",
        upload_key=upload_key,
        archive_member="",
    )
