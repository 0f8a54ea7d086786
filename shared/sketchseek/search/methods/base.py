"""The interface of a search method, and the helpers that the methods share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.progress import ProgressCallback
from sketchseek.core.results import Answer, Result
from sketchseek.ranking.labels import Labels
from sketchseek.search.query import Query
from sketchseek.sketches.sketch import Sketch
from sketchseek.storage.arrays import NamedArrays, decode_arrays, encode_arrays
from sketchseek.storage.store import Store

type Scores = NDArray[np.floating[Any]]

_SKETCH_BATCH_SIZE = 384


class StoredSketch(NamedTuple):
    id: str
    read_png: Callable[[], bytes]


class FeatureBatch(Protocol):
    """The immutable features that a method extracts from some queries, with one row per query."""

    def select_rows(self, rows: NDArray[np.intp]) -> Self: ...


class Ranker[FeaturesT](ABC):
    """Scores a method's models, given one set of example sketches and labels. Thread-safe."""

    @abstractmethod
    def score(
        self, queries: FeaturesT, excluded_examples: NDArray[np.intp], filter_mask: NDArray[np.bool_] | None = None
    ) -> Scores:
        """Return (queries, models) scores, where higher is better.

        `excluded_examples` holds, for each query, the index of an example to ignore, or -1: when a benchmark's queries
        are also its examples, a query must not match itself.

        `filter_mask`, (models,), marks the models that match the search's filter. A ranker that approximates some
        scores keeps the best of those exact. The caller applies the filter.
        """

    def explain(self, query: FeaturesT, model_index: int, result: Result) -> Result:
        """Return `result` with the method's evidence for the model at `model_index`. `query` has one row."""
        return result


class SearchMethod[FeaturesT: FeatureBatch](ABC):
    content_hashes: list[str]
    """The models that the method scores, in the order of the columns of its scores."""
    uses_examples = False
    """Whether example sketches affect the ranking."""

    @abstractmethod
    def extract_features(self, query: Query) -> FeaturesT:
        """Return a batch of one row. Raise `InputError` if the method does not accept the query's inputs."""

    @abstractmethod
    def extract_sketch_features(
        self, sketches: Sequence[StoredSketch], feature_cache: Store, progress: ProgressCallback
    ) -> FeaturesT:
        """Return one row per sketch. Each sketch is processed once, and its arrays are kept in `feature_cache`."""

    @abstractmethod
    def build_ranker(self, examples: FeaturesT | None, labels: Labels) -> Ranker[FeaturesT]: ...

    def annotate_response(self, query: FeaturesT, scores: Scores, response: Answer) -> Answer:
        """Return `response` with what the method knows of the whole `query`, whose model scores are `scores`."""
        return response


def load_or_compute(
    sketches: Sequence[StoredSketch],
    feature_cache: Store,
    get_key: Callable[[str], str],
    compute_arrays: Callable[[list[Sketch]], NamedArrays],
    progress: ProgressCallback,
) -> NamedArrays:
    """Return arrays with one row per sketch, from the artifacts at `get_key(sketch.id)` in `feature_cache`.

    Missing artifacts are computed in batches by `compute_arrays`, whose array names are part of the store format.
    """
    artifacts: dict[str, NamedArrays] = {}
    for sketch in sketches:
        with suppress(FileNotFoundError):
            artifacts[sketch.id] = decode_arrays(feature_cache.read_object(get_key(sketch.id)))
    missing = list({sketch.id: sketch for sketch in sketches if sketch.id not in artifacts}.values())
    for start in range(0, len(missing), _SKETCH_BATCH_SIZE):
        batch = missing[start : start + _SKETCH_BATCH_SIZE]
        arrays = compute_arrays([Sketch.from_png(sketch.read_png()) for sketch in batch])
        for row, sketch in enumerate(batch):
            artifacts[sketch.id] = {name: values[row] for name, values in arrays.items()}
            feature_cache.create_object(get_key(sketch.id), encode_arrays(artifacts[sketch.id]))
        progress("Describing sketches", start + len(batch), len(missing))
    array_names = artifacts[sketches[0].id].keys()
    return {name: np.stack([artifacts[sketch.id][name] for sketch in sketches]) for name in array_names}


def argsort_scores(
    scores: Scores, content_hashes: Sequence[str] | NDArray[np.object_], limit: int | None = None
) -> NDArray[np.intp]:
    """Return the indices of one query's `limit` highest scores, in descending order of score.

    Ties are broken by content hash, because names and ids may be sorted by class and would leak a benchmark's labels.
    """
    indices = np.arange(len(scores))
    if limit is not None and limit < len(scores):
        indices = np.flatnonzero(scores >= np.partition(scores, -limit)[-limit])
    tie_breakers = np.array([content_hashes[index] for index in indices.tolist()])
    return indices[np.lexsort((tie_breakers, -scores[indices]))][:limit]
