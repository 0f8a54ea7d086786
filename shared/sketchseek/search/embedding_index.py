"""A snapshot's model embeddings, shared by the hybrid method, the semantic method and the semantic tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.errors import InputError, StoreError
from sketchseek.core.results import Concept
from sketchseek.core.stage_configs import get_descriptor_config
from sketchseek.core.vectors import Vectors
from sketchseek.indexing.segments import get_current_segments, read_segment
from sketchseek.ranking.concepts import load_concept_vocabulary, predict_top_concepts
from sketchseek.ranking.feature_table import FeatureTable, Segment
from sketchseek.ranking.model_graph import ModelGraph
from sketchseek.ranking.retrieval import Retriever
from sketchseek.semantics.filenames import FilenameIndex, extract_mentions, get_concept_indices

if TYPE_CHECKING:
    from sketchseek.semantics.tree import SemanticTree

_MIN_MODEL_PROBABILITY = 0.05  # At which a model matches a concept.
_MIN_QUERY_PROBABILITY = _MIN_MODEL_PROBABILITY / 2  # At which a response lists a concept.
_MAX_RESPONSE_CONCEPTS = 6


class _ConceptMatches(NamedTuple):
    mask: csr_array
    """(models, concepts), true where a model matches a concept."""
    model_counts: NDArray[np.intp]
    """The number of models that match each concept."""


@dataclass
class _ModelCache:
    """What depends on a snapshot's models and not on its annotations. Each optional field is built on first use.

    Threads that race to build a field compute equal values, so there is no lock.
    """

    segments: list[Segment]
    model_indices: dict[str, int]
    content_hashes: list[str]
    selected_rows: NDArray[np.intp]
    extra_row_models: NDArray[np.intp]
    table: FeatureTable | None = None
    retriever: Retriever | None = None
    graph: ModelGraph | None = None
    name_index: FilenameIndex | None = None
    concept_matches: _ConceptMatches | None = None

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot) -> Self:
        parts = get_current_segments(snapshot)
        if snapshot.manifest.segments and not parts:
            raise StoreError("another version of sketchseek made this index: run `sketchseek index` to update it")
        if snapshot.classic_hashes and not parts:
            raise StoreError("this index has only classic features: run `sketchseek index`, or choose another method")
        model_indices: dict[str, int] = {}
        first_rows: list[int] = []
        extra_rows: list[int] = []
        row_hashes = snapshot.row_hashes
        for row in snapshot.live_rows:
            if row_hashes[row] in model_indices:
                extra_rows.append(row)
            else:
                model_indices[row_hashes[row]] = len(first_rows)
                first_rows.append(row)
        return cls(
            segments=[read_segment(snapshot, part) for part in parts],
            model_indices=model_indices,
            content_hashes=list(model_indices),
            selected_rows=np.array(first_rows + extra_rows, np.intp),
            extra_row_models=np.array([model_indices[row_hashes[row]] for row in extra_rows], np.intp),
        )


class EmbeddingIndex:
    """The live models of `snapshot` that have embeddings.

    With `ignore_filenames`, paths have no effect on ranking. A benchmark needs that: its names often reveal classes.
    """

    def __init__(self, snapshot: Snapshot, ignore_filenames: bool = False, *, cache: _ModelCache | None = None) -> None:
        self.snapshot = snapshot
        self._ignore_filenames = ignore_filenames
        self._cache = _ModelCache.from_snapshot(snapshot) if cache is None else cache
        self.segments = self._cache.segments
        self.content_hashes = self._cache.content_hashes
        self.model_indices = self._cache.model_indices
        """Each content hash's index in `content_hashes`."""

    def with_snapshot(self, snapshot: Snapshot) -> Self:
        """Return the index of a `snapshot` that has the same models. It shares every cache except `tree`."""
        return type(self)(snapshot, self._ignore_filenames, cache=self._cache)

    @property
    def table(self) -> FeatureTable:
        cache = self._cache
        if cache.table is None:
            cache.table = FeatureTable(cache.segments, cache.selected_rows, cache.extra_row_models)
        return cache.table

    @property
    def retriever(self) -> Retriever:
        if self._cache.retriever is None:
            self._cache.retriever = Retriever(self.table, extract_mentions(self._iterate_model_paths()))
        return self._cache.retriever

    @property
    def graph(self) -> ModelGraph:
        if self._cache.graph is None:
            self._cache.graph = ModelGraph(self.table)
        return self._cache.graph

    @property
    def name_index(self) -> FilenameIndex:
        if self._cache.name_index is None:
            self._cache.name_index = FilenameIndex(list(self._iterate_model_paths()))
        return self._cache.name_index

    @cached_property
    def tree(self) -> SemanticTree:
        """The semantic tree under the snapshot's own labels."""
        labels = self.snapshot.get_annotation_values(self.snapshot.annotations.labels, self.content_hashes)
        return self.build_tree(labels)

    def build_tree(self, labels: Sequence[str]) -> SemanticTree:
        """Build the semantic tree under `labels`, which has one label, or "", per model."""
        # These modules load WordNet, which a hybrid search does not need.
        from sketchseek.semantics.assignment import SynsetAssignments, assign_synsets
        from sketchseek.semantics.tree import SemanticTree

        if not self.content_hashes:
            return SemanticTree(SynsetAssignments([], np.empty(0, np.float32), []), [])
        snapshot = self.snapshot
        corrected_sense_keys = snapshot.get_annotation_values(snapshot.annotations.synsets, self.content_hashes)
        probabilities = self.graph.compute_smoothed_probabilities()
        assignments = assign_synsets(probabilities, self.retriever.model_nouns, labels, corrected_sense_keys)
        model_ids = [snapshot.records_by_hash[content_hash][0].id for content_hash in self.content_hashes]
        return SemanticTree(assignments, model_ids)

    def get_matching_concepts(self, similarities: Vectors) -> list[Concept]:
        """Return the most probable concepts of a query with these concept `similarities` that some model matches."""
        temperature = get_descriptor_config().temperature
        (concept_ids,), (probabilities,) = predict_top_concepts(similarities[np.newaxis], temperature)
        concepts = []
        for concept_id, probability in zip(concept_ids.tolist(), probabilities.tolist(), strict=True):
            word, _ = load_concept_vocabulary()[concept_id]
            model_count = int(self._concept_matches.model_counts[concept_id])
            rounded_probability = round(probability, 3)
            if model_count and rounded_probability >= _MIN_QUERY_PROBABILITY:
                concepts.append(Concept(word, rounded_probability, model_count))
        return concepts[:_MAX_RESPONSE_CONCEPTS]

    def get_concept_mask(self, word: str) -> NDArray[np.bool_]:
        """Return the (models,) mask of the models that match the concept `word`."""
        concept_id = get_concept_indices().get(word)
        if concept_id is None:
            raise InputError(f"{word!r} is not a concept: use a word from the `concepts` of a search response")
        if not self.content_hashes:
            return np.empty(0, bool)
        return np.asarray(self._concept_matches.mask[:, [concept_id]].toarray()[:, 0])

    @property
    def _concept_matches(self) -> _ConceptMatches:
        if self._cache.concept_matches is None:
            mask = self.table.concept_probability_matrix >= _MIN_MODEL_PROBABILITY
            self._cache.concept_matches = _ConceptMatches(mask, mask.sum(axis=0))
        return self._cache.concept_matches

    def _iterate_model_paths(self) -> Iterator[list[str]]:
        """Yield the relative paths of each model's files."""
        snapshot = self.snapshot
        for content_hash in self.content_hashes:
            records = [] if self._ignore_filenames else snapshot.records_by_hash[content_hash]
            yield list(map(snapshot.get_relative_path, records))
