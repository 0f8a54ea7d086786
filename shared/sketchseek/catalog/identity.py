"""Model identity: which record, and therefore which id and annotations, a scanned file gets.

Content decides. Known bytes take the record that they had at another path, or are a copy and inherit from it. Bytes
that are new at a known path get a new record with `predecessors`, which `indexing.edits` resolves by their geometry.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from sketchseek.catalog.annotations import Annotations, ModelValues
from sketchseek.catalog.manifest import Manifest
from sketchseek.catalog.records import MODEL_ID_LENGTH, FileRecord, Predecessor
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.core.hashing import compute_short_hash

MAX_PREDECESSORS = 8  # Each costs the reading of one artifact.

# Store format 1 has no `retry_time`, so only the message shows that a failure was not the file's fault.
_FORMAT_1_TRANSIENT_ERROR_PATTERN = re.compile(r"memory|seconds|sketchseek\[|worker|service")


def reconcile_records(
    records: Mapping[str, FileRecord],
    annotations: Annotations,
    scanned_records: Collection[FileRecord],
    missing_locations: Collection[bytes],
    file_exists: Callable[[bytes], bool],
    has_geometry: Callable[[str], bool],
) -> list[FileRecord]:
    """Assign ids to `scanned_records`, and return the records that are new or changed.

    `records` contains the existing records by id. `scanned_records` were just hashed and have no ids.
    `missing_locations` are the recorded paths at which the scan found no file. `file_exists` checks a path that the
    scan did not cover, and `has_geometry` whether a content hash has been rendered.
    """
    scans = {scanned.location: scanned for scanned in scanned_records}
    scanned_hashes = {scanned.content_hash for scanned in scanned_records if scanned.content_hash}
    if not (scans or missing_locations):
        return []
    related_records = [
        record
        for record in records.values()
        if record.location in scans
        or record.location in missing_locations
        or record.content_hash in scanned_hashes
        or (record.former_hashes and not scanned_hashes.isdisjoint(record.former_hashes))
    ]

    def is_vacated(record: FileRecord) -> bool:
        return record.location in scans or record.location in missing_locations

    available_records = [
        record
        for record in related_records
        if not record.upload_key and (record.is_missing or is_vacated(record) or not file_exists(record.disk_location))
    ]
    updated_records = {record.id: replace(record, is_missing=True) for record in related_records if is_vacated(record)}
    matches = _match_records(available_records, related_records, scans.values())
    for existing, scanned in matches:
        updated_records[existing.id] = _update_record(existing, scans.pop(scanned.location))

    factory = _RecordFactory(records, annotations, related_records, updated_records)
    for existing, scanned in matches:
        # Bytes that were never rendered may be a partly written file, and must not hide the path's earlier model.
        has_arrived = existing.is_missing or existing.location != scanned.location
        if (
            has_arrived
            and (predecessors := factory.find_predecessors(scanned, [existing]))
            and not has_geometry(existing.content_hash)
        ):
            predecessors = _limit_predecessors([*predecessors, *existing.predecessors])
            updated_records[existing.id] = replace(updated_records[existing.id], predecessors=predecessors)
    for record in factory.create_records(scans.values()):
        updated_records[record.id] = record
    return [record for record in updated_records.values() if record != records.get(record.id)]


def _match_records(
    available_records: Iterable[FileRecord], related_records: Iterable[FileRecord], scans: Iterable[FileRecord]
) -> list[tuple[FileRecord, FileRecord]]:
    """Return pairs of an available record and the scanned file that it belongs to."""
    hidden_flags = defaultdict(set)
    for record in related_records:
        if not record.is_missing:
            hidden_flags[record.content_hash].add(record.is_hidden)

    def was_present(record: FileRecord) -> bool:
        return not record.is_missing

    def is_like_present_copies(record: FileRecord) -> bool:
        """The file may as well be a copy of a present one, so a deleted copy's hidden flag must not override theirs."""
        return record.is_hidden in hidden_flags.get(record.content_hash, {record.is_hidden})

    def get_path_key(record: FileRecord) -> Hashable:
        return record.location, record.content_hash

    def get_name_key(record: FileRecord) -> Hashable:
        return record.content_hash and (record.content_hash, os.path.basename(record.location))

    def get_content_key(record: FileRecord) -> Hashable:
        return record.content_hash

    def get_unreadable_key(record: FileRecord) -> Hashable:
        return (record.id or record.read_error) and record.location  # Only an existing record has an id.

    # Each rule has the records that it applies to, and a key that must be truthy and equal in record and scan. The
    # strongest evidence comes first.
    matching_rules: list[tuple[Callable[[FileRecord], bool], Callable[[FileRecord], Hashable]]] = [
        (was_present, get_path_key),
        (was_present, get_name_key),
        (was_present, get_content_key),
        (was_present, get_unreadable_key),
        (lambda _: True, get_path_key),
        (is_like_present_copies, get_name_key),
        (is_like_present_copies, get_content_key),
    ]
    unmatched_records = {record.id: record for record in available_records}
    unmatched_scans = {scanned.location: scanned for scanned in scans}
    pairs = []
    for is_eligible, get_match_key in matching_rules:
        candidate_ids = defaultdict(list)
        # Hidden records sort first, so `pop` prefers a visible one.
        for record in sorted(filter(is_eligible, unmatched_records.values()), key=lambda record: not record.is_hidden):
            candidate_ids[get_match_key(record)].append(record.id)
        for location, scanned in list(unmatched_scans.items()):
            if (key := get_match_key(scanned)) and candidate_ids.get(key):
                pairs.append((unmatched_records.pop(candidate_ids[key].pop()), unmatched_scans.pop(location)))
    return pairs


def _update_record(existing: FileRecord, scanned: FileRecord) -> FileRecord:
    """Return `existing` with the fields that a scan determines. After a read error, it keeps its content hash."""
    record = replace(existing, stat_signature=scanned.stat_signature, read_error=scanned.read_error, is_missing=False)
    if scanned.read_error:
        return record
    return replace(
        record,
        location=scanned.location,
        external_resources=scanned.external_resources,
        archive_member=scanned.archive_member,
        unsupported_extension=scanned.unsupported_extension,
    )


class _RecordFactory:
    """Creates the records of scanned files that match no existing record."""

    def __init__(
        self,
        records: Mapping[str, FileRecord],
        annotations: Annotations,
        related_records: Iterable[FileRecord],
        updated_records: Mapping[str, FileRecord],
    ) -> None:
        self._records = records
        self._annotations = annotations
        self._copies = _CopyIndex(updated_records.get(record.id, record) for record in related_records)
        self._earlier_records = defaultdict(list)  # By location: the record that was there, and those missing from it.
        for record in related_records:
            if not record.is_missing or updated_records.get(record.id, record).is_missing:
                self._earlier_records[record.location].append(record)

    def create_records(self, scans: Iterable[FileRecord]) -> Iterator[FileRecord]:
        # Copies of an unresolved edit share its predecessors, because any of them may outlive the others.
        scans_by_key = defaultdict(list)
        for scanned in scans:
            scans_by_key[scanned.content_hash or scanned.location].append(scanned)
        for copies in scans_by_key.values():
            sources = self._copies.get_sources(copies[0].content_hash)
            own_predecessors = [self.find_predecessors(scanned, sources) for scanned in copies]
            shared_predecessors = _limit_predecessors(
                chain(*own_predecessors, *(source.predecessors for source in sources))
            )
            for scanned, predecessors in zip(copies, own_predecessors, strict=True):
                yield replace(
                    scanned,
                    id=self._allocate_id(scanned),
                    is_hidden=_is_copy_hidden(scanned, sources),
                    predecessors=_limit_predecessors(predecessors + shared_predecessors),
                )

    def find_predecessors(self, scanned: FileRecord, sources: Sequence[FileRecord]) -> tuple[Predecessor, ...]:
        """Return the earlier records at the path, except those whose annotations contradict those of `sources`."""
        if scanned.location not in self._earlier_records or scanned.unsupported_extension:
            return ()
        annotations = self._annotations
        content_values = annotations.get_values(*(source.id for source in sources))
        earlier_records = sorted(
            self._earlier_records[scanned.location],
            key=lambda record: (record.is_missing, not (record.is_hidden or annotations.has_model(record.id))),
        )
        return tuple(
            predecessor
            for predecessor in get_predecessors(*earlier_records)
            if all(
                content_values.get(name, value) == value
                for name, value in annotations.get_values(predecessor.id).items()
            )
        )

    def _allocate_id(self, scanned: FileRecord) -> str:
        model_id = compute_short_hash(scanned.location + scanned.content_hash.encode(), MODEL_ID_LENGTH)
        while model_id in self._records:
            model_id = compute_short_hash(model_id.encode(), MODEL_ID_LENGTH)
        return model_id


def get_predecessors(*records: FileRecord) -> tuple[Predecessor, ...]:
    """Return the `predecessors` of a file that replaces `records`: those, and their own unresolved predecessors."""
    direct = [Predecessor(record.id, record.location, record.is_hidden, not record.is_missing) for record in records]
    return _limit_predecessors([*direct, *(predecessor for record in records for predecessor in record.predecessors)])


def _limit_predecessors(predecessors: Iterable[Predecessor]) -> tuple[Predecessor, ...]:
    """Drop repeated ids, and the excess from the middle: the ends are the latest record and the last resolved one."""
    by_id: dict[str, Predecessor] = {}
    for predecessor in predecessors:
        by_id.setdefault(predecessor.id, predecessor)
    unique = list(by_id.values())
    del unique[MAX_PREDECESSORS // 2 : -(MAX_PREDECESSORS // 2)]
    return tuple(unique)


def _is_copy_hidden(copy: FileRecord, sources: Sequence[FileRecord]) -> bool:
    """Return whether every file that `copy` may have come from is hidden. Those with its name are the likeliest."""
    name = os.path.basename(copy.location)
    present_sources = [source for source in sources if not source.is_missing] or sources
    likeliest_sources = [source for source in present_sources if os.path.basename(source.location) == name]
    return bool(sources) and all(source.is_hidden for source in likeliest_sources or present_sources)


class _CopyIndex:
    """Looks up the records that a new file inherits from."""

    def __init__(self, records: Iterable[FileRecord]) -> None:
        self._copies = group_copies(records)
        self._later_versions = {
            former_hash: [record]
            for copies in self._copies.values()
            for record in copies
            for former_hash in record.former_hashes
        }

    def get_sources(self, content_hash: str) -> list[FileRecord]:
        """Return the records that have `content_hash`, or else the record that had it before an edit."""
        return self._copies.get(content_hash) or self._later_versions.get(content_hash, [])


def group_copies(records: Iterable[FileRecord]) -> dict[str, list[FileRecord]]:
    """Return `records` by their `sharing_key`. In each group, the record that search results show comes first."""
    groups: dict[str, list[FileRecord]] = {}
    for record in sorted(records, key=lambda record: (record.is_missing, record.is_hidden, record.canonical_sort_key)):
        groups.setdefault(record.sharing_key, []).append(record)
    return groups


def write_record_changes(
    snapshot: Snapshot, records: Collection[FileRecord], annotations: Annotations | None = None
) -> Manifest:
    """Return the manifest of `snapshot` with `records` inserted or replaced. New copies inherit their annotations.

    `annotations` replaces the snapshot's, for a caller that has moved some to other ids.
    """
    annotations, existing_records = annotations or snapshot.annotations, snapshot.records
    new_records = [
        record
        for record in records
        if record.id not in existing_records or existing_records[record.id].content_hash != record.content_hash
    ]
    new_hashes = {record.content_hash for record in new_records if record.content_hash}
    if new_hashes and any(annotations.model_fields.values()):
        copies = _CopyIndex(
            record
            for record in existing_records.values()
            if record.content_hash in new_hashes or not new_hashes.isdisjoint(record.former_hashes)
        )
        annotations = annotations.replace_values(
            (record.id, snapshot.annotations.get_values(*(source.id for source in sources)))
            for record in new_records
            if (sources := copies.get_sources(record.content_hash))
        )
    return write_changes(snapshot, records, annotations)


def write_changes(snapshot: Snapshot, records: Collection[FileRecord], annotations: Annotations) -> Manifest:
    """Return the manifest of `snapshot` with `records` inserted or replaced, and with `annotations`."""
    writer = SnapshotWriter(snapshot)
    manifest = writer.build_updated_manifest(records)
    if annotations == snapshot.annotations:
        return manifest
    return replace(manifest, annotations_part=writer.write_annotations(annotations))


def migrate_identity(
    records: Mapping[str, FileRecord], annotations: Annotations
) -> tuple[dict[str, FileRecord], Annotations]:
    """Convert the records and annotations of store format 1, in which copies are annotated separately.

    A copy gets the annotations that it lacks from the other copies. Where copies have different values, each keeps its
    own until the user sets one. Failures that were not the file's fault become due for a retry.
    """
    migrated_records = {
        model_id: replace(record, retry_time=1.0)
        if not record.retry_time and _FORMAT_1_TRANSIENT_ERROR_PATTERN.search(record.processing_error)
        else record
        for model_id, record in records.items()
    }
    values_by_id: dict[str, ModelValues] = {}
    for copies in group_copies(migrated_records.values()).values():
        if len(copies) > 1:
            shared_values = annotations.get_values(*(copy.id for copy in copies))
            values_by_id |= {copy.id: {**shared_values, **annotations.get_values(copy.id)} for copy in copies}
    return migrated_records, annotations.replace_values(values_by_id.items())
