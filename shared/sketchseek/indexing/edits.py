"""Deciding whether new bytes at a known path are an edit of the earlier model, which then keeps its identity."""

from collections import ChainMap
from collections.abc import Container

from msgspec.structs import replace

from sketchseek.catalog.annotations import ModelValues
from sketchseek.catalog.artifacts import is_rendered
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.identity import group_copies, write_changes
from sketchseek.catalog.manifest import Manifest
from sketchseek.catalog.records import UPLOAD_PATH_PREFIX, FileRecord, Predecessor
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.indexing.plan import plan_indexing

MAX_FORMER_HASHES = 16  # A backup of one of this many earlier versions is recognized as the same model.


def resolve_edits(catalog: Catalog, content_hashes: Container[str] | None = None) -> None:
    """Resolve the `predecessors` of the rendered records, by default of all of them.

    A record that is plausibly an edit of a predecessor takes its id, annotations and hidden flag.
    """

    def build_manifest(snapshot: Snapshot) -> Manifest:
        records = [
            record
            for record in plan_indexing(snapshot).unresolved_records
            if content_hashes is None or record.content_hash in content_hashes
        ]
        if not records:
            return snapshot.manifest
        resolver = _EditResolver(snapshot)
        # Records that are still at the reused path have the first claim to an id.
        for record in sorted(records, key=lambda record: (record.is_missing, not _is_at_reused_path(record))):
            resolver.resolve_record(record.id)
        return resolver.write_manifest()

    catalog.publish_snapshot(build_manifest)


def _is_at_reused_path(record: FileRecord) -> bool:
    return any(predecessor.location == record.location for predecessor in record.predecessors)


class _EditResolver:
    """Accumulates the changes to the records and annotations of `snapshot`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._changed_records: dict[str, FileRecord] = {}
        self._records = ChainMap(self._changed_records, snapshot.records)
        self._changed_values: dict[str, ModelValues] = {}

    def resolve_record(self, model_id: str) -> None:
        record = self._records[model_id]
        if not record.predecessors or not self._is_resolvable(record):
            return
        resolved_record = self._records[model_id] = replace(record, predecessors=())
        if predecessor := self._select_predecessor(record):
            self._inherit_identity(resolved_record, predecessor)
        for replaced_upload in self._get_earlier_records(record).values():
            if replaced_upload.is_missing and replaced_upload.path.startswith(UPLOAD_PATH_PREFIX):
                # Its bytes are deleted, so garbage collection must delete its artifacts.
                self._records[replaced_upload.id] = replace(replaced_upload, content_hash="", predecessors=())

    def write_manifest(self) -> Manifest:
        inherited_values = {
            self._records[model_id].sharing_key: values for model_id, values in self._changed_values.items() if values
        }
        copies = group_copies(record for record in self._records.values() if record.sharing_key in inherited_values)
        values_by_id = self._changed_values | {
            copy.id: {**inherited_values[sharing_key], **self._get_values(copy.id)}
            for sharing_key in copies
            for copy in copies[sharing_key]
        }
        annotations = self._snapshot.annotations.replace_values(values_by_id.items())
        return write_changes(self._snapshot, self._changed_records.values(), annotations)

    def _is_resolvable(self, record: FileRecord) -> bool:
        earlier_records = self._get_earlier_records(record).values()
        is_reverted = any(record.content_hash in earlier.former_hashes for earlier in earlier_records)
        return is_reverted or is_rendered(self._snapshot.store, record.content_hash)

    def _select_predecessor(self, record: FileRecord) -> Predecessor | None:
        """Return the predecessor that `record` is plausibly an edit of. Prefer one that has annotations to lose."""
        from sketchseek.indexing.edit_rule import compare_rendered_models  # It imports numpy.

        candidates = []
        for predecessor, earlier in self._get_earlier_records(record).items():
            is_reverted = record.content_hash in (earlier.content_hash, *earlier.former_hashes)
            is_edit = is_reverted or compare_rendered_models(
                self._snapshot.store, earlier.content_hash, record.content_hash
            )
            # Without the earlier geometry, as when an invalid file is repaired, the only evidence is how it changed.
            if is_edit or (is_edit is None and predecessor.was_overwritten and earlier.is_missing):
                is_annotated = predecessor.is_hidden or bool(self._get_values(earlier.id))
                rank = bool(is_edit), predecessor.location == record.location, is_annotated
                candidates.append((rank, predecessor))
        return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None

    def _inherit_identity(self, record: FileRecord, predecessor: Predecessor) -> None:
        earlier = self._records[predecessor.id]
        earlier_values = self._get_values(earlier.id)
        values = {**earlier_values, **self._get_values(record.id)}
        record = replace(record, is_hidden=record.is_hidden or predecessor.is_hidden)
        is_in_place = record.location == predecessor.location and not record.is_missing
        # An upload keeps the id that its job refers to.
        if (earlier.is_missing or is_in_place) and not record.path.startswith(UPLOAD_PATH_PREFIX):
            # If the earlier bytes are at another path, that file is a backup, and gets the id that becomes free.
            if earlier.is_missing:
                self._store_record(FileRecord(record.id, b"", is_missing=True), {})
            else:
                self._store_record(replace(earlier, id=record.id, former_hashes=()), earlier_values)
            hashes = dict.fromkeys((*earlier.former_hashes, earlier.content_hash))
            former_hashes = tuple(value for value in hashes if value not in ("", record.content_hash))
            record = replace(record, id=earlier.id, former_hashes=former_hashes[-MAX_FORMER_HASHES:])
        self._store_record(record, values)

    def _get_earlier_records(self, record: FileRecord) -> dict[Predecessor, FileRecord]:
        return {
            predecessor: earlier
            for predecessor in record.predecessors
            if (earlier := self._records.get(predecessor.id)) and not earlier.is_deleted and earlier.id != record.id
        }

    def _get_values(self, model_id: str) -> ModelValues:
        return self._changed_values.get(model_id, self._snapshot.annotations.get_values(model_id))

    def _store_record(self, record: FileRecord, values: ModelValues) -> None:
        self._records[record.id] = record
        self._changed_values[record.id] = values
