"""The geometric test of whether one model is plausibly an edit of another. It needs no encoder.

The thresholds were chosen on the generated and CC0 models of `benchmarks/edits.py`. Looser ones follow larger edits,
and more often mistake another model of the same class for one.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchseek.catalog.model_features import RenderedViews, read_views
from sketchseek.storage.store import Store


class _Thresholds(NamedTuple):
    """Meeting either one is enough."""

    min_outline_similarity: float
    """Outlines tolerate local changes, but not rotation."""
    max_invariant_distance: float
    """Invariants tolerate rotation, but only small changes."""


_STRICT_THRESHOLDS = _Thresholds(0.94, 0.8)
# Most edits leave two sides of the bounding box exactly as they were, and unrelated models rarely share two.
_SAME_SIZE_THRESHOLDS = _Thresholds(0.9, 2.0)
_EXTENT_TOLERANCE = 1e-4  # Relative.
_INVARIANT_UNITS = np.array([0.015, 0.015, 0.015, 0.05, 0.03, 0.03])


def compare_rendered_models(store: Store, old_hash: str, new_hash: str) -> bool | None:
    """Return `is_plausible_edit` for two content hashes, or None if either has not been rendered."""
    old_views, new_views = _find_views(store, old_hash), _find_views(store, new_hash)
    return is_plausible_edit(old_views, new_views) if old_views and new_views else None


def is_plausible_edit(old_views: RenderedViews, new_views: RenderedViews) -> bool:
    old, new = old_views.fingerprint, new_views.fingerprint
    is_equal = np.isclose(np.c_[list(old.extents)], new.extents, rtol=_EXTENT_TOLERANCE, atol=0)
    shared_extent_count = min(is_equal.any(axis=0).sum(), is_equal.any(axis=1).sum())
    thresholds = _SAME_SIZE_THRESHOLDS if shared_extent_count >= 2 else _STRICT_THRESHOLDS
    invariant_distance = np.abs(np.subtract(old.invariants, new.invariants) / _INVARIANT_UNITS).max()
    return bool(
        invariant_distance <= thresholds.max_invariant_distance
        or _compute_outline_similarity(old_views.outlines, new_views.outlines) >= thresholds.min_outline_similarity
    )


def _compute_outline_similarity(old_outlines: NDArray[np.int8], new_outlines: NDArray[np.int8]) -> float:
    """Return the mean cosine of the most similar quarter of the views, because few edits show from every side.

    Each file's primary object is compared with all objects of the other. Coarse views have no outlines, and give 0.
    """
    old, new = (
        outlines / np.linalg.norm(outlines, axis=-1, keepdims=True).clip(1) for outlines in (old_outlines, new_outlines)
    )
    cosines = np.sort(np.einsum("ivd,jvd->ijv", old, new))
    similarities = cosines[..., -old.shape[1] // 4 :].mean(axis=-1)
    return float(max(similarities[0].max(), similarities[:, 0].max()))


def _find_views(store: Store, content_hash: str) -> RenderedViews | None:
    for is_coarse in (False, True) if content_hash else ():
        with suppress(FileNotFoundError):
            return read_views(store, content_hash, is_coarse)
    return None
