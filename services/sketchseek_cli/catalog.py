"""The commands `index`, `status`, `remove` and `forget`."""

from pathlib import Path

import click

from sketchseek import InputError, Library, Report, Status
from sketchseek.api.base import BaseLibrary
from sketchseek.meshes.registry import get_supported_extensions
from sketchseek_cli.commands import Command, Invocation, pass_invocation
from sketchseek_cli.options import PATH, PATH_OR_ID, add_json_option
from sketchseek_cli.terminal import (
    format_count,
    print_json,
    print_message,
    print_result,
    print_skipped,
    show_progress_bars,
)


@click.command("index", cls=Command)
@click.argument(
    "paths", nargs=-1, type=PATH, metavar="[PATH]...", help="a directory or a file; by default, all indexed paths"
)
@click.option("--classic/--no-classic", default=None, help="enable or disable the GALIF and dense SIFT features")
@click.option("--no-encoder", is_flag=True, help="compute only the classic features, without the pretrained model")
@click.option("--retry", is_flag=True, help="retry the skipped files even if they are unchanged")
@pass_invocation
def index_paths(
    invocation: Invocation, paths: tuple[Path, ...], classic: bool | None, no_encoder: bool, retry: bool
) -> None:
    """Add directories of meshes to the library, or update them."""
    library = invocation.open_library()
    if not isinstance(library, Library):
        if no_encoder or retry:
            raise InputError("with --server, `index` uploads files, and supports neither --no-encoder nor --retry")
        _upload_paths(library, paths, classic)
        return
    if not paths and not library.is_initialized():
        raise InputError(f"the library in {library.settings.store_location} is new: specify a directory to index")
    with show_progress_bars() as progress:
        report = library.add(*paths, classic=classic, encoder=not no_encoder, retry=retry, progress=progress)
    status = library.status()
    _print_report(report, status)
    if status.pending and not no_encoder:
        pending_files = format_count(status.pending, "file")
        print_message(f"{pending_files} changed or disappeared during indexing: run `sketchseek index` again.")


def _upload_paths(remote: BaseLibrary, paths: tuple[Path, ...], classic: bool | None) -> None:
    if classic is not None:
        remote.set_classic_enabled(classic)
    if paths or classic is None:
        with show_progress_bars() as progress:
            report = remote.add(*paths, progress=progress)
        _print_report(report, remote.status())


def _print_report(report: Report, status: Status) -> None:
    for directory in report.unreachable:
        print_message(
            f"Kept the models of {directory.path}: {directory.reason}. If it was deleted, use `sketchseek forget`."
        )
    print_skipped(report.skipped, "`sketchseek status`")
    print_result(
        f"Indexed {format_count(report.indexed, 'new model')}. The library has {format_count(status.models, 'model')}."
    )
    if not (status.models or status.pending or status.hidden or report.skipped):
        extensions = ", ".join(get_supported_extensions())
        print_message(f"No mesh file was found. The supported formats, also inside ZIP archives, are: {extensions}")


@click.command("status", cls=Command)
@add_json_option()
@pass_invocation
def show_status(invocation: Invocation, as_json: bool) -> None:
    """Count the models, and list the skipped files."""
    status = invocation.open_library().status()
    if as_json:
        print_json(status)
        return
    print_result(f"Data     {status.data}")
    for directory in status.folders:
        print_result(f"Folder   {directory}")
    print_result(f"Models   {status.models:,}")
    counts_by_heading = {
        "Classic": status.classic,
        "Labelled": status.labelled,
        "Examples": status.examples,
        "Pending": status.pending,
        "Rough": status.rough,
        "Hidden": status.hidden,
        "Skipped": len(status.skipped),
    }
    for heading, count in counts_by_heading.items():
        if count:
            print_result(f"{heading:8} {count:,}")
    for entry in status.skipped:
        print_result(f"  {entry.path}: {entry.reason}")
    if status.unread:
        print_result("Not read " + ", ".join(f"{count:,} .{extension}" for extension, count in status.unread.items()))
    if not status.version:
        print_message(f"No library exists in {status.data} yet: `sketchseek index DIRECTORY` creates one.")


@click.command("remove", cls=Command)
@click.argument("models", nargs=-1, required=True, type=PATH_OR_ID, metavar="MODEL...", help="a path or an id")
@pass_invocation
def remove_models(invocation: Invocation, models: tuple[str, ...]) -> None:
    """Hide models, or delete uploaded models."""
    library = invocation.open_library()
    model_ids = dict.fromkeys(library.model(model).id for model in models)
    for model_id in model_ids:
        library.remove(model_id)
    print_result(f"Removed {format_count(len(model_ids), 'model')}. No file in an indexed directory was changed.")


@click.command("forget", cls=Command)
@click.argument("directory", type=PATH)
@pass_invocation
def forget_directory(invocation: Invocation, directory: Path) -> None:
    """Remove a directory from the library, without changing its files."""
    file_count = invocation.open_local_library().forget(directory)
    print_result(f"Forgot {format_count(file_count, 'file')}. Nothing in the directory was changed.")
