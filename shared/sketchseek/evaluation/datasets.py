"""Benchmark data sets, classified by subdirectory, by a Princeton `.cla` file, or by an official archive layout."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sketchseek.catalog.scan import list_files
from sketchseek.core.errors import InputError
from sketchseek.core.files import prefix_errors
from sketchseek.core.text import read_text
from sketchseek.labels.cla import normalize_member_id, parse_cla
from sketchseek.meshes.registry import get_mesh_extension

type ClassesByPath = dict[Path, str]


@dataclass(frozen=True)
class Benchmark:
    """A gallery of models and its queries, with their ground-truth classes."""

    models: ClassesByPath
    queries: ClassesByPath | None
    """The query sketches, or None to use each model as a query (leave-one-out)."""
    training: ClassesByPath = field(default_factory=dict)
    """The sketches whose labels a method may use. If there are none, the queries are cross-validated."""
    unlabeled: list[Path] = field(default_factory=list)
    """Additional sketches for the manifold."""


def read_classes(directory: Path, cla_path: Path | None, matches_name: Callable[[str], object]) -> ClassesByPath:
    """Return the class of each file under `directory` whose name satisfies `matches_name`.

    Without `cla_path`, a file's class is the name of the immediate subdirectory of `directory` that contains it.
    """
    paths = list_files(directory, matches_name)
    if cla_path is not None:
        return _read_cla_classes(cla_path, paths)
    root = directory.resolve()
    classes = {path: path.relative_to(root).parts[0] for path in paths if path.parent != root}
    if not classes:
        raise InputError(f"{directory} has no class subdirectories with supported files, and no .cla file was provided")
    return classes


def read_official_benchmark(layout: str, directory: Path) -> Benchmark:
    """Read the `layout` shrec13, shrec14 or s-psb from a `directory` that contains all of its extracted archives."""
    mesh_paths = list_files(directory, get_mesh_extension)
    sketch_paths = list_files(directory, lambda name: name.lower().endswith(".png"))
    if layout == "s-psb":
        # PSB's coarser classifications use the same file names in other directories.
        test_cla = _find_file(directory, "test.cla", preferred_parent="base")
        train_cla = _find_file(directory, "train.cla", preferred_parent="base")
        return Benchmark(
            models=_read_cla_classes(test_cla, mesh_paths),
            queries=_read_cla_classes(test_cla, sketch_paths),
            training=_read_cla_classes(train_cla, sketch_paths),
        )

    splits: dict[str, ClassesByPath] = defaultdict(dict)
    for path in sketch_paths:
        split, class_name = _parse_shrec_path(path, directory)
        splits[split][path] = class_name
    if not splits["test"]:
        raise InputError(f"{directory} has no sketches in CLASS/test or in {layout.upper()}_SBR_TESTING_SKETCHES/CLASS")
    models = _read_cla_classes(_find_file(directory, f"{layout}_sbr_model.cla"), mesh_paths)
    return Benchmark(models, queries=splits["test"], training=splits["train"])


def _parse_shrec_path(sketch_path: Path, directory: Path) -> tuple[str, str]:
    """Return a SHREC sketch's split ("train", "test" or "") and its class."""
    parent_name = sketch_path.parent.name
    grandparent_name = sketch_path.parent.parent.name
    # One of the classes is named `train`, so *_SKETCHES/train is a class directory and not a split.
    if parent_name.lower() in ("train", "test") and not grandparent_name.upper().endswith("_SKETCHES"):
        return parent_name.lower(), grandparent_name
    relative_path = sketch_path.relative_to(directory.resolve()).as_posix().upper()
    if "TESTING_SKETCHES" in relative_path:
        return "test", parent_name
    if "TRAINING_SKETCHES" in relative_path:
        return "train", parent_name
    return "", parent_name


def _find_file(directory: Path, lowercase_name: str, preferred_parent: str = "") -> Path:
    paths = list_files(directory, lambda name: name.lower() == lowercase_name)
    if not paths:
        raise InputError(f"there is no {lowercase_name} in {directory} or its subdirectories")
    return max(paths, key=lambda path: path.parent.name == preferred_parent)


def _read_cla_classes(cla_path: Path, paths: Iterable[Path]) -> ClassesByPath:
    """Return the class of each member of a `.cla` file. Each member must match exactly one of `paths`."""
    paths_by_member = defaultdict(list)
    for path in paths:
        paths_by_member[normalize_member_id(path.stem)].append(path)
    classes = {}
    with prefix_errors(cla_path):
        for row in parse_cla(read_text(cla_path)):
            match paths_by_member[normalize_member_id(row.model_name)]:
                case [path]:
                    classes[path] = row.label
                case []:
                    raise InputError(f"member {row.model_name} matches no file")
                case [first_path, second_path, *_]:
                    raise InputError(f"member {row.model_name} matches both {first_path} and {second_path}")
    return classes
