"""The interface of the hybrid method's reranking signals. `hybrid.build_rerankers` lists the implementations."""

from dataclasses import dataclass
from typing import Protocol

from sketchseek.core.vectors import Vectors
from sketchseek.ranking.query_expansion import ExampleMatches
from sketchseek.ranking.query_features import QueryFeatures


@dataclass(frozen=True, eq=False)
class RankingState:
    """The results of the retrieve and diffuse stages, and the scores after the preceding rerankers."""

    queries: QueryFeatures
    example_matches: ExampleMatches
    direct_row_scores: Vectors
    """(queries, rows), from the retrieve stage. `FeatureTable.reduce_to_models` converts rows to models."""
    diffused_row_scores: Vectors
    """(queries, rows), from the diffuse stage."""
    scores: Vectors
    """(queries, models), the current scores."""
    bonus_weights: Vectors | float = 1.0
    """(queries, models) factors in [0, 1], for a later signal whose bonus must not override the user's labels."""


class Reranker(Protocol):
    def rerank(self, state: RankingState) -> RankingState:
        """Return `state` with new `scores`. Do not modify its arrays: threads may share the query features."""
        ...
