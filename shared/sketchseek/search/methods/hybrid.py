"""The default method, `hybrid`, over a snapshot's segments. `sketchseek.ranking.hybrid` has its ranking stages."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import override

import numpy as np
from msgspec.structs import replace

from sketchseek.catalog.artifacts import get_sketch_embedding_key
from sketchseek.catalog.model_features import read_model_features
from sketchseek.core.files import prefix_errors
from sketchseek.core.progress import ProgressCallback
from sketchseek.core.results import Answer
from sketchseek.core.vectors import Vectors
from sketchseek.encoders.query_images import render_sketch_image, resize_photo
from sketchseek.encoders.up_axis import embed_coarse_views, refine_embedding
from sketchseek.features.outlines import compute_outline_descriptors, render_rotations
from sketchseek.indexing.embedding import create_view_embedder
from sketchseek.indexing.runtime import Runtime
from sketchseek.indexing.tasks import render_query_views
from sketchseek.ranking.concepts import build_prompt, compute_concept_similarities
from sketchseek.ranking.descriptors import (
    DescriptorPair,
    average_descriptors,
    compute_model_descriptors,
    compute_photo_descriptors,
    compute_sketch_descriptors,
    compute_text_descriptors,
)
from sketchseek.ranking.hybrid import HybridRanker
from sketchseek.ranking.labels import Labels
from sketchseek.ranking.match_confidence import has_close_match
from sketchseek.ranking.query_features import OutlineQuery, QueryFeatures
from sketchseek.search.embedding_index import EmbeddingIndex
from sketchseek.search.methods.base import Ranker, Scores, SearchMethod, StoredSketch, load_or_compute
from sketchseek.search.query import MeshQuery, Query
from sketchseek.sketches.sketch import Sketch
from sketchseek.storage.arrays import NamedArrays
from sketchseek.storage.store import Store

# Array names of a sketch artifact, in the store format.
_EMBEDDING_ARRAY = "embedding"
_OUTLINES_ARRAY = "outlines"


class HybridMethod(SearchMethod[QueryFeatures]):
    """Accepts any combination of a sketch, text, a photo and a mesh."""

    uses_examples = True

    def __init__(self, embedding_index: EmbeddingIndex, runtime: Runtime) -> None:
        self.content_hashes = embedding_index.content_hashes
        self._embedding_index = embedding_index
        self._runtime = runtime
        # The content hash and embedding of the last unindexed query mesh, which the web page resends with each stroke.
        self._last_mesh: tuple[str, Vectors] | None = None

    @override
    def extract_features(self, query: Query) -> QueryFeatures:
        if query.sketch and query == Query(sketch=query.sketch):
            return parse_sketch_arrays(self._compute_sketch_arrays([query.sketch]))
        input_descriptors = list(self._compute_input_descriptors(query))
        descriptors = average_descriptors(input_descriptors)
        outlines = filename_scores = None
        if query.sketch:
            # The outline is weighted like each other input, and treated as freehand so that it cannot override them.
            weight = np.float32(1 / len(input_descriptors))
            outlines = OutlineQuery(weight * _compute_outlines([query.sketch]), tracing_scores=np.zeros(1, np.float32))
        if query.text:
            filename_scores = self._embedding_index.name_index.compute_scores(query.text)[np.newaxis]
        return QueryFeatures(
            descriptors=DescriptorPair(*np.atleast_2d(*descriptors)),
            is_sketch_only=np.array([False]),
            outlines=outlines,
            filename_scores=filename_scores,
        )

    @override
    def extract_sketch_features(
        self, sketches: Sequence[StoredSketch], feature_cache: Store, progress: ProgressCallback
    ) -> QueryFeatures:
        return parse_sketch_arrays(
            load_or_compute(sketches, feature_cache, get_sketch_embedding_key, self._compute_sketch_arrays, progress)
        )

    @override
    def build_ranker(self, examples: QueryFeatures | None, labels: Labels) -> Ranker[QueryFeatures]:
        index = self._embedding_index
        example_descriptors = None if examples is None else examples.descriptors
        return _HybridSearchRanker(index.retriever, index.graph, example_descriptors, labels)

    @override
    def annotate_response(self, query: QueryFeatures, scores: Scores, response: Answer) -> Answer:
        index = self._embedding_index
        similarities = compute_concept_similarities(query.descriptors.visual[0])
        return replace(
            response,
            concepts=index.get_matching_concepts(similarities),
            close=has_close_match(index.table, query, similarities, scores),
        )

    def _compute_input_descriptors(self, query: Query) -> Iterator[DescriptorPair]:
        if query.sketch:
            yield compute_sketch_descriptors(self._embed_sketch(query.sketch))
        if query.text:
            yield compute_text_descriptors(self._runtime.encoder.embed_text(build_prompt(query.text)))
        if query.photo:
            yield compute_photo_descriptors(self._runtime.encoder.embed_image(resize_photo(query.photo)))
        if query.mesh:
            yield compute_model_descriptors(self._embed_mesh(query.mesh))

    def _compute_sketch_arrays(self, sketches: list[Sketch]) -> NamedArrays:
        if len(sketches) == 1:
            return build_sketch_arrays(sketches, [self._embed_sketch(sketches[0])])
        with ThreadPoolExecutor(self._runtime.encoder.stream_count) as executor:
            return build_sketch_arrays(sketches, list(executor.map(self._embed_sketch, sketches)))

    def _embed_sketch(self, sketch: Sketch) -> Vectors:
        return self._runtime.encoder.embed_image(render_sketch_image(sketch))

    def _embed_mesh(self, mesh: MeshQuery) -> Vectors:
        store = self._embedding_index.snapshot.store
        with suppress(FileNotFoundError):
            return np.asarray(read_model_features(store, mesh.content_hash).embeddings[0])
        last_mesh = self._last_mesh  # Read once: another thread may replace it.
        if last_mesh is not None and last_mesh[0] == mesh.content_hash:
            return last_mesh[1]
        with prefix_errors("the query mesh"):
            view_images = self._runtime.process_pool.run(render_query_views, store, mesh)
            embed_view = create_view_embedder(view_images, self._runtime.encoder)
        embedding, _ = refine_embedding(embed_view, embed_coarse_views(embed_view))
        self._last_mesh = mesh.content_hash, embedding
        return embedding


class _HybridSearchRanker(HybridRanker, Ranker[QueryFeatures]):
    """`HybridRanker` with the default `explain`. Its package is in a lower layer, and cannot import `Ranker`."""


def build_sketch_arrays(sketches: Sequence[Sketch], embeddings: Sequence[Vectors]) -> NamedArrays:
    """Return the arrays of the artifacts of `sketches`: their `embeddings` and their outline descriptors."""
    return {_EMBEDDING_ARRAY: np.stack(embeddings), _OUTLINES_ARRAY: _compute_outlines(sketches)}


def parse_sketch_arrays(arrays: NamedArrays) -> QueryFeatures:
    """Return the query features of the result of `build_sketch_arrays`."""
    return QueryFeatures.from_sketches(arrays[_EMBEDDING_ARRAY], arrays[_OUTLINES_ARRAY])


def _compute_outlines(sketches: Sequence[Sketch]) -> Vectors:
    return np.stack([compute_outline_descriptors(render_rotations(sketch)) for sketch in sketches])
