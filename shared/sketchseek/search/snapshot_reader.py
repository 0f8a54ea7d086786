"""A snapshot's models as files: filtering, listing, and collapsing copies into one result."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sketchseek.catalog.model_features import read_model_features
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.errors import NotFoundError
from sketchseek.core.results import Model, Page, Placement
from sketchseek.indexing.exports import ExportTable, open_export_table
from sketchseek.indexing.plan import plan_indexing
from sketchseek.indexing.replaceable_artifact import ReplaceableArtifact
from sketchseek.search.embedding_index import EmbeddingIndex
from sketchseek.search.filters import NO_FILTER, Filter

MAX_CACHED_FILTERS = 8


class CollapsedResult(NamedTuple):
    model_index: int
    record: FileRecord
    copy_paths: list[str]
    label: str


class _Selection(NamedTuple):
    """The usable files that match a filter."""

    records_by_id: dict[str, FileRecord]
    content_hashes: set[str]


class SnapshotReader:
    """Reads one snapshot. It reuses the embedding index of a `previous` reader whose snapshot has the same models.

    With `ignore_filenames`, file names do not influence rankings: a benchmark's names often reveal its classes.
    """

    def __init__(
        self, snapshot: Snapshot, ignore_filenames: bool = False, previous: SnapshotReader | None = None
    ) -> None:
        self.snapshot = snapshot
        self._ignore_filenames = ignore_filenames
        self._selections: dict[Filter, _Selection] = {}
        self._sorted_records: dict[Filter, list[FileRecord]] = {}
        self._export_table: ReplaceableArtifact[ExportTable] = (
            previous._export_table if previous else open_export_table(snapshot.store)
        )
        self._embedding_index: EmbeddingIndex | None = None
        if previous and previous._embedding_index and previous.snapshot.has_same_models(snapshot):
            self._embedding_index = previous._embedding_index.with_snapshot(snapshot)

    @property
    def embedding_index(self) -> EmbeddingIndex:
        if self._embedding_index is None:
            self._embedding_index = EmbeddingIndex(self.snapshot, self._ignore_filenames)
        return self._embedding_index

    def compute_filter_mask(self, content_hashes: Sequence[str], filter: Filter) -> NDArray[np.bool_]:
        """Return, for each of `content_hashes`, whether one of its files matches `filter`."""
        matching_hashes = self._select_records(filter).content_hashes
        return np.fromiter(map(matching_hashes.__contains__, content_hashes), bool, len(content_hashes))

    def list_models(self, filter: Filter, offset: int, limit: int | None) -> Page:
        """Return a page of the usable files that match `filter`, in order of relative path."""
        if (records := self._sorted_records.get(filter)) is None:
            get_relative_path = self.snapshot.get_relative_path
            records = sorted(
                self._select_records(filter).records_by_id.values(),
                key=lambda record: (get_relative_path(record).casefold(), record.location),
            )
            self._sorted_records = _add_to_cache(self._sorted_records, filter, records)
        return Page([self._summarize_model(record) for record in records[offset:][:limit]], len(records))

    def get_model_details(self, record: FileRecord) -> Model:
        """Describe a file, including its geometry and its copies if it has been indexed."""
        model = self._summarize_model(record)
        if not record.is_usable or record.content_hash not in plan_indexing(self.snapshot).embedded_hashes:
            return model
        fingerprint = read_model_features(self.snapshot.store, record.content_hash).fingerprint
        records = self._read_export_table().find_copies(self.snapshot, record)
        copies = [self._summarize_model(copy) for copy in records if copy.id != record.id]
        return replace(model, extents=fingerprint.extents, triangles=fingerprint.face_count, copies=copies)

    def get_placement(self, record: FileRecord) -> Placement:
        """Return the synset of a model in the semantic tree."""
        model_index = self.embedding_index.model_indices.get(record.content_hash)
        if model_index is None or not record.is_usable:
            raise NotFoundError(f"{record.path} is not in the tree, because it is not indexed")
        return self.embedding_index.tree.get_placement(model_index)

    def collapse_duplicates(self, ranking: Iterable[tuple[int, str]], filter: Filter) -> Iterator[CollapsedResult]:
        """Yield one result for each group of the `ExportTable`, and for each other file.

        `ranking` has the index and the content hash of each model that matches `filter`, best first.
        """
        labels = self.snapshot.annotations.labels
        matching_ids = None if filter == NO_FILTER else self._select_records(filter).records_by_id
        export_table = self._read_export_table()
        seen_ids: set[str] = set()
        for model_index, content_hash in ranking:
            # Files with the same bytes are separate results if their material files differ.
            for first in self.snapshot.get_records(content_hash):
                if first.id in seen_ids or not (matching_ids is None or first.id in matching_ids):
                    continue
                copies = [copy for copy in export_table.find_copies(self.snapshot, first) if copy.id != first.id]
                seen_ids.update(record.id for record in (first, *copies))
                label = next((labels[record.id] for record in (first, *copies) if record.id in labels), "")
                yield CollapsedResult(model_index, first, [copy.path for copy in copies], label)

    def _select_records(self, filter: Filter) -> _Selection:
        if (selection := self._selections.get(filter)) is None:
            records = [record for copies in self.snapshot.records_by_hash.values() for record in copies]
            for predicate in filter.create_predicates(self):
                records = [record for record in records if predicate(record)]
            selection = _Selection({record.id: record for record in records}, {r.content_hash for r in records})
            self._selections = _add_to_cache(self._selections, filter, selection)
        return selection

    def _summarize_model(self, record: FileRecord) -> Model:
        label = self.snapshot.annotations.labels.get(record.id, "")
        return Model(record.id, record.path, self.snapshot.get_relative_path(record), label)

    def _read_export_table(self) -> ExportTable:
        """The table is updated after its snapshot is published, so each call checks for a newer one."""
        return self._export_table.read_value() or ExportTable()


def _add_to_cache[T](cache: dict[Filter, T], filter: Filter, value: T) -> dict[Filter, T]:
    """Return a copy of `cache` with `value` and without its oldest entries, so that readers need no lock."""
    return dict([*cache.items(), (filter, value)][-MAX_CACHED_FILTERS:])
