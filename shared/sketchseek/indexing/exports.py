"""Exports: the copies that have the same size, orientation and vertices, which a search collapses into one result.

They are found at the end of indexing, so that a search parses no mesh.
"""

from functools import cached_property

import msgspec

from sketchseek.catalog.artifacts import EXPORTS_PREFIX
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.hashing import compute_short_hash
from sketchseek.core.progress import ProgressCallback, ignore_progress
from sketchseek.indexing.replaceable_artifact import ReplaceableArtifact
from sketchseek.indexing.runtime import Runtime
from sketchseek.indexing.variants import MaterialState, VariantKey, get_content_hash
from sketchseek.storage.store import Store


class ExportTable(msgspec.Struct, frozen=True, dict=True):
    """It applies to later snapshots too, in which a new file is a copy only of the files that have its bytes."""

    snapshot_digest: str = ""
    groups: list[list[VariantKey]] = []
    materials: dict[str, MaterialState] = {}
    """By model id, for the files that reference material files and may have a copy."""

    def find_copies(self, snapshot: Snapshot, record: FileRecord) -> list[FileRecord]:
        """Return the usable files that are one result with `record`, starting with those of its own variant."""
        own_key = self._get_variant_key(record)
        keys = [own_key, *(key for key in self._groups_by_key.get(own_key, ()) if key != own_key)]
        return [
            copy
            for key in keys
            if get_content_hash(key) in snapshot.records_by_hash
            for copy in snapshot.get_records(get_content_hash(key))
            if self._get_variant_key(copy) == key
        ]

    @cached_property
    def _groups_by_key(self) -> dict[VariantKey, list[VariantKey]]:
        return {key: group for group in self.groups for key in group}

    def _get_variant_key(self, record: FileRecord) -> VariantKey:
        state = self.materials.get(record.id)
        return state.variant_key if state and state.is_of_record(record) else record.content_hash


def open_export_table(store: Store) -> ReplaceableArtifact[ExportTable]:
    """There are two copies, so that the loss of one object changes no search result."""
    return ReplaceableArtifact(store, EXPORTS_PREFIX, ExportTable, copy_count=2)


def update_exports(snapshot: Snapshot, runtime: Runtime, progress: ProgressCallback = ignore_progress) -> None:
    """Store the `ExportTable` of `snapshot`, unless the stored one has the same models and material files."""
    artifact = open_export_table(snapshot.store)
    table = artifact.read_value()
    manifest = snapshot.manifest
    digest = compute_short_hash(msgspec.msgpack.encode([manifest.record_parts, manifest.segments]), 16)
    if not manifest.record_parts or (
        table and table.snapshot_digest == digest and all(state.is_current() for state in table.materials.values())
    ):
        return
    from sketchseek.indexing.copy_finder import CopyFinder  # Imports NumPy and SciPy.

    finder = CopyFinder(snapshot, runtime, only_exports=True)
    groups = finder.find_groups(lambda record: True, progress)
    materials = {
        record.id: state
        for records in snapshot.records_by_hash.values()
        for record in records
        if (state := finder.get_material_state(record)) and state.variant_key != record.content_hash
    }
    key_groups = sorted([variant.key for variant, _ in group] for group in groups if len(group) > 1)
    artifact.write_value(ExportTable(digest, key_groups, materials))
