"""Cross-domain manifold ranking (Furuya and Ohbuchi 2013), with a sparse solver and a dense reference solver.

Names follow the paper: `s` is the sketch domain, `m` the model domain and `q` the queries, so `w_sm` is W_SM.

The paper normalizes distances to [0, 1] and does not specify how. Here each node's distances are scaled by their own
range: within a domain from its nearest to its farthest node, and across domains from zero to its farthest. With one
scale for a whole block, an outlier model has a degree near zero, and equation 4 ranks it first for every query.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sketchseek.core.method_configs import Cdmr
from sketchseek.ranking.diffusion import diffuse_relevance
from sketchseek.ranking.distances import Distances, Neighbors
from sketchseek.ranking.graph import (
    build_directed_graph,
    build_symmetric_graph,
    compute_affinity,
    compute_inverse_sqrt,
    normalize_affinities,
)

type Matrix = NDArray[np.float64]

_DIFFUSION_TOLERANCE = 1e-3

EMPTY_RANGE = (np.inf, 0.0)
"""A `min_range` that does not widen any node's range of distances."""
SKETCH_DISTANCE_RANGE = (3.5, 6.0)
"""Among 1,000 sketches, 90% have their nearest neighbor within the first BF-fGALIF distance and their farthest beyond
the second. Without this `min_range`, a library's only example would be at scaled distance 0 from every query."""


def scale_within_domain(
    distances: NDArray[np.floating[Any]], max_distances: Distances, min_range: tuple[float, float] = EMPTY_RANGE
) -> Matrix:
    """Scale each row to [0, 1], from its own range widened to include `min_range`. Infinity (no edge) is preserved."""
    high = np.maximum(max_distances, min_range[1]).astype(np.float64)[:, np.newaxis]
    low = np.minimum(distances.min(axis=1, initial=min_range[0], keepdims=True), high)
    return np.asarray((distances - low) / np.maximum(high - low, 1e-6))


def scale_across_domains(distances: Distances) -> Matrix:
    """Scale each row of (sketches, models) distances to [0, 1], by its maximum."""
    return np.asarray(distances / np.maximum(distances.max(axis=1, keepdims=True), 1e-6), np.float64)


class CrossDomainManifold:
    """The graph of equations 1 to 4, restricted to each node's nearest neighbors.

    `ss`, `sm` and `mm` hold scaled distances. `label_links` is (sketches, models), with 1 where the labels are equal.
    """

    def __init__(self, ss: Neighbors, sm: Neighbors, mm: Neighbors, label_links: csr_array, config: Cdmr) -> None:
        self._config = config
        w_ss = build_symmetric_graph(ss, config.sigma_ss)
        w_mm = build_symmetric_graph(mm, config.sigma_mm)
        feature_affinities = build_directed_graph(
            sm.indices, compute_affinity(sm.distances, config.sigma_sm), len(mm.indices)
        )
        w_sm = compute_coupling(feature_affinities, label_links, config)
        # W_MS is zero, so cross-domain edges count only toward the degrees of sketches.
        self._d_s = w_ss.sum(axis=1) + w_sm.sum(axis=1)
        self._d_m = w_mm.sum(axis=1)
        self._s_ss = normalize_affinities(w_ss, self._d_s, self._d_s)
        self._s_sm = normalize_affinities(w_sm, self._d_s, self._d_m)
        self._s_mm = normalize_affinities(w_mm, self._d_m, self._d_m)

    def score_sketch_queries(
        self, sketch_distances: Matrix, model_distances: Matrix, excluded_examples: NDArray[np.intp]
    ) -> Matrix:
        """Return the (queries, models) relevance of equation 5, each row up to a constant factor.

        `excluded_examples` holds, for each query, the index of the example sketch that it is, or -1.

        W is not symmetric. A query's relevance is its *row* of (I - alpha S)^-1; its column is zero for every model.
        No edge leads from a model to a sketch, so the solver diffuses over the sketches, and then over the models.
        """
        config = self._config
        w_qs = compute_affinity(sketch_distances, config.sigma_ss)
        w_qm = compute_affinity(model_distances, config.sigma_sm)
        if config.variant == "L":
            w_qm = np.zeros_like(w_qm)
        node_mask = np.arange(len(self._d_s))[:, np.newaxis] != excluded_examples
        # A query that is not an example is a new node, and adds to the degrees of its neighbors.
        is_new_node = excluded_examples < 0
        sketch_degrees = self._d_s + w_qs * is_new_node[:, np.newaxis]
        sketch_source = _divide_by_sqrt(w_qs, sketch_degrees).T
        sketch_relevance = diffuse_relevance(self._s_ss, sketch_source, config.alpha, _DIFFUSION_TOLERANCE, node_mask)
        model_source = _divide_by_sqrt(w_qm, self._d_m).T + config.alpha * (self._s_sm.T @ sketch_relevance)
        return self._diffuse_over_models(model_source)

    def score_mesh_queries(self, model_distances: Matrix) -> Matrix:
        """Return the (queries, models) relevance for mesh queries, which are nodes of the model domain."""
        w_qm = compute_affinity(model_distances, self._config.sigma_mm)
        return self._diffuse_over_models(_divide_by_sqrt(w_qm, self._d_m).T)

    def _diffuse_over_models(self, source: Matrix) -> Matrix:
        return diffuse_relevance(self._s_mm, source, self._config.alpha, _DIFFUSION_TOLERANCE).T


def compute_coupling(feature_affinities: csr_array, label_links: csr_array, config: Cdmr) -> csr_array:
    """Equation 3, W_SM. Variant F+L is 1 where the labels are equal, and the feature affinity elsewhere."""
    if config.variant == "F+L":
        return feature_affinities.maximum(label_links)
    return feature_affinities if config.variant == "F" else label_links


def build_block_matrix(w_ss: Matrix, w_sm: Matrix, w_mm: Matrix) -> Matrix:
    """Equation 1, the dense W, whose block W_MS is zero. Within a domain, each pair takes its greater affinity."""
    return np.block([[np.maximum(w_ss, w_ss.T), w_sm], [np.zeros_like(w_sm.T), np.maximum(w_mm, w_mm.T)]])


def compute_dense_relevance(ss: Matrix, sm: Matrix, mm: Matrix, label_links: csr_array, config: Cdmr) -> Matrix:
    """Return the (sketches, models) block of F in equation 5, from all scaled distances, by the paper's inversion."""
    w_ss = compute_affinity(ss, config.sigma_ss)
    w_mm = compute_affinity(mm, config.sigma_mm)
    w_sm = compute_coupling(csr_array(compute_affinity(sm, config.sigma_sm)), label_links, config).toarray()
    w = build_block_matrix(w_ss, w_sm, w_mm)
    scales = compute_inverse_sqrt(w.sum(axis=1))
    s = scales[:, np.newaxis] * w * scales
    return np.asarray(np.linalg.inv(np.eye(len(w)) - config.alpha * s)[: len(ss), len(ss) :])


def _divide_by_sqrt(weights: Matrix, degrees: Matrix) -> Matrix:
    return np.asarray(weights * compute_inverse_sqrt(degrees))
