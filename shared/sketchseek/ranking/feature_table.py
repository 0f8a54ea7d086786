"""The columns of model features that a hybrid search reads, and the PCA projection that speeds up a large table."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sketchseek.core.stage_configs import get_descriptor_config
from sketchseek.core.vectors import (
    Vectors,
    compute_cosines,
    compute_principal_axes,
    dequantize_vectors,
    quantize_vectors,
)
from sketchseek.ranking.concatenated_array import Column, ConcatenatedArray
from sketchseek.ranking.concepts import compute_concept_similarities, load_concept_embeddings, predict_top_concepts
from sketchseek.ranking.descriptors import DescriptorPair, SimilarityPair
from sketchseek.ranking.distances import (
    ArrayLoader,
    Neighbors,
    QuantizedVectors,
    find_approximate_neighbors,
    find_nearest_neighbors,
    split_rows,
)
from sketchseek.ranking.graph import build_directed_graph

MAX_EXACT_ROWS = 16_384
"""Up to this many rows, every row is compared in full dimension with a query and with every other row."""
_VISUAL_COMPONENT_COUNT = 128  # Principal components per descriptor, in a segment with more rows than that.
_CONCEPT_COMPONENT_COUNT = 48
_PROJECTION_BLOCK_SIZE = 4096
_MAX_BLOCK_ELEMENTS = 1 << 17  # Dequantized, a block of this size stays in the CPU cache and needs no new pages.


class FeatureColumns(NamedTuple):
    """Features that depend on a single object. A file that contains several objects has one row per object."""

    visual_descriptors: QuantizedVectors
    concept_descriptors: QuantizedVectors
    top_concept_ids: NDArray[np.int16]
    concept_probabilities: Vectors
    """The probabilities of `top_concept_ids`."""
    outlines: Column
    """Outline descriptors. They make up most of a row's size, and are never all in memory at once."""

    @classmethod
    def from_descriptors(cls, descriptors: DescriptorPair, outlines: NDArray[np.int8]) -> Self:
        similarities = compute_concept_similarities(descriptors.visual)
        concept_ids, probabilities = predict_top_concepts(similarities, get_descriptor_config().temperature)
        visual, concept = map(quantize_vectors, descriptors)
        return cls(visual, concept, concept_ids, probabilities, outlines)

    @classmethod
    def concatenate(cls, groups: Sequence[FeatureColumns], selected_rows: NDArray[np.intp] | None = None) -> Self:
        """Return the rows of all `groups`, or their `selected_rows`. The outlines stay lazy; the rest is copied."""
        *small_columns, outlines = (ConcatenatedArray(arrays, selected_rows) for arrays in zip(*groups, strict=True))
        return cls._make([*(column[np.arange(len(column))] for column in small_columns), outlines])


class PcaProjection(NamedTuple):
    """A segment's principal axes and its reduced descriptors. Empty for a segment of up to `MAX_EXACT_ROWS` rows."""

    visual_axes: Vectors
    reduced_visual: Vectors
    concept_axes: Vectors
    reduced_concept: Vectors

    @classmethod
    def create_empty(cls) -> Self:
        return cls(*np.empty((4, 0, 0), np.float32))

    @classmethod
    def fit_columns(cls, columns: FeatureColumns) -> Self:
        if len(columns.visual_descriptors) <= MAX_EXACT_ROWS:
            return cls.create_empty()
        return cls(
            *_reduce_column(columns.visual_descriptors, _VISUAL_COMPONENT_COUNT),
            *_reduce_column(columns.concept_descriptors, _CONCEPT_COMPONENT_COUNT),
        )

    @property
    def is_empty(self) -> bool:
        return self.reduced_visual.size == 0


class Segment(NamedTuple):
    columns: FeatureColumns
    neighbors: Neighbors
    """Each row's nearest rows by visual descriptor. Indices run through all segments."""
    projection: PcaProjection

    @classmethod
    def build_base(cls, columns: FeatureColumns) -> Self:
        """Build a base segment, whose neighbors are all among its own rows."""
        projection = PcaProjection.fit_columns(columns)
        neighbor_count = get_descriptor_config().neighbor_count
        descriptors = columns.visual_descriptors
        if projection.is_empty:
            neighbors = find_nearest_neighbors(descriptors, [], neighbor_count)
        else:
            neighbors = find_approximate_neighbors(descriptors, projection.reduced_visual, neighbor_count)
        return cls(columns, neighbors, projection)

    @classmethod
    def from_stored_arrays(cls, load_array: ArrayLoader, outlines: Column) -> Self:
        """Invert `to_stored_arrays`. `load_array` takes a file name of the store format."""
        columns = FeatureColumns(
            visual_descriptors=load_array("appearance"),
            concept_descriptors=load_array("meaning"),
            top_concept_ids=load_array("guesses"),
            concept_probabilities=load_array("beliefs"),
            outlines=outlines,
        )
        neighbors = Neighbors.from_stored_arrays(load_array)
        projection = PcaProjection(
            visual_axes=load_array("appearance_axes"),
            reduced_visual=load_array("brief_appearance"),
            concept_axes=load_array("meaning_axes"),
            reduced_concept=load_array("brief_meaning"),
        )
        return cls(columns, neighbors, projection)

    def to_stored_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays by their file names in the store format, except the outlines, which are stored in pages."""
        return {
            "appearance": self.columns.visual_descriptors,
            "meaning": self.columns.concept_descriptors,
            "guesses": self.columns.top_concept_ids,
            "beliefs": self.columns.concept_probabilities,
            **self.neighbors.to_stored_arrays(),
            "appearance_axes": self.projection.visual_axes,
            "brief_appearance": self.projection.reduced_visual,
            "meaning_axes": self.projection.concept_axes,
            "brief_meaning": self.projection.reduced_concept,
        }


class _ScanMatrix(NamedTuple):
    """One descriptor column of one segment as float32: reduced along `axes`, or in full dimension if that is None."""

    axes: Vectors | None
    vectors: Vectors

    @classmethod
    def from_column(cls, column: QuantizedVectors, axes: Vectors, reduced: Vectors) -> Self:
        if reduced.size:
            return cls(np.asarray(axes), np.asarray(reduced))
        return cls(None, dequantize_vectors(column))

    def compute_similarities(self, queries: Vectors) -> Vectors:
        """Return the (rows, queries) inner products."""
        return self.vectors @ (queries if self.axes is None else queries @ self.axes).T


class FeatureTable:
    """The `selected_rows` of the concatenated `segments`, in that order.

    The first `model_count` rows hold one object per model. Each extra row is a further object in the file of the model
    whose index is the corresponding element of `extra_row_models`.
    """

    def __init__(
        self,
        segments: Sequence[Segment],
        selected_rows: NDArray[np.intp],
        extra_row_models: NDArray[np.intp] | None = None,
    ) -> None:
        self._segments = segments
        self._extra_row_models = np.empty(0, np.intp) if extra_row_models is None else extra_row_models
        self.selected_rows = selected_rows
        self.row_count = len(selected_rows)
        self.model_count = self.row_count - len(self._extra_row_models)
        groups = [segment.columns for segment in segments]
        self.is_exact = sum(len(group.visual_descriptors) for group in groups) <= MAX_EXACT_ROWS
        self.visual_descriptors = ConcatenatedArray([group.visual_descriptors for group in groups], selected_rows)
        self.concept_descriptors = ConcatenatedArray([group.concept_descriptors for group in groups], selected_rows)
        self.top_concept_ids = ConcatenatedArray([group.top_concept_ids for group in groups], selected_rows)
        self.concept_probabilities = ConcatenatedArray([group.concept_probabilities for group in groups], selected_rows)
        self.outlines = ConcatenatedArray([group.outlines for group in groups], selected_rows)
        self.neighbors = Neighbors.concatenate(segment.neighbors for segment in segments)
        """The neighbors of every row of `segments`, selected or not."""

    def scan_similarities(self, queries: DescriptorPair) -> SimilarityPair:
        """Return the (queries, rows) similarities, which are approximate in a segment that has a PCA projection."""
        return SimilarityPair(
            self._scan_matrices(self._visual_matrices, queries.visual),
            self._scan_matrices(self._concept_matrices, queries.concept),
        )

    def compute_exact_similarities(self, query: DescriptorPair, rows: NDArray[np.intp]) -> SimilarityPair:
        """Return the (1, len(rows)) full-dimension similarities of a `query` that has one row."""

        def compare_column(column: ConcatenatedArray, vector: Vectors) -> Vectors:
            return np.concatenate([compute_cosines(block, vector) for block in read_blocks(column, rows)])[np.newaxis]

        return SimilarityPair(
            compare_column(self.visual_descriptors, query.visual[0]),
            compare_column(self.concept_descriptors, query.concept[0]),
        )

    def read_descriptors(self, rows: NDArray[np.intp]) -> DescriptorPair:
        return DescriptorPair(
            dequantize_vectors(self.visual_descriptors[rows]), dequantize_vectors(self.concept_descriptors[rows])
        )

    def reduce_to_models(self, row_scores: Vectors) -> Vectors:
        """Return (queries, models) scores from (queries, rows) ones. A model takes the maximum over its objects."""
        model_scores = np.copy(row_scores[:, : self.model_count])
        np.maximum.at(model_scores.T, self._extra_row_models, row_scores[:, self.model_count :].T)
        return model_scores

    def expand_to_rows(self, model_mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return the mask of the rows whose model is in `model_mask`."""
        return np.concatenate([model_mask, model_mask[self._extra_row_models]])

    @cached_property
    def concept_probability_matrix(self) -> csr_array:
        """(models, concepts) probabilities, from each model's own descriptor."""
        rows = np.arange(self.model_count)
        concept_count = len(load_concept_embeddings().vectors)
        return build_directed_graph(self.top_concept_ids[rows], self.concept_probabilities[rows], concept_count)

    def _scan_matrices(self, matrices: Sequence[_ScanMatrix], queries: Vectors) -> Vectors:
        return np.concatenate([matrix.compute_similarities(queries) for matrix in matrices])[self.selected_rows].T

    @cached_property
    def _visual_matrices(self) -> list[_ScanMatrix]:
        return [
            _ScanMatrix.from_column(columns.visual_descriptors, projection.visual_axes, projection.reduced_visual)
            for columns, _, projection in self._segments
        ]

    @cached_property
    def _concept_matrices(self) -> list[_ScanMatrix]:
        return [
            _ScanMatrix.from_column(columns.concept_descriptors, projection.concept_axes, projection.reduced_concept)
            for columns, _, projection in self._segments
        ]


def read_blocks(column: ConcatenatedArray, rows: NDArray[np.intp]) -> list[NDArray[Any]]:
    """Read the non-empty selection `rows` of `column`, split into blocks that fit in the CPU cache."""
    values = column[rows]
    return split_rows(values, max(_MAX_BLOCK_ELEMENTS // values[0].size, 1))


def _reduce_column(column: QuantizedVectors, component_count: int) -> tuple[Vectors, Vectors]:
    """Return the principal axes of a strided sample of `column`, and all of its rows projected onto them."""
    sample = column[:: len(column) // MAX_EXACT_ROWS]
    axes = compute_principal_axes(dequantize_vectors(sample), component_count)
    blocks = split_rows(column, _PROJECTION_BLOCK_SIZE)
    return axes, np.concatenate([dequantize_vectors(block) @ axes for block in blocks])
