"""The query features of the hybrid method."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.vectors import Vectors
from sketchseek.ranking.descriptors import (
    DescriptorPair,
    compute_centered_norms,
    compute_sketch_descriptors,
    compute_tracing_scores,
)


class OutlineQuery(NamedTuple):
    rotated_descriptors: Vectors
    """(queries, rotations, axes): each sketch's outline descriptor at each in-plane rotation."""
    tracing_scores: Vectors
    """(queries,): about 0 for a freehand sketch, and about 1 for a tracing."""

    def select_rows(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(self.rotated_descriptors[rows], self.tracing_scores[rows])


@dataclass(frozen=True, eq=False)
class QueryFeatures:
    """A batch of queries. Every array has one row per query."""

    descriptors: DescriptorPair
    is_sketch_only: NDArray[np.bool_]
    """Whether each query is a sketch and nothing else. Only such a query is compared with the example sketches."""
    centered_norms: Vectors | None = None
    """The result of `compute_centered_norms`, or None unless the queries are sketch-only."""
    outlines: OutlineQuery | None = None
    """None if the queries have no sketch."""
    filename_scores: Vectors | None = None
    """(queries, models) bonuses for file names that contain the query text, or None if the queries have no text."""

    @classmethod
    def from_sketches(cls, embeddings: Vectors, rotated_descriptors: Vectors) -> Self:
        """Build the features of sketch-only queries from their embeddings and outline descriptors."""
        return cls(
            descriptors=compute_sketch_descriptors(embeddings),
            is_sketch_only=np.ones(len(embeddings), bool),
            centered_norms=compute_centered_norms(embeddings),
            outlines=OutlineQuery(rotated_descriptors, compute_tracing_scores(embeddings)),
        )

    def select_rows(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(
            descriptors=self.descriptors.select_rows(rows),
            is_sketch_only=self.is_sketch_only[rows],
            centered_norms=None if self.centered_norms is None else self.centered_norms[rows],
            outlines=None if self.outlines is None else self.outlines.select_rows(rows),
            filename_scores=None if self.filename_scores is None else self.filename_scores[rows],
        )
