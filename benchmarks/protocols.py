"""Score every method on the SHREC'13 subset under the paper's protocols.

python benchmarks/protocols.py DATA WORK
"""

from contextlib import closing

from galleries import build_parser, prepare_gallery

from sketchseek import Cdmr
from sketchseek.core.method_configs import MethodConfig
from sketchseek.evaluation.datasets import Benchmark, read_classes
from sketchseek.evaluation.measures import MEASURES
from sketchseek.evaluation.protocols import EvaluationProtocol
from sketchseek.evaluation.report import RunSummary, summarize_run
from sketchseek.evaluation.runner import Evaluation, create_evaluation_runtime
from sketchseek.sketches.reader import is_sketch_file
from sketchseek_cli.terminal import show_progress_bars

CDMR_F = Cdmr(variant="F")
CDMR_L = Cdmr(variant="L")
CDMR_F_L = Cdmr(variant="F+L")
METHODS_BY_PROTOCOL: dict[EvaluationProtocol, list[MethodConfig]] = {
    EvaluationProtocol("none"): ["galif", CDMR_F, "hybrid"],
    EvaluationProtocol("none", manifold=True): [CDMR_F, Cdmr(variant="F", dense=True), "hybrid"],
    EvaluationProtocol("dense", manifold=True): [CDMR_L, CDMR_F_L, "hybrid"],
    EvaluationProtocol("dense"): ["hybrid"],
    EvaluationProtocol("some", manifold=True): [CDMR_L, CDMR_F_L, "hybrid"],
    EvaluationProtocol("some"): ["hybrid"],
}


def print_summary_row(protocol: EvaluationProtocol, summary: RunSummary) -> None:
    all_scores, *subset_scores = summary.overall.values()
    means = [*all_scores.means.values(), *(scores.means["mAP"] for scores in subset_scores)]
    print(f"| {protocol} | {summary.title} | {' | '.join(f'{mean:.3f}' for mean in means)} |", flush=True)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--no-classic", action="store_true", help="score only the default method")
    arguments = parser.parse_args()
    methods_by_protocol = METHODS_BY_PROTOCOL
    if arguments.no_classic:
        methods_by_protocol = {protocol: ["hybrid"] for protocol in METHODS_BY_PROTOCOL}
    models = prepare_gallery(arguments.data, arguments.work)
    benchmark = Benchmark(models, read_classes(arguments.data / "shrec13/sketches", None, is_sketch_file))
    with closing(create_evaluation_runtime()) as runtime, show_progress_bars() as progress:
        evaluation = Evaluation(benchmark, methods_by_protocol[EvaluationProtocol("none")], runtime, progress)
        print(f"| Protocol | Method | {' | '.join(MEASURES)} | mAP, tuning | mAP, held out |")
        print("|---" * (len(MEASURES) + 4) + "|")
        for protocol, method_configs in methods_by_protocol.items():
            for method_config in method_configs:
                for run in evaluation.run_method(method_config, protocol):
                    print_summary_row(protocol, summarize_run(run))


if __name__ == "__main__":
    main()
