"""The diffuse stage of the hybrid method: manifold ranking on the nearest-neighbor graph of the feature table."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from sketchseek.core.vectors import Vectors
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.ranking.diffusion import diffuse_relevance
from sketchseek.ranking.feature_table import FeatureTable
from sketchseek.ranking.graph import build_symmetric_graph, compute_affinity, normalize_affinities
from sketchseek.ranking.retrieval import Retrieval

ONE_SIDED_EDGE_WEIGHT = 0.3
ALPHA = 0.9
"""The alpha of equation 5: how far relevance diffuses. At 0.95 classes are no purer, and the order in one is lost."""
DIFFUSION_TOLERANCE = 0.04

_THRESHOLDS = ENCODER_PROFILE.thresholds


class ModelGraph:
    """An affinity graph with one node per row of `table`."""

    def __init__(self, table: FeatureTable) -> None:
        self._table = table
        all_affinities = build_symmetric_graph(table.neighbors, _THRESHOLDS.model_sigma, ONE_SIDED_EDGE_WEIGHT)
        self._affinities = all_affinities[table.selected_rows][:, table.selected_rows]
        loop_affinity = compute_affinity(np.array(_THRESHOLDS.self_loop_distance, np.float32), _THRESHOLDS.model_sigma)
        with_self_loops = self._affinities + eye_array(table.row_count, dtype=np.float32) * loop_affinity
        degrees = with_self_loops.sum(axis=1)
        self._normalized_affinities = normalize_affinities(with_self_loops, degrees, degrees)
        uniform_source = np.ones(table.row_count, np.float32)
        self._normalizer = diffuse_relevance(self._normalized_affinities, uniform_source, ALPHA, DIFFUSION_TOLERANCE)

    def diffuse_scores(self, retrieval: Retrieval) -> Vectors:
        """Return the (queries, rows) scores after diffusion, on the scale of the direct scores.

        Each query is connected to every row by equation 2, and its relevance is diffused by equation 5. Dividing by the
        relevance that a uniform source gives removes the advantage of hubs, and leaves a weighted mean of affinities.
        In a large table only the candidates take part, since the other rows contribute almost nothing.
        """
        relevance = convert_to_affinities(retrieval.direct_scores)
        if retrieval.candidate_rows is None:
            relevance = diffuse_relevance(self._normalized_affinities, relevance.T, ALPHA, DIFFUSION_TOLERANCE).T
        else:
            for query_relevance, rows in zip(relevance, retrieval.candidate_rows, strict=True):
                subgraph = self._normalized_affinities[rows][:, rows]
                query_relevance[rows] = diffuse_relevance(subgraph, query_relevance[rows], ALPHA, DIFFUSION_TOLERANCE)
        return convert_to_scores(relevance / self._normalizer)

    def compute_smoothed_probabilities(self) -> csr_array:
        """Return (models, concepts) probabilities, as the affinity-weighted mean over each model and its neighbors.

        Neighbors seldom make the same misclassification as the model itself.
        """
        model_count = self._table.model_count
        self_weight = compute_affinity(np.array(_THRESHOLDS.self_vote_distance), _THRESHOLDS.model_sigma)
        weights = self._affinities[:model_count, :model_count] + eye_array(model_count) * self_weight
        votes = weights @ self._table.concept_probability_matrix
        return csr_array(votes.multiply(1 / weights.sum(axis=1)[:, np.newaxis]))

    def find_neighbors(self, model_index: int, max_distance: float) -> list[int]:
        """Return the models that are adjacent to `model_index` and within the cosine distance `max_distance`."""
        edges = slice(*self._affinities.indptr[model_index : model_index + 2])
        rows = self._affinities.indices[edges]
        is_near = self._affinities.data[edges] > compute_affinity(np.array(max_distance), _THRESHOLDS.model_sigma)
        return list(rows[is_near & (rows < self._table.model_count)].tolist())


def convert_to_affinities(scores: Vectors) -> Vectors:
    """Equation 2 for query-model edges, whose distance is 1 - score."""
    return compute_affinity(1 - scores, _THRESHOLDS.query_sigma)


def convert_to_scores(affinities: Vectors) -> Vectors:
    """Invert `convert_to_affinities`."""
    return np.asarray(1 + _THRESHOLDS.query_sigma * np.log(affinities), np.float32)
