"""One snapshot, prepared for searches by one method."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from sketchseek.catalog.annotations import normalize_label
from sketchseek.core.progress import ProgressCallback, ignore_progress
from sketchseek.core.results import Answer, Result
from sketchseek.ranking.labels import Labels
from sketchseek.search.filters import NO_FILTER, Filter
from sketchseek.search.methods.base import FeatureBatch, Ranker, Scores, SearchMethod, StoredSketch, argsort_scores
from sketchseek.search.snapshot_reader import SnapshotReader

_NO_EXCLUDED_EXAMPLE = np.array([-1])


class SearchIndex[FeaturesT: FeatureBatch]:
    """Building it computes and stores any features of the example sketches that the store lacks."""

    def __init__(
        self, reader: SnapshotReader, method: SearchMethod[FeaturesT], progress: ProgressCallback = ignore_progress
    ) -> None:
        self.reader = reader
        self.method = method
        if method.content_hashes:
            self._ranker = self._build_ranker(progress)

    def rank_query(self, features: FeaturesT, filter: Filter, offset: int, limit: int | None) -> Answer:
        """Return a page of the models that match `filter`, ranked for one query. The index must not be empty."""
        content_hashes = self.method.content_hashes
        filter_mask = None if filter == NO_FILTER else self.reader.compute_filter_mask(content_hashes, filter)
        candidates = np.arange(len(content_hashes)) if filter_mask is None else np.flatnonzero(filter_mask)
        (scores,) = self._ranker.score(features, _NO_EXCLUDED_EXAMPLE, filter_mask)

        end = None if limit is None else offset + limit
        collapsed = self.reader.collapse_duplicates(self._iterate_ranking(scores, candidates, end), filter)
        results = []
        for model_index, record, copy_paths, label in islice(collapsed, offset, end):
            result = Result(record.id, record.path, round(float(scores[model_index]), 4), copy_paths, label)
            results.append(self._ranker.explain(features, model_index, result))
        return self.method.annotate_response(features, scores, Answer(results, len(candidates)))

    def _build_ranker(self, progress: ProgressCallback) -> Ranker[FeaturesT]:
        snapshot, method = self.reader.snapshot, self.method
        examples = list(snapshot.annotations.examples.values()) if method.uses_examples else []
        sketches = [StoredSketch(example.id, partial(snapshot.store.read_object, example.key)) for example in examples]
        example_features = method.extract_sketch_features(sketches, snapshot.store, progress) if sketches else None
        model_labels = snapshot.get_annotation_values(snapshot.annotations.labels, method.content_hashes)
        labels = Labels.from_texts(
            [normalize_label(example.label) for example in examples],
            [normalize_label(label) if label else "" for label in model_labels],
        )
        return method.build_ranker(example_features, labels)

    def _iterate_ranking(
        self, scores: Scores, candidates: NDArray[np.intp], expected_count: int | None
    ) -> Iterator[tuple[int, str]]:
        """Yield the index and content hash of each candidate, best first, sorting only as many as are consumed."""
        content_hashes = self._hash_array if len(candidates) == len(scores) else self._hash_array[candidates]
        chunk_size = expected_count or len(candidates)
        yielded_count = 0
        while yielded_count < len(candidates):
            order = argsort_scores(scores[candidates], content_hashes, 2 * (yielded_count + chunk_size))[yielded_count:]
            yield from zip(candidates[order].tolist(), content_hashes[order].tolist(), strict=True)
            yielded_count += len(order)

    @cached_property
    def _hash_array(self) -> NDArray[np.object_]:
        return np.array(self.method.content_hashes, object)
