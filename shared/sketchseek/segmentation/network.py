"""The part network: a small transformer over a sketch's points, which also pools features along lines.

One implementation serves two array libraries: PyTorch for training, and NumPy for inference.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sketchseek.core.vectors import Vectors, softmax
from sketchseek.segmentation.points import FEATURE_COUNT

type Array = Any
"""A NumPy array or a PyTorch tensor."""

HIDDEN_SIZE = 96
_HEAD_COUNT = 4
_HEAD_SIZE = HIDDEN_SIZE // _HEAD_COUNT
_BLOCK_COUNT = 3
_POOLING_RADIUS = 0.06  # Scale of the Gaussian pooling kernel, relative to the sketch's longer side.

# Array names in a part model file, which must not change. A block's layers are suffixed with the block's index.
_INPUT_LAYER = "in"
_OUTPUT_LAYER = "out"
_CLASS_EMBEDDINGS = "kinds"
_QUERY_KEY_LAYER = "ask"
_MLP_HIDDEN_LAYER = "up"
_MLP_OUTPUT_LAYER = "down"
_BIAS_SUFFIX = "+"


class Batch(NamedTuple):
    """The inputs for several sketches. The first three fields are stacked from `SampledPoints`."""

    positions: Array
    group_labels: Array
    point_features: Array
    patch_features: Array
    """(sketch_count, POINT_COUNT, patch_feature_count): the encoder's projected features at each point."""
    class_indices: Array
    """(sketch_count,)."""


def initialize_weights(
    class_count: int, output_count: int, patch_feature_count: int, rng: np.random.Generator
) -> dict[str, Vectors]:
    """Return random weights and zero biases, by stored array name."""
    shapes = {
        _INPUT_LAYER: (FEATURE_COUNT + patch_feature_count, HIDDEN_SIZE),
        _CLASS_EMBEDDINGS: (class_count, HIDDEN_SIZE),
        _OUTPUT_LAYER: (HIDDEN_SIZE, output_count),
    }
    for block in range(_BLOCK_COUNT):
        shapes[f"{_QUERY_KEY_LAYER}{block}"] = (HIDDEN_SIZE, 2 * HIDDEN_SIZE)
        shapes[f"{_MLP_HIDDEN_LAYER}{block}"] = (4 * HIDDEN_SIZE, 2 * HIDDEN_SIZE)
        shapes[f"{_MLP_OUTPUT_LAYER}{block}"] = (2 * HIDDEN_SIZE, HIDDEN_SIZE)
    weights = {name: rng.normal(0, shape[0] ** -0.5, shape) for name, shape in shapes.items()}
    biases = {name + _BIAS_SUFFIX: np.zeros(shape[1]) for name, shape in shapes.items() if name != _CLASS_EMBEDDINGS}
    return {name: values.astype(np.float32) for name, values in (weights | biases).items()}


def compute_logits(xp: Any, weights: Mapping[str, Array], batch: Batch) -> Array:
    """Return (sketch_count, POINT_COUNT, output_count) logits for the parts of all classes. `xp` is numpy or torch."""

    def apply_linear(inputs: Array, layer: str) -> Array:
        return inputs @ weights[layer] + weights[layer + _BIAS_SUFFIX]

    segment_pooling, component_pooling = _compute_pooling_weights(xp, batch)
    inputs = xp.concatenate([batch.point_features, batch.patch_features], -1)
    hidden = apply_linear(inputs, _INPUT_LAYER) + weights[_CLASS_EMBEDDINGS][batch.class_indices][:, None]
    for block in range(_BLOCK_COUNT):
        normalized = _apply_rms_norm(hidden)
        queries_and_keys = _split_heads(apply_linear(normalized, f"{_QUERY_KEY_LAYER}{block}"))
        queries = queries_and_keys[..., :_HEAD_SIZE]
        keys = queries_and_keys[..., _HEAD_SIZE:]
        attention = _apply_softmax(xp, queries * _HEAD_SIZE**-0.5 @ keys.swapaxes(-1, -2))
        attended = (attention @ _split_heads(normalized)).swapaxes(1, 2).reshape(normalized.shape)
        context = [normalized, segment_pooling @ normalized, component_pooling @ normalized, attended]
        activations = apply_linear(xp.concatenate(context, -1), f"{_MLP_HIDDEN_LAYER}{block}").clip(min=0)
        hidden = hidden + apply_linear(activations, f"{_MLP_OUTPUT_LAYER}{block}")
    return apply_linear(_apply_rms_norm(hidden), _OUTPUT_LAYER)


def _compute_pooling_weights(xp: Any, batch: Batch) -> tuple[Array, Array]:
    """Return two row-normalized (sketch_count, POINT_COUNT, POINT_COUNT) Gaussian kernels.

    The first is wide and limited to a point's own segment. The second is narrow, and favors its own component.
    """
    coordinates = (batch.positions[..., 0], batch.positions[..., 1])
    squared_distances = sum((values[:, :, None] - values[:, None]) ** 2 for values in coordinates)
    segment_labels = batch.group_labels[..., 0]
    component_labels = batch.group_labels[..., 1]
    is_same_segment = segment_labels[:, :, None] == segment_labels[:, None]
    is_same_component = component_labels[:, :, None] == component_labels[:, None]
    segment_affinities = is_same_segment * xp.exp(squared_distances / -((5 * _POOLING_RADIUS) ** 2))
    component_factors = is_same_component + xp.ones_like(squared_distances) / 4
    component_affinities = component_factors * xp.exp(squared_distances / -(_POOLING_RADIUS**2))
    return _normalize_rows(segment_affinities), _normalize_rows(component_affinities)


def _normalize_rows(affinities: Array) -> Array:
    return affinities / affinities.sum(-1)[..., None]


def _apply_rms_norm(values: Array) -> Array:
    return values * ((values * values).mean(-1)[..., None] + 1e-5) ** -0.5


def _split_heads(values: Array) -> Array:
    """Reshape (sketches, points, channels) to (sketches, heads, points, channels per head)."""
    return values.reshape(*values.shape[:2], _HEAD_COUNT, -1).swapaxes(1, 2)


def _apply_softmax(xp: Any, scores: Array) -> Array:
    return softmax(scores) if xp is np else xp.softmax(scores, -1)
