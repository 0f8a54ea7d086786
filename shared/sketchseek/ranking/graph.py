"""Affinity graphs for manifold ranking.

Equation numbers are those of Furuya and Ohbuchi, "Ranking on Cross-Domain Manifold for Sketch-Based 3D Model
Retrieval" (2013).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sketchseek.ranking.distances import Neighbors


def compute_affinity[FloatT: np.floating[Any]](distances: NDArray[FloatT], sigma: float) -> NDArray[FloatT]:
    """Equation 2, exp(-d / sigma). Callers set a node's distance to itself to infinity, which gives affinity 0."""
    return np.asarray(np.exp(distances / -sigma), distances.dtype)


def build_symmetric_graph(neighbors: Neighbors, sigma: float, one_sided_weight: float = 1) -> csr_array:
    """Return the (nodes, nodes) affinities of a k-nearest-neighbor graph. Each pair takes the greater of its two.

    An edge is mutual if each endpoint has the other within the distance of its own k-th neighbor. Other edges, which
    usually lead from an outlier to a hub, are multiplied by `one_sided_weight`. The test compares distances, not list
    membership, so an edge can be mutual even if one endpoint's list was computed before the other was indexed.
    """
    weights = compute_affinity(neighbors.distances, sigma)
    if one_sided_weight != 1:
        target_radii = neighbors.distances[neighbors.indices, -1]
        weights[neighbors.distances > target_radii + 1e-6] *= one_sided_weight
    graph = build_directed_graph(neighbors.indices, weights, len(weights))
    return graph.maximum(graph.T)


def build_directed_graph(
    indices: NDArray[np.integer[Any]], weights: NDArray[np.floating[Any]], target_count: int
) -> csr_array:
    """Return the (len(indices), target_count) graph whose row i has `weights[i]` in the columns `indices[i]`."""
    row_offsets = np.arange(len(indices) + 1, dtype=np.int32) * indices.shape[1]
    # flatten() copies, which is required because scipy may sort a row's entries in place.
    return csr_array((weights.flatten(), indices.flatten(), row_offsets), (len(indices), target_count))


def normalize_affinities[FloatT: np.floating[Any]](
    affinities: csr_array, row_degrees: NDArray[FloatT], column_degrees: NDArray[FloatT]
) -> csr_array:
    """Equation 4, S = D^-1/2 W D^-1/2, for one block of W."""
    row_scales = np.repeat(compute_inverse_sqrt(row_degrees), np.diff(affinities.indptr))
    scales = row_scales * compute_inverse_sqrt(column_degrees)[affinities.indices]
    return csr_array((affinities.data * scales, affinities.indices, affinities.indptr), affinities.shape)


def compute_inverse_sqrt[FloatT: np.floating[Any]](degrees: NDArray[FloatT]) -> NDArray[FloatT]:
    """Return the diagonal of D^-1/2. A node of degree 0, such as a library's only model, gets 1 and keeps its score."""
    return np.asarray(1 / np.sqrt(np.where(degrees > 0, degrees, 1)), degrees.dtype)
