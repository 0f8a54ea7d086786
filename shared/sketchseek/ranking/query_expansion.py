"""Matching of queries with example sketches, and query expansion by the unlabeled ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from sketchseek.core.vectors import Vectors, softmax
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.ranking.descriptors import DescriptorPair
from sketchseek.ranking.labels import Labels
from sketchseek.ranking.query_features import QueryFeatures

MAX_EXPANSION_WEIGHT = 0.9
"""The fraction of a query that similar examples may replace. Several sketches describe a class better than one."""

_THRESHOLDS = ENCODER_PROFILE.thresholds


class ExampleMatches(NamedTuple):
    neighbor_weights: Vectors
    """(queries, examples): the softmax of each query's similarities, and 0 for an example that it may not use."""
    max_similarities: Vectors
    """(queries, 1): each query's similarity to its nearest usable example."""


def match_examples(
    queries: QueryFeatures, examples: DescriptorPair | None, excluded_examples: NDArray[np.intp]
) -> ExampleMatches:
    """Compare the sketch-only queries with the `examples`, each except the one at its index in `excluded_examples`."""
    if examples is None:
        query_count = len(queries.is_sketch_only)
        return ExampleMatches(np.zeros((query_count, 0), np.float32), np.zeros((query_count, 1), np.float32))
    similarities = queries.descriptors.visual @ examples.visual.T
    is_excluded = np.arange(similarities.shape[1]) == excluded_examples[:, np.newaxis]
    is_unusable = is_excluded | ~queries.is_sketch_only[:, np.newaxis]
    similarities[is_unusable] = -1
    neighbor_weights = softmax(similarities / _THRESHOLDS.example_sigma) * ~is_unusable
    return ExampleMatches(neighbor_weights, similarities.max(axis=1, keepdims=True))


def expand_queries(
    queries: DescriptorPair, examples: DescriptorPair | None, matches: ExampleMatches, labels: Labels
) -> DescriptorPair:
    """Mix the similar unlabeled examples into each query.

    A direct score is linear in the query, so this is equivalent to passing relevance through those examples.
    """
    if examples is None:
        return queries
    margins = matches.max_similarities - _THRESHOLDS.expansion_threshold
    same_class_probabilities = matches.neighbor_weights * expit(margins / _THRESHOLDS.sigmoid_temperature)
    is_unlabeled = labels.sketch_incidence.sum(axis=1) == 0
    example_weights = MAX_EXPANSION_WEIGHT * same_class_probabilities * is_unlabeled
    query_weights = 1 - example_weights.sum(axis=1, keepdims=True)
    return DescriptorPair(
        query_weights * queries.visual + example_weights @ examples.visual,
        query_weights * queries.concept + example_weights @ examples.concept,
    )
