"""The grid search over CDMR's sigma_SM and alpha, as in Figures 7 and 8 of the paper."""

import msgspec
from msgspec.structs import replace

from sketchseek.core.method_configs import Cdmr
from sketchseek.core.progress import ProgressCallback
from sketchseek.evaluation.measures import compute_average_precision
from sketchseek.evaluation.protocols import EvaluationProtocol
from sketchseek.evaluation.report import EvaluationRun
from sketchseek.evaluation.runner import Evaluation

SIGMAS = (0.02, 0.04, 0.07, 0.1, 0.15, 0.3)
ALPHAS = (0.1, 0.3, 0.5, 0.7, 0.9)


class SweepResult(msgspec.Struct):
    method: str
    sigmas: tuple[float, ...]
    alphas: tuple[float, ...]
    scores: list[list[float]]
    """The mAP, with a row per alpha and a column per sigma. A sweep selects parameters, so it uses tuning classes."""


def sweep_parameters(
    evaluation: Evaluation, base_config: Cdmr, protocol: EvaluationProtocol, progress: ProgressCallback
) -> SweepResult:
    """Score `base_config` with each combination of `ALPHAS` and `SIGMAS`."""
    scores: list[list[float]] = [[] for _ in ALPHAS]
    for row, alpha in zip(scores, ALPHAS, strict=True):
        for sigma in SIGMAS:
            runs = evaluation.run_method(replace(base_config, sigma_sm=sigma, alpha=alpha), protocol)
            row.append(_compute_tuning_map(runs))
            progress("Sweeping", sum(map(len, scores)), len(ALPHAS) * len(SIGMAS))
    return SweepResult(str(base_config), SIGMAS, ALPHAS, scores)


def _compute_tuning_map(runs: list[EvaluationRun]) -> float:
    """Return the mAP on the tuning classes, averaged over the runs that have any."""
    run_scores = [
        float(compute_average_precision(run.relevant[run.tuning_mask]).mean()) for run in runs if run.tuning_mask.any()
    ]
    return sum(run_scores) / len(run_scores)
