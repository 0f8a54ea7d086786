"""Time `sketchseek index` on the 1,258 models against a baseline pipeline, and score its coarse pass.

    python benchmarks/indexing.py DATA WORK

The baseline is trimesh, eight pyrender views, and SigLIP in `transformers` at float32 and 224 px, on every core. It is
timed on a sample, after loading and a warm-up. sketchseek is timed end to end, as a command, with an empty cache.
The baseline requires PyTorch, which `make test SLOW=1` installs.
"""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from galleries import (
    QUERY_DIRECTORIES,
    build_parser,
    compute_average_precisions,
    extract_query_features,
    prepare_gallery,
    prepare_quarter_gallery,
    print_heading,
    print_row,
)

from sketchseek import Library
from sketchseek.core.stage_configs import CHECKPOINT_CONFIG
from sketchseek.indexing.local_executor import COARSE_PASS_THRESHOLD
from sketchseek.rendering.projection import make_orbit_camera
from sketchseek.search.search_index import SearchIndex
from sketchseek.search.searcher import Searcher

POLL_INTERVAL_SECONDS = 0.25


class IndexingMetrics(NamedTuple):
    searchable_seconds: float
    """The time until every model was searchable, or 0 if that was not observed."""
    wall_seconds: float
    peak_gigabytes: float
    """The peak of the resident memory, summed over the command's processes."""


def measure_baseline(model_paths: Sequence[Path]) -> float:
    """Return the baseline pipeline's seconds per model."""
    os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
    import pyrender  # Reads PYOPENGL_PLATFORM on import.
    import torch
    import transformers
    import trimesh

    vision_tower = transformers.SiglipVisionModel.from_pretrained(
        CHECKPOINT_CONFIG.repository, revision=CHECKPOINT_CONFIG.commit
    ).eval()
    renderer = pyrender.OffscreenRenderer(224, 224)

    def embed_model(path: Path) -> None:
        mesh = trimesh.load_mesh(path)
        mesh.apply_translation(-mesh.bounds.mean(axis=0)).apply_scale(2 / mesh.scale)
        scene = pyrender.Scene(ambient_light=[0.3] * 3)
        scene.add(pyrender.Mesh.from_trimesh(mesh, smooth=False))
        camera_node = scene.add(pyrender.PerspectiveCamera(np.pi / 4))
        scene.add(pyrender.DirectionalLight(intensity=3), parent_node=camera_node)
        views = []
        for azimuth in range(0, 360, 45):
            pose = np.eye(4)
            pose[:3, :3] = make_orbit_camera(azimuth, 20).T * [1, -1, -1]
            pose[:3, 3] = 2.6 * pose[:3, 2]
            scene.set_pose(camera_node, pose)
            color_image, _ = renderer.render(scene)
            views.append(color_image)
        with torch.inference_mode():
            vision_tower(torch.tensor(np.stack(views)).permute(0, 3, 1, 2) / 127.5 - 1)

    embed_model(model_paths[0])  # Warm-up.
    start_time = time.perf_counter()
    for path in model_paths:
        embed_model(path)
    return (time.perf_counter() - start_time) / len(model_paths)


def count_files(directory: Path) -> int:
    return len(list(directory.iterdir()))


def run_index(
    model_directory: Path, library_directory: Path, *flags: str, kill_after_seconds: float = math.inf
) -> tuple[SearchIndex[Any] | None, IndexingMetrics]:
    """Run `sketchseek index`, and return the first observed search index that has every model, and the metrics.

    The index is None if there are too few models for a coarse pass, or if the command ends before it is observed.
    """
    start_time = time.perf_counter()
    model_count = count_files(model_directory)
    command = [sys.executable, "-m", "sketchseek_cli", "index", model_directory, "--data", library_directory, *flags]
    process = psutil.Popen(command, stdout=sys.stderr)
    library = Library(library_directory)
    coarse_index = None
    searchable_seconds = 0.0
    peak_bytes = 0
    while time.perf_counter() - start_time < kill_after_seconds:
        with suppress(psutil.NoSuchProcess):
            processes = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
        if model_count > COARSE_PASS_THRESHOLD and coarse_index is None and library.status().models == model_count:
            searchable_seconds = time.perf_counter() - start_time
            coarse_index = Searcher(library.catalog, library.runtime).get_index("hybrid")
        with suppress(psutil.TimeoutExpired):
            if exit_code := process.wait(POLL_INTERVAL_SECONDS):
                raise subprocess.SubprocessError(f"sketchseek index {model_directory} exited with code {exit_code}")
            break
    else:
        process.kill()
        process.wait()
    return coarse_index, IndexingMetrics(searchable_seconds, time.perf_counter() - start_time, peak_bytes / 1e9)


def compute_mean_average_precision(
    index: SearchIndex[Any], classes_by_path: dict[Path, str], data_directory: Path
) -> float:
    """Return the mAP of the SHREC'13 subset in `index`."""
    queries, query_classes = extract_query_features(index.method, data_directory / QUERY_DIRECTORIES["SHREC'13 subset"])
    return float(compute_average_precisions(index, queries, query_classes, classes_by_path).mean())


def count_equal_results(first: Library, second: Library, sketch_paths: Sequence[Path]) -> int:
    """Return the number of sketches that get the same results from both libraries."""
    return sum(first.search(path) == second.search(path) for path in sketch_paths)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--sample", type=int, default=30, help="number of models to time the baseline on (default: 30)")
    parser.add_argument("--precision", default="auto", help="the encoder's precision, as for `sketchseek`")
    parser.add_argument("--quarter", action="store_true", help="index every fourth model, and do not compute the mAP")
    parser.add_argument("--kill", action="store_true", help="also kill a second run halfway, and resume it")
    arguments = parser.parse_args()
    classes_by_path = prepare_gallery(arguments.data, arguments.work)
    library_directory = arguments.work / f"timed-{arguments.precision}"
    if arguments.quarter:
        model_directory = prepare_quarter_gallery(arguments.data, arguments.work)
    else:
        model_directory = next(iter(classes_by_path)).parent

    sample_paths = np.random.default_rng(0).choice(np.array(list(classes_by_path)), arguments.sample, replace=False)
    with ProcessPoolExecutor(1) as pool:  # PyTorch's threads and memory are released when this process exits.
        baseline_seconds = count_files(model_directory) * pool.submit(measure_baseline, sample_paths.tolist()).result()
    print_heading("", "Seconds", "Speedup")
    print_row("Baseline pipeline", round(baseline_seconds), "")

    shutil.rmtree(library_directory, ignore_errors=True)
    with tempfile.TemporaryDirectory() as cache_directory:
        flags = ("--cache", cache_directory, "--precision", arguments.precision)
        coarse_index, (searchable_seconds, wall_seconds, peak_gigabytes) = run_index(
            model_directory, library_directory, *flags
        )
        assert coarse_index is not None, "the command ended before every model was observed to be searchable"
        print_row(
            "Every model is searchable", round(searchable_seconds), f"{baseline_seconds / searchable_seconds:.1f}"
        )
        print_row(
            "The full pass is complete",
            round(wall_seconds),
            f"{baseline_seconds / wall_seconds:.1f}, with a peak of {peak_gigabytes:.1f} GB",
        )
        _, rescan_metrics = run_index(model_directory, library_directory, *flags)
        print_row("Rescan without changes", f"{rescan_metrics.wall_seconds:.2f}", "")

        if not arguments.quarter:
            coarse_map = compute_mean_average_precision(coarse_index, classes_by_path, arguments.data)
            print(f"\nmAP after the coarse pass: {coarse_map:.3f}")

        if arguments.kill:
            resumed_directory = Path(cache_directory, "resumed")
            run_index(model_directory, resumed_directory, *flags, kill_after_seconds=wall_seconds / 2)
            _, resumed_metrics = run_index(model_directory, resumed_directory, *flags)
            sketch_paths = sorted(arguments.data.glob("shrec13/sketches/*/*"))[::26]
            equal_count = count_equal_results(Library(library_directory), Library(resumed_directory), sketch_paths)
            print(
                f"After a kill halfway, resuming took {resumed_metrics.wall_seconds:.0f} s, "
                f"and the top 10 is the same for {equal_count} of {len(sketch_paths)} sketches"
            )


if __name__ == "__main__":
    main()
