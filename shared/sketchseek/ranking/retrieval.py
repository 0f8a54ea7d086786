"""The retrieve stage of the hybrid method: the direct score of each query with each row of the feature table."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.vectors import Vectors, select_top_indices
from sketchseek.ranking.descriptors import DescriptorPair, SimilarityPair
from sketchseek.ranking.feature_table import FeatureTable
from sketchseek.ranking.filename_prior import FilenamePrior, Mentions

VISUAL_WEIGHT = 0.85
"""The weight of the visual similarity in a direct score; the concept similarity has the rest. At 0.7, doodles lose
0.015 of mAP, and at 1 every query set loses a little."""
CANDIDATE_COUNT = 2816
"""In a large table, how many rows with the best approximate scores are rescored exactly and take part in diffusion."""


class Retrieval(NamedTuple):
    direct_scores: Vectors
    """(queries, rows) similarities in [-1, 1]."""
    candidate_rows: list[NDArray[np.intp]] | None
    """For each query, the sorted rows whose direct scores are exact. None if all of them are."""


class Retriever:
    def __init__(self, table: FeatureTable, mentions: Mentions) -> None:
        self.table = table
        self._filename_prior = FilenamePrior(table, mentions)
        self.model_nouns = self._filename_prior.model_nouns

    def retrieve_rows(self, queries: DescriptorPair, filter_mask: NDArray[np.bool_] | None = None) -> Retrieval:
        """Score every row. In a large table the scores are approximate, except for each query's candidates.

        The best rows of the models in `filter_mask`, (models,), are candidates too, however low they score.
        """
        scores = self._compute_direct_scores(queries, self.table.scan_similarities(queries), slice(None))
        if self.table.is_exact:
            return Retrieval(scores, None)
        candidate_rows = []
        for query_index in range(len(scores)):
            query = queries.select_rows(np.array([query_index]))
            rows = self._select_candidates(scores[query_index], filter_mask)
            similarities = self.table.compute_exact_similarities(query, rows)
            scores[query_index, rows] = self._compute_direct_scores(query, similarities, rows)[0]
            candidate_rows.append(rows)
        return Retrieval(scores, candidate_rows)

    def _select_candidates(self, scores: Vectors, filter_mask: NDArray[np.bool_] | None) -> NDArray[np.intp]:
        best_rows = select_top_indices(scores, CANDIDATE_COUNT)
        if filter_mask is None:
            return best_rows
        matching_rows = np.flatnonzero(self.table.expand_to_rows(filter_mask))
        return np.union1d(best_rows, matching_rows[select_top_indices(scores[matching_rows], CANDIDATE_COUNT)])

    def _compute_direct_scores(
        self, queries: DescriptorPair, similarities: SimilarityPair, rows: slice | NDArray[np.intp]
    ) -> Vectors:
        """Return the greater of the scores with and without the filename prior."""
        scores = _blend_similarities(similarities)
        shifted_similarities = self._filename_prior.shift_similarities(similarities, queries, rows)
        if shifted_similarities is not None:
            scores = np.maximum(scores, _blend_similarities(shifted_similarities))
        return np.asarray(scores, np.float32)


def _blend_similarities(similarities: SimilarityPair) -> Vectors:
    return VISUAL_WEIGHT * similarities.visual + (1 - VISUAL_WEIGHT) * similarities.concept
