"""The embedding stage: from a model's rendered views to its `ModelFeatures`."""

import io
from contextlib import suppress

import numpy as np
from PIL import Image

from sketchseek.catalog.model_features import (
    ModelFeatures,
    ObjectViews,
    read_model_features,
    read_views,
    write_model_features,
)
from sketchseek.core.stage_configs import VIEW_CONFIG
from sketchseek.core.vectors import Vectors
from sketchseek.encoders.base import Encoder
from sketchseek.encoders.up_axis import ViewEmbedder, embed_coarse_views, estimate_up_axis, refine_embedding
from sketchseek.storage.store import Store


def embed_model(store: Store, content_hash: str, encoder: Encoder, is_coarse: bool = False) -> ModelFeatures:
    """Compute and store a model's features, unless the store has them. The full pass reuses the coarse embeddings.

    Raise `FileNotFoundError` if the model has not been rendered.
    """
    coarse_embeddings = None
    with suppress(FileNotFoundError):
        existing_features = read_model_features(store, content_hash)
        if is_coarse or not existing_features.is_coarse:
            return existing_features
        coarse_embeddings = existing_features.coarse_embeddings

    views = read_views(store, content_hash, is_coarse)
    embedders = [create_view_embedder(object_views, encoder) for object_views in views.object_views]
    if coarse_embeddings is None:
        coarse_embeddings = np.stack(list(map(embed_coarse_views, embedders)))
    if is_coarse:
        estimates = list(map(estimate_up_axis, coarse_embeddings))
    else:
        estimates = list(map(refine_embedding, embedders, coarse_embeddings, strict=True))

    _, axis_index = estimates[0]
    features = ModelFeatures(
        embeddings=np.stack([embedding for embedding, _ in estimates]),
        outlines=views.outlines,
        up_axis=VIEW_CONFIG.up_axes[axis_index],
        thumbnail=views.thumbnails[axis_index],
        fingerprint=views.fingerprint,
        coarse_embeddings=coarse_embeddings if is_coarse else None,
    )
    write_model_features(store, content_hash, features)
    return features


def create_view_embedder(object_views: ObjectViews, encoder: Encoder) -> ViewEmbedder:
    def embed_view(axis_index: int, camera_index: int) -> Vectors:
        return encoder.embed_image(np.asarray(Image.open(io.BytesIO(object_views[axis_index][camera_index]))))

    return embed_view
