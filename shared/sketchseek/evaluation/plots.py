"""Plots of evaluation results. The extension of `output_path` selects the image format."""

from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from sketchseek.evaluation.report import RunSummary
from sketchseek.evaluation.sweep import SweepResult


def plot_precision_recall(summaries: Iterable[RunSummary], output_path: Path) -> None:
    figure = Figure(figsize=(5.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for summary in summaries:
        recall, precision = zip(*summary.precision_recall, strict=True)
        label = f"{summary.title}, mAP {summary.overall['all'].means['mAP']:.3f}"
        axes.plot(recall, precision, marker=".", label=label)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.01))
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    figure.savefig(output_path, dpi=150)


def plot_sweep(sweep: SweepResult, output_path: Path) -> None:
    figure = Figure(figsize=(5.5, 4), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.contourf(sweep.sigmas, sweep.alphas, sweep.scores, 12), label="mAP on the tuning classes")
    axes.set(title=sweep.method, xscale="log", xlabel=r"$\sigma_{SM}$", ylabel=r"$\alpha$")
    axes.set_xticks(sweep.sigmas, map(str, sweep.sigmas))
    axes.minorticks_off()
    figure.savefig(output_path, dpi=150)
