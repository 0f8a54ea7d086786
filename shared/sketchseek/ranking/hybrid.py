"""The ranker of the default method, `hybrid`, which has three stages.

1. Retrieve (`retrieval`): score each row directly, by its visual and concept descriptors.
2. Diffuse (`model_graph`): propagate those scores over the nearest-neighbor graph, by manifold ranking.
3. Rerank (`rerank`): apply each signal of `build_rerankers` in turn.

The constants were tuned on the tuning classes of the SHREC'13 subset and Quick, Draw!. Those that depend on the
encoder's similarity scale are in `ENCODER_PROFILE.thresholds`.
"""

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.vectors import Vectors
from sketchseek.ranking.descriptors import DescriptorPair
from sketchseek.ranking.feature_table import FeatureTable
from sketchseek.ranking.filename_rerank import FilenameMatchReranker
from sketchseek.ranking.label_rerank import LabelReranker
from sketchseek.ranking.labels import Labels
from sketchseek.ranking.model_graph import ModelGraph
from sketchseek.ranking.near_duplicate_rerank import NearDuplicateReranker
from sketchseek.ranking.outline_rerank import OutlineReranker
from sketchseek.ranking.query_expansion import expand_queries, match_examples
from sketchseek.ranking.query_features import QueryFeatures
from sketchseek.ranking.rerank import RankingState, Reranker
from sketchseek.ranking.retrieval import Retriever


def build_rerankers(table: FeatureTable, labels: Labels) -> list[Reranker]:
    """Return the reranking signals, in the order in which they are applied."""
    return [
        LabelReranker(table, labels),
        NearDuplicateReranker(table),
        OutlineReranker(table),
        FilenameMatchReranker(),
    ]


class HybridRanker:
    """Scores the models of one feature table. `examples` has one row per row of `labels.sketch_incidence`.

    `retriever` and `graph` are expensive to build and do not depend on labels, so rankers share them.
    """

    def __init__(
        self, retriever: Retriever, graph: ModelGraph, examples: DescriptorPair | None, labels: Labels
    ) -> None:
        self._retriever = retriever
        self._graph = graph
        self._examples = examples
        self._labels = labels
        self._rerankers = build_rerankers(retriever.table, labels)

    def score(
        self, queries: QueryFeatures, excluded_examples: NDArray[np.intp], filter_mask: NDArray[np.bool_] | None = None
    ) -> Vectors:
        """Return (queries, models) scores.

        `excluded_examples` holds, for each query, the index of an example to ignore, or -1. `filter_mask`, (models,),
        marks the models that match the search's filter, the best of which are scored exactly even in a large table.
        """
        example_matches = match_examples(queries, self._examples, excluded_examples)
        descriptors = expand_queries(queries.descriptors, self._examples, example_matches, self._labels)

        retrieval = self._retriever.retrieve_rows(descriptors, filter_mask)
        diffused_scores = self._graph.diffuse_scores(retrieval)
        state = RankingState(
            queries=queries,
            example_matches=example_matches,
            direct_row_scores=retrieval.direct_scores,
            diffused_row_scores=diffused_scores,
            scores=self._retriever.table.reduce_to_models(diffused_scores),
        )
        for reranker in self._rerankers:
            state = reranker.rerank(state)
        return state.scores
