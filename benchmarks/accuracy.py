"""Measure the retrieval accuracy of the default method, without labels.

    python benchmarks/accuracy.py DATA WORK [--only PART]

real_sketches   the gallery as published and randomly rotated, a second model collection, and unfinished doodles
own_models      synthetic tracings of the gallery's models
nothing_close   the rate of the "no close match" warning, with the query's class removed and present
"""

import json
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from galleries import (
    ORIENTATIONS,
    QUERY_DIRECTORIES,
    build_parser,
    copy_library,
    extract_query_features,
    index_gallery,
    prepare_gallery,
    print_heading,
    print_row,
)

from sketchseek import Filter
from sketchseek.catalog.sync import set_hidden
from sketchseek.evaluation.datasets import Benchmark, ClassesByPath, read_classes
from sketchseek.evaluation.measures import MEASURES
from sketchseek.evaluation.protocols import EvaluationProtocol
from sketchseek.evaluation.report import EvaluationRun, summarize_run
from sketchseek.evaluation.runner import Evaluation, create_evaluation_runtime
from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.reader import read_mesh
from sketchseek.meshes.registry import get_mesh_extension
from sketchseek.rendering.buffers import render_buffers
from sketchseek.rendering.contours import draw_suggestive_contours
from sketchseek.rendering.projection import make_orbit_camera, project_mesh
from sketchseek.search.methods.base import FeatureBatch
from sketchseek.search.searcher import Searcher
from sketchseek.sketches.reader import is_sketch_file
from sketchseek_cli.terminal import show_progress_bars

CC0_CLASS_NAMES = {
    "car_sedan": "car",
    "floor_lamp": "lamp",
    "tablelamp": "lamp",
    "standing_bird": "bird",
    "wine-bottle": "bottle",
}
"""The query classes that have another name in `cc0/by-class`."""
TRACING_STYLES = ("silhouette and jumps", "with folds", "suggestive contours")
TRACING_SIZE = 320


def evaluate_hybrid(models: ClassesByPath, queries: ClassesByPath) -> EvaluationRun:
    with closing(create_evaluation_runtime()) as runtime, show_progress_bars() as progress:
        evaluation = Evaluation(Benchmark(models, queries), ["hybrid"], runtime, progress)
        return evaluation.run_method("hybrid", EvaluationProtocol())[0]


def print_scores(query_set_name: str, gallery_name: str, run: EvaluationRun) -> None:
    overall, tuning, held_out = summarize_run(run).overall.values()
    interval = "{:.3f} to {:.3f}".format(*overall.intervals["mAP"])
    split_means = tuning.means["mAP"], held_out.means["mAP"], held_out.means["NN"]
    print_row(
        f"{query_set_name} ({overall.query_count:,})", gallery_name, *overall.means.values(), interval, *split_means
    )


def measure_real_sketches(data_directory: Path, work_directory: Path) -> None:
    print_heading("Queries", "Models", *MEASURES, "95% interval", "mAP, tuning", "mAP, held out", "NN, held out")
    for name, directory in QUERY_DIRECTORIES.items():
        queries = read_classes(data_directory / directory, None, is_sketch_file)
        for orientation in ORIENTATIONS:
            models = prepare_gallery(data_directory, work_directory, orientation)
            print_scores(name, orientation, evaluate_hybrid(models, queries))
        cc0_models = read_classes(data_directory / "cc0/by-class", None, get_mesh_extension)
        cc0_queries = {path: CC0_CLASS_NAMES.get(class_name, class_name) for path, class_name in queries.items()}
        print_scores(name, "`cc0/by-class`", evaluate_hybrid(cc0_models, cc0_queries))
    doodles = read_classes(data_directory / QUERY_DIRECTORIES["Quick, Draw!"], None, is_sketch_file)
    half_doodles = write_half_doodles(doodles, work_directory / "halves")
    run = evaluate_hybrid(prepare_gallery(data_directory, work_directory), half_doodles)
    print_scores("The first half of those strokes", "as published", run)


def write_half_doodles(doodles: ClassesByPath, output_directory: Path) -> ClassesByPath:
    """Copy Quick, Draw! files, keeping the first half of each drawing's strokes."""
    half_doodles = {}
    for path, class_name in doodles.items():
        drawings = (json.loads(line)["drawing"] for line in path.read_text().splitlines())
        output_path = output_directory / class_name / path.name
        output_path.parent.mkdir(parents=True, exist_ok=True)
        output_path.write_text("".join(json.dumps(strokes[: (len(strokes) + 1) // 2]) + "\n" for strokes in drawings))
        half_doodles[output_path] = class_name
    return half_doodles


def synthesize_tracing(mesh: Mesh, style: str, rng: np.random.Generator) -> np.ndarray:
    """Draw `mesh` from a random azimuth and a low elevation, with a warp of 1.2% of the width and a jitter of 0.5%."""
    camera = make_orbit_camera(rng.uniform(0, 360), rng.uniform(5, 35))
    buffers = render_buffers(mesh, project_mesh(mesh, camera, TRACING_SIZE, 0.8))
    foreground = np.isfinite(buffers.depth)
    lines = cv2.dilate(foreground.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool) & ~foreground
    if style == "suggestive contours":
        lines |= foreground & (draw_suggestive_contours(buffers) == 0)
    else:
        lines |= cv2.Laplacian(np.minimum(buffers.depth, 1000), cv2.CV_32F) > 8
    if style == "with folds":
        for axis in (0, 1):
            lines |= foreground & ((buffers.normals * np.roll(buffers.normals, 1, axis)).sum(axis=-1) < 0.6)
    warp = np.indices(lines.shape, np.float32)[::-1].transpose(1, 2, 0).copy()
    for knot_count, deviation in ((4, 0.012), (12, 0.005)):
        noise = rng.normal(0, deviation * TRACING_SIZE, (knot_count, knot_count, 2)).astype(np.float32)
        warp += cv2.resize(noise, lines.shape, interpolation=cv2.INTER_CUBIC)
    return ~cv2.remap(cv2.dilate(lines * np.uint8(255), np.ones((2, 2), np.uint8)), warp, None, cv2.INTER_LINEAR)


def measure_tracings(data_directory: Path, work_directory: Path) -> None:
    model_paths = list(prepare_gallery(data_directory, work_directory))
    rng = np.random.default_rng(1)
    queries = {}
    for index, path in enumerate(model_paths):
        style = TRACING_STYLES[index % len(TRACING_STYLES)]
        tracing_path = work_directory / "traced" / style / f"{path.stem}.png"
        tracing_path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tracing_path), synthesize_tracing(read_mesh(path), style, rng))
        queries[tracing_path] = path.stem
    run = evaluate_hybrid({path: path.stem for path in model_paths}, queries)
    styles = np.array([Path(name).parent.name for name in run.query_names])
    masks = {"All": np.ones(len(styles), bool), **{style: styles == style for style in TRACING_STYLES}}
    print_heading("Tracings", "Count", "Own model first", "In the first ten")
    for name, mask in masks.items():
        print_row(name, mask.sum(), run.relevant[mask, 0].mean(), run.relevant[mask, :10].any(axis=1).mean())


def measure_no_match_warnings(data_directory: Path, work_directory: Path) -> None:
    classes_by_path = prepare_gallery(data_directory, work_directory)
    library = copy_library(index_gallery(data_directory, work_directory), work_directory / "hiding")
    searcher = Searcher(library.catalog, library.runtime)

    def detect_warnings(features: FeatureBatch, query_indices: np.ndarray) -> list[bool]:
        index = searcher.get_index("hybrid")
        queries = (features.select_rows(np.array([query_index])) for query_index in query_indices)
        return [not index.rank_query(query, Filter(), 0, 1).close for query in queries]

    print_heading("Queries", "Classes", "Shown, with the class taken out", "Shown, with the class there")
    for name, directory in QUERY_DIRECTORIES.items():
        method = searcher.get_index("hybrid").method
        features, query_classes = extract_query_features(method, data_directory / directory)
        false_warnings = np.array(detect_warnings(features, np.arange(len(query_classes))))
        true_warnings = np.zeros(len(query_classes), bool)
        for class_name in np.unique(query_classes):
            locations = {bytes(path) for path in classes_by_path if classes_by_path[path] == class_name}
            assert locations
            query_indices = np.flatnonzero(query_classes == class_name)
            set_hidden(library.catalog, locations, True)
            true_warnings[query_indices] = detect_warnings(features, query_indices)
            set_hidden(library.catalog, locations, False)
        tuning_mask = np.isin(query_classes, np.unique(query_classes)[::2])
        for split, mask in {"all": np.ones_like(tuning_mask), "tuning": tuning_mask, "held out": ~tuning_mask}.items():
            print_row(name, split, true_warnings[mask].mean(), false_warnings[mask].mean())


PARTS = {
    "real_sketches": measure_real_sketches,
    "own_models": measure_tracings,
    "nothing_close": measure_no_match_warnings,
}


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--only", choices=PARTS)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else PARTS:
        PARTS[name](arguments.data, arguments.work)


if __name__ == "__main__":
    main()
