"""Li's method, `semantic`: the parts of a sketch are related to the classes of the semantic tree through WordNet."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Self, override

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sketchseek.catalog.artifacts import get_sketch_parts_key
from sketchseek.core.errors import InputError
from sketchseek.core.method_configs import Semantic
from sketchseek.core.progress import ProgressCallback
from sketchseek.core.results import Answer, Part, Result
from sketchseek.core.vectors import Vectors
from sketchseek.encoders.query_images import render_sketch_image
from sketchseek.indexing.runtime import Runtime
from sketchseek.ranking.hybrid import HybridRanker
from sketchseek.ranking.labels import Labels
from sketchseek.ranking.query_features import QueryFeatures
from sketchseek.search.embedding_index import EmbeddingIndex
from sketchseek.search.methods.base import Ranker, Scores, SearchMethod, StoredSketch, load_or_compute
from sketchseek.search.methods.hybrid import build_sketch_arrays, parse_sketch_arrays
from sketchseek.search.query import Query
from sketchseek.segmentation.model import load_part_model
from sketchseek.semantics.disambiguation import find_candidate_senses
from sketchseek.semantics.fusion import compute_evidence, select_shortlist
from sketchseek.semantics.synset_graph import get_primary_sense
from sketchseek.semantics.tree import SemanticTree
from sketchseek.sketches.sketch import Sketch
from sketchseek.storage.arrays import NamedArrays
from sketchseek.storage.store import Store

_PARTS_ARRAY = "parts"  # The array of a sketch artifact that holds its parts as JSON, in the store format.
_SHORTLIST_BONUS = 2  # The width of the range of cosine similarities, so that shortlisted classes rank first.


@dataclass(frozen=True, eq=False)
class SemanticFeatures:
    parts: list[list[Part]]
    """Each query's parts: those that it names, or else those that the part model finds in its sketch."""
    sketch_features: QueryFeatures | None
    """The hybrid method's features, or None if the queries have no sketch."""

    def select_rows(self, rows: NDArray[np.intp]) -> Self:
        sketch_features = None if self.sketch_features is None else self.sketch_features.select_rows(rows)
        return type(self)([self.parts[row] for row in rows], sketch_features)


class SemanticMethod(SearchMethod[SemanticFeatures]):
    """Accepts a sketch, part names, or both."""

    def __init__(self, embedding_index: EmbeddingIndex, runtime: Runtime, config: Semantic) -> None:
        self.content_hashes = embedding_index.content_hashes
        self._embedding_index = embedding_index
        self._runtime = runtime
        self._config = config
        self._part_model = load_part_model(runtime.settings.part_model)

    @override
    def extract_features(self, query: Query) -> SemanticFeatures:
        if query != Query(sketch=query.sketch, parts=query.parts):
            raise InputError("method semantic accepts only a sketch, part names, or both")
        if not query.sketch:
            return SemanticFeatures([_build_named_parts(query.parts)], sketch_features=None)
        features = _parse_arrays(self._compute_arrays([query.sketch]))
        if query.parts:
            return SemanticFeatures([_build_named_parts(query.parts)], features.sketch_features)
        return features

    @override
    def extract_sketch_features(
        self, sketches: Sequence[StoredSketch], feature_cache: Store, progress: ProgressCallback
    ) -> SemanticFeatures:
        get_key = partial(get_sketch_parts_key, part_model_digest=self._part_model.digest)
        return _parse_arrays(load_or_compute(sketches, feature_cache, get_key, self._compute_arrays, progress))

    @override
    def build_ranker(self, examples: SemanticFeatures | None, labels: Labels) -> SemanticRanker:
        index = self._embedding_index
        tree = index.build_tree(labels.model_labels)
        shape_ranker = HybridRanker(index.retriever, index.graph, None, Labels.create_empty(len(self.content_hashes)))
        return SemanticRanker(tree, shape_ranker, self._config)

    @override
    def annotate_response(self, query: SemanticFeatures, scores: Scores, response: Answer) -> Answer:
        return replace(response, parts=list(query.parts[0]))

    def _compute_arrays(self, sketches: list[Sketch]) -> NamedArrays:
        with ThreadPoolExecutor(self._runtime.encoder.stream_count) as executor:
            embeddings, encoded_parts = zip(*executor.map(self._embed_and_segment, sketches), strict=True)
        return {**build_sketch_arrays(sketches, embeddings), _PARTS_ARRAY: np.array(encoded_parts)}

    def _embed_and_segment(self, sketch: Sketch) -> tuple[Vectors, str]:
        """Return the embedding of `sketch`, and its parts as JSON."""
        encoder_output = self._runtime.encoder.encode_image(render_sketch_image(sketch))
        parts = self._part_model.segment_sketch(sketch, encoder_output).parts
        return encoder_output.embedding, msgspec.json.encode(parts).decode()


class SemanticRanker(Ranker[SemanticFeatures]):
    """Scores each class of `tree` by its relatedness to a query's parts, and orders a shortlist's models by shape."""

    def __init__(self, tree: SemanticTree, shape_ranker: HybridRanker, config: Semantic) -> None:
        self._class_indices = tree.class_indices
        self._class_senses = [get_primary_sense(synset_id) for synset_id in tree.class_synset_ids]
        self._shape_ranker = shape_ranker
        self._config = config

    @override
    def score(
        self,
        queries: SemanticFeatures,
        excluded_examples: NDArray[np.intp],
        filter_mask: NDArray[np.bool_] | None = None,
    ) -> Scores:
        scores = []
        for query_index, parts in enumerate(queries.parts):
            class_scores = self._score_classes(parts)
            if self._config.shortlist and queries.sketch_features is not None:
                rows = np.array([query_index])
                sketch_features = queries.sketch_features.select_rows(rows)
                (shape_scores,) = self._shape_ranker.score(sketch_features, excluded_examples[rows], filter_mask)
                shortlist = select_shortlist(class_scores, self._config.shortlist)
                scores.append(shape_scores + _SHORTLIST_BONUS * shortlist[self._class_indices])
            else:
                scores.append(class_scores[self._class_indices])
        return np.stack(scores)

    @override
    def explain(self, query: SemanticFeatures, model_index: int, result: Result) -> Result:
        class_sense = self._class_senses[self._class_indices[model_index]]
        (evidence,) = compute_evidence(query.parts[0], [class_sense], self._config)
        rounded_evidence = [replace(item, added=round(item.added, 4)) for item in evidence]
        return replace(result, synset=class_sense.name, because=rounded_evidence)

    def _score_classes(self, parts: list[Part]) -> NDArray[np.float64]:
        evidence_by_class = compute_evidence(parts, self._class_senses, self._config)
        return np.array([sum(item.added for item in evidence) for evidence in evidence_by_class])


def _parse_arrays(arrays: NamedArrays) -> SemanticFeatures:
    parts = [msgspec.json.decode(str(encoded_parts), type=list[Part]) for encoded_parts in arrays[_PARTS_ARRAY]]
    return SemanticFeatures(parts, parse_sketch_arrays(arrays))


def _build_named_parts(part_names: Sequence[str]) -> list[Part]:
    for name in part_names:
        if not find_candidate_senses(name):
            raise InputError(f"WordNet has no noun for the part {name!r}")
    return [Part(name, count, count / len(part_names)) for name, count in Counter(part_names).items()]
