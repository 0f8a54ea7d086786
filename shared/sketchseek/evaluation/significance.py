"""Confidence intervals and significance tests for means over queries. Both use a fixed seed."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sketchseek.evaluation.measures import QueryScores

_BOOTSTRAP_SAMPLE_COUNT = 2000
_PERMUTATION_COUNT = 9999
_SAMPLES_PER_BATCH = 100  # All samples at once would take a gigabyte for the queries of a large benchmark.


def compute_bootstrap_interval(scores: QueryScores) -> tuple[float, float]:
    """Return the 95% percentile bootstrap confidence interval of the mean of `scores`."""
    batches = _generate_samples(scores, _BOOTSTRAP_SAMPLE_COUNT, len(scores))
    means = np.concatenate([batch.mean(axis=1) for batch in batches])
    lower_bound, upper_bound = np.percentile(means, [2.5, 97.5])
    return float(lower_bound), float(upper_bound)


def compute_paired_p_value(differences: QueryScores) -> float:
    """Return the two-sided p-value of Fisher's randomization test on two methods' per-query score `differences`.

    That is the fraction of random sign flips whose sum is at least as large in magnitude as the observed sum.
    """
    batches = _generate_samples(np.array([-1.0, 1.0]), _PERMUTATION_COUNT, len(differences))
    sums = np.concatenate([signs @ differences for signs in batches])
    extreme_count = (abs(sums) >= abs(differences.sum()) - 1e-9).sum()
    return float((extreme_count + 1) / (_PERMUTATION_COUNT + 1))


def _generate_samples(
    population: NDArray[np.float64], sample_count: int, sample_size: int
) -> Iterator[NDArray[np.float64]]:
    """Yield a (sample_count, sample_size) array of draws with replacement from `population`, in batches of rows."""
    rng = np.random.default_rng(0)
    for start in range(0, sample_count, _SAMPLES_PER_BATCH):
        yield rng.choice(population, (min(_SAMPLES_PER_BATCH, sample_count - start), sample_size))
