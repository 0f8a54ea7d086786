"""Evaluation results: runs, their mean scores, pairwise comparisons, and the export of rankings."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TextIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from sketchseek.evaluation.measures import (
    MEASURES,
    RECALL_LEVELS,
    RelevanceMatrix,
    compute_average_precision,
    compute_precision_recall,
)
from sketchseek.evaluation.significance import compute_bootstrap_interval, compute_paired_p_value


@dataclass(frozen=True)
class EvaluationRun:
    """One method's rankings of a gallery."""

    method: str
    group: str
    """Either "labelled" or "unlabelled" if the run has only the queries of such classes, and otherwise empty."""
    query_names: Sequence[str]
    query_classes: NDArray[np.str_]
    rankings: NDArray[np.intp]
    """(query_count, rank_count): the index of the model at each rank."""
    relevant: RelevanceMatrix
    tuning_mask: NDArray[np.bool_]
    """Which queries have a tuning class: the first, third, fifth and so on of the benchmark's sorted query classes."""


class MeanScores(msgspec.Struct):
    """The mean of each measure over a set of queries."""

    query_count: int = msgspec.field(name="queries")
    means: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    """The 95% bootstrap confidence interval of each mean."""


class RunSummary(msgspec.Struct):
    method: str
    group: str
    overall: dict[str, MeanScores]
    """The scores of "all" queries, of the "tuning" classes, and of the "held out" classes."""
    classes: dict[str, MeanScores]
    precision_recall: list[tuple[float, float]]
    """Pairs of (recall, precision)."""

    @property
    def title(self) -> str:
        return f"{self.method}, {self.group} classes" if self.group else self.method


class RunComparison(msgspec.Struct):
    first_method: str = msgspec.field(name="first")
    second_method: str = msgspec.field(name="second")
    group: str
    difference: float
    """The mAP of `second_method` minus that of `first_method`."""
    p_value: float = msgspec.field(name="p")


def summarize_run(run: EvaluationRun) -> RunSummary:
    scores_by_measure = {name: compute_measure(run.relevant) for name, compute_measure in MEASURES.items()}

    def compute_means(query_mask: NDArray[np.bool_]) -> MeanScores:
        selected = {name: scores[query_mask] for name, scores in scores_by_measure.items()}
        return MeanScores(
            query_count=int(query_mask.sum()),
            means={name: float(scores.mean()) for name, scores in selected.items()},
            intervals={name: compute_bootstrap_interval(scores) for name, scores in selected.items()},
        )

    subsets = {"all": np.ones(len(run.query_classes), bool), "tuning": run.tuning_mask, "held out": ~run.tuning_mask}
    precisions = compute_precision_recall(run.relevant)
    return RunSummary(
        method=run.method,
        group=run.group,
        overall={name: compute_means(query_mask) for name, query_mask in subsets.items() if query_mask.any()},
        classes={name: compute_means(run.query_classes == name) for name in np.unique(run.query_classes).tolist()},
        precision_recall=list(zip(RECALL_LEVELS.round(2).tolist(), precisions.tolist(), strict=True)),
    )


def compare_runs(runs: Sequence[EvaluationRun]) -> list[RunComparison]:
    """Test the difference in mAP of each pair of runs that have the same queries."""
    comparisons = []
    for first, second in combinations(runs, 2):
        if first.group == second.group:
            differences = compute_average_precision(second.relevant) - compute_average_precision(first.relevant)
            p_value = compute_paired_p_value(differences)
            comparisons.append(
                RunComparison(first.method, second.method, first.group, float(differences.mean()), p_value)
            )
    return comparisons


def export_rankings(runs: Sequence[EvaluationRun], model_paths: Sequence[str], file: TextIO) -> None:
    """Write JSON Lines: a header with `model_paths`, and then each query's ranking as indices into that list."""
    print(json.dumps({"models": list(model_paths)}), file=file)
    for run in runs:
        for name, class_name, ranking in zip(run.query_names, run.query_classes.tolist(), run.rankings, strict=True):
            row = {"method": run.method, "group": run.group, "query": name, "class": class_name}
            print(json.dumps(row | {"ranking": ranking.tolist()}), file=file)
