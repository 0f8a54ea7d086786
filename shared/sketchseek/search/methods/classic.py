"""The methods of Furuya and Ohbuchi (2013), over a snapshot's bags of features: `galif`, `dsift` and `cdmr`."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self, override

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array, vstack

from sketchseek.catalog.artifacts import compute_gallery_digest, get_sketch_matches_key
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.errors import InputError, StoreError
from sketchseek.core.files import prefix_errors
from sketchseek.core.method_configs import Cdmr
from sketchseek.core.progress import ProgressCallback
from sketchseek.core.stage_configs import get_classic_config
from sketchseek.features.bags import compute_bf_galif, render_sketch_images
from sketchseek.indexing.bags import read_bag, read_histogram_blocks, read_manifold
from sketchseek.indexing.runtime import Runtime
from sketchseek.indexing.tasks import compute_query_bag
from sketchseek.ranking import cdmr
from sketchseek.ranking.distances import (
    Distances,
    Neighbors,
    compute_block_distances,
    find_neighbors_by_distance,
    select_nearest,
    split_rows,
)
from sketchseek.ranking.divergence import Histograms, compute_divergence
from sketchseek.ranking.labels import Labels
from sketchseek.search.methods.base import Ranker, Scores, SearchMethod, StoredSketch, load_or_compute
from sketchseek.search.query import MeshQuery, Query
from sketchseek.sketches.sketch import Sketch
from sketchseek.storage.arrays import NamedArrays
from sketchseek.storage.store import Store

CROSS_DOMAIN_EDGE_COUNT = 64
"""Edges from each example sketch to its nearest models. The paper connects it to all of them."""
MAX_DENSE_NODES = 10_000
"""The limit of the dense reference solver, at which each of its several matrices takes 0.8 GB."""

_SKETCH_BLOCK_SIZE = 1024
_NO_NEIGHBORS = Neighbors(np.empty((0, 1), np.int32), np.empty((0, 1)))

# Array names of a sketch artifact, in the store format.
_WORD_COUNTS_ARRAY = "counts"
_MODEL_DISTANCES_ARRAY = "distances"


@dataclass(frozen=True, eq=False)
class ClassicFeatures:
    model_distances: Distances
    """(queries, models) divergences from every model of `Snapshot.classic_hashes`, live or not."""
    word_counts: NDArray[np.uint16] | None = None
    """(queries, words) BF-fGALIF histograms, or None if the queries are meshes."""

    def select_rows(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(self.model_distances[rows], None if self.word_counts is None else self.word_counts[rows])


class ClassicMethod(SearchMethod[ClassicFeatures]):
    """`config` is "galif", which accepts a sketch; "dsift", which accepts a mesh; or a `Cdmr`, which accepts either."""

    def __init__(self, snapshot: Snapshot, runtime: Runtime, config: str | Cdmr) -> None:
        manifest = snapshot.manifest
        if manifest.classic_digest != get_classic_config().digest:
            raise StoreError(
                f"method {config} needs classic features, which this index lacks: run `sketchseek index --classic`"
            )
        self._config = config
        self._runtime = runtime
        self._store = snapshot.store
        self._classic_hashes = snapshot.classic_hashes
        self._model_neighbors = _NO_NEIGHBORS
        if manifest.classic_part:
            self._model_neighbors = read_manifold(snapshot.store, manifest.classic_part)
        # A removed model stays in the manifold until that is rebuilt, later in the same run of `sketchseek index`.
        live_hashes = snapshot.records_by_hash
        self._live_mask = np.array([content_hash in live_hashes for content_hash in self._classic_hashes])
        self.content_hashes = [content_hash for content_hash in self._classic_hashes if content_hash in live_hashes]
        self.uses_examples = isinstance(config, Cdmr)

    @override
    def extract_features(self, query: Query) -> ClassicFeatures:
        if query.sketch and query == Query(sketch=query.sketch) and self._config != "dsift":
            return _parse_sketch_arrays(self._compute_sketch_arrays([query.sketch]))
        if query.mesh and query == Query(mesh=query.mesh) and self._config != "galif":
            histogram = _build_histograms(self._load_mesh_bag(query.mesh))
            return ClassicFeatures(compute_block_distances(compute_divergence, histogram, self._dsift_blocks))
        accepted_inputs = {"galif": "a sketch", "dsift": "a mesh"}.get(str(self._config), "a sketch or a mesh")
        raise InputError(f"method {self._config} accepts only {accepted_inputs}")

    @override
    def extract_sketch_features(
        self, sketches: Sequence[StoredSketch], feature_cache: Store, progress: ProgressCallback
    ) -> ClassicFeatures:
        get_key = partial(get_sketch_matches_key, gallery_digest=compute_gallery_digest(self._classic_hashes))
        arrays = load_or_compute(sketches, feature_cache, get_key, self._compute_sketch_arrays, progress)
        return _parse_sketch_arrays(arrays)

    @override
    def build_ranker(self, examples: ClassicFeatures | None, labels: Labels) -> Ranker[ClassicFeatures]:
        config, live_mask = self._config, self._live_mask
        if not isinstance(config, Cdmr):
            return DistanceRanker(live_mask)
        # `labels` covers the live models, and the graph has a node for every model.
        label_links = csr_array(labels.compute_links() @ eye_array(len(live_mask), format="csr")[live_mask])
        if config.variant == "L" and not label_links.nnz:
            raise InputError("variant L needs an example sketch that has the same label as a model")
        if examples is None:
            examples = ClassicFeatures(np.empty((0, len(live_mask)), np.float32), np.empty((0, 1), np.uint16))
        if not config.dense:
            return SparseCdmrRanker(examples, self._model_neighbors, label_links, live_mask, config)
        node_count = sum(label_links.shape)
        if node_count > MAX_DENSE_NODES:
            raise InputError(
                f"the dense reference has {node_count:,} sketches and models, and the limit is {MAX_DENSE_NODES:,}"
            )
        return DenseCdmrRanker(examples, self._dsift_blocks, label_links, live_mask, config)

    def _compute_sketch_arrays(self, sketches: list[Sketch]) -> NamedArrays:
        counts = compute_bf_galif(image for sketch in sketches for image in render_sketch_images(sketch))
        # Each sketch has two rows: as drawn, to compare with sketches, and rotation-normalized, to compare with views.
        drawn_counts, normalized_counts = counts[::2], counts[1::2]
        histograms = _build_histograms(normalized_counts)
        distances = compute_block_distances(_compute_min_view_divergence, histograms, self._galif_blocks)
        return {_WORD_COUNTS_ARRAY: drawn_counts.toarray(), _MODEL_DISTANCES_ARRAY: distances}

    def _load_mesh_bag(self, mesh: MeshQuery) -> csr_array:
        if mesh.content_hash in self._classic_hashes:
            return read_bag(self._store, mesh.content_hash, "dsift")
        with prefix_errors("the query mesh"):
            return csr_array(self._runtime.process_pool.run(compute_query_bag, self._store, mesh))

    @cached_property
    def _galif_blocks(self) -> list[Histograms]:
        return read_histogram_blocks(self._store, self._classic_hashes, "galif")

    @cached_property
    def _dsift_blocks(self) -> list[Histograms]:
        return read_histogram_blocks(self._store, self._classic_hashes, "dsift")


class DistanceRanker(Ranker[ClassicFeatures]):
    """BF-fGALIF and BF-DSIFT, whose score is the negated divergence."""

    def __init__(self, live_mask: NDArray[np.bool_]) -> None:
        self._live_mask = live_mask

    @override
    def score(
        self,
        queries: ClassicFeatures,
        excluded_examples: NDArray[np.intp],
        filter_mask: NDArray[np.bool_] | None = None,
    ) -> Scores:
        return -queries.model_distances[:, self._live_mask]


class CdmrRanker(Ranker[ClassicFeatures]):
    """Cross-domain manifold ranking, whose score is the relevance divided by that of the query's best live model."""

    def __init__(self, examples: ClassicFeatures, live_mask: NDArray[np.bool_]) -> None:
        assert examples.word_counts is not None, "examples are sketches"
        self._example_counts = examples.word_counts
        self._example_distances = examples.model_distances
        self._live_mask = live_mask

    @override
    def score(
        self,
        queries: ClassicFeatures,
        excluded_examples: NDArray[np.intp],
        filter_mask: NDArray[np.bool_] | None = None,
    ) -> Scores:
        relevance = self._compute_relevance(queries, excluded_examples)[:, self._live_mask]
        return np.asarray(relevance / np.maximum(relevance.max(axis=1, keepdims=True), np.finfo(float).tiny))

    @abstractmethod
    def _compute_relevance(self, queries: ClassicFeatures, excluded_examples: NDArray[np.intp]) -> cdmr.Matrix:
        """Return the (queries, models) relevance of equation 5, for every model of the graph."""


class SparseCdmrRanker(CdmrRanker):
    def __init__(
        self,
        examples: ClassicFeatures,
        model_neighbors: Neighbors,
        label_links: csr_array,
        live_mask: NDArray[np.bool_],
        config: Cdmr,
    ) -> None:
        super().__init__(examples, live_mask)
        self._example_blocks = build_sketch_blocks(self._example_counts)
        ss, sm = find_sketch_neighbors(self._example_blocks, self._example_distances)
        self._manifold = cdmr.CrossDomainManifold(ss, sm, model_neighbors, label_links, config)

    @override
    def _compute_relevance(self, queries: ClassicFeatures, excluded_examples: NDArray[np.intp]) -> cdmr.Matrix:
        distances = queries.model_distances
        if queries.word_counts is None:
            return self._manifold.score_mesh_queries(cdmr.scale_within_domain(distances, distances.max(axis=1)))
        query_blocks = build_sketch_blocks(queries.word_counts)
        qs = compute_scaled_distances(query_blocks, self._example_blocks, excluded_examples, cdmr.SKETCH_DISTANCE_RANGE)
        return self._manifold.score_sketch_queries(qs, cdmr.scale_across_domains(distances), excluded_examples)


class DenseCdmrRanker(CdmrRanker):
    """The reference solver, which inverts the paper's full graph."""

    def __init__(
        self,
        examples: ClassicFeatures,
        model_blocks: Sequence[Histograms],
        label_links: csr_array,
        live_mask: NDArray[np.bool_],
        config: Cdmr,
    ) -> None:
        super().__init__(examples, live_mask)
        self._mm = compute_scaled_distances(model_blocks, model_blocks, np.arange(len(live_mask)))
        self._label_links = label_links
        self._config = config

    @override
    def _compute_relevance(self, queries: ClassicFeatures, excluded_examples: NDArray[np.intp]) -> cdmr.Matrix:
        """In the paper every query is a node. A query that is not an example is appended, and needs its own inverse."""
        if queries.word_counts is None:
            raise InputError("the dense reference accepts only a sketch")
        if (excluded_examples >= 0).all():
            relevance = self._solve_graph(self._example_counts, self._example_distances, self._label_links)
            return relevance[excluded_examples]
        # The appended node has no label.
        label_links = vstack([self._label_links, csr_array((1, len(self._live_mask)))])
        rows = []
        for query_counts, query_distances in zip(queries.word_counts, queries.model_distances, strict=True):
            word_counts = np.stack([*self._example_counts, query_counts])
            model_distances = np.stack([*self._example_distances, query_distances])
            rows.append(self._solve_graph(word_counts, model_distances, label_links)[-1])
        return np.stack(rows)

    def _solve_graph(
        self, word_counts: NDArray[np.uint16], model_distances: Distances, label_links: csr_array
    ) -> cdmr.Matrix:
        blocks = build_sketch_blocks(word_counts)
        ss = compute_scaled_distances(blocks, blocks, np.arange(len(word_counts)), cdmr.SKETCH_DISTANCE_RANGE)
        sm = cdmr.scale_across_domains(model_distances)
        return cdmr.compute_dense_relevance(ss, sm, self._mm, label_links, self._config)


def find_sketch_neighbors(blocks: Sequence[Histograms], model_distances: Distances) -> tuple[Neighbors, Neighbors]:
    """Return the edges of W_SS and of W_SM, with scaled distances, for the sketches in `blocks`."""
    if not blocks:
        return _NO_NEIGHBORS, _NO_NEIGHBORS
    neighbor_count = get_classic_config().neighbor_count
    neighbors, max_distances = find_neighbors_by_distance(compute_divergence, blocks, [], neighbor_count)
    scaled_distances = cdmr.scale_within_domain(neighbors.distances, max_distances, cdmr.SKETCH_DISTANCE_RANGE)
    ss = Neighbors(neighbors.indices, scaled_distances)
    sm = select_nearest(cdmr.scale_across_domains(model_distances), CROSS_DOMAIN_EDGE_COUNT)
    return ss, sm


def compute_scaled_distances(
    row_blocks: Sequence[Histograms],
    column_blocks: Sequence[Histograms],
    excluded_columns: NDArray[np.intp],
    min_range: tuple[float, float] = cdmr.EMPTY_RANGE,
) -> cdmr.Matrix:
    """Return all scaled distances within one domain. Row i is at infinity from the column `excluded_columns[i]`."""
    if not column_blocks:
        return np.empty((len(excluded_columns), 0))
    distances = np.vstack([compute_block_distances(compute_divergence, block, column_blocks) for block in row_blocks])
    max_distances = distances.max(axis=1)
    distances[np.arange(distances.shape[1]) == excluded_columns[:, np.newaxis]] = np.inf
    return cdmr.scale_within_domain(distances, max_distances, min_range)


def build_sketch_blocks(word_counts: NDArray[np.uint16]) -> list[Histograms]:
    return [_build_histograms(csr_array(block)) for block in split_rows(word_counts, _SKETCH_BLOCK_SIZE)]


def _compute_min_view_divergence(sketches: Histograms, views: Histograms) -> Distances:
    """Return the (sketches, models) minimum of equation 6 over each model's consecutive rows of `views`."""
    view_count = get_classic_config().galif.view_count
    return np.asarray(compute_divergence(sketches, views).reshape(len(sketches), -1, view_count).min(axis=2))


def _build_histograms(counts: csr_array) -> Histograms:
    return Histograms(counts, get_classic_config().smoothing)


def _parse_sketch_arrays(arrays: NamedArrays) -> ClassicFeatures:
    return ClassicFeatures(arrays[_MODEL_DISTANCES_ARRAY], arrays[_WORD_COUNTS_ARRAY])
