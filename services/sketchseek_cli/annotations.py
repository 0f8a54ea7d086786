"""The commands `label` and `examples`."""

from pathlib import Path

import click

from sketchseek import InputError, Outcome
from sketchseek.meshes.registry import get_mesh_extension
from sketchseek_cli.commands import Command, Group, Invocation, pass_invocation
from sketchseek_cli.options import PATH, PATH_OR_ID, add_json_option, check_mutually_exclusive
from sketchseek_cli.terminal import (
    format_count,
    get_exit_status,
    print_json,
    print_result,
    print_skipped,
    show_progress_bars,
)


@click.command("label", cls=Command)
@click.argument(
    "paths", nargs=-1, type=PATH_OR_ID, metavar="[FILE]...", help="a CSV or .cla file; with --as or --clear, models"
)
@click.option("--as", "label", metavar="LABEL", help="assign this label to the models, given by path or id")
@click.option("--clear", is_flag=True, help="remove the labels of the models")
@click.option("--folders", "by_directory", is_flag=True, help="label each unlabeled model with its directory's name")
@add_json_option()
@pass_invocation
def label_models(
    invocation: Invocation, paths: tuple[str, ...], label: str | None, clear: bool, by_directory: bool, as_json: bool
) -> int:
    """Label models, or list their labels."""
    check_mutually_exclusive({"--as": label is not None, "--clear": clear, "--folders": by_directory})
    library = invocation.open_library()
    if clear:
        label = ""
    if label is not None:
        if not paths:
            raise InputError("--as and --clear require at least one model, given by path or id")
        outcome = library.label(dict.fromkeys(paths, label))
        return _print_outcome(outcome, "Labelled" if label.strip() else "Cleared the label of", "model", as_json)

    if len(paths) > 1 or (paths and by_directory) or any(map(get_mesh_extension, paths)):
        raise InputError("expected one label file, or --folders, or models with --as LABEL")
    if by_directory:
        return _print_outcome(library.label_from_folders(), "Labelled", "model", as_json)
    if paths:
        return _print_outcome(library.label_from_file(paths[0]), "Labelled", "model", as_json)

    labels_by_path = library.labels()
    if as_json:
        print_json([{"path": path, "label": model_label} for path, model_label in labels_by_path.items()])
    else:
        for path, model_label in labels_by_path.items():
            print_result(f"{model_label}  {path}")
    return 0


@click.group("examples", cls=Group, invoke_without_command=True)
@add_json_option()
@pass_invocation
def examples_group(invocation: Invocation, as_json: bool) -> None:
    """List, add or remove example sketches."""
    if click.get_current_context().invoked_subcommand is not None:
        return
    examples = invocation.open_library().examples()
    if as_json:
        print_json([{"id": example.id, "name": example.name, "label": example.label} for example in examples])
    else:
        for example in examples:
            print_result(f"{example.id}  {example.label or '-'}  {example.name}")


@examples_group.command("add")
@click.argument(
    "sketch_paths", nargs=-1, required=True, type=PATH, metavar="SKETCH...", help="a sketch file, or a directory"
)
@click.option("--as", "label", default="", show_default=False, metavar="LABEL", help="assign this label to them")
@click.option("--folders", "by_directory", is_flag=True, help="label each sketch with its directory's name")
@add_json_option()
@pass_invocation
def add_examples(
    invocation: Invocation, sketch_paths: tuple[Path, ...], label: str, by_directory: bool, as_json: bool
) -> int:
    """Add example sketches to the library."""
    check_mutually_exclusive({"--as": bool(label), "--folders": by_directory})
    library = invocation.open_library()
    with show_progress_bars() as progress:
        outcome = library.add_examples(*sketch_paths, label=label, by_folder=by_directory, progress=progress)
    if not (outcome.ids or outcome.skipped):
        raise InputError(
            f"there is no sketch in {', '.join(map(str, sketch_paths))}: expected an image, an SVG or an .ndjson file"
        )
    return _print_outcome(outcome, "Added", "example", as_json)


@examples_group.command("remove")
@click.argument("example_ids", nargs=-1, required=True, metavar="ID...")
@pass_invocation
def remove_examples(invocation: Invocation, example_ids: tuple[str, ...]) -> None:
    """Remove example sketches from the library."""
    invocation.open_library().remove_examples(*example_ids)
    print_result(f"Removed {format_count(len(set(example_ids)), 'example')}.")


def _print_outcome(outcome: Outcome, action: str, noun: str, as_json: bool) -> int:
    """Print `outcome`, for example as "Added 2 examples.", and return the exit status."""
    if as_json:
        print_json(outcome)
    else:
        print_skipped(outcome.skipped, "--json")
        print_result(f"{action} {format_count(len(outcome.ids), noun)}.")
    return get_exit_status(len(outcome.ids), len(outcome.skipped))
