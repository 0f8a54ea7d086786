"""The retrieval measures of the Princeton Shape Benchmark and SHREC (Shilane et al. 2004).

Each measure takes `relevant`, a (query_count, model_count) array that is true where the model at that rank has the
query's class, and returns one value per query. Every query must have at least one relevant model.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

type RelevanceMatrix = NDArray[np.bool_]
type QueryScores = NDArray[np.float64]

RECALL_LEVELS = np.linspace(0.05, 1, 20)
_E_MEASURE_CUTOFF = 32


def compute_nearest_neighbor(relevant: RelevanceMatrix) -> QueryScores:
    """Return the precision at rank 1."""
    return relevant[:, 0].astype(np.float64)


def compute_first_tier(relevant: RelevanceMatrix) -> QueryScores:
    """Return the recall at rank C, where C is the query's number of relevant models."""
    return _compute_recall(relevant, cutoffs=relevant.sum(axis=1))


def compute_second_tier(relevant: RelevanceMatrix) -> QueryScores:
    """Return the recall at rank 2C, where C is the query's number of relevant models."""
    return _compute_recall(relevant, cutoffs=2 * relevant.sum(axis=1))


def compute_e_measure(relevant: RelevanceMatrix) -> QueryScores:
    """Return the harmonic mean of precision and recall at rank 32."""
    retrieved = relevant[:, :_E_MEASURE_CUTOFF]
    return np.asarray(2 * retrieved.sum(axis=1) / (retrieved.shape[1] + relevant.sum(axis=1)))


def compute_dcg(relevant: RelevanceMatrix) -> QueryScores:
    """Return the discounted cumulative gain, divided by that of the ideal ranking.

    Unlike in the usual nDCG, ranks 1 and 2 both have weight 1.
    """
    weights = 1 / np.log2(np.maximum(_get_ranks(relevant), 2))
    ideal_gains = weights.cumsum()[relevant.sum(axis=1) - 1]
    return np.asarray(relevant @ weights / ideal_gains)


def compute_average_precision(relevant: RelevanceMatrix) -> QueryScores:
    """Return the mean of the precision at the rank of each relevant model, without interpolation."""
    return np.asarray((_compute_precision(relevant) * relevant).sum(axis=1) / relevant.sum(axis=1))


MEASURES: dict[str, Callable[[RelevanceMatrix], QueryScores]] = {
    "NN": compute_nearest_neighbor,
    "FT": compute_first_tier,
    "ST": compute_second_tier,
    "E": compute_e_measure,
    "DCG": compute_dcg,
    "mAP": compute_average_precision,
}


def compute_precision_recall(relevant: RelevanceMatrix) -> NDArray[np.float64]:
    """Return the mean interpolated precision at each of `RECALL_LEVELS`: the maximum at that or any higher recall."""
    interpolated = np.maximum.accumulate(_compute_precision(relevant)[:, ::-1], axis=1)[:, ::-1]
    recall = relevant.cumsum(axis=1) / relevant.sum(axis=1, keepdims=True)
    rows = np.arange(len(relevant))
    return np.array([interpolated[rows, (recall >= level - 1e-9).argmax(axis=1)].mean() for level in RECALL_LEVELS])


def _get_ranks(relevant: RelevanceMatrix) -> NDArray[np.int_]:
    return np.arange(1, relevant.shape[1] + 1)


def _compute_precision(relevant: RelevanceMatrix) -> NDArray[np.float64]:
    """Return the precision at every rank, in the shape of `relevant`."""
    return np.asarray(relevant.cumsum(axis=1) / _get_ranks(relevant))


def _compute_recall(relevant: RelevanceMatrix, cutoffs: NDArray[np.int_]) -> QueryScores:
    retrieved_mask = _get_ranks(relevant) <= cutoffs[:, np.newaxis]
    return np.asarray((relevant & retrieved_mask).sum(axis=1) / relevant.sum(axis=1))
