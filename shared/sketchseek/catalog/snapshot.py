"""Read access to one published version of a library."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from sketchseek.catalog.annotations import Annotations
from sketchseek.catalog.manifest import ROW_INDEX_FILE, Manifest, PartRef, RowIndex, read_msgpack
from sketchseek.catalog.records import FileRecord
from sketchseek.storage.layout import ANNOTATIONS_FILE, RECORDS_FILE
from sketchseek.storage.store import Store


class _RecordCache:
    """The decoded record parts and their lazy lookup tables. Snapshots with the same record parts share an instance."""

    def __init__(self, decoded_parts: dict[PartRef, list[FileRecord]]) -> None:
        self.decoded_parts = decoded_parts

    def merge_parts(self, parts: Iterable[PartRef]) -> dict[str, FileRecord]:
        return {record.id: record for part in parts for record in self.decoded_parts[part]}

    @cached_property
    def records_by_id(self) -> dict[str, FileRecord]:
        records = self.merge_parts(self.decoded_parts)
        for model_id in [record.id for record in records.values() if record.is_deleted]:
            del records[model_id]
        return records

    @cached_property
    def present_records(self) -> list[FileRecord]:
        return [record for record in self.records_by_id.values() if record.is_present]

    @cached_property
    def records_by_path(self) -> dict[str, FileRecord]:
        return {record.path: record for record in self.present_records}

    @cached_property
    def records_by_disk_location(self) -> dict[bytes, list[FileRecord]]:
        groups: dict[bytes, list[FileRecord]] = {}
        for record in self.records_by_id.values():
            if not (record.is_missing or record.upload_key):
                groups.setdefault(record.disk_location, []).append(record)
        return groups

    @cached_property
    def records_by_hash(self) -> dict[str, list[FileRecord]]:
        groups: dict[str, list[FileRecord]] = {}
        for record in self.records_by_id.values():
            if record.is_usable:
                groups.setdefault(record.content_hash, []).append(record)
        return groups


class _SegmentCache:
    """The segments' row indexes and their lazy lookup tables. Snapshots with the same segments share an instance."""

    def __init__(self, decoded_parts: dict[PartRef, RowIndex]) -> None:
        self.decoded_parts = decoded_parts

    def merge_parts(self, parts: Iterable[PartRef]) -> RowIndex:
        content_hashes: list[str] = []
        coarse_rows: list[int] = []
        for part in parts:
            row_index = self.decoded_parts[part]
            coarse_rows.extend(len(content_hashes) + row for row in row_index.coarse_rows)
            content_hashes.extend(row_index.content_hashes)
        return RowIndex(content_hashes, coarse_rows)

    @cached_property
    def row_index(self) -> RowIndex:
        return self.merge_parts(self.decoded_parts)

    @cached_property
    def coarse_rows(self) -> set[int]:
        return set(self.row_index.coarse_rows)

    @cached_property
    def full_hashes(self) -> set[str]:
        rows = enumerate(self.row_index.content_hashes)
        return {content_hash for row, content_hash in rows if row not in self.coarse_rows}


class Snapshot:
    """One immutable version of a library.

    The constructor reads the records, row indexes and annotations, so they stay available after garbage collection.
    Parts never change, so whatever `previous` has decoded or derived from the same parts is reused.
    """

    annotations: Annotations
    classic_hashes: list[str]
    """The content hashes that the classic methods rank, in row order."""
    _record_cache: _RecordCache
    _segment_cache: _SegmentCache

    def __init__(self, store: Store, version: int, manifest: Manifest, previous: Snapshot | None = None) -> None:
        self.store = store
        self.version = version
        self.manifest = manifest
        self._record_cache = self._load_record_cache(previous)
        self._segment_cache = self._load_segment_cache(previous)
        self.classic_hashes = self._load_classic_hashes(previous)
        self.annotations = self._load_annotations(previous)

    @property
    def directories(self) -> list[Path]:
        return [Path(os.fsdecode(directory)) for directory in self.manifest.directories]

    @property
    def records(self) -> dict[str, FileRecord]:
        """Every record by id, including those of missing files."""
        return self._record_cache.records_by_id

    @property
    def present_records(self) -> list[FileRecord]:
        return self._record_cache.present_records

    @property
    def records_by_disk_location(self) -> dict[bytes, list[FileRecord]]:
        """The records of each existing file in the user's directories. An archive has one record per member."""
        return self._record_cache.records_by_disk_location

    @property
    def records_by_hash(self) -> dict[str, list[FileRecord]]:
        """The usable records by content hash."""
        return self._record_cache.records_by_hash

    @cached_property
    def record_hashes(self) -> set[str]:
        """The content hashes of all records, including those of missing and hidden files."""
        return {record.content_hash for record in self.records.values()}

    @property
    def row_hashes(self) -> list[str]:
        """The content hash of each segment row. A row remains after its last file is gone, until compaction."""
        return self._segment_cache.row_index.content_hashes

    @property
    def coarse_rows(self) -> set[int]:
        return self._segment_cache.coarse_rows

    @property
    def full_hashes(self) -> set[str]:
        """The content hashes that have rows from the full indexing pass."""
        return self._segment_cache.full_hashes

    @cached_property
    def live_rows(self) -> list[int]:
        """The rows that belong to a usable record and that the full pass has not superseded."""
        row_hashes = self.row_hashes
        usable_hashes = self.records_by_hash
        superseded_rows = {row for row in self.coarse_rows if row_hashes[row] in self.full_hashes}
        return [
            row
            for row, content_hash in enumerate(row_hashes)
            if content_hash in usable_hashes and row not in superseded_rows
        ]

    def has_same_models(self, other: Snapshot) -> bool:
        """Return whether `other` differs from this snapshot at most in its annotations."""
        return replace(self.manifest, annotations_part=None) == replace(other.manifest, annotations_part=None)

    def find_record(self, id_or_path: str) -> FileRecord | None:
        """Return the present record with this id or recorded path, if there is one."""
        record = self.records.get(id_or_path) or self._record_cache.records_by_path.get(id_or_path)
        return record if record and record.is_present else None

    def get_records(self, content_hash: str) -> list[FileRecord]:
        """Return the usable records of `content_hash`, with the canonical one first."""
        return sorted(self.records_by_hash[content_hash], key=lambda record: record.canonical_sort_key)

    def get_relative_path(self, record: FileRecord) -> str:
        """Return the path of `record` relative to its outermost indexed directory, with forward slashes."""
        if record.upload_key:
            return record.path.split("/", 2)[2].replace("//", "/")
        for prefix in self._directory_prefixes:
            if record.location.startswith(prefix):
                return os.fsdecode(record.location[len(prefix) :]).replace(os.sep, "/")
        return os.path.basename(record.path)

    def get_annotation_values(self, values_by_id: Mapping[str, str], content_hashes: Sequence[str]) -> list[str]:
        """Return the value in `values_by_id`, such as the labels, for each of `content_hashes`, or "" if it has none.

        Identical files are one model, which takes the value of its first annotated record in canonical order.
        """
        records = self.records
        annotated_hashes = {records[model_id].content_hash for model_id in values_by_id if model_id in records}
        values_by_hash = {}
        for content_hash in annotated_hashes & self.records_by_hash.keys():
            values = (values_by_id[record.id] for record in self.get_records(content_hash) if record.id in values_by_id)
            values_by_hash[content_hash] = next(values, "")
        return [values_by_hash.get(content_hash, "") for content_hash in content_hashes]

    def get_part_records(self, parts: Iterable[PartRef]) -> dict[str, FileRecord]:
        """Return the records in `parts`, a subset of `manifest.record_parts`, by id. A later part takes precedence."""
        return self._record_cache.merge_parts(parts)

    def get_row_index(self, parts: Iterable[PartRef]) -> RowIndex:
        """Return the concatenated row indexes of `parts`, a subset of `manifest.segments`."""
        return self._segment_cache.merge_parts(parts)

    @cached_property
    def _directory_prefixes(self) -> list[bytes]:
        """The indexed directories with a trailing separator, shortest first."""
        return [os.path.join(directory, b"") for directory in sorted(self.manifest.directories, key=len)]

    def _load_record_cache(self, previous: Snapshot | None) -> _RecordCache:
        if previous and previous.manifest.record_parts == self.manifest.record_parts:
            return previous._record_cache
        decoded_parts = previous._record_cache.decoded_parts if previous else {}
        return _RecordCache(self._read_parts(self.manifest.record_parts, RECORDS_FILE, list[FileRecord], decoded_parts))

    def _load_segment_cache(self, previous: Snapshot | None) -> _SegmentCache:
        if previous and previous.manifest.segments == self.manifest.segments:
            return previous._segment_cache
        decoded_parts = previous._segment_cache.decoded_parts if previous else {}
        return _SegmentCache(self._read_parts(self.manifest.segments, ROW_INDEX_FILE, RowIndex, decoded_parts))

    def _load_classic_hashes(self, previous: Snapshot | None) -> list[str]:
        if not (part := self.manifest.classic_part):
            return []
        if previous and previous.manifest.classic_part == part:
            return previous.classic_hashes
        return read_msgpack(self.store, part.get_key(ROW_INDEX_FILE), RowIndex).content_hashes

    def _load_annotations(self, previous: Snapshot | None) -> Annotations:
        if not (part := self.manifest.annotations_part):
            return Annotations()
        if previous and previous.manifest.annotations_part == part:
            return previous.annotations
        return read_msgpack(self.store, part.get_key(ANNOTATIONS_FILE), Annotations)

    def _read_parts[T](
        self, parts: Iterable[PartRef], file_name: str, value_type: type[T], decoded_parts: Mapping[PartRef, T]
    ) -> dict[PartRef, T]:
        """Return the decoded `file_name` of each of `parts`, in order. Read only those not in `decoded_parts`."""
        return {
            part: decoded_parts.get(part) or read_msgpack(self.store, part.get_key(file_name), value_type)
            for part in parts
        }
