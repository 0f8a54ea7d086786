"""Creation of the parts that the next snapshot references."""

import uuid
from collections.abc import Collection, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from sketchseek.catalog.annotations import Annotations
from sketchseek.catalog.manifest import Manifest, PartRef
from sketchseek.catalog.records import UPLOAD_PATH_PREFIX, FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.storage.layout import ANNOTATIONS_FILE, RECORDS_FILE


class SnapshotWriter:
    """Writes parts for the version that follows `snapshot`.

    Use it inside the callback of `Catalog.publish_snapshot`. A part that the next version does not reference is
    deleted when that version is published.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def write_part(self, size: int, files: Mapping[str, bytes]) -> PartRef:
        """Store a part with `size` entries. `files` maps its file names to their bytes."""
        part = PartRef(f"{self.snapshot.version + 1}-{uuid.uuid4().hex}", size)
        for file_name, value in files.items():
            self.snapshot.store.create_object(part.get_key(file_name), value)
        return part

    def write_records(self, records: Collection[FileRecord]) -> tuple[PartRef, ...]:
        """Return record parts that contain only `records`."""
        if not records:
            return ()
        return (self.write_part(len(records), {RECORDS_FILE: msgspec.msgpack.encode(list(records))}),)

    def append_records(self, records: Collection[FileRecord]) -> tuple[PartRef, ...]:
        """Return the snapshot's record parts with `records` inserted, or replacing those that have the same id."""
        parts = self.snapshot.manifest.record_parts
        if not records:
            return parts
        kept_parts, merged_parts = select_parts_to_merge(parts, len(records))
        merged_records = self.snapshot.get_part_records(merged_parts) | {record.id: record for record in records}
        # A deletion marker is needed only while an earlier part can contain its id.
        needed_records = [record for record in merged_records.values() if kept_parts or not record.is_deleted]
        return kept_parts + self.write_records(needed_records)

    def write_annotations(self, annotations: Annotations) -> PartRef:
        return self.write_part(annotations.entry_count, {ANNOTATIONS_FILE: msgspec.msgpack.encode(annotations)})

    def build_updated_manifest(self, records: Collection[FileRecord]) -> Manifest:
        """Return the snapshot's manifest with `records` inserted or replaced.

        The content hash that an upload's record loses is added to `Manifest.deleted_hashes`.
        """
        deleted_hashes = (
            previous.content_hash
            for record in records
            if (previous := self.snapshot.records.get(record.id))
            and previous.path.startswith(UPLOAD_PATH_PREFIX)
            and previous.content_hash != record.content_hash
        )
        manifest = self.snapshot.manifest.add_deleted_hashes(deleted_hashes)
        return replace(manifest, record_parts=self.append_records(records))


def select_parts_to_merge(parts: Sequence[PartRef], new_size: int) -> tuple[tuple[PartRef, ...], tuple[PartRef, ...]]:
    """Split `parts` into those to keep and those to merge into a new part that adds `new_size` entries.

    Each part remains more than twice the size of the next, so there are O(log n) parts, and each entry is rewritten
    O(log n) times.
    """
    kept_count = len(parts)
    merged_size = new_size
    while kept_count and parts[kept_count - 1].size <= 2 * merged_size:
        kept_count -= 1
        merged_size += parts[kept_count].size
    return tuple(parts[:kept_count]), tuple(parts[kept_count:])
