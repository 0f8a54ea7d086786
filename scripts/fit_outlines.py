"""Fit outlines.npz: the projection from orientation histograms to outline descriptors. Requires PyTorch.

    python scripts/fit_outlines.py DATA

Each model of the corpus is stretched and traced. Each tracing is paired with an outline view from up to 11 degrees
away, as an index might contain. The projection is trained with a contrastive loss to select a tracing's paired view
from about 1,000 views, one of which shows the same model with different proportions.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from corpus import iterate_meshes
from scipy.spatial.transform import Rotation
from torch.nn.functional import cross_entropy, normalize
from tqdm import tqdm, trange
from tracings import apply_elastic_distortion, render_tracing, sample_camera

from sketchseek.core.tables import get_table_path
from sketchseek.features.outlines import (
    GRID_SIZE,
    ORIENTATION_COUNT,
    ROTATION_COUNT,
    OutlineProjection,
    compute_orientation_histograms,
    normalize_frame,
)
from sketchseek.meshes.mesh import Mesh
from sketchseek.rendering.outlines import render_outline_view

DESCRIPTOR_SIZE = 96  # With 64, the fraction of tracings that rank their own model first is lower by 0.02.
CAMERA_COUNT = 12  # Per model.
STRETCH_COUNT = 2  # Per camera.
DISTORTION_COUNT = 3  # Per stretch.
STEP_COUNT = 1500
BATCH_SIZE = 512
TEMPERATURE = 0.06


def generate_pair(mesh: Mesh, camera: np.ndarray, tracing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the histograms of a distorted `tracing` and of an outline view from near `camera`.

    Half of the pairs are upright, as those of a Y-up model are. The two in-plane rotations differ by up to half a step.
    """
    bearing = rng.uniform(0, 2 * np.pi)
    offset_angle = np.radians(11) * rng.random() ** 0.5
    offset = Rotation.from_rotvec([offset_angle * np.cos(bearing), offset_angle * np.sin(bearing), 0])
    nearby_camera = offset.as_matrix() @ camera
    rotation_degrees = rng.uniform(0, 360)
    if rng.random() >= 0.5:
        rotation_degrees = 0.0
    rotation_error = rng.uniform(-180, 180) / ROTATION_COUNT
    tracing_images = normalize_frame(apply_elastic_distortion(tracing, rng), [rotation_degrees + rotation_error])
    view_images = normalize_frame(render_outline_view(mesh, nearby_camera), [rotation_degrees])
    return compute_orientation_histograms(tracing_images + view_images)


def generate_training_pairs(data_directory: Path) -> np.ndarray:
    """Return an array of shape (model_count * CAMERA_COUNT, STRETCH_COUNT, DISTORTION_COUNT, 2, bin_count)."""
    rng = np.random.default_rng(0)
    pairs = []
    for source_mesh in tqdm(iterate_meshes(data_directory)):
        for camera in [sample_camera(rng) for _ in range(CAMERA_COUNT)]:
            for _ in range(STRETCH_COUNT):
                mesh = Mesh.from_arrays(source_mesh.vertices * np.exp(rng.normal(0, 0.22, 3)), source_mesh.faces)
                tracing = render_tracing(mesh, camera, rng)
                tracing = cv2.resize(tracing, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA)
                pairs += [generate_pair(mesh, camera, tracing, rng) for _ in range(DISTORTION_COUNT)]
    return np.reshape(pairs, (-1, STRETCH_COUNT, DISTORTION_COUNT, *pairs[0].shape))


def compute_symmetry_permutations() -> list[np.ndarray]:
    """Return the eight permutations of a histogram's bins under right-angle rotations and reflections of its image."""
    bins = np.arange(ORIENTATION_COUNT * GRID_SIZE**2).reshape(ORIENTATION_COUNT, GRID_SIZE, GRID_SIZE)
    rotated = [
        np.roll(np.rot90(bins, quarter_count, (1, 2)), ORIENTATION_COUNT // 2 * quarter_count, axis=0)
        for quarter_count in range(4)
    ]
    mirrored = [grid[-np.arange(ORIENTATION_COUNT), :, ::-1] for grid in rotated]
    return [grid.ravel() for grid in (*rotated, *mirrored)]


def fit_projection(pairs: np.ndarray) -> OutlineProjection:
    rng = np.random.default_rng(0)
    permutations = compute_symmetry_permutations()
    mean = pairs[..., 1, :].mean(axis=(0, 1, 2), dtype=np.float64)[permutations].mean(axis=0).astype(np.float32)
    axes = torch.tensor(rng.normal(0, 0.024, (len(mean), DESCRIPTOR_SIZE)), dtype=torch.float32, requires_grad=True)
    optimizer = torch.optim.AdamW([axes], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=STEP_COUNT, pct_start=0.1)
    for step in trange(STEP_COUNT):
        camera_indices = rng.choice(len(pairs), BATCH_SIZE, replace=False)
        distortion_indices = rng.integers(DISTORTION_COUNT, size=BATCH_SIZE)
        batch = pairs[camera_indices, :, distortion_indices].reshape(-1, 2, len(mean))
        centered = torch.tensor(batch[..., permutations[step % len(permutations)]] - mean)
        tracings, views = normalize(centered @ axes, dim=-1).unbind(1)
        optimizer.zero_grad()
        cross_entropy(tracings @ views.T / TEMPERATURE, torch.arange(len(views))).backward()
        optimizer.step()
        schedule.step()
    return OutlineProjection(mean, axes.detach().numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    projection = fit_projection(generate_training_pairs(parser.parse_args().data))
    np.savez(get_table_path("outlines.npz"), allow_pickle=False, **projection.to_stored_arrays())


if __name__ == "__main__":
    main()
