"""Stored `.npy` arrays, memory-mapped and verified as they are read."""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from sketchseek.storage.errors import CorruptObjectError
from sketchseek.storage.mapping import MappedObject
from sketchseek.storage.store import Store

_MAX_HEADER_BYTES = 1024


def map_array(store: Store, key: str) -> NDArray[Any]:
    """Return the array at `key`, verified in full."""
    array, _ = _decode_mapped_array(key, store.map_object(key, MappedObject.verify_value))
    return array


class MappedRows:
    """The array at `key`, of which only the rows that are indexed are read and verified."""

    def __init__(self, store: Store, key: str) -> None:
        self._store = store
        self._key = key
        self._map_object(_verify_header)

    def __len__(self) -> int:
        return len(self._state[1])

    def __getitem__(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        mapped, array, data_offset = self._state

        def verify_rows(mapped: MappedObject) -> None:
            if array.flags.c_contiguous:
                mapped.verify_ranges((data_offset + rows * array.strides[0]).tolist(), array.strides[0])
            else:
                mapped.verify_value()

        try:
            verify_rows(mapped)
        except CorruptObjectError:
            return self._map_object(verify_rows)[rows]  # The corruption may be confined to a cached file.
        return array[rows]

    def release_pages(self) -> None:
        self._state[0].release_pages()

    def _map_object(self, verify: Callable[[MappedObject], None]) -> NDArray[Any]:
        mapped = self._store.map_object(self._key, verify)
        array, data_offset = _decode_mapped_array(self._key, mapped)
        self._state = mapped, array, data_offset  # One attribute, because threads share this object.
        return array


def _verify_header(mapped: MappedObject) -> None:
    mapped.verify_ranges([0], min(_MAX_HEADER_BYTES, len(mapped.value)))


def _decode_mapped_array(key: str, mapped: MappedObject) -> tuple[NDArray[Any], int]:
    """Return a view of the array in `mapped`, and the offset of its first element."""
    _verify_header(mapped)
    header = io.BytesIO(mapped.value[:_MAX_HEADER_BYTES])
    try:
        npy_format.read_magic(header)
        shape, is_fortran_order, dtype = npy_format.read_array_header_1_0(header)
        elements = np.frombuffer(mapped.value, dtype, math.prod(shape), header.tell())
    except ValueError as error:
        raise CorruptObjectError(key, f"cannot be mapped ({error})") from error
    return elements.reshape(shape, order="F" if is_fortran_order else "C"), header.tell()
