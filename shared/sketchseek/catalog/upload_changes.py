"""The changes that uploads and deletions make to a snapshot's records.

A source identifies a file on a client. An upload replaces the earlier upload from its source.
"""

import posixpath
from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from sketchseek.catalog.annotations import ModelValues
from sketchseek.catalog.identity import get_predecessors, write_record_changes
from sketchseek.catalog.manifest import Manifest
from sketchseek.catalog.records import MODEL_ID_LENGTH, UPLOAD_PATH_PREFIX, FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.upload_paths import UploadPath
from sketchseek.core.hashing import compute_short_hash

MAX_UPLOAD_SOURCES = 16  # Per record. Clients that do not keep their id would otherwise add one with every upload.


class Upload(NamedTuple):
    """One stored file."""

    source: str
    """Empty if the client specified none."""
    records: list[FileRecord]
    """The file's models, without ids."""
    unreadable_names: Collection[str]
    """The members of an archive that cannot be read. Their earlier versions are kept."""


class UploadChanges:
    """Accumulates the changes to the records and annotations of `snapshot`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._changed_records: dict[str, FileRecord] = {}
        self._records = ChainMap(self._changed_records, snapshot.records)
        self._changed_values: dict[str, ModelValues] = {}
        self._orphaned_ids: set[str] = set()  # The predecessors of the deleted records.
        # An entry of these indexes may be outdated, so each lookup checks the record.
        self._ids_by_location: dict[bytes, str] = {}
        self._ids_by_source: defaultdict[str, set[str]] = defaultdict(set)
        for record in snapshot.present_records:
            self._index_record(record)

    @property
    def released_keys(self) -> set[str]:
        """The keys of the stored files that the changed records no longer have."""
        return {
            earlier.upload_key
            for record in self._changed_records.values()
            if (earlier := self._snapshot.records.get(record.id)) and earlier.upload_key not in ("", record.upload_key)
        }

    def add_upload(self, upload: Upload) -> list[FileRecord]:
        """Return the records of the upload's models."""
        locations = {record.location for record in upload.records}
        outdated_records = [
            record
            for model_id in sorted(self._ids_by_source[upload.source])
            if upload.source in (record := self._records[model_id]).upload_sources and record.location not in locations
        ]
        replaced_records = [record for record in outdated_records if _get_name(record) not in upload.unreadable_names]
        is_partial = len(replaced_records) < len(outdated_records)
        earlier_versions = _match_versions(upload.records, replaced_records)
        for record in replaced_records:
            self._release_record(record, upload.source)
        return [
            self._add_record(record, upload.source, earlier_versions.get(record.location), is_partial)
            for record in upload.records
        ]

    def delete_model(self, model_id: str) -> None:
        """Delete an uploaded model. Without its content hash, garbage collection deletes its artifacts."""
        record = self._records.get(model_id)
        if not record or not record.upload_key:
            return
        self._store_record(replace(_to_missing_record(record), content_hash="", predecessors=()))
        self._orphaned_ids.update(predecessor.id for predecessor in record.predecessors)

    def write_manifest(self) -> Manifest:
        snapshot = self._snapshot
        self._delete_orphaned_predecessors()
        records = [record for record in self._changed_records.values() if record != snapshot.records.get(record.id)]
        annotations = snapshot.annotations.replace_values(self._changed_values.items())
        return write_record_changes(snapshot, records, annotations)

    def _delete_orphaned_predecessors(self) -> None:
        """Release the artifacts of earlier versions that no changed record will be compared with."""
        linked_ids = {link.id for record in self._changed_records.values() for link in record.predecessors}
        for model_id in self._orphaned_ids - linked_ids:
            record = self._records.get(model_id)
            if record and record.is_missing and record.path.startswith(UPLOAD_PATH_PREFIX):
                self._store_record(replace(record, content_hash="", predecessors=()))

    def _release_record(self, record: FileRecord, source: str) -> None:
        """Delete `record`, unless another source has the same name and bytes."""
        if other_sources := tuple(other for other in record.upload_sources if other != source):
            self._store_record(replace(record, upload_sources=other_sources))
        else:
            self.delete_model(record.id)

    def _add_record(self, record: FileRecord, source: str, earlier: FileRecord | None, is_partial: bool) -> FileRecord:
        """Store `record`, or update the existing one at its path. `earlier` is the version that it replaces.

        `is_partial` says that the archive of `earlier` remains in the store.
        """
        existing = self._records.get(self._ids_by_location.get(record.location, ""))
        if existing and existing.is_present and existing.location == record.location:
            record = existing.clear_failure()
        elif earlier and self._records[earlier.id].is_missing:
            record = replace(record, id=earlier.id)
        else:
            record = replace(record, id=self._allocate_id(record.location))

        if earlier and earlier.content_hash == record.content_hash and not is_partial:
            record = replace(record, is_hidden=earlier.is_hidden, predecessors=earlier.predecessors)
        elif earlier:
            record = self._link_predecessor(record, earlier)
        if source and source not in record.upload_sources:
            record = replace(record, upload_sources=(*record.upload_sources, source)[-MAX_UPLOAD_SOURCES:])
        self._store_record(record)
        return record

    def _link_predecessor(self, record: FileRecord, earlier: FileRecord) -> FileRecord:
        """Keep `earlier` and its annotations under a new id, until `indexing.edits` has compared the geometries."""
        predecessor = replace(earlier, id=self._allocate_id(earlier.location + b"\0"))
        self._store_record(_to_missing_record(predecessor))
        self._changed_values[predecessor.id] = self._changed_values.get(
            earlier.id, self._snapshot.annotations.get_values(earlier.id)
        )
        if record.id == earlier.id and record.content_hash != earlier.content_hash:
            self._changed_values[record.id] = {}
        return replace(record, predecessors=get_predecessors(predecessor))

    def _allocate_id(self, seed: bytes) -> str:
        """Return an unused id or, if `seed` is the location of a deleted upload, that upload's id."""
        model_id = compute_short_hash(seed, MODEL_ID_LENGTH)
        while (record := self._records.get(model_id)) and record.location != seed:
            model_id = compute_short_hash(model_id.encode(), MODEL_ID_LENGTH)
        return model_id

    def _store_record(self, record: FileRecord) -> None:
        self._changed_records[record.id] = record
        self._index_record(record)

    def _index_record(self, record: FileRecord) -> None:
        if record.upload_key:
            self._ids_by_location[record.location] = record.id
            for source in record.upload_sources:
                self._ids_by_source[source].add(record.id)


def _to_missing_record(record: FileRecord) -> FileRecord:
    """`former_hashes` lets a later upload of the same bytes inherit the record's annotations."""
    return replace(record, is_missing=True, upload_key="", upload_sources=(), former_hashes=(record.content_hash,))


def _get_name(record: FileRecord) -> str:
    """Return the member name, or the base name of a file, whose directory depends on the path that the client named."""
    archive_path, model_name = UploadPath.from_record(record)
    return model_name if archive_path else posixpath.basename(model_name)


def _match_versions(records: Collection[FileRecord], earlier_records: Iterable[FileRecord]) -> dict[bytes, FileRecord]:
    """Return the earlier version of each of `records` that has one, by location. Equal content outranks the name."""
    match_keys: list[Callable[[FileRecord], Hashable]] = [
        lambda record: (record.content_hash, _get_name(record)),
        lambda record: record.content_hash,
        _get_name,
    ]
    unmatched_records = {record.id: record for record in earlier_records}
    versions: dict[bytes, FileRecord] = {}
    for get_match_key in match_keys:
        candidates = {get_match_key(record): record for record in unmatched_records.values()}
        for record in records:
            if record.location not in versions and (earlier := candidates.pop(get_match_key(record), None)):
                versions[record.location] = unmatched_records.pop(earlier.id)
    return versions
