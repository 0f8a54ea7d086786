"""Reranking by the similarity of a sketch's outline to the line renderings of the best models.

By chance, a freehand sketch matches some outline of another class about as well as those of its own, so its outline
similarities only reorder models with similar scores. An exact drawing, such as a tracing, depicts one model, and its
outline similarities dominate. The constants put 95% of the tuning classes' tracings in the top ten, at about the
lowest cost in mAP on those classes.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from sketchseek.core.vectors import Vectors, select_top_indices
from sketchseek.features.outlines import compute_interpolated_similarities, compute_max_similarities
from sketchseek.ranking.feature_table import FeatureTable, read_blocks
from sketchseek.ranking.rerank import RankingState

TRACING_SCORE_RANGE = (0.3, 0.8)
CANDIDATE_COUNT_RANGE = (96, 768)
"""How many of the best rows are compared, over `TRACING_SCORE_RANGE`. The encoder often misclassifies a tracing."""
INTERPOLATED_COUNT = 24
"""How many of the candidates are compared again, with interpolation between their views."""
OUTLINE_WEIGHT = 0.04
"""The weight of the outline similarity for any sketch. A higher one starts to mix classes."""
DIRECT_SCORE_PENALTY = 0.25
"""An outline similarity is discounted by this fraction of the gap between the row's direct score and the best."""
EXACTNESS_COEFFICIENTS = (24, 5, -23)
"""The logit that a sketch is exact: the weights of its best discounted similarity and tracing score, and the bias."""
MAX_EXACT_BONUS = 0.6
"""The bonus of an exact drawing's best match."""
ZERO_BONUS_RANK = 14
"""The rank at which an exact drawing's bonus has fallen to 0."""
_MIN_SIMILARITY_RANGE = 0.02  # Similarities within a narrower range are treated as near-ties, not as a ranking.


@dataclass(frozen=True)
class OutlineReranker:
    """Adds a bonus to the models whose outlines match the query's sketch."""

    table: FeatureTable

    def rerank(self, state: RankingState) -> RankingState:
        outlines = state.queries.outlines
        if outlines is None:
            return state
        row_bonuses = np.zeros_like(state.direct_row_scores)
        for query_index, direct_scores in enumerate(state.direct_row_scores):
            row_bonuses[query_index] = compute_outline_bonuses(
                self.table,
                outlines.rotated_descriptors[query_index],
                outlines.tracing_scores[query_index],
                direct_scores,
                candidate_scores=np.maximum(direct_scores, state.diffused_row_scores[query_index]),
            )
        return replace(state, scores=state.scores + state.bonus_weights * self.table.reduce_to_models(row_bonuses))


def compute_outline_bonuses(
    table: FeatureTable,
    rotated_descriptors: Vectors,
    tracing_score: float,
    direct_scores: Vectors,
    candidate_scores: Vectors,
) -> Vectors:
    """Return one sketch's bonus for each row. It is 0 except for the rows with the highest `candidate_scores`."""
    candidate_count = int(np.interp(tracing_score, TRACING_SCORE_RANGE, CANDIDATE_COUNT_RANGE))
    rows = select_top_indices(candidate_scores, candidate_count)
    penalties = DIRECT_SCORE_PENALTY * (direct_scores[rows].max() - direct_scores[rows])
    similarities = _compute_outline_similarities(table, rows, rotated_descriptors, penalties)
    discounted = similarities - penalties
    best = discounted.max()
    cutoff = discounted[select_top_indices(discounted, ZERO_BONUS_RANK)].min()
    exact_probability = expit(np.dot(EXACTNESS_COEFFICIENTS, np.array([best, tracing_score, 1])))
    similarity_range = max(best - cutoff, _MIN_SIMILARITY_RANGE)
    exact_bonuses = MAX_EXACT_BONUS * exact_probability * (discounted - cutoff).clip(0) / similarity_range
    bonuses = np.zeros_like(direct_scores)
    bonuses[rows] = OUTLINE_WEIGHT * similarities.clip(0) + exact_bonuses
    return bonuses


def _compute_outline_similarities(
    table: FeatureTable, rows: NDArray[np.intp], rotated_descriptors: Vectors, penalties: Vectors
) -> Vectors:
    similarities = np.concatenate(
        [compute_max_similarities(rotated_descriptors, block) for block in read_blocks(table.outlines, rows)]
    )
    best_indices = select_top_indices(similarities - penalties, INTERPOLATED_COUNT)
    best_outlines = table.outlines[rows[best_indices]]
    similarities[best_indices] = compute_interpolated_similarities(rotated_descriptors, best_outlines)
    if not table.is_exact:
        # Each query reads a few rows that are scattered over large mapped files.
        table.outlines.release_pages()
    # A coarse row has all-zero outlines until the second indexing pass, and takes the median similarity.
    has_outlines = similarities != 0
    if not has_outlines.any():
        return similarities
    return np.where(has_outlines, similarities, np.median(similarities[has_outlines]))
