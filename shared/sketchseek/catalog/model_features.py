"""The two artifacts of a model: its rendered views, and the features that the encoder computes from them.

Each also has a coarse variant, from the first indexing pass. Every `name=` argument belongs to the store format.
"""

from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sketchseek.catalog.artifacts import get_model_features_key, get_views_key
from sketchseek.shapes.fingerprint import Fingerprint
from sketchseek.storage.arrays import decode_array, encode_array
from sketchseek.storage.store import Store

type ObjectViews = list[list[bytes]]
"""PNG renderings of one object, indexed by the up axes and then by the cameras of `VIEW_CONFIG`."""

_MSGPACK_ENCODER = msgspec.msgpack.Encoder(enc_hook=encode_array)


class RenderedViews(msgspec.Struct, frozen=True):
    object_views: list[ObjectViews] = msgspec.field(name="subjects")
    """The views of each object in the file, with the primary object first."""
    thumbnails: list[bytes] = msgspec.field(name="thumbnails")
    """A WebP of the primary object for each up axis, because the up axis is estimated later, with the encoder."""
    outlines: np.ndarray = msgspec.field(name="outlines")
    """Outline descriptors, of shape (objects, views, dimensions). All zero in the coarse variant."""
    fingerprint: Fingerprint = msgspec.field(name="fingerprint")


class ModelFeatures(msgspec.Struct, frozen=True):
    embeddings: np.ndarray = msgspec.field(name="embeddings")
    """Of shape (objects, 768)."""
    outlines: np.ndarray = msgspec.field(name="outlines")
    up_axis: str = msgspec.field(name="up")
    thumbnail: bytes = msgspec.field(name="thumbnail")
    fingerprint: Fingerprint = msgspec.field(name="fingerprint")
    coarse_embeddings: np.ndarray | None = msgspec.field(default=None, name="glances")
    """In the coarse variant only: the per-view embeddings, of shape (objects, 2, 768), which the full pass reuses."""

    @property
    def is_coarse(self) -> bool:
        return self.coarse_embeddings is not None


def write_views(store: Store, content_hash: str, views: RenderedViews, is_coarse: bool) -> None:
    store.create_object(get_views_key(content_hash, is_coarse), _MSGPACK_ENCODER.encode(views))


def read_views(store: Store, content_hash: str, is_coarse: bool) -> RenderedViews:
    data = store.read_object(get_views_key(content_hash, is_coarse))
    return msgspec.msgpack.decode(data, type=RenderedViews, dec_hook=_decode_array_field)


def write_model_features(store: Store, content_hash: str, features: ModelFeatures) -> None:
    store.create_object(get_model_features_key(content_hash, features.is_coarse), _MSGPACK_ENCODER.encode(features))


def read_model_features(store: Store, content_hash: str, is_coarse: bool | None = None) -> ModelFeatures:
    """Return the requested variant, or raise `FileNotFoundError`. With `is_coarse=None`, prefer the full variant."""
    if is_coarse is None:
        with suppress(FileNotFoundError):
            return read_model_features(store, content_hash, is_coarse=False)
        is_coarse = True
    data = store.read_object(get_model_features_key(content_hash, is_coarse))
    return msgspec.msgpack.decode(data, type=ModelFeatures, dec_hook=_decode_array_field)


def _decode_array_field(_: type, data: bytes) -> NDArray[Any]:
    return decode_array(data)
