"""Reranking that keeps near duplicates of a mesh query at the top."""

from dataclasses import dataclass, replace

import numpy as np

from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.ranking.feature_table import FeatureTable
from sketchseek.ranking.rerank import RankingState


@dataclass(frozen=True)
class NearDuplicateReranker:
    """Restores the direct score of a near duplicate of the query, if diffusion or label pooling has lowered it."""

    table: FeatureTable

    def rerank(self, state: RankingState) -> RankingState:
        direct_scores = self.table.reduce_to_models(state.direct_row_scores)
        is_near_duplicate = direct_scores > ENCODER_PROFILE.thresholds.near_duplicate_similarity
        return replace(state, scores=np.where(is_near_duplicate, np.maximum(direct_scores, state.scores), state.scores))
