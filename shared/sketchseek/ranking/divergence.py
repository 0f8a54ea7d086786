"""Equation 6, the symmetric Kullback-Leibler divergence between sparse histograms, computed as matrix products.

The paper does not specify how it treats empty bins, where the divergence is infinite. Here a constant e is added to
every count c, so a histogram of k bins is x = (c + e) / z with z = sum(c) + k e. Then ln x = ln(e / z) + l, where
l = ln(1 + c / e) is as sparse as c. The constant term cancels, because x and y both sum to one, and

    d(x, y) = sum((y - x) (ln y - ln x)) = x·lx + y·ly - x·ly - y·lx,    x·ly = (cx·ly + e sum(ly)) / zx.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

# Dense products do far more arithmetic at a far higher rate. Above this many rows of x, densifying y pays off.
_MAX_SPARSE_ROWS = 32


class Histograms:
    """(histograms, words) counts, stored by column so that a query reads only its own nonzero words."""

    def __init__(self, counts: csr_array, smoothing: float) -> None:
        self.counts = csc_array(counts)
        self.smoothing = np.float32(smoothing)
        float_counts, log_counts = self._compute_terms(counts)
        self.totals = float_counts.sum(axis=1) + counts.shape[1] * self.smoothing  # z
        self.smoothing_terms = self.smoothing * log_counts.sum(axis=1)  # e sum(l)
        float_counts.data *= log_counts.data
        self.self_terms = (float_counts.sum(axis=1) + self.smoothing_terms) / self.totals  # x·lx

    def __len__(self) -> int:
        return int(self.counts.shape[0])

    def select_terms(self, word_ids: NDArray[np.intp], as_dense: bool) -> tuple[Any, Any]:
        """Return the columns `word_ids` of c and of l."""
        float_counts, log_counts = self._compute_terms(self.counts[:, word_ids])
        if as_dense:
            return float_counts.toarray(), log_counts.toarray()
        return float_counts, log_counts

    def _compute_terms(self, counts: Any) -> tuple[Any, Any]:
        """Return c and l as float32, in the sparse format of `counts`."""
        values = counts.data.astype(np.float32)
        logarithms = values / self.smoothing
        logarithms += 1
        np.log(logarithms, out=logarithms)
        sparse_type = type(counts)
        return (
            sparse_type((values, counts.indices, counts.indptr), counts.shape),
            sparse_type((logarithms, counts.indices, counts.indptr), counts.shape),
        )


def compute_divergence(x: Histograms, y: Histograms) -> NDArray[np.float32]:
    """Equation 6. Return the (len(x), len(y)) divergences."""
    word_ids = np.flatnonzero(np.diff(x.counts.indptr))
    cx, lx = x.select_terms(word_ids, as_dense=True)
    cy, ly = y.select_terms(word_ids, as_dense=len(x) > _MAX_SPARSE_ROWS)
    x_ly = (ly @ cx.T + y.smoothing_terms[:, np.newaxis]) / x.totals
    y_lx = (cy @ lx.T + x.smoothing_terms) / y.totals[:, np.newaxis]
    return np.asarray(np.maximum(x.self_terms + y.self_terms[:, np.newaxis] - x_ly - y_lx, 0).T, np.float32)
