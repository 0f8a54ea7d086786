"""Time every feature through every interface, on a small library and a large one, against a baseline operation.

    python benchmarks/features.py DATA WORK

The small library is `cc0/by-class`, with classic features, and the large one is the gallery. Each time is the median
of three calls after one warm-up call, and a command's includes its startup. redis-server and minio must be on PATH.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
from cluster import run_cluster
from galleries import build_parser, copy_library, index_gallery, measure_seconds, print_heading, print_row
from gateway import run_gateway, time_encoder_pass

from sketchseek import Library, Remote
from sketchseek.api.base import BaseLibrary
from sketchseek.core.files import write_synced

REPEAT_COUNT = 3

# The names of the baselines. Each is the elementary operation that dominates a feature's expected cost.
ENCODER_PASS = "encoder pass"
FOUR_ENCODER_PASSES = "four encoder passes"
TEXT_PASS = "text encoder pass"
SYNCED_WRITE = "synced write"
FILE_HASHING = "reading and hashing the files"
STORE_COPY = "copying the store"

type CommandArguments = Sequence[str | Path]


@dataclass(frozen=True)
class Feature[LibraryT: BaseLibrary]:
    """One table row: the same operation as a method call and as a command."""

    name: str
    call_api: Callable[[LibraryT], object]
    build_arguments: Callable[[], CommandArguments]
    baseline_name: str = ""


class Inputs:
    """The features' inputs. Each text and mesh is used only once, so that no call is answered from a cache."""

    def __init__(self, library: Library, data_directory: Path, work_directory: Path) -> None:
        self.sketch_path = sorted(data_directory.glob("shrec13/sketches/airplane/*"))[0]
        self.model_id = library.models().models[0].id
        self.photo_path = work_directory / "photo.png"
        library.thumbnail(self.model_id).resize((1600, 1600)).save(self.photo_path)
        self._export_directory = work_directory / "exported"
        self._unindexed_paths = iter(sorted(data_directory.glob("cc0/base-meshes/*"))[::5])
        self._leg_counts = count()

    def generate_text(self) -> str:
        return f"a chair with {next(self._leg_counts)} legs"

    def get_next_mesh(self) -> Path:
        """Return a mesh file that is not in the library."""
        return next(self._unindexed_paths)

    def clear_export_directory(self) -> Path:
        """Delete the previous export, and return its path."""
        shutil.rmtree(self._export_directory, ignore_errors=True)
        return self._export_directory


def measure_median_ms(function: Callable[[], object]) -> float:
    function()  # Warm-up.
    return 1000 * float(np.median([measure_seconds(function) for _ in range(REPEAT_COUNT)]))


def measure_command_ms(library: Library, build_arguments: Callable[[], CommandArguments]) -> float:
    def run_command() -> None:
        command = [sys.executable, "-m", "sketchseek_cli", "--data", str(library.settings.data)]
        subprocess.run([*command, *build_arguments()], check=True, capture_output=True)

    return measure_median_ms(run_command)


def measure_baselines(library: Library, inputs: Inputs, work_directory: Path) -> dict[str, float]:
    """Return the time of each baseline, in milliseconds."""
    model_directory = Path(library.status().folders[0])
    sketch = inputs.sketch_path.read_bytes()
    encoder_pass_ms = float(np.median([time_encoder_pass(library, sketch) for _ in range(9)]))
    return {
        ENCODER_PASS: encoder_pass_ms,
        FOUR_ENCODER_PASSES: 4 * encoder_pass_ms,
        TEXT_PASS: measure_median_ms(lambda: library.runtime.encoder.embed_text(inputs.generate_text())),
        SYNCED_WRITE: measure_median_ms(partial(write_synced, work_directory / "baseline", b"x")),
        FILE_HASHING: measure_median_ms(
            lambda: [hashlib.sha256(path.read_bytes()) for path in model_directory.rglob("*.*")]
        ),
        STORE_COPY: measure_median_ms(lambda: shutil.copytree(library.settings.data, inputs.clear_export_directory())),
    }


def list_shared_features(inputs: Inputs, has_classic_features: bool) -> list[Feature[BaseLibrary]]:
    """Return the features that `Library` and `Remote` both have, other than indexing."""
    sketch, photo, model_id = inputs.sketch_path, inputs.photo_path, inputs.model_id

    def build_method_feature(method: str, baseline_name: str = "") -> Feature[BaseLibrary]:
        return Feature(
            f"`{method}`",
            lambda library: library.search(sketch, method=method),
            lambda: ["search", sketch, "--method", method],
            baseline_name,
        )

    features: list[Feature[BaseLibrary]] = [
        Feature("Status", lambda library: library.status(), lambda: ["status"]),
        Feature("Sketch", lambda library: library.search(sketch), lambda: ["search", sketch], ENCODER_PASS),
        Feature(
            "Text",
            lambda library: library.search(text=inputs.generate_text()),
            lambda: ["search", "--text", inputs.generate_text()],
            TEXT_PASS,
        ),
        Feature(
            "Photo", lambda library: library.search(photo=photo), lambda: ["search", "--photo", photo], ENCODER_PASS
        ),
        Feature("Indexed model", lambda library: library.search(like=model_id), lambda: ["search", "--like", model_id]),
        Feature(
            "New mesh",
            lambda library: library.search(like=inputs.get_next_mesh()),
            lambda: ["search", "--like", inputs.get_next_mesh()],
            FOUR_ENCODER_PASSES,
        ),
        build_method_feature("semantic", ENCODER_PASS),
    ]
    if has_classic_features:
        features += [
            build_method_feature("galif"),
            build_method_feature("cdmr"),
            Feature(
                "`dsift`",
                lambda library: library.search(like=model_id, method="dsift"),
                lambda: ["search", "--like", model_id, "--method", "dsift"],
            ),
        ]
    return [
        *features,
        Feature("Parts", lambda library: library.parts(sketch), lambda: ["parts", sketch], ENCODER_PASS),
        Feature("Tree", lambda library: library.tree(depth=3), lambda: ["tree"]),
        Feature("Duplicates", lambda library: library.duplicates(), lambda: ["duplicates"], FILE_HASHING),
        Feature(
            "Label",
            lambda library: library.label({model_id: inputs.generate_text()}),
            lambda: ["label", model_id, "--as", inputs.generate_text()],
            SYNCED_WRITE,
        ),
    ]


def list_local_features(inputs: Inputs) -> list[Feature[Library]]:
    """Return the features that `Remote` lacks."""
    return [
        Feature("Re-index", lambda library: library.add(), lambda: ["index"], FILE_HASHING),
        Feature(
            "Export",
            lambda library: library.export(library.open_with_same_settings(inputs.clear_export_directory())),
            lambda: ["export", inputs.clear_export_directory()],
            STORE_COPY,
        ),
    ]


def report_feature[LibraryT: BaseLibrary](
    feature: Feature[LibraryT | Library], library: Library, remotes: Sequence[LibraryT], baselines_ms: dict[str, float]
) -> None:
    """Time `feature` and print its row. `remotes` is the gateway and the cluster, or empty for a local feature."""
    command_ms = measure_command_ms(library, feature.build_arguments)
    python_ms = measure_median_ms(partial(feature.call_api, library))
    remote_cells = [format_ms(measure_median_ms(partial(feature.call_api, remote))) for remote in remotes] or ["", ""]
    baseline_cells = ["", ""]
    if feature.baseline_name:
        baseline_ms = baselines_ms[feature.baseline_name]
        baseline_cells = [f"{baseline_ms:.1f}: {feature.baseline_name}", f"{python_ms / baseline_ms:.1f}"]
    print_row(feature.name, format_ms(command_ms), format_ms(python_ms), *remote_cells, *baseline_cells)


def format_ms(milliseconds: float) -> str:
    return f"{milliseconds:,.0f}" if milliseconds >= 10 else f"{milliseconds:.1f}"


def report_features(library: Library, data_directory: Path, work_directory: Path) -> None:
    """Print the table of `library`, which this modifies."""
    inputs = Inputs(library, data_directory, work_directory)
    baselines_ms = measure_baselines(library, inputs, work_directory)
    status = library.status()
    print_heading(
        f"{status.models:,} models, ms", "Command", "Python", "HTTP", "Cluster", "Baseline", "Python / baseline"
    )

    with ExitStack() as stack:
        cluster = stack.enter_context(run_cluster(work_directory / "cluster"))
        with patch.dict(os.environ, cluster.variables):
            library.export(library.open_with_same_settings(cluster.variables["SKETCHSEEK_BUCKET"]))
        served_library = copy_library(library, work_directory / "served")
        _, address = stack.enter_context(run_gateway("serve", "--data", served_library.settings.data))
        remotes = [stack.enter_context(closing(Remote(url))) for url in (address, cluster.url)]
        time.sleep(3)

        for shared_feature in list_shared_features(inputs, has_classic_features=status.classic > 0):
            report_feature(shared_feature, library, remotes, baselines_ms)
        for local_feature in list_local_features(inputs):
            report_feature(local_feature, library, [], baselines_ms)

        # Indexing comes last, because it adds models and is timed without the classic features.
        for target in (library, *remotes):
            target.set_classic_enabled(False)
        indexing_feature = Feature[BaseLibrary](
            "Index a new model",
            lambda target: target.add(inputs.get_next_mesh()),
            lambda: ["index", inputs.get_next_mesh()],
            FOUR_ENCODER_PASSES,
        )
        report_feature(indexing_feature, library, remotes, baselines_ms)


def main() -> None:
    arguments = build_parser(__doc__).parse_args()
    data_directory, work_directory = arguments.data, arguments.work
    small_library = Library(work_directory / "small-index")
    small_library.add(data_directory / "cc0/by-class", classic=True)
    for library in (small_library, index_gallery(data_directory, work_directory)):
        report_features(copy_library(library, work_directory / "timed"), data_directory, work_directory)

    eval_arguments = ["eval", data_directory / "cc0/by-class", data_directory / "quickdraw/shrec13"]
    print(f"`--help`: {measure_command_ms(small_library, lambda: ['--help']):,.0f} ms")
    print(f"`eval`: {measure_command_ms(small_library, lambda: eval_arguments):,.0f} ms")


if __name__ == "__main__":
    main()
