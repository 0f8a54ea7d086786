"""The prior that nouns in file and directory names add to the hybrid method's direct scores.

A noun is weighted by the model's similarity to that concept, so a name such as `part1`, or a wrong name, has no effect.
The constants maximize the gain from true names on the tuning classes, subject to shuffled names costing less than
0.003 of mAP.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from sketchseek.core.vectors import Vectors
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.ranking.concepts import load_concept_embeddings
from sketchseek.ranking.descriptors import DescriptorPair, SimilarityPair
from sketchseek.ranking.feature_table import FeatureTable

PRIOR_WEIGHTS = (0.75, 2.0)
"""The multiple of a noun's vector that is added to the visual and to the concept descriptor, at probability 1."""

_THRESHOLDS = ENCODER_PROFILE.thresholds
_BLOCK_SIZE = 256


class Mentions(NamedTuple):
    """The concepts that occur in model paths, one element per occurrence, sorted by model index."""

    model_indices: NDArray[np.intp]
    concept_ids: NDArray[np.intp]
    position_weights: Vectors
    """1 for the last noun of a file name; less for its other nouns, and for those of its directories."""


class FilenameNouns(NamedTuple):
    """The most probable noun in each model's paths. The position weight is 0 for a model that has none."""

    concept_ids: NDArray[np.intp]
    position_weights: Vectors
    similarities: Vectors
    """The cosine similarity of the noun and the model's visual descriptor."""


class FilenamePrior:
    """Shifts each row's descriptors toward the most probable noun in its paths."""

    def __init__(self, table: FeatureTable, mentions: Mentions) -> None:
        mention_similarities = _compute_mention_similarities(table, mentions)
        mention_weights = mentions.position_weights * compute_noun_probability(mention_similarities[0])
        ascending_order = np.argsort(mention_weights, kind="stable")

        def select_best_mention(mention_values: NDArray[Any]) -> NDArray[Any]:
            # With repeated indices the last assignment wins, which is the mention of the highest weight.
            row_values = np.zeros(table.row_count, mention_values.dtype)
            row_values[mentions.model_indices[ascending_order]] = mention_values[ascending_order]
            return row_values

        concept_ids = select_best_mention(mentions.concept_ids)
        position_weights = select_best_mention(mentions.position_weights)
        # The first axis of `similarities`, `_shifts` and `_norms` is the descriptor: visual, then concept.
        similarities = np.stack([select_best_mention(values) for values in mention_similarities])
        models = slice(table.model_count)
        self.model_nouns = FilenameNouns(concept_ids[models], position_weights[models], similarities[0, models])

        distinct_ids, self._noun_indices = np.unique(concept_ids, return_inverse=True)
        self._noun_vectors = load_concept_embeddings().vectors[distinct_ids] if len(mentions.concept_ids) else None
        noun_weights = position_weights * compute_noun_probability(similarities[0])
        self._shifts = np.outer(PRIOR_WEIGHTS, noun_weights).astype(np.float32)
        # For unit vectors d and n, |d + s n| = sqrt(1 + s (2 d·n + s)).
        self._norms = np.sqrt(1 + self._shifts * (2 * similarities + self._shifts))

    def shift_similarities(
        self, similarities: SimilarityPair, queries: DescriptorPair, rows: slice | NDArray[np.intp]
    ) -> SimilarityPair | None:
        """Convert the `similarities` of `queries` with `rows` to those with the rows' shifted descriptors.

        Return None if no model's path contains a noun.
        """
        if self._noun_vectors is None:
            return None
        shifted = []
        for cosines, vectors, shifts, norms in zip(similarities, queries, self._shifts, self._norms, strict=True):
            noun_cosines = (vectors @ self._noun_vectors.T).take(self._noun_indices[rows], axis=1)
            shifted.append((cosines + shifts[rows] * noun_cosines) / norms[rows])
        return SimilarityPair(*shifted)


def compute_noun_probability(similarities: Vectors, threshold: float = _THRESHOLDS.filename_threshold) -> Vectors:
    """Return the probability that a noun describes a model, given their similarity. It is 0.5 at `threshold`."""
    return np.asarray(expit((similarities - threshold) / _THRESHOLDS.filename_temperature), np.float32)


def _compute_mention_similarities(table: FeatureTable, mentions: Mentions) -> Vectors:
    """Return the (2, mentions) similarities of each noun with its model's visual and concept descriptors."""
    mention_count = len(mentions.model_indices)
    similarities = np.empty((2, mention_count), np.float32)
    for start in range(0, mention_count, _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        noun_vectors = load_concept_embeddings().vectors[mentions.concept_ids[block]]
        descriptors = table.read_descriptors(mentions.model_indices[block])
        similarities[:, block] = [np.vecdot(vectors, noun_vectors) for vectors in descriptors]
    return similarities
