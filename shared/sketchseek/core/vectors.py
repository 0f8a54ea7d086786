"""Operations on arrays of vectors. Each vector lies along the last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


def normalize_vectors(vectors: Vectors) -> Vectors:
    """Scale each vector to unit L2 norm. A zero vector stays zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(norms, 1e-12), np.float32)


def softmax(logits: Vectors) -> Vectors:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), np.float32)


def select_top_indices(scores: NDArray[np.floating[Any]], count: int) -> NDArray[np.intp]:
    """Return the indices of the `count` highest `scores`, in ascending order of index."""
    return np.sort(np.argpartition(scores, -count)[-count:]) if len(scores) > count else np.arange(len(scores))


def quantize_vectors(vectors: Vectors) -> NDArray[np.int8]:
    """Quantize each vector's direction to int8, discarding its norm. A cosine changes by about 0.001."""
    peaks = np.maximum(abs(vectors).max(axis=-1, keepdims=True), 1e-12)
    return np.asarray(np.rint(127 * vectors / peaks), np.int8)


def dequantize_vectors(quantized: NDArray[np.int8]) -> Vectors:
    """Return the unit vectors that `quantize_vectors` encoded."""
    vectors = np.array(quantized, np.float32)
    vectors /= np.sqrt(np.maximum(np.vecdot(vectors, vectors), 1))[..., np.newaxis]
    return vectors


def compute_cosines(quantized: NDArray[np.int8], vector: Vectors) -> Vectors:
    """Return `dequantize_vectors(quantized) @ vector`, with one division per row instead of one per element."""
    rows = quantized.astype(np.float32)
    return np.asarray(rows @ vector / np.sqrt(np.maximum(np.vecdot(rows, rows), 1)), np.float32)


def compute_principal_axes(vectors: Vectors, count: int) -> Vectors:
    """Return the first `count` uncentered principal axes of (rows, dimensions) `vectors`, as (dimensions, count)."""
    _, eigenvectors = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    return np.ascontiguousarray(eigenvectors[:, : -count - 1 : -1], np.float32)


def fit_nuisance_directions(scatter: NDArray[np.floating[Any]], count: int, tolerance: float, power: float) -> Vectors:
    """Return the `count` top eigenvectors of a within-class `scatter` matrix, as rows for `shrink_directions`.

    Each row's norm sets its shrinkage: a direction whose variance is `tolerance` times the mean shrinks by `2**power`.
    """
    variances, axes = np.linalg.eigh(scatter)
    retained_fractions = (1 + variances[-count:].clip(0) / (tolerance * variances.mean())) ** -power
    return np.asarray((axes[:, -count:] * np.sqrt(1 - retained_fractions)).T, np.float32)


def shrink_directions(vectors: Vectors, directions: Vectors) -> Vectors:
    """Scale the component of `vectors` along each orthogonal row of `directions` by 1 minus its squared norm."""
    return np.asarray(vectors - vectors @ directions.T @ directions, np.float32)
