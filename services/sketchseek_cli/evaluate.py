"""The command `eval`."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sketchseek import Cdmr, InputError
from sketchseek.core.method_configs import MethodConfig
from sketchseek.meshes.registry import get_mesh_extension
from sketchseek_cli.commands import Command, Invocation, SectionOption, pass_invocation
from sketchseek_cli.methods import MethodSelection, add_method_options
from sketchseek_cli.options import PATH, add_json_option
from sketchseek_cli.terminal import (
    check_output_path,
    format_count,
    print_json,
    print_result,
    print_skipped,
    show_progress_bars,
)

if TYPE_CHECKING:
    from sketchseek.evaluation.datasets import Benchmark
    from sketchseek.evaluation.protocols import LabelMode
    from sketchseek.evaluation.report import MeanScores, RunComparison, RunSummary
    from sketchseek.evaluation.sweep import SweepResult

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")

_add_data_option = partial(click.option, cls=SectionOption, section="Data")
_add_protocol_option = partial(click.option, cls=SectionOption, section="Protocol")
_add_output_option = partial(click.option, cls=SectionOption, section="Output")


@click.command("eval", cls=Command)
@click.argument("model_directory", type=PATH, metavar="MODELS", help="a directory with one subdirectory per class")
@click.argument(
    "sketch_directory", required=False, type=PATH, metavar="[SKETCHES]", help="the queries, in the same layout"
)
@add_json_option()
@_add_data_option("--models-cla", type=PATH, metavar="FILE", help="read the models and their classes from a .cla file")
@_add_data_option("--sketches-cla", type=PATH, metavar="FILE", help="the same for the sketches")
@_add_data_option(
    "--layout",
    type=click.Choice(["shrec13", "shrec14", "s-psb"]),
    help="MODELS contains this whole benchmark, as distributed",
)
@_add_data_option("--like", "query_by_model", is_flag=True, help="use each model as a query")
@_add_data_option(
    "--training",
    "training_directory",
    type=PATH,
    metavar="DIR",
    help="classified sketches to label, instead of cross-validation",
)
@_add_data_option(
    "--unlabelled",
    "unlabeled_directories",
    type=PATH,
    multiple=True,
    metavar="DIR",
    help="additional sketches for the manifold",
)
@_add_protocol_option(
    "--labels", "label_mode", type=click.Choice(["none", "dense", "some"]), default="none", help="the labeled classes"
)
@_add_protocol_option("--manifold", is_flag=True, help="use all other sketches as unlabeled examples")
@_add_protocol_option(
    "--folds", "fold_count", type=click.IntRange(min=2), default=5, metavar="N", help="for cross-validation"
)
@_add_output_option("--per-class", is_flag=True, help="also print the scores of each class")
@_add_output_option("--plot", "plot_path", type=PATH, metavar="FILE", help="plot precision-recall (.png, .svg or .pdf)")
@_add_output_option("--sweep", "sweep_path", type=PATH, metavar="FILE", help="plot cdmr's mAP over sigma_SM and alpha")
@_add_output_option("--export", "export_path", type=PATH, metavar="FILE", help="write every ranking (.jsonl)")
@add_method_options("the ranking method", repeat_hint="; repeat to compare")
@pass_invocation
def evaluate_methods(
    invocation: Invocation,
    model_directory: Path,
    sketch_directory: Path | None,
    as_json: bool,
    models_cla: Path | None,
    sketches_cla: Path | None,
    layout: str | None,
    query_by_model: bool,
    training_directory: Path | None,
    unlabeled_directories: tuple[Path, ...],
    label_mode: LabelMode,
    manifold: bool,
    fold_count: int,
    per_class: bool,
    plot_path: Path | None,
    sweep_path: Path | None,
    export_path: Path | None,
    method_selection: MethodSelection,
) -> None:
    """Score search methods on classified models and sketches."""
    from sketchseek.evaluation.protocols import EvaluationProtocol
    from sketchseek.evaluation.report import compare_runs, export_rankings, summarize_run
    from sketchseek.evaluation.runner import Evaluation, create_evaluation_runtime
    from sketchseek.evaluation.sweep import sweep_parameters

    settings = invocation.load_local_settings()
    method_configs = method_selection.build_configs()
    cdmr_configs = [config for config in method_configs if isinstance(config, Cdmr)]
    source = _BenchmarkSource(
        model_directory, sketch_directory, models_cla, sketches_cla, layout, training_directory, unlabeled_directories
    )
    # Validate everything first, because the evaluation can take a long time.
    for path, suffixes in ((plot_path, _PLOT_SUFFIXES), (sweep_path, _PLOT_SUFFIXES), (export_path, (".jsonl",))):
        if path:
            check_output_path(path, suffixes)
    if sweep_path and len(cdmr_configs) != 1:
        raise InputError("--sweep requires --method cdmr, with one --variant")
    _check_queries(source, query_by_model, method_configs, uses_examples=label_mode != "none" or manifold)

    protocol = EvaluationProtocol(label_mode, manifold, fold_count)
    with closing(create_evaluation_runtime(settings)) as runtime, show_progress_bars() as progress:
        evaluation = Evaluation(source.read_benchmark(), method_configs, runtime, progress)
        runs = [run for config in method_configs for run in evaluation.run_method(config, protocol)]
        sweep = sweep_parameters(evaluation, cdmr_configs[0], protocol, progress) if sweep_path else None
    summaries = [summarize_run(run) for run in runs]
    comparisons = compare_runs(runs)

    model_count = len(evaluation.model_paths)
    description = str(protocol) + "".join(f", unlabelled sketches from {path}" for path in unlabeled_directories)
    print_skipped(evaluation.skipped, "--json")
    if as_json:
        header = {"models": model_count, "protocol": description, "left_out": evaluation.skipped}
        print_json({**header, "runs": summaries, "comparisons": comparisons, "sweep": sweep})
    else:
        print_result(f"{format_count(model_count, 'model')}, {description}; ± is a 95% bootstrap interval")
        _print_summaries(summaries, per_class)
        _print_comparisons(comparisons)
        if sweep:
            _print_sweep(sweep)

    if export_path:
        with export_path.open("w", encoding="utf-8") as file:
            export_rankings(runs, evaluation.model_paths, file)
    if plot_path or sweep_path:
        from sketchseek.evaluation import plots  # matplotlib is slow to import.

        if plot_path:
            plots.plot_precision_recall(summaries, plot_path)
        if sweep and sweep_path:
            plots.plot_sweep(sweep, sweep_path)


@dataclass(frozen=True)
class _BenchmarkSource:
    """The arguments that locate a benchmark's files."""

    model_directory: Path
    sketch_directory: Path | None
    models_cla: Path | None
    sketches_cla: Path | None
    layout: str | None
    training_directory: Path | None
    unlabeled_directories: tuple[Path, ...]

    def read_benchmark(self) -> Benchmark:
        from sketchseek.catalog.scan import list_files
        from sketchseek.evaluation.datasets import Benchmark, read_classes, read_official_benchmark
        from sketchseek.sketches.reader import is_sketch_file

        unlabeled = [path for directory in self.unlabeled_directories for path in list_files(directory, is_sketch_file)]
        if self.layout:
            official = read_official_benchmark(self.layout, self.model_directory)
            return Benchmark(official.models, official.queries, official.training, unlabeled)
        models = read_classes(self.model_directory, self.models_cla, get_mesh_extension)
        queries = None
        if self.sketch_directory:
            queries = read_classes(self.sketch_directory, self.sketches_cla, is_sketch_file)
        training = read_classes(self.training_directory, None, is_sketch_file) if self.training_directory else {}
        return Benchmark(models, queries, training, unlabeled)


def _check_queries(
    source: _BenchmarkSource, query_by_model: bool, method_configs: Sequence[MethodConfig], uses_examples: bool
) -> None:
    """Require one source of queries, and options that are compatible with it."""
    if sum(map(bool, (source.sketch_directory, source.layout, query_by_model))) != 1:
        raise InputError("expected exactly one source of queries: SKETCHES, --layout or --like")
    if source.layout and (source.training_directory or source.models_cla or source.sketches_cla):
        raise InputError("--layout cannot be combined with --training, --models-cla or --sketches-cla")
    if query_by_model and (uses_examples or source.training_directory or source.unlabeled_directories):
        raise InputError("--like cannot be combined with --labels, --manifold, --training or --unlabelled")
    if query_by_model and "galif" in method_configs:
        raise InputError("--method galif takes sketches as queries, so it cannot be combined with --like")
    if not query_by_model and "dsift" in method_configs:
        raise InputError("--method dsift takes models as queries, so it requires --like")


def _print_summaries(summaries: Sequence[RunSummary], per_class: bool) -> None:
    for summary in summaries:
        _print_score_table(summary.title, summary.overall)
        if per_class:
            _print_score_table("", summary.classes)


def _print_score_table(title: str, scores_by_row: Mapping[str, MeanScores]) -> None:
    from sketchseek.evaluation.measures import MEASURES

    width = max(map(len, [title, *scores_by_row]))
    print_result()
    print_result(f"{title:{width}}  queries" + "".join(f"  {name:11}" for name in MEASURES).rstrip())
    for row_name, scores in scores_by_row.items():
        cells = [
            f"  {scores.means[name]:.3f} ±{(upper_bound - lower_bound) / 2:.3f}".replace("±0", "±")
            for name, (lower_bound, upper_bound) in scores.intervals.items()
        ]
        print_result(f"{row_name:{width}}  {scores.query_count:7}" + "".join(cells))


def _print_comparisons(comparisons: Sequence[RunComparison]) -> None:
    if comparisons:
        print_result()
    for comparison in comparisons:
        group_suffix = f" on the {comparison.group} classes" if comparison.group else ""
        print_result(
            f"{comparison.second_method} against {comparison.first_method}{group_suffix}:"
            f" mAP {comparison.difference:+.3f}, p = {comparison.p_value:.4f}"
        )


def _print_sweep(sweep: SweepResult) -> None:
    print_result()
    print_result("mAP on the tuning classes")
    print_result("alpha \\ sigma_SM" + "".join(f"{sigma:7}" for sigma in sweep.sigmas))
    for alpha, scores in zip(sweep.alphas, sweep.scores, strict=True):
        print_result(f"{alpha:<16}" + "".join(f"{score:7.3f}" for score in scores))
