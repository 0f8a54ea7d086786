"""Compare the relatedness measures with WordNet::Similarity's values and with Li's Figure 4.11, and time them.

python benchmarks/relatedness.py REFERENCE

The directory REFERENCE contains ``reference.tsv``, with the columns a, b, hso, lesk, path, wup and lch, and
``thesis-figures.json``, with the part lists of Figure 4.4 (``fig4_4``), the ``classes`` and the matrix ``fig4_11``. The
reference values are for WordNet 3.1. To use that version, set NLTK_DATA to a directory that has it in
``corpora/wordnet``.
"""

import argparse
import csv
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr

from sketchseek.semantics.lexical_chains import compute_hso, load_adjacency_lists
from sketchseek.semantics.relatedness import MEASURES, Measure, relatedness
from sketchseek.semantics.wordnet import load_nltk_wordnet, sense

REFERENCE_HSO_SECONDS = 0.083  # WordNet::Similarity's median time for one pair.


def measure_process_time[T](function: Callable[[], T]) -> tuple[T, float]:
    """Return the result of `function`, and its process time in seconds."""
    start_time = time.process_time()
    result = function()
    return result, time.process_time() - start_time


def compute_values(rows: list[dict[str, str]], measure_name: str) -> list[float]:
    return [relatedness(row["a"], row["b"], measure_name) for row in rows]


def compute_summed_relatedness(measure: Measure, figures: dict[str, Any]) -> NDArray[np.float64]:
    """Return the (part_list_count, class_count) matrix of relatedness, summed over the parts of each list."""
    class_senses = [sense(name) for name in figures["classes"]]
    part_lists = [[sense(name) for name in names] for names in figures["fig4_4"].values()]
    return np.array(
        [[sum(measure(part, class_sense) for part in parts) for class_sense in class_senses] for parts in part_lists]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reference", type=Path)
    reference_directory = parser.parse_args().reference
    rows = list(csv.DictReader((reference_directory / "reference.tsv").read_text().splitlines(), delimiter="\t"))
    figures = json.loads((reference_directory / "thesis-figures.json").read_text())

    reader, reader_seconds = measure_process_time(load_nltk_wordnet)
    _, link_seconds = measure_process_time(load_adjacency_lists)
    print(f"WordNet {reader.get_version()} loads in {reader_seconds:.1f} s, and its links in {link_seconds:.1f} s")

    # hso is first in MEASURES, so it is timed with cold sense and path caches.
    equal_counts = {}
    correlations = {}
    pair_seconds = {}
    for name in MEASURES:
        values, total_seconds = measure_process_time(partial(compute_values, rows, name))
        pair_seconds[name] = total_seconds / len(rows)
        line = f"{name:6} {1000 * pair_seconds[name]:6.2f} ms per pair"
        if name in rows[0]:
            expected = [float(row[name]) for row in rows]
            equal_counts[name] = np.isclose(values, expected, rtol=1e-12, atol=0).sum()
            correlations[name] = spearmanr(values, expected).statistic
            line += f"  {equal_counts[name]:3} of {len(rows)} equal  rank correlation {correlations[name]:.3f}"
        print(line)

    for row, value in zip(rows, compute_values(rows, "hso"), strict=True):
        if value != float(row["hso"]):
            print(f"hso of {row['a']} and {row['b']} is {value}, and {row['hso']} in the reference")

    reference_values = {(row["a"], row["b"]): float(row["hso"]) for row in rows}
    figure_values = np.array(figures["fig4_11"])
    reference_sums = compute_summed_relatedness(lambda part, whole: reference_values[part.name, whole.name], figures)
    reference_matches = reference_sums == figure_values
    matches = compute_summed_relatedness(compute_hso, figures) == figure_values
    figure_target = f"Figure 4.11 in the reference's {reference_matches.sum()} cells ({matches.sum()} in all)"
    speedup = REFERENCE_HSO_SECONDS / pair_seconds["hso"]
    targets = {
        "hso equals every row": equal_counts["hso"] == len(rows),
        "path equals every row": equal_counts["path"] == len(rows),
        "lesk has a rank correlation of 0.9 or more": correlations["lesk"] >= 0.9,
        figure_target: matches[reference_matches].all(),
        f"hso is at least 100 times as fast: {speedup:.0f}": speedup >= 100,
    }
    for target, is_met in targets.items():
        print("met   " if is_met else "MISSED", target)
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
