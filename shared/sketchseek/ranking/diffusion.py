"""Diffusion of relevance over a graph (Zhou et al., "Ranking on Data Manifolds", 2003)."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array


def diffuse_relevance[FloatT: np.floating[Any]](
    graph: csr_array,
    source: NDArray[FloatT],
    alpha: float,
    tolerance: float,
    node_mask: NDArray[np.bool_] | None = None,
) -> NDArray[FloatT]:
    """Equation 5, f = (I - alpha S)^-1 y, where S is `graph` and y is each column of `source`.

    `node_mask` has the shape of `source`, and restricts each column to the nodes where it is true.

    The Neumann series is summed until its terms have decayed by the factor `tolerance`. Every term is positive, so a
    node with 1e-9 of the highest relevance is still ranked correctly. A Krylov solver takes fewer iterations, but
    leaves the rank of such a node to rounding error.
    """
    source = np.ascontiguousarray(source if node_mask is None else source * node_mask)
    damping = np.asarray(alpha if node_mask is None else alpha * node_mask, source.dtype)
    iteration_count = math.ceil(math.log(tolerance) / math.log(alpha))
    relevance = source
    for _ in range(iteration_count):
        relevance = source + damping * (graph @ relevance)
    return relevance
