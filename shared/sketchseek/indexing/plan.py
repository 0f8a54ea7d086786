"""The indexing work that a snapshot still needs. The local executor and the cluster's scheduler both follow it."""

from functools import cached_property, lru_cache

from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.stage_configs import get_classic_config, get_descriptor_config

type RecordsByHash = dict[str, list[FileRecord]]

MAX_EAGER_COMPACTION_ROWS = 5000  # A library up to this size compacts in about a second, so it does after any change.
COMPACTION_DIVISOR = 20  # A larger one compacts once a twentieth of its rows are in deltas or obsolete.


class IndexingPlan:
    """A pure function of one snapshot. Each property is computed at its first use."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._manifest = snapshot.manifest
        self._models = snapshot.records_by_hash
        self._has_current_descriptors = self._manifest.descriptor_digest == get_descriptor_config().digest

    @cached_property
    def embedded_hashes(self) -> set[str]:
        """The models that the methods `hybrid` and `semantic` can search."""
        return self._models.keys() & self._snapshot.row_hashes if self._has_current_descriptors else set()

    @cached_property
    def unembedded_models(self) -> RecordsByHash:
        """The models that have neither coarse nor full features."""
        embedded_hashes = self.embedded_hashes
        return {
            content_hash: records
            for content_hash, records in self._models.items()
            if content_hash not in embedded_hashes
        }

    @cached_property
    def indexable_models(self) -> RecordsByHash:
        """The models that lack full features, except those whose artifacts are being deleted."""
        full_hashes = self._snapshot.full_hashes if self._has_current_descriptors else set()
        deleted_hashes = set(self._manifest.marked_for_deletion)
        return {
            content_hash: records
            for content_hash, records in self._models.items()
            if content_hash not in full_hashes and content_hash not in deleted_hashes
        }

    @cached_property
    def unresolved_records(self) -> list[FileRecord]:
        """The records that may be edits of earlier ones. `resolve_edits` decides that once they are rendered."""
        return [record for record in self._snapshot.records.values() if record.predecessors and record.content_hash]

    @cached_property
    def retryable_records(self) -> list[FileRecord]:
        """The files whose failure was not their fault."""
        return [record for record in self._snapshot.present_records if record.retry_time]

    @cached_property
    def classic_hashes(self) -> set[str]:
        """The models that the methods `galif`, `cdmr` and `dsift` can search."""
        return self._models.keys() & self._snapshot.classic_hashes if self._has_current_classic_features else set()

    @cached_property
    def missing_classic_hashes(self) -> set[str]:
        """The models to add to the classic manifold. Empty if classic features are disabled."""
        if not self._manifest.classic_digest:
            return set()
        return self._models.keys() - self.classic_hashes - set(self._manifest.marked_for_deletion)

    @cached_property
    def is_classic_stale(self) -> bool:
        """Whether classic features are enabled and the manifold does not contain exactly the current models."""
        if not self._manifest.classic_digest:
            return False
        return not self._has_current_classic_features or self._snapshot.classic_hashes != sorted(self._models)

    @cached_property
    def needs_compaction(self) -> bool:
        deleted_hashes = {value for value in self._manifest.deleted_hashes if value not in self._models}
        if deleted_hashes and not deleted_hashes.isdisjoint(self._snapshot.row_hashes):
            return True
        row_count = len(self._snapshot.row_hashes)
        obsolete_row_count = row_count - len(self._snapshot.live_rows)
        delta_row_count = sum(part.size for part in self._manifest.segments[1:])
        threshold = 0 if row_count <= MAX_EAGER_COMPACTION_ROWS else row_count // COMPACTION_DIVISOR
        return obsolete_row_count + delta_row_count > threshold

    @property
    def has_pending_deletions(self) -> bool:
        """Whether a garbage collection is running or was interrupted."""
        return bool(self._manifest.marked_for_deletion)

    @cached_property
    def needs_maintenance(self) -> bool:
        """Whether `run_maintenance` has work even if no model gains classic features."""
        has_removed_classic_models = not self._models.keys() >= set(self._snapshot.classic_hashes)
        has_deletions = self.has_pending_deletions or bool(self._manifest.deleted_hashes)
        return self.needs_compaction or has_deletions or has_removed_classic_models

    @property
    def _has_current_classic_features(self) -> bool:
        return self._manifest.classic_digest == get_classic_config().digest


@lru_cache(maxsize=2)
def plan_indexing(snapshot: Snapshot) -> IndexingPlan:
    return IndexingPlan(snapshot)
