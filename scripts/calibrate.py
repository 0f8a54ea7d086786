"""Fit calibration.npz and upright.npz: the encoder's mean view and sketch, its pose and style directions, and the
classifiers of upright views and of tracings.

    python scripts/calibrate.py DATA

DATA is the benchmark data directory (see docs/benchmarks.md). corpus.py lists the subset that is used.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from corpus import iterate_labeled_sketches, iterate_meshes, sample_sketches
from tqdm import tqdm
from tracings import apply_elastic_distortion, render_tracing, sample_camera

from sketchseek import InputError
from sketchseek.core.settings import Settings
from sketchseek.core.stage_configs import VIEW_CONFIG, CameraConfig
from sketchseek.core.tables import get_table_path
from sketchseek.core.vectors import fit_nuisance_directions, normalize_vectors
from sketchseek.encoders.calibration import Calibration, UprightClassifier
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.encoders.query_images import render_sketch_image
from sketchseek.encoders.siglip import SiglipEncoder
from sketchseek.meshes.mesh import Mesh
from sketchseek.rendering.views import render_view, shade_view
from sketchseek.sketches.sketch import Sketch
from sketchseek.sketches.tracing import trace_pixels


def fit_linear_discriminant(positives: np.ndarray, negatives: np.ndarray, shrinkage: float) -> np.ndarray:
    """Return Fisher's linear discriminant. Covariance `shrinkage` makes it generalize to unseen classes."""
    covariance = (np.cov(positives.T) + np.cov(negatives.T)) / 2
    covariance += shrinkage * np.trace(covariance) / len(covariance) * np.eye(len(covariance))
    return np.linalg.solve(covariance, positives.mean(axis=0) - negatives.mean(axis=0))


def fit_tracing_direction(tracing_embeddings: np.ndarray, freehand_embeddings: np.ndarray) -> np.ndarray:
    """Return the discriminant, scaled so that the mean tracing scores 1 more than the mean freehand sketch."""
    direction = fit_linear_discriminant(tracing_embeddings, freehand_embeddings, 0.1)
    return direction / (direction @ (tracing_embeddings.mean(axis=0) - freehand_embeddings.mean(axis=0)))


def fit_style_directions(descriptors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the directions of within-class variation of sketches. The result contains no class mean."""
    classes = [descriptors[labels == label] for label in np.unique(labels)]
    scatter = sum(np.cov(members.T) * len(members) ** 0.5 for members in classes)
    return fit_nuisance_directions(scatter, count=192, tolerance=6, power=1)


def fit_upright_classifier(axis_embeddings: np.ndarray, camera_embeddings: np.ndarray) -> UprightClassifier:
    """`axis_embeddings` has shape (model_count, axis_count, 768), and its first up axis is the correct one.

    `camera_embeddings` has shape (camera_count, model_count, 768), and is of upright models.
    """
    upright = axis_embeddings[:, 0]
    misoriented = np.concatenate(axis_embeddings[:, 1:])
    weights = 2 * fit_linear_discriminant(upright, misoriented, 20)  # This much shrinkage halves the log odds.
    threshold = weights @ (upright.mean(axis=0) + misoriented.mean(axis=0)) / 2
    view_offsets = camera_embeddings.mean(axis=1) - camera_embeddings[0].mean(axis=0)
    return UprightClassifier(weights, threshold, view_offsets)


def fit_calibration(
    axis_embeddings: np.ndarray,
    freehand_embeddings: np.ndarray,
    labeled_embeddings: np.ndarray,
    labels: np.ndarray,
    tracing_embeddings: np.ndarray,
) -> Calibration:
    sketch_mean = freehand_embeddings.mean(axis=0)
    pose_residuals = np.concatenate(axis_embeddings - axis_embeddings.mean(axis=1, keepdims=True))
    return Calibration(
        view_mean=axis_embeddings[:, 0].mean(axis=0),
        pose_directions=fit_nuisance_directions(pose_residuals.T @ pose_residuals, count=192, tolerance=8, power=1),
        sketch_mean=sketch_mean,
        style_directions=fit_style_directions(normalize_vectors(labeled_embeddings - sketch_mean), labels),
        tracing_direction=fit_tracing_direction(tracing_embeddings, freehand_embeddings),
    )


def generate_tracings(meshes: Iterable[Mesh]) -> Iterator[Sketch]:
    rng = np.random.default_rng(0)
    for mesh in meshes:
        with suppress(InputError):
            line_image = apply_elastic_distortion(render_tracing(mesh, sample_camera(rng), rng), rng)
            yield trace_pixels(np.atleast_3d(~line_image))


def save_table(file_name: str, table: Calibration | UprightClassifier) -> None:
    arrays = {name: np.asarray(array, np.float32) for name, array in table.to_stored_arrays().items()}
    np.savez(get_table_path(file_name), allow_pickle=False, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data_directory = parser.parse_args().data
    settings = Settings.load()
    encoder = SiglipEncoder(settings, settings.worker_count)
    meshes = list(iterate_meshes(data_directory))

    def embed_images[T](render_image: Callable[[T], np.ndarray], sources: Iterable[T]) -> np.ndarray:
        with ThreadPoolExecutor(settings.worker_count) as pool:
            return np.stack(list(tqdm(pool.map(lambda source: encoder.embed_image(render_image(source)), sources))))

    def embed_views(selected_meshes: list[Mesh], up_axis: str, camera: CameraConfig) -> np.ndarray:
        return embed_images(lambda mesh: shade_view(render_view(mesh, up_axis, camera)), selected_meshes)

    labeled_sketches, labels = zip(*iterate_labeled_sketches(data_directory), strict=True)
    first_camera = VIEW_CONFIG.cameras[0]
    axis_embeddings = np.stack([embed_views(meshes, up_axis, first_camera) for up_axis in VIEW_CONFIG.up_axes], axis=1)
    camera_embeddings = np.stack([embed_views(meshes[::3], "y", camera) for camera in VIEW_CONFIG.cameras])
    calibration = fit_calibration(
        axis_embeddings,
        freehand_embeddings=embed_images(render_sketch_image, sample_sketches(data_directory)),
        labeled_embeddings=embed_images(render_sketch_image, labeled_sketches),
        labels=np.array(labels),
        tracing_embeddings=embed_images(render_sketch_image, generate_tracings(meshes)),
    )
    upright_classifier = fit_upright_classifier(axis_embeddings, camera_embeddings)
    save_table(ENCODER_PROFILE.calibration_file_name, calibration)
    save_table(ENCODER_PROFILE.upright_classifier_file_name, upright_classifier)


if __name__ == "__main__":
    main()
