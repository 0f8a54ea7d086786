"""Lazy concatenation of arrays along the first axis."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class LazyRows(Protocol):
    """Rows that are read only when they are indexed."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: NDArray[np.intp]) -> NDArray[Any]: ...

    def release_pages(self) -> None: ...


type Column = NDArray[Any] | LazyRows


class ConcatenatedArray:
    """A read-only view of `np.concatenate(arrays)`, or of its rows `selected_rows`.

    Rows are copied only when they are indexed, so `arrays` may be mapped from files that are larger than memory.
    """

    def __init__(self, arrays: Iterable[Column], selected_rows: NDArray[np.intp] | None = None) -> None:
        self._selected_rows: NDArray[np.intp] | None = selected_rows
        self._arrays: list[Column] = []
        for array in arrays:
            if isinstance(array, ConcatenatedArray) and array._selected_rows is None:
                self._arrays.extend(array._arrays)
            else:
                self._arrays.append(array)
        self._offsets = np.cumsum([0, *map(len, self._arrays)])

    def __len__(self) -> int:
        return int(self._offsets[-1]) if self._selected_rows is None else len(self._selected_rows)

    def __getitem__(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        global_rows = rows if self._selected_rows is None else self._selected_rows[rows]
        array_indices = self._offsets.searchsorted(global_rows, "right") - 1
        distinct_indices = np.unique(array_indices).tolist() or [0]
        if len(distinct_indices) == 1:
            return np.asarray(self._read_rows(distinct_indices[0], global_rows))
        template = self._read_rows(0, global_rows[:0])
        result = np.empty((len(global_rows), *template.shape[1:]), template.dtype)
        for array_index in distinct_indices:
            row_mask = array_indices == array_index
            result[row_mask] = self._read_rows(array_index, global_rows[row_mask])
        return result

    def release_pages(self) -> None:
        """Return mapped pages to the page cache, so that the resident set does not grow with every row that is read."""
        for array in self._arrays:
            if not isinstance(array, np.ndarray):
                array.release_pages()

    def _read_rows(self, array_index: int, global_rows: NDArray[np.intp]) -> NDArray[Any]:
        return self._arrays[array_index][global_rows - self._offsets[array_index]]
