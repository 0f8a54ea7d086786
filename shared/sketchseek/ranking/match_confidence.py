"""Estimation of whether a library contains the class that a sketch depicts.

The best score alone is a poor predictor, since a crude sketch scores low with every model. The informative case is a
sketch that clearly depicts some concept, while the best models are similar to neither the sketch nor that concept. On
the tuning classes, the constants maximize the warning rate with the query's class removed from the library, subject
to a warning rate of 1 in 9 with the class present.
"""

import numpy as np

from sketchseek.core.vectors import Vectors, normalize_vectors, select_top_indices, softmax
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.ranking.concepts import TOP_CONCEPT_COUNT, load_concept_embeddings
from sketchseek.ranking.feature_table import FeatureTable
from sketchseek.ranking.query_features import QueryFeatures

CANDIDATE_COUNT = 32
"""How many of the best models are compared with the sketch."""

_THRESHOLDS = ENCODER_PROFILE.thresholds


def has_close_match(table: FeatureTable, query: QueryFeatures, concept_similarities: Vectors, scores: Vectors) -> bool:
    """Return whether the single `query`, whose model scores are `scores`, probably has a model of its class.

    The estimate is calibrated only for sketch-only queries, so the result is True for any other.
    """
    if query.centered_norms is None or scores.max() > _THRESHOLDS.confident_score:
        return True
    best_models = table.read_descriptors(select_top_indices(scores, CANDIDATE_COUNT))
    confidence = compute_match_confidence(
        query.descriptors.visual[0], query.centered_norms[0], concept_similarities, best_models.visual
    )
    return confidence >= _THRESHOLDS.min_match_confidence


def compute_match_confidence(
    sketch_descriptor: Vectors, centered_norm: float, concept_similarities: Vectors, model_descriptors: Vectors
) -> float:
    """Compare the visual descriptor of a sketch, and its most similar concepts, with those of its best models."""
    concept_ids = np.argpartition(concept_similarities, -TOP_CONCEPT_COUNT)[-TOP_CONCEPT_COUNT:]
    concept_weights = softmax(concept_similarities[concept_ids] / _THRESHOLDS.match_concept_temperature)
    concept_mixture = normalize_vectors(concept_weights @ load_concept_embeddings().vectors[concept_ids])
    sketch_similarity = (model_descriptors @ sketch_descriptor).max()
    mixture_similarity = (model_descriptors @ concept_mixture).max()
    recognizability = (
        _THRESHOLDS.match_recognition_weight * concept_similarities.max()
        + _THRESHOLDS.match_norm_weight * centered_norm
    )
    return float(sketch_similarity + _THRESHOLDS.match_concept_weight * mixture_similarity - recognizability)
