"""The commands `export`, `import` and `check`."""

import click

from sketchseek import Library
from sketchseek_cli.commands import Command, Invocation, pass_invocation
from sketchseek_cli.options import PATH_OR_ID, add_json_option
from sketchseek_cli.terminal import format_count, print_json, print_message, print_result, show_progress_bars

_add_location_argument = click.argument("location", type=PATH_OR_ID, help="a directory, or http://HOST/BUCKET")
_add_with_files_option = click.option(
    "--with-files", is_flag=True, help="also copy the meshes in indexed directories; a bucket implies this"
)


@click.command("export", cls=Command)
@_add_location_argument
@_add_with_files_option
@pass_invocation
def export_library(invocation: Invocation, location: str, with_files: bool) -> int:
    """Copy the library to a new directory or bucket."""
    source = invocation.open_local_library()
    return _copy_library(source, source.open_with_same_settings(location), with_files)


@click.command("import", cls=Command)
@_add_location_argument
@_add_with_files_option
@pass_invocation
def import_library(invocation: Invocation, location: str, with_files: bool) -> int:
    """Copy a library from a directory or bucket into a new library."""
    target = invocation.open_local_library()
    return _copy_library(target.open_with_same_settings(location), target, with_files)


def _copy_library(source: Library, target: Library, with_files: bool) -> int:
    with show_progress_bars() as progress:
        skipped = source.export(target, with_files, progress)
    for file in skipped:
        print_message(f"Skipped {file.path}: {file.reason}")
    status = target.status()
    print_result(
        f"Copied {format_count(status.models, 'model')} and {format_count(status.examples, 'example')} to {status.data}"
    )
    return 1 if skipped else 0


@click.command("check", cls=Command)
@add_json_option()
@pass_invocation
def check_library(invocation: Invocation, as_json: bool) -> int:
    """Verify the store, and repair what is corrupt or missing."""
    library = invocation.open_local_library()
    with show_progress_bars() as progress:
        findings = library.check(progress)
    if as_json:
        print_json(findings)
    else:
        for finding in findings:
            print_result(f"{'Repaired' if finding.repaired else 'CORRUPT '} {finding.subject}: {finding.problem}")
        print_message(f"Found {format_count(len(findings), 'problem')}." if findings else "The library is valid.")
    return 0 if all(finding.repaired for finding in findings) else 1
