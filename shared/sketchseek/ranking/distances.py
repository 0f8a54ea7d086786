"""Nearest-neighbor search on Dask, one pair of blocks at a time, so that no all-pairs array is allocated.

Dask and Faiss are imported inside the functions: they are slow to import, and a hybrid search needs neither.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate, chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.blas import limit_blas_threads
from sketchseek.core.vectors import Vectors, dequantize_vectors

type Distances = NDArray[np.float32]
type QuantizedVectors = NDArray[np.int8]
type DistanceFunction[BlockT] = Callable[[BlockT, BlockT], Distances]
type ArrayLoader = Callable[[str], NDArray[Any]]

_BLOCK_SIZE = 2048
_VECTORS_PER_CELL = 256  # Of the inverted file.
_TRAINING_VECTORS_PER_CELL = 48
_PROBE_COUNT = 8  # Cells of the inverted file that are searched for each vector.
_CANDIDATES_PER_NEIGHBOR = 3
_REFINE_BLOCK_SIZE = 32

_dask_scheduler: ContextVar[Callable[..., Any] | None] = ContextVar("dask_scheduler", default=None)


class Neighbors(NamedTuple):
    """(nodes, k) nearest neighbors, nearest first. A node with fewer than k is padded with infinite distances."""

    indices: NDArray[np.int32]
    distances: NDArray[np.floating[Any]]

    @classmethod
    def concatenate(cls, blocks: Iterable[Neighbors]) -> Self:
        indices, distances = zip(*blocks, strict=True)
        return cls(np.concatenate(indices), np.concatenate(distances))

    @classmethod
    def from_stored_arrays(cls, load_array: ArrayLoader) -> Self:
        return cls(indices=load_array("nodes"), distances=load_array("distances"))

    def to_stored_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays by their names in the store format."""
        return {"nodes": self.indices, "distances": self.distances}


@contextmanager
def use_local_threads(worker_count: int) -> Iterator[None]:
    """Run Dask tasks on `worker_count` threads, with single-threaded BLAS to avoid oversubscription."""
    import dask

    with limit_blas_threads(), dask.config.set(num_workers=worker_count):
        yield


@contextmanager
def use_dask_scheduler(get: Callable[..., Any]) -> Iterator[None]:
    """Run this thread's exact neighbor searches on the Dask cluster whose `Client.get` is `get`."""
    token = _dask_scheduler.set(get)
    try:
        yield
    finally:
        _dask_scheduler.reset(token)


def find_nearest_neighbors(
    new: QuantizedVectors, earlier: Sequence[QuantizedVectors], neighbor_count: int
) -> Neighbors:
    """Find the neighbors of each `new` vector by cosine distance. Indices run through `earlier`, then `new`."""
    earlier_blocks = [block for vectors in earlier for block in split_rows(vectors, _BLOCK_SIZE)]
    new_blocks = split_rows(new, _BLOCK_SIZE)
    neighbors, _ = find_neighbors_by_distance(_compute_cosine_distances, new_blocks, earlier_blocks, neighbor_count)
    return neighbors


def find_approximate_neighbors(vectors: QuantizedVectors, reduced_vectors: Vectors, neighbor_count: int) -> Neighbors:
    """Find each vector's neighbors in linear time: Faiss proposes candidates, which are compared in full dimension.

    Faiss searches the PCA-reduced `reduced_vectors` with an inverted file, which, unlike a graph index, gives the same
    result on any number of threads.
    """
    import dask
    import faiss

    cell_count = len(reduced_vectors) // _VECTORS_PER_CELL
    index: Any = faiss.index_factory(reduced_vectors.shape[1], f"IVF{cell_count},Flat")
    index.cp.max_points_per_centroid = _TRAINING_VECTORS_PER_CELL
    index.nprobe = _PROBE_COUNT
    index.train(reduced_vectors)
    index.add(reduced_vectors)
    _, all_candidates = index.search(reduced_vectors, _CANDIDATES_PER_NEIGHBOR * neighbor_count)

    def refine_candidates(nodes: NDArray[np.intp]) -> Neighbors:
        candidates = all_candidates[nodes]
        distances = 1 - np.matvec(dequantize_vectors(vectors[candidates]), dequantize_vectors(vectors[nodes]))
        # Faiss pads a short result with -1.
        is_invalid = (candidates < 0) | (candidates == nodes[:, np.newaxis])
        columns, distances = select_nearest(np.where(is_invalid, np.inf, distances), neighbor_count)
        return Neighbors(np.take_along_axis(candidates, columns, axis=1).clip(0).astype(np.int32), distances)

    def refine_block(nodes: NDArray[np.intp]) -> list[Neighbors]:
        return [refine_candidates(subset) for subset in split_rows(nodes, _REFINE_BLOCK_SIZE)]

    blocks = np.array_split(np.arange(len(vectors)), len(vectors) // _BLOCK_SIZE + 1)
    tasks = [dask.delayed(refine_block)(block) for block in blocks]
    return Neighbors.concatenate(chain.from_iterable(dask.compute(*tasks, scheduler="threads")))


def find_neighbors_by_distance[BlockT: Sized](
    distance_function: DistanceFunction[BlockT], new: Sequence[BlockT], earlier: Sequence[BlockT], neighbor_count: int
) -> tuple[Neighbors, Distances]:
    """Return the neighbors of the nodes in the `new` blocks, and each node's distance to its farthest node.

    Both `earlier` and `new` are searched, and indices run through them in that order.
    """
    import dask

    blocks = [dask.delayed(block, traverse=False) for block in (*earlier, *new)]
    offsets = list(accumulate(map(len, (*earlier, *new)), initial=0))
    tasks = []
    for row in range(len(earlier), len(blocks)):
        block_results = [
            dask.delayed(_search_block)(
                distance_function, blocks[row], blocks[column], offsets[column], row == column, neighbor_count
            )
            for column in range(len(blocks))
        ]
        tasks.append(dask.delayed(_merge_block_results)(block_results, neighbor_count))
    neighbors, max_distances = zip(*dask.compute(*tasks, scheduler=_dask_scheduler.get()), strict=True)
    return Neighbors.concatenate(neighbors), np.concatenate(max_distances)


def compute_block_distances[BlockT](
    distance_function: DistanceFunction[BlockT], row_block: BlockT, column_blocks: Sequence[BlockT]
) -> Distances:
    """Return the distances from `row_block` to each of `column_blocks`, concatenated horizontally."""
    import dask

    rows = dask.delayed(row_block, traverse=False)
    tasks = [dask.delayed(distance_function)(rows, dask.delayed(block, traverse=False)) for block in column_blocks]
    return np.hstack(dask.compute(*tasks))


def select_nearest(distances: NDArray[np.floating[Any]], neighbor_count: int) -> Neighbors:
    """Return the `neighbor_count` smallest distances of each row. Short rows are padded with index 0 at infinity."""
    column_count = distances.shape[1]
    padded = np.pad(distances, ((0, 0), (0, max(neighbor_count - column_count, 0))), constant_values=np.inf)
    columns = np.argpartition(padded, neighbor_count - 1, axis=1)[:, :neighbor_count]
    order = np.take_along_axis(padded, columns, axis=1).argsort(axis=1)
    columns = np.take_along_axis(columns, order, axis=1)
    indices = np.where(columns < column_count, columns, 0).astype(np.int32)
    return Neighbors(indices, np.take_along_axis(padded, columns, axis=1))


def split_rows(array: Any, block_size: int) -> list[Any]:
    """Split a dense or sparse array into blocks of at most `block_size` rows."""
    return [array[start : start + block_size] for start in range(0, array.shape[0], block_size)]


def _compute_cosine_distances(rows: QuantizedVectors, columns: QuantizedVectors) -> Distances:
    return np.asarray(1 - dequantize_vectors(rows) @ dequantize_vectors(columns).T, np.float32)


def _search_block[BlockT](
    distance_function: DistanceFunction[BlockT],
    row_block: BlockT,
    column_block: BlockT,
    column_offset: int,
    is_diagonal: bool,
    neighbor_count: int,
) -> tuple[Neighbors, Distances]:
    distances = distance_function(row_block, column_block)
    max_distances = distances.max(axis=1)
    if is_diagonal:
        np.fill_diagonal(distances, np.inf)
    nearest = select_nearest(distances, neighbor_count)
    return Neighbors(nearest.indices + np.int32(column_offset), nearest.distances), max_distances


def _merge_block_results(
    block_results: Sequence[tuple[Neighbors, Distances]], neighbor_count: int
) -> tuple[Neighbors, Distances]:
    indices = np.hstack([neighbors.indices for neighbors, _ in block_results])
    distances = np.hstack([neighbors.distances for neighbors, _ in block_results])
    max_distances = np.stack([block_max_distances for _, block_max_distances in block_results]).max(axis=0)
    nearest = select_nearest(distances, neighbor_count)
    return Neighbors(np.take_along_axis(indices, nearest.indices, axis=1), nearest.distances), max_distances
