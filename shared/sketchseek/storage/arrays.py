"""Serialization of NumPy arrays as `.npy` and `.npz` bytes. Pickled data is never written or read."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type NamedArrays = Mapping[str, NDArray[Any]]


def encode_array(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def decode_array(data: bytes) -> NDArray[Any]:
    return np.asarray(np.load(io.BytesIO(data)))


def encode_arrays(arrays: NamedArrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def decode_arrays(data: bytes) -> NamedArrays:
    with np.load(io.BytesIO(data)) as arrays:
        return dict(arrays)
