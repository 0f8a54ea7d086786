"""Score word sense disambiguation, and the ranking of classes from ground-truth part lists.

    python benchmarks/senses.py REFERENCE DATA

The directory REFERENCE contains ``thesis-figures.json``, with the senses of Li's Figures 4.4 and 4.5. Tied classes
share their credit equally.
"""

import argparse
import json
from collections import Counter
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from synsets import get_class_sense

from sketchseek.core.method_configs import Semantic
from sketchseek.core.results import Part
from sketchseek.evaluation.measures import MEASURES
from sketchseek.segmentation.components import list_parts
from sketchseek.segmentation.drawings import read_spg
from sketchseek.semantics.fusion import compute_evidence
from sketchseek.semantics.wordnet import Sense, sense

THESIS_CONFIG = Semantic(measure="hso", senses="lesk", weights="equal")
THESIS_CLASS_SIZES = np.array([70, 38, 28, 70, 20, 20, 20, 19, 61, 61])  # Models per class in the thesis's gallery.


def build_parts(names: list[str]) -> list[Part]:
    return [Part(name, count, count / len(names)) for name, count in Counter(names).items()]


def strip_sense_numbers(names: list[str]) -> list[str]:
    return [name.partition("#")[0] for name in names]


def compute_class_scores(parts: list[Part], class_senses: list[Sense], config: Semantic) -> NDArray[np.float64]:
    evidence_by_class = compute_evidence(parts, class_senses, config)
    return np.array([sum(item.added for item in evidence) for evidence in evidence_by_class]).round(9)


def compute_top_credit(scores: NDArray[np.float64], true_index: int) -> float:
    """Return 1 / (number of best classes) if the class at `true_index` is among them, else 0."""
    is_best = scores == scores.max()
    return float(is_best[true_index] / is_best.sum())


def format_split_means(values_by_class: list[list[float]], class_names: list[str]) -> str:
    """Format the means over all classes, over the tuning classes, and over the held-out classes."""
    order = np.argsort(class_names).tolist()
    splits = (order, order[::2], order[1::2])
    means = (np.mean([value for index in split for value in values_by_class[index]]) for split in splits)
    return " | ".join(f"{mean:.3f}" for mean in means)


def report_sense_agreement(figures: dict[str, Any]) -> None:
    class_senses = [sense(name) for name in figures["classes"]]
    true_lists = list(figures["fig4_4"].values())

    def disambiguate_parts(names: list[str], config: Semantic) -> list[str]:
        parts = build_parts(strip_sense_numbers(names))
        best_class = compute_class_scores(parts, class_senses, config).argmax()
        evidence = compute_evidence(parts, class_senses, config)[best_class]
        return [item.sense for item, part in zip(evidence, parts, strict=True) for _ in range(part.components)]

    predictions = {
        "Figure 4.5": list(figures["fig4_5"].values()),
        "Lesk, here": [disambiguate_parts(names, THESIS_CONFIG) for names in true_lists],
        "Joint, under the class that ranks first": [disambiguate_parts(names, Semantic()) for names in true_lists],
    }
    print("| Senses | Agree with Figure 4.4 | Tuning | Held out |\n|---|---|---|---|")
    for title, predicted_lists in predictions.items():
        credits_by_class = []
        for predicted, expected in zip(predicted_lists, true_lists, strict=True):
            match_count = (Counter(predicted) & Counter(expected)).total()
            credits_by_class.append([1.0] * match_count + [0.0] * (len(expected) - match_count))
        counts = f"{sum(map(sum, credits_by_class)):.0f} of {sum(map(len, true_lists))}"
        print(f"| {title} ({counts}) | {format_split_means(credits_by_class, list(figures['fig4_4']))} |")


def compute_expected_measures(scores: NDArray[np.float64], true_index: int) -> list[float]:
    """Return each retrieval measure, averaged over the orders of the classes that tie with the true class."""
    tied_indices = [index for index in np.flatnonzero(scores == scores[true_index]) if index != true_index]
    tie_count = len(tied_indices)
    # Each number of tied classes ahead of the true one is equally likely, and so is each subset of that size.
    subsets = np.array(list(product((0, 1), repeat=tie_count)), int).reshape(2**tie_count, tie_count)
    subset_sizes = subsets.sum(axis=1)
    weights = 1 / np.bincount(subset_sizes)[subset_sizes]
    first_ranks = THESIS_CLASS_SIZES[scores > scores[true_index]].sum() + subsets @ THESIS_CLASS_SIZES[tied_indices]
    offsets = np.arange(THESIS_CLASS_SIZES.sum()) - first_ranks[:, np.newaxis]
    relevant = (offsets >= 0) & (offsets < THESIS_CLASS_SIZES[true_index])
    return [np.average(measure(relevant), weights=weights) for measure in MEASURES.values()]


def report_table_4_1(figures: dict[str, Any]) -> None:
    class_senses = [sense(name) for name in figures["classes"]]
    sense_lists = list(figures["fig4_4"].values())
    word_lists = [strip_sense_numbers(names) for names in sense_lists]
    experiments = {
        "hso, Figure 4.4's senses, average": (sense_lists, replace(THESIS_CONFIG, fusion="average")),
        "hso, Figure 4.4's senses, sum": (sense_lists, replace(THESIS_CONFIG, fusion="sum")),
        "hso, Figure 4.4's senses, product": (sense_lists, replace(THESIS_CONFIG, fusion="product")),
        "hso, Lesk senses": (word_lists, THESIS_CONFIG),
        "hso, joint senses": (word_lists, replace(THESIS_CONFIG, senses="joint")),
        "belonging, joint senses": (word_lists, Semantic()),
    }
    print(f"\n| Ten part lists | {' | '.join(MEASURES)} |\n{'|---' * 7}|")
    for title, (part_lists, config) in experiments.items():
        measures_by_class = [
            compute_expected_measures(compute_class_scores(build_parts(names), class_senses, config), true_index)
            for true_index, names in enumerate(part_lists)
        ]
        print(f"| {title} | {' | '.join(f'{mean:.3f}' for mean in np.mean(measures_by_class, axis=0))} |")


def report_spg_accuracy(data_directory: Path, sketches_per_class: int) -> None:
    paths = sorted((data_directory / "spg").glob("*.ndjson"))
    class_names = [path.stem for path in paths]
    class_senses = list(map(get_class_sense, class_names))
    part_lists_by_class = [
        [
            list_parts(drawing.sketch, drawing.part_names, drawing.part_indices)
            for drawing in islice(read_spg(path), sketches_per_class)
        ]
        for path in paths
    ]
    configs = {
        "hso, Lesk senses": THESIS_CONFIG,
        "hso, joint senses": replace(THESIS_CONFIG, senses="joint"),
        "belonging, joint senses": Semantic(),
    }
    print("\n| SPG's true part lists | Weights | NN | Tuning | Held out |\n|---|---|---|---|---|")
    for (title, base_config), weights in product(configs.items(), ("equal", "length")):
        config = replace(base_config, weights=weights)
        credits_by_class = [
            [compute_top_credit(compute_class_scores(parts, class_senses, config), true_index) for parts in part_lists]
            for true_index, part_lists in enumerate(part_lists_by_class)
        ]
        print(f"| {title} | {weights} | {format_split_means(credits_by_class, class_names)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reference", type=Path)
    parser.add_argument("data", type=Path, help="the benchmark data directory")
    parser.add_argument("--sketches", type=int, default=800, help="the number of sketches per class")
    arguments = parser.parse_args()
    figures = json.loads((arguments.reference / "thesis-figures.json").read_text())
    report_sense_agreement(figures)
    report_table_4_1(figures)
    report_spg_accuracy(arguments.data, arguments.sketches)


if __name__ == "__main__":
    main()
