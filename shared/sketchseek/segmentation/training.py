"""Training of a part model. This is the only module that needs PyTorch."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.blas import limit_blas_threads
from sketchseek.core.errors import InputError, SetupError
from sketchseek.core.progress import ProgressCallback, ignore_progress
from sketchseek.core.stage_configs import SKETCH_CONFIG
from sketchseek.core.vectors import Vectors, fit_nuisance_directions, normalize_vectors, shrink_directions
from sketchseek.encoders.base import Encoder
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.encoders.query_images import render_sketch_image
from sketchseek.ranking.descriptors import compute_centered_descriptors
from sketchseek.segmentation.drawings import LabeledDrawing
from sketchseek.segmentation.model import (
    CONCEPT_PROTOTYPES_ARRAY,
    FORMAT_VERSION,
    PATCH_OFFSET_ARRAY,
    PATCH_PROJECTION_ARRAY,
    SKETCH_MEAN_ARRAY,
    STYLE_DIRECTIONS_ARRAY,
    VISUAL_PROTOTYPES_ARRAY,
    PartModel,
    PartModelHeader,
    interpolate_patch_features,
)
from sketchseek.segmentation.network import Batch, compute_logits, initialize_weights
from sketchseek.segmentation.points import POINT_COUNT, SampledPoints, sample_points

_PATCH_FEATURE_COUNT = 64  # Principal components of the encoder's patch features. 128 give no improvement.
_STYLE_DIRECTION_COUNT = 48
_ENCODING_CHUNK_SIZE = 128  # Drawings that are held in memory at once.
_BATCH_SIZE = 16
_LEARNING_RATE = 4e-3
_DROPOUT_RATE = 0.2  # Of the patch feature channels.


class _TrainingSample(NamedTuple):
    class_name: str
    has_strokes: bool
    embedding: Vectors
    points: SampledPoints
    patch_features: NDArray[np.float16]
    """(POINT_COUNT, 768). These account for most of the memory of a training run."""
    pixel_shares_by_part: dict[str, NDArray[np.float64]]
    """For each part, the (POINT_COUNT,) fractions of the sketch's pixels that have that part and map to each point."""


def train_part_model(
    drawings: Iterable[LabeledDrawing],
    drawing_count: int,
    encoder: Encoder,
    epoch_count: int = 6,
    progress: ProgressCallback = ignore_progress,
) -> PartModel:
    """Train a model on `drawings`. `drawing_count` is an estimate of their number, used only to report progress."""
    try:
        import torch
    except ModuleNotFoundError as error:
        raise SetupError("training needs PyTorch: install sketchseek's `train` extra") from error

    samples = []
    for sample in _encode_drawings(drawings, encoder):
        samples.append(sample)
        progress("Encoding", min(len(samples), drawing_count - 1), drawing_count)
    progress("Encoding", drawing_count, drawing_count)
    if not samples:
        raise InputError("the training set contains no drawings")

    header = _build_header(samples)
    class_indices = np.array([header.get_class_index(sample.class_name) for sample in samples])
    projection, offset = _fit_patch_projection(samples)
    inputs = Batch(
        positions=np.stack([sample.points.positions for sample in samples]),
        group_labels=np.stack([sample.points.group_labels for sample in samples]),
        point_features=np.stack([sample.points.features for sample in samples]),
        patch_features=np.stack([sample.patch_features.astype(np.float32) @ projection - offset for sample in samples]),
        class_indices=class_indices,
    )
    weights = _optimize_network(torch, Batch(*map(torch.from_numpy, inputs)), samples, header, epoch_count, progress)
    prototypes = _fit_class_prototypes(np.stack([sample.embedding for sample in samples]), class_indices)
    return PartModel(header, weights | {PATCH_PROJECTION_ARRAY: projection, PATCH_OFFSET_ARRAY: offset} | prototypes)


def _encode_drawings(drawings: Iterable[LabeledDrawing], encoder: Encoder) -> Iterator[_TrainingSample]:
    with limit_blas_threads(), ThreadPoolExecutor(encoder.stream_count) as pool:
        for chunk in batched(drawings, _ENCODING_CHUNK_SIZE, strict=False):
            yield from pool.map(partial(_encode_drawing, encoder=encoder), chunk)


def _encode_drawing(drawing: LabeledDrawing, encoder: Encoder) -> _TrainingSample:
    points = sample_points(drawing.sketch)
    encoder_output = encoder.encode_image(render_sketch_image(drawing.sketch))
    shares_by_part: dict[str, NDArray[np.float64]] = {}
    for part_index in np.unique(drawing.part_indices).tolist():
        pixel_counts = np.bincount(points.point_indices[drawing.part_indices == part_index], minlength=POINT_COUNT)
        part_name = drawing.part_names[part_index]  # Several indices can have the same name.
        shares_by_part[part_name] = shares_by_part.get(part_name, 0) + pixel_counts / len(drawing.part_indices)
    return _TrainingSample(
        class_name=drawing.class_name,
        has_strokes=bool(drawing.sketch.strokes),
        embedding=encoder_output.embedding,
        points=points,
        patch_features=interpolate_patch_features(encoder_output.patch_features, points).astype(np.float16),
        pixel_shares_by_part=shares_by_part,
    )


def _build_header(samples: Sequence[_TrainingSample]) -> PartModelHeader:
    class_parts = {(sample.class_name, part_name) for sample in samples for part_name in sample.pixel_shares_by_part}
    parts_by_class: dict[str, list[str]] = {}
    for class_name, part_name in sorted(class_parts):
        parts_by_class.setdefault(class_name, []).append(part_name)
    uses_strokes = all(sample.has_strokes for sample in samples)
    return PartModelHeader(FORMAT_VERSION, SKETCH_CONFIG.digest, parts_by_class, uses_strokes)


def _fit_patch_projection(samples: Sequence[_TrainingSample]) -> tuple[Vectors, Vectors]:
    """Fit a half-whitening PCA of the patch features, to be applied as ``features @ projection - offset``."""
    subset = samples[:: len(samples) // 2000 + 1]
    features = np.concatenate([sample.patch_features[::8] for sample in subset], dtype=np.float32)
    mean = features.mean(axis=0)
    deviation = features.std(axis=0) + 1e-4
    variances, axes = np.linalg.eigh(np.cov((features - mean) / deviation, rowvar=False))
    variances = np.maximum(variances[-_PATCH_FEATURE_COUNT:], 1e-2)
    whitened_axes = axes[:, -_PATCH_FEATURE_COUNT:] / (variances * variances.mean()) ** 0.25
    projection = (whitened_axes / deviation[:, np.newaxis]).astype(np.float16)  # The precision of the saved model.
    return projection.astype(np.float32), (mean @ projection).astype(np.float32)


def _fit_class_prototypes(embeddings: Vectors, class_indices: NDArray[np.intp]) -> dict[str, Vectors]:
    """Fit each class's mean descriptors, and the within-class style directions that `shrink_directions` attenuates."""
    sketch_mean = ENCODER_PROFILE.calibration.sketch_mean
    visual, concept = compute_centered_descriptors(embeddings, sketch_mean)

    def compute_class_means(rows: Vectors) -> Vectors:
        return np.stack([rows[class_indices == index].mean(axis=0) for index in range(class_indices.max() + 1)])

    residuals = visual - compute_class_means(visual)[class_indices]
    scatter = residuals.T @ residuals + 1e-9 * np.eye(visual.shape[1])
    style_directions = fit_nuisance_directions(scatter, _STYLE_DIRECTION_COUNT, tolerance=3, power=0.5)
    return {
        SKETCH_MEAN_ARRAY: sketch_mean,
        STYLE_DIRECTIONS_ARRAY: style_directions,
        VISUAL_PROTOTYPES_ARRAY: normalize_vectors(compute_class_means(shrink_directions(visual, style_directions))),
        CONCEPT_PROTOTYPES_ARRAY: normalize_vectors(compute_class_means(concept)),
    }


def _optimize_network(
    torch: Any,
    inputs: Batch,
    samples: Sequence[_TrainingSample],
    header: PartModelHeader,
    epoch_count: int,
    progress: ProgressCallback,
) -> dict[str, Vectors]:
    """Minimize the per-pixel cross-entropy over the parts of each drawing's own class, and return the weights."""
    rng = np.random.default_rng(0)
    output_count = sum(map(len, header.parts_by_class.values()))
    initial_weights = initialize_weights(len(header.parts_by_class), output_count, _PATCH_FEATURE_COUNT, rng)
    weights = {name: torch.tensor(values, requires_grad=True) for name, values in initial_weights.items()}
    batches_per_epoch = max(len(samples) // _BATCH_SIZE, 1)
    index_batches = [
        sample_indices
        for _ in range(epoch_count)
        for sample_indices in np.array_split(rng.permutation(len(samples)), batches_per_epoch)
    ]
    optimizer = torch.optim.AdamW(weights.values(), _LEARNING_RATE, weight_decay=0.05, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _LEARNING_RATE, total_steps=len(index_batches) + 20, pct_start=0.1
    )
    for step, sample_indices in enumerate(index_batches, 1):
        batch_size = len(sample_indices)
        targets, logit_mask = _build_targets([samples[index] for index in sample_indices], header, output_count)
        batch = Batch(*(column[sample_indices] for column in inputs))
        keep_mask = torch.from_numpy(rng.random((batch_size, 1, _PATCH_FEATURE_COUNT), np.float32) > _DROPOUT_RATE)
        batch = batch._replace(patch_features=batch.patch_features * keep_mask / (1 - _DROPOUT_RATE))
        logits = compute_logits(torch, weights, batch) + torch.from_numpy(logit_mask)
        loss = -(logits.log_softmax(-1) * torch.from_numpy(targets)).sum() / batch_size
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        optimizer.step()
        scheduler.step()
        progress("Training", step, len(index_batches))
    return {name: values.detach().numpy() for name, values in weights.items()}


def _build_targets(
    samples: Sequence[_TrainingSample], header: PartModelHeader, output_count: int
) -> tuple[Vectors, Vectors]:
    """Return (sample_count, POINT_COUNT, output_count) targets, and an additive mask of other classes' logits."""
    targets = np.zeros((len(samples), POINT_COUNT, output_count), np.float32)
    logit_mask = np.full((len(samples), 1, output_count), -1e4, np.float32)
    for row, sample in enumerate(samples):
        output_slice = header.get_output_slice(sample.class_name)
        part_names = header.parts_by_class[sample.class_name]
        logit_mask[row, :, output_slice] = 0
        for part_name, shares in sample.pixel_shares_by_part.items():
            targets[row, :, output_slice.start + part_names.index(part_name)] = shares
    return targets, logit_mask
