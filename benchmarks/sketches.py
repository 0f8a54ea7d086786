"""Measure the mAP loss of each way of encoding or photographing a sketch, against the SHREC'13 models.

python benchmarks/sketches.py DATA WORK
"""

import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from galleries import build_parser, prepare_gallery
from PIL import Image

from sketchseek.core.images import decode_image, flatten_image
from sketchseek.evaluation.datasets import Benchmark, read_classes
from sketchseek.evaluation.measures import compute_average_precision
from sketchseek.evaluation.protocols import EvaluationProtocol
from sketchseek.evaluation.runner import Evaluation, create_evaluation_runtime
from sketchseek.evaluation.significance import compute_bootstrap_interval
from sketchseek.sketches.foreground import compute_contrast
from sketchseek.sketches.frames import find_content_box
from sketchseek.sketches.reader import is_sketch_file, read_encoded_sketches
from sketchseek_cli.terminal import show_progress_bars

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/sketches"))
from variants import DIGITAL_VARIANTS, PHOTO_VARIANTS, SVG_VARIANTS

IMAGE_VARIANTS = DIGITAL_VARIANTS | PHOTO_VARIANTS
IMAGE_BASELINE = "clean"
STROKE_BASELINE = "strokes"


class VariantQuery(NamedTuple):
    variant: str
    class_name: str
    file_name: str
    encode: Callable[[], bytes]


def sample_evenly[T](items: list[T], sample_count: int) -> list[T]:
    return [items[index] for index in np.unique(np.linspace(0, len(items) - 1, sample_count).astype(int))]


def encode_image_variant(path: Path, variant: str) -> bytes:
    # Some source sketches have a frame. Remove it, because it is not part of the drawing.
    contrast = compute_contrast(flatten_image(decode_image(path.read_bytes())))
    drawing = Image.fromarray(~contrast[find_content_box(contrast)])
    return IMAGE_VARIANTS[variant](drawing, np.random.default_rng(zlib.crc32(f"{variant} {path.name}".encode())))


def generate_queries(data_directory: Path, sketch_count: int) -> Iterator[VariantQuery]:
    """Yield the baseline and every variant of `sketch_count` SHREC'13 images and as many Quick, Draw! drawings."""
    image_files = sorted(read_classes(data_directory / "shrec13/sketches", None, is_sketch_file).items())
    for path, class_name in sample_evenly(image_files, sketch_count):
        yield VariantQuery(IMAGE_BASELINE, class_name, path.stem, path.read_bytes)
        for variant in IMAGE_VARIANTS:
            yield VariantQuery(variant, class_name, path.stem, partial(encode_image_variant, path, variant))

    stroke_files = sorted(read_classes(data_directory / "quickdraw/shrec13", None, is_sketch_file).items())
    records = [
        (class_name, line)
        for path, class_name in stroke_files
        for _, line in read_encoded_sketches(path)
        if isinstance(line, bytes)
    ]
    for index, (class_name, line) in sample_evenly(list(enumerate(records)), sketch_count):
        yield VariantQuery(STROKE_BASELINE, class_name, str(index), partial(bytes, line))
        for variant, encode_svg in SVG_VARIANTS.items():
            yield VariantQuery(variant, class_name, str(index), partial(encode_svg, json.loads(line)["drawing"]))


def print_results(paths_by_variant: dict[str, list[str]], average_precisions: dict[str, float]) -> None:
    """Print one table row per variant. A rejected query is absent from `average_precisions`, and scores 0."""
    scores = {
        variant: np.array([average_precisions.get(path, 0) for path in paths])
        for variant, paths in paths_by_variant.items()
    }
    print(f"| Variant | Rejected | mAP | Cost | Cost, 95% | Target |\n{'|---' * 6}|")
    for variant, paths in paths_by_variant.items():
        baseline = STROKE_BASELINE if variant in (STROKE_BASELINE, *SVG_VARIANTS) else IMAGE_BASELINE
        if variant == baseline:
            cost_cells = "| |"
        else:
            costs = scores[baseline] - scores[variant]
            low, high = compute_bootstrap_interval(costs)
            target = 0.05 if variant in PHOTO_VARIANTS else 0.02
            cost_cells = f"{costs.mean():.3f} | {low:.3f} to {high:.3f} | {target}"
        rejected_count = sum(path not in average_precisions for path in paths)
        print(f"| {variant} | {rejected_count} | {scores[variant].mean():.3f} | {cost_cells} |")


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--count", type=int, default=200, help="number of source sketches (default: 200)")
    arguments = parser.parse_args()

    model_classes = prepare_gallery(arguments.data, arguments.work, "as published")
    queries = list(generate_queries(arguments.data, arguments.count))
    query_classes: dict[Path, str] = {}
    paths_by_variant: dict[str, list[str]] = {}
    with show_progress_bars() as progress, closing(create_evaluation_runtime()) as runtime:
        for query in queries:
            path = arguments.work / "variants" / re.sub(r"\W+", "-", query.variant) / query.class_name / query.file_name
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(query.encode())
            query_classes[path] = query.class_name
            paths_by_variant.setdefault(query.variant, []).append(str(path))
            progress("Writing variants", len(query_classes), len(queries))
        # Without labels or a query manifold the queries are independent, so one run evaluates all variants.
        evaluation = Evaluation(Benchmark(model_classes, query_classes), ["hybrid"], runtime, progress)
        (run,) = evaluation.run_method("hybrid", EvaluationProtocol())

    print_results(paths_by_variant, dict(zip(run.query_names, compute_average_precision(run.relevant), strict=True)))


if __name__ == "__main__":
    main()
