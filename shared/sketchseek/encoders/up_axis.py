"""Estimation of a model's up axis, with as few encoder passes as possible."""

from collections.abc import Callable

import numpy as np

from sketchseek.core.stage_configs import UP_AXIS_CONFIG, VIEW_CONFIG
from sketchseek.core.vectors import Vectors, normalize_vectors, softmax
from sketchseek.encoders.profile import ENCODER_PROFILE

# Embeds one view of a model, given indices into `VIEW_CONFIG.up_axes` and `VIEW_CONFIG.cameras`.
type ViewEmbedder = Callable[[int, int], Vectors]


def embed_coarse_views(embed_view: ViewEmbedder) -> Vectors:
    """Embed the first camera's view for each default up axis."""
    return np.stack([embed_view(axis_index, 0) for axis_index in range(VIEW_CONFIG.default_axis_count)])


def estimate_up_axis(axis_embeddings: Vectors) -> tuple[Vectors, int]:
    """Return the probability-weighted mean of `axis_embeddings`, and the index of the most probable up axis.

    Row i of `axis_embeddings` is the first camera's view with `VIEW_CONFIG.up_axes[i]` pointing up.
    """
    logits = ENCODER_PROFILE.upright_classifier.compute_logits(axis_embeddings)
    logits[: VIEW_CONFIG.default_axis_count] += UP_AXIS_CONFIG.default_axis_bonus
    probabilities = softmax(logits)
    return normalize_vectors(probabilities @ axis_embeddings), int(probabilities.argmax())


def refine_embedding(embed_view: ViewEmbedder, coarse_embeddings: Vectors) -> tuple[Vectors, int]:
    """Return a model's mean embedding over all cameras, and the index of its up axis.

    The non-default axes are embedded only if no row of `coarse_embeddings` reaches `UP_AXIS_CONFIG.early_exit_logit`.
    The other cameras are embedded only for the most probable axis.
    """
    classifier = ENCODER_PROFILE.upright_classifier
    axis_embeddings = list(coarse_embeddings)
    if classifier.compute_logits(coarse_embeddings).max() < UP_AXIS_CONFIG.early_exit_logit:
        for axis_index in range(len(coarse_embeddings), len(VIEW_CONFIG.up_axes)):
            axis_embeddings.append(embed_view(axis_index, 0))
    first_embedding, up_axis_index = estimate_up_axis(np.stack(axis_embeddings))
    other_embeddings = [
        embed_view(up_axis_index, camera_index) - classifier.view_offsets[camera_index]
        for camera_index in range(1, len(VIEW_CONFIG.cameras))
    ]
    return np.mean([first_embedding, *other_embeddings], axis=0), up_axis_index
