"""Reranking of text queries by literal matches in file names."""

from dataclasses import replace

from sketchseek.ranking.rerank import RankingState


class FilenameMatchReranker:
    """Adds each model's bonus for a name that contains the query's words."""

    def rerank(self, state: RankingState) -> RankingState:
        if state.queries.filename_scores is None:
            return state
        return replace(state, scores=state.scores + state.queries.filename_scores)
