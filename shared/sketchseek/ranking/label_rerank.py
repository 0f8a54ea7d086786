"""Reranking by the labels of models and example sketches.

The paper gives a label's edge the weight 1, far above any feature's, which attracts every query to the labeled classes
regardless of its content. Here a label applies only if the query's similarity to its examples outweighs the margin by
which another model scores higher, so the ranking of unlabeled classes is preserved.

The constants, and those of query expansion, maximize mAP with dense labels on the tuning classes, subject to no other
class losing 0.02.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from sketchseek.core.vectors import Vectors, dequantize_vectors
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.ranking.distances import split_rows
from sketchseek.ranking.feature_table import FeatureTable
from sketchseek.ranking.labels import Labels
from sketchseek.ranking.model_graph import convert_to_affinities, convert_to_scores
from sketchseek.ranking.query_expansion import ExampleMatches
from sketchseek.ranking.rerank import RankingState

LABEL_EVIDENCE_WEIGHT = 0.64
"""The score deficit of a label that one unit of similarity to an example compensates for."""
LABEL_BONUS = 0.5
"""Added to the score of a model whose label the query has with probability 1."""
MAX_POOLING_WEIGHT = 0.9
"""How far the score of a model with a coherent label moves toward the label's score."""

_THRESHOLDS = ENCODER_PROFILE.thresholds
_BLOCK_SIZE = 8192


class LabelReranker:
    """Pools the scores of the models that share a label, and adds a bonus for the labels of similar examples."""

    def __init__(self, table: FeatureTable, labels: Labels) -> None:
        self._labels = labels
        self._label_sizes = labels.model_incidence.sum(axis=0)
        # The mean pairwise similarity of n unit vectors with the sum s is (|s|^2 - n) / (n (n - 1)).
        squared_norms = np.square(_sum_descriptors(table, labels.model_incidence)).sum(axis=1)
        pair_counts = np.maximum(self._label_sizes * (self._label_sizes - 1), 1)
        coherences = (squared_norms - self._label_sizes) / pair_counts
        label_weights = np.interp(coherences, _THRESHOLDS.label_coherence_range, (0, MAX_POOLING_WEIGHT))
        self._pooling_weights = labels.model_incidence @ label_weights.astype(np.float32)

    def rerank(self, state: RankingState) -> RankingState:
        model_incidence = self._labels.model_incidence
        if not model_incidence.nnz:
            return state
        label_scores = convert_to_scores(convert_to_affinities(state.scores) @ model_incidence / self._label_sizes)
        pooled_scores = state.scores + self._pooling_weights * (label_scores @ model_incidence.T - state.scores)
        label_probabilities = self._compute_label_probabilities(pooled_scores, label_scores, state.example_matches)
        probabilities = np.asarray(label_probabilities @ model_incidence.T, np.float32)
        return replace(
            state,
            scores=np.asarray(pooled_scores, np.float32) + np.float32(LABEL_BONUS) * probabilities,
            # No outline bonus may move a model above those whose label the query probably has.
            bonus_weights=1 - (probabilities.max(axis=1, keepdims=True) - probabilities),
        )

    def _compute_label_probabilities(
        self, model_scores: Vectors, label_scores: Vectors, matches: ExampleMatches
    ) -> Vectors:
        """Return the (queries, labels) probability that each query has each label."""
        penalties = _THRESHOLDS.labeled_model_penalty * self._labels.model_incidence.sum(axis=1)
        deficits = (model_scores - penalties).max(axis=1, keepdims=True) - label_scores
        similarities = matches.max_similarities
        same_sketch_evidence = np.interp(similarities, (_THRESHOLDS.same_sketch_similarity, 1), (0, 1))
        evidence = LABEL_EVIDENCE_WEIGHT * (similarities - _THRESHOLDS.label_threshold) + same_sketch_evidence
        label_votes = matches.neighbor_weights @ self._labels.sketch_incidence
        return np.asarray(expit((evidence - deficits) / _THRESHOLDS.sigmoid_temperature) * label_votes)


def _sum_descriptors(table: FeatureTable, model_incidence: csr_array) -> Vectors:
    """Return the (labels, embedding_size) sums of the visual descriptors of each label's models."""
    embedding_size = table.visual_descriptors[np.empty(0, np.intp)].shape[1]
    sums = np.zeros((model_incidence.shape[1], embedding_size), np.float32)
    labeled_models = np.flatnonzero(np.diff(model_incidence.indptr))
    for rows in split_rows(labeled_models, _BLOCK_SIZE):
        sums += model_incidence[rows].T @ dequantize_vectors(table.visual_descriptors[rows])
    return sums
