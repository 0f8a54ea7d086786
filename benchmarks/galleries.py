"""Helpers that the benchmarks share: SHREC'13's 1,258 models, the two query sets, arguments and Markdown output."""

import argparse
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from sketchseek import Library
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.progress import ignore_progress
from sketchseek.core.settings import Settings
from sketchseek.evaluation.datasets import read_classes
from sketchseek.evaluation.measures import compute_average_precision
from sketchseek.meshes.registry import get_mesh_extension
from sketchseek.ranking.labels import Labels
from sketchseek.search.methods.base import FeatureBatch, SearchMethod, StoredSketch
from sketchseek.search.search_index import SearchIndex
from sketchseek.sketches.reader import is_sketch_file, read_sketches
from sketchseek.sketches.sketch import Sketch
from sketchseek.storage.store import LocalStore
from sketchseek_cli.terminal import show_progress_bars

QUERY_DIRECTORIES = {"SHREC'13 subset": "shrec13/sketches", "Quick, Draw!": "quickdraw/shrec13"}
ORIENTATIONS = ("as published", "any of 24")


def build_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=lambda path: Path(path).resolve(), help="the benchmark data directory")
    parser.add_argument("work", type=lambda path: Path(path).resolve(), help="a directory for copies and indexes")
    return parser


def prepare_gallery(data_directory: Path, work_directory: Path, orientation: str = "as published") -> dict[Path, str]:
    """Return the class of each model's copy in `work_directory`, writing the copies that do not exist."""
    originals = read_classes(data_directory / "psb/models", data_directory / "shrec13/models.cla", get_mesh_extension)
    directory = work_directory / orientation.replace(" ", "-")
    directory.mkdir(parents=True, exist_ok=True)
    rotations = np.random.default_rng(0).choice(Rotation.create_group("O").as_matrix().round(), len(originals))
    for path, rotation in zip(originals, rotations, strict=True):
        if (directory / path.name).exists():
            continue
        if orientation == "as published":
            shutil.copyfile(path, directory / path.name)
        else:
            mesh = trimesh.load_mesh(path, process=False)
            trimesh.Trimesh(mesh.vertices @ rotation, mesh.faces, process=False).export(directory / path.name)
    return {directory / path.name: class_name for path, class_name in originals.items()}


def prepare_quarter_gallery(data_directory: Path, work_directory: Path) -> Path:
    """Return a directory that contains every fourth model of the gallery."""
    directory = work_directory / "quarter"
    directory.mkdir(parents=True, exist_ok=True)
    for path in list(prepare_gallery(data_directory, work_directory))[::4]:
        shutil.copy(path, directory)
    return directory


def index_gallery(data_directory: Path, work_directory: Path) -> Library:
    """Return a library of the gallery, which persists between runs."""
    library = Library(work_directory / "index")
    model_directory = next(iter(prepare_gallery(data_directory, work_directory))).parent
    with show_progress_bars() as progress:
        library.add(model_directory, progress=progress)
    return library


def read_stored_sketches(path: Path) -> list[StoredSketch]:
    """Return the sketches of a file, each held as PNG. Raise `InputError` if one is invalid."""
    sketches = []
    for _, sketch in read_sketches(path):
        if not isinstance(sketch, Sketch):
            raise sketch
        sketches.append(StoredSketch(sketch.id, partial(bytes, sketch.to_png())))
    return sketches


def extract_query_features[FeaturesT: FeatureBatch](
    method: SearchMethod[FeaturesT], directory: Path
) -> tuple[FeaturesT, np.ndarray]:
    """Return the features and classes of the sketches in `directory`, using the feature cache of `sketchseek eval`."""
    sketches, class_names = [], []
    for path, class_name in read_classes(directory, None, is_sketch_file).items():
        for sketch in read_stored_sketches(path):
            sketches.append(sketch)
            class_names.append(class_name)
    settings = Settings.load()
    feature_cache = LocalStore(settings.cache / "queries" / settings.precision)
    return method.extract_sketch_features(sketches, feature_cache, ignore_progress), np.array(class_names)


def compute_average_precisions[FeaturesT: FeatureBatch](
    index: SearchIndex[FeaturesT], queries: FeaturesT, query_classes: np.ndarray, classes_by_path: dict[Path, str]
) -> np.ndarray:
    """Return each query's average precision in `index`, with its file names and without labels."""
    content_hashes = index.method.content_hashes
    ranker = index.method.build_ranker(None, Labels.create_empty(len(content_hashes)))
    scores = ranker.score(queries, np.full(len(query_classes), -1))
    columns, file_classes = list_file_classes(index.reader.snapshot, content_hashes, classes_by_path)
    ranked_classes = file_classes[np.argsort(-scores[:, columns], axis=1)]
    return compute_average_precision(ranked_classes == query_classes[:, np.newaxis])


def list_file_classes(
    snapshot: Snapshot, content_hashes: list[str], classes_by_path: dict[Path, str]
) -> tuple[list[int], np.ndarray]:
    """Return the index in `content_hashes` and the class of every file, so that identical files each count."""
    model_indices, class_names = [], []
    for model_index, content_hash in enumerate(content_hashes):
        for record in snapshot.records_by_hash[content_hash]:
            model_indices.append(model_index)
            class_names.append(classes_by_path[Path(record.path)])
    return model_indices, np.array(class_names)


def copy_library(library: Library, directory: Path) -> Library:
    shutil.rmtree(directory, ignore_errors=True)
    return Library(shutil.copytree(library.settings.data, directory))


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_heading(*cells: object) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")
