"""Score the semantic tree: automatic synset assignment, retrieval from raw sketches, and the effect of file names.

python benchmarks/semantic.py DATA WORK
"""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
from galleries import (
    QUERY_DIRECTORIES,
    build_parser,
    compute_average_precisions,
    extract_query_features,
    index_gallery,
    prepare_gallery,
    print_heading,
    print_row,
)
from synsets import get_class_sense

from sketchseek import Library, Semantic
from sketchseek.core.method_configs import MethodConfig
from sketchseek.evaluation.datasets import Benchmark, ClassesByPath, read_classes
from sketchseek.evaluation.measures import compute_average_precision, compute_nearest_neighbor
from sketchseek.evaluation.protocols import EvaluationProtocol
from sketchseek.evaluation.runner import Evaluation, create_evaluation_runtime
from sketchseek.meshes.registry import get_mesh_extension
from sketchseek.search.searcher import Searcher
from sketchseek.semantics.synset_graph import compute_path_length
from sketchseek.semantics.wordnet import sense
from sketchseek.sketches.reader import is_sketch_file
from sketchseek_cli.terminal import show_progress_bars

# The query classes that are among the shipped part model's ten classes, or are hyponyms of them.
PART_MODEL_CLASSES = ["airplane", "bicycle", "chair", "dog", "floor lamp", "horse", "pig", "table", "vase"]
METHOD_CONFIGS: list[MethodConfig] = [
    "hybrid",
    Semantic(),
    Semantic(shortlist=0),
    Semantic(measure="hso", senses="lesk", shortlist=0),
]
UNINFORMATIVE_STEMS = [
    "part1",
    "Body",
    "untitled",
    "model final",
    "plate_1",
    "export",
    "Cube.001",
    "box",
    "base",
    "test print",
    "mesh",
]


def report_synset_accuracy(library: Library, model_classes: ClassesByPath) -> None:
    placements = [library.synset(path) for path in model_classes]
    class_names = list(model_classes.values())
    path_lengths = np.array(
        [
            compute_path_length(sense(placement.synset).synset_id, get_class_sense(class_name).synset_id)
            for placement, class_name in zip(placements, class_names, strict=True)
        ]
    )
    tuning_mask = np.isin(class_names, sorted(set(class_names))[::2])
    confident_mask = np.array([placement.confidence >= 0.5 for placement in placements])
    subsets = {
        "All": np.ones_like(tuning_mask),
        "Tuning": tuning_mask,
        "Held out": ~tuning_mask,
        "Confidence >= 0.5": confident_mask,
        "Below": ~confident_mask,
    }
    print_heading("Models", "Count", "Correct", "Within two links")
    for title, mask in subsets.items():
        print_row(title, mask.sum(), (path_lengths[mask] == 0).mean(), (path_lengths[mask] <= 2).mean())


def report_retrieval(data_directory: Path, model_classes: ClassesByPath) -> None:
    print_heading("Queries", "Method", "Known classes: NN", "mAP", "Others: NN", "mAP")
    for title, query_directory in QUERY_DIRECTORIES.items():
        with closing(create_evaluation_runtime()) as runtime, show_progress_bars() as progress:
            query_classes = read_classes(data_directory / query_directory, None, is_sketch_file)
            evaluation = Evaluation(Benchmark(model_classes, query_classes), METHOD_CONFIGS, runtime, progress)
            for config in METHOD_CONFIGS:
                (run,) = evaluation.run_method(config, EvaluationProtocol())
                known_mask = np.isin(run.query_classes, PART_MODEL_CLASSES)
                means = [
                    float(measure(run.relevant[mask]).mean())
                    for mask in (known_mask, ~known_mask)
                    for measure in (compute_nearest_neighbor, compute_average_precision)
                ]
                print_row(f"{title} ({known_mask.sum()} and {(~known_mask).sum()})", config, *means)


def report_file_name_effect(
    library: Library, data_directory: Path, work_directory: Path, model_classes: ClassesByPath
) -> None:
    """Rename the models, and search with the SHREC'13 subset. True names are PSB's own, finer, class names."""
    psb_classes = {
        path.name: class_name
        for split in ("train", "test")
        for path, class_name in read_classes(
            data_directory / "psb/models", data_directory / f"psb/{split}.cla", get_mesh_extension
        ).items()
    }
    rng = np.random.default_rng(0)
    true_stems = [psb_classes[path.name] for path in model_classes]
    stems_by_scheme = {
        "Numbers": [""] * len(true_stems),
        "True": true_stems,
        "Half of them true": [stem if rng.random() < 0.5 else "" for stem in true_stems],
        "Uninformative": rng.choice(UNINFORMATIVE_STEMS, len(true_stems)).tolist(),
        "Shuffled": rng.permutation(true_stems).tolist(),
    }
    searcher = Searcher(library.catalog, library.runtime)
    query_directory = data_directory / QUERY_DIRECTORIES["SHREC'13 subset"]
    features, query_classes = extract_query_features(searcher.get_index("hybrid").method, query_directory)
    tuning_mask = np.isin(query_classes, np.unique(query_classes)[::2])

    renamed_directory = work_directory / "named"
    print_heading("Names", "mAP", "Tuning", "Held out")
    for scheme, stems in stems_by_scheme.items():
        shutil.rmtree(renamed_directory, ignore_errors=True)
        renamed_directory.mkdir()
        renamed_classes = {}
        for (path, class_name), stem in zip(model_classes.items(), stems, strict=True):
            renamed_path = shutil.copyfile(path, renamed_directory / f"{stem}_{path.name[1:]}")
            renamed_classes[renamed_path] = class_name
        library.add(renamed_directory)
        scores = compute_average_precisions(searcher.get_index("hybrid"), features, query_classes, renamed_classes)
        print_row(scheme, float(scores.mean()), float(scores[tuning_mask].mean()), float(scores[~tuning_mask].mean()))
    library.forget(renamed_directory)


def main() -> None:
    arguments = build_parser(__doc__).parse_args()
    data_directory = arguments.data
    work_directory = arguments.work
    model_classes = prepare_gallery(data_directory, work_directory)
    report_synset_accuracy(index_gallery(data_directory, work_directory), model_classes)
    report_retrieval(data_directory, model_classes)

    # The copy keeps the artifacts and drops the catalog, so the renamed models are not embedded again.
    store_copy = work_directory / "named-index"
    ignore_catalog = shutil.ignore_patterns("manifests", "parts")
    shutil.copytree(work_directory / "index", store_copy, ignore=ignore_catalog, dirs_exist_ok=True)
    report_file_name_effect(Library(store_copy), data_directory, work_directory, model_classes)


if __name__ == "__main__":
    main()
