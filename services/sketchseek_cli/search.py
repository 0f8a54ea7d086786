"""The commands `search` and `duplicates`."""

import os
from pathlib import Path

import click
from msgspec.structs import asdict, replace

from sketchseek import Answer, Filter, InputError, Library, Result, Semantic
from sketchseek.api.base import BaseLibrary
from sketchseek.api.request_builder import SearchOptions
from sketchseek.api.requests import REQUEST_DESCRIPTIONS
from sketchseek.meshes.registry import get_mesh_extension
from sketchseek.search.filters import FILTER_SPECS, NO_FILTER
from sketchseek_cli.commands import Command, Invocation, pass_invocation
from sketchseek_cli.methods import MethodSelection, add_method_options
from sketchseek_cli.options import PATH, PATH_OR_ID, add_filter_options, add_json_option, format_option_help
from sketchseek_cli.terminal import (
    format_count,
    get_exit_status,
    print_json,
    print_message,
    print_result,
    show_progress_bars,
)

_REQUEST_HELP = {name: format_option_help(description) for name, description in REQUEST_DESCRIPTIONS.items()}


@click.command("search", cls=Command)
@click.argument("sketch_paths", nargs=-1, type=PATH, metavar="[SKETCH]...", help="an image, SVG or Quick, Draw! ndjson")
@click.option("--text", help=_REQUEST_HELP["text"])
@click.option(
    "--like",
    "query_mesh",
    type=PATH_OR_ID,
    metavar="MESH",
    help=f"a mesh file; or {_REQUEST_HELP['like']}",
)
@click.option("--photo", "photo_path", type=PATH, help=_REQUEST_HELP["photo"])
@click.option("--parts", default="", show_default=False, metavar="A,B", help=_REQUEST_HELP["parts"])
@click.option("--top", "limit", type=int, default=10, metavar="N", help=_REQUEST_HELP["top"])
@click.option("--offset", type=int, default=0, metavar="N", help=_REQUEST_HELP["offset"])
@add_json_option("one line of JSON per query")
@add_filter_options
@add_method_options(_REQUEST_HELP["method"])
@pass_invocation
def search_models(
    invocation: Invocation,
    sketch_paths: tuple[Path, ...],
    text: str | None,
    query_mesh: str | None,
    photo_path: Path | None,
    parts: str,
    limit: int,
    offset: int,
    as_json: bool,
    search_filter: Filter,
    method_selection: MethodSelection,
) -> int:
    """Find models by sketch, text, photo or mesh."""
    method_config, *other_configs = method_selection.build_configs("semantic" if parts else "hybrid")
    if other_configs:
        raise InputError("a search takes one --method and one --variant; `sketchseek eval` compares several")
    library = invocation.open_library()
    status = library.status()
    if not (status.models or status.pending or status.folders):
        raise InputError(f"the library in {status.data} is empty: run `sketchseek index DIRECTORY` first")
    if status.pending:
        print_message(f"Not indexed yet, and therefore not searched: {format_count(status.pending, 'file')}.")

    options = SearchOptions(
        text=text,
        photo=photo_path,
        like=query_mesh,
        parts=parts,
        method=method_config,
        only=_resolve_filter_paths(library, search_filter),
        offset=offset,
        top=limit,
    )
    if not sketch_paths:
        query_name = " + ".join(str(value) for value in (text, photo_path, query_mesh, parts) if value)
        _print_answer(query_name, library.answer(**options), options, as_json)
        return 0
    return _search_sketches(library, sketch_paths, options, as_json)


def _resolve_filter_paths(library: BaseLibrary, search_filter: Filter) -> Filter:
    """Replace each filter value that is a local directory with the path under which a local library indexes it."""
    if not isinstance(library, Library):
        return search_filter
    paths = {name: value for name, value in asdict(search_filter).items() if value and FILTER_SPECS[name].is_path}
    return replace(search_filter, **{name: library.resolve_filter_directory(path) for name, path in paths.items()})


def _search_sketches(library: BaseLibrary, paths: tuple[Path, ...], options: SearchOptions, as_json: bool) -> int:
    """Print an answer for each valid sketch in `paths`, and return the exit status."""
    from sketchseek.sketches.reader import read_encoded_sketches

    sketches = [sketch for path in paths for sketch in read_encoded_sketches(path)]
    answers = library.answer_each([data for _, data in sketches if isinstance(data, bytes)], **options)
    skipped_count = 0
    for name, data in sketches:
        answer_or_error = next(answers) if isinstance(data, bytes) else data
        if isinstance(answer_or_error, Answer):
            _print_answer(name, answer_or_error, options, as_json)
        else:
            print_message(f"Skipped {name}: {answer_or_error}{_suggest_flag(name)}")
            skipped_count += 1
    return get_exit_status(len(sketches) - skipped_count, skipped_count)


def _suggest_flag(sketch_name: str) -> str:
    """Return a hint if `sketch_name` looks like the value of --like or --text, and otherwise ""."""
    if get_mesh_extension(sketch_name):
        return ". To search by a mesh, use --like"
    is_path = os.path.exists(sketch_name) or "." in sketch_name or os.sep in sketch_name
    return "" if is_path else ". To search by text, use --text"


def _print_answer(query_name: str, answer: Answer, options: SearchOptions, as_json: bool) -> None:
    if as_json:
        print_json({"query": query_name, "results": answer.results})
        return
    print_result(query_name)
    if not answer.results:
        if options["offset"] and answer.total:
            print_result(f"  --offset {options['offset']} is past the last result.")
        elif options["only"] != NO_FILTER:
            print_result("  No model passes the filters.")
        else:
            print_result("  The library has no searchable model.")
        return
    if isinstance(options["method"], Semantic) and not answer.parts:
        print_result("  The sketch is of no class of the part model, so it is ranked by shape. --parts sets its parts.")
    if not answer.close:
        print_result("  No model is a close match. These are the nearest.")
    for rank, result in enumerate(answer.results, options["offset"] + 1):
        label_suffix = f"  [{result.label}]" if result.label else ""
        print_result(f"{rank:4}  {result.score:z6.3f}  {result.path}{label_suffix}")
        if result.because:
            print_result(f"{'':14}{_format_explanation(result)}")
        for copy_path in result.copies:
            print_result(f"{'also':>12}  {copy_path}")


def _format_explanation(result: Result) -> str:
    contributions = ", ".join(f"{evidence.sense or evidence.part} +{evidence.added:.2f}" for evidence in result.because)
    return f"{result.synset}: {contributions}"


@click.command("duplicates", cls=Command)
@add_json_option("one line of JSON per group")
@pass_invocation
def list_duplicates(invocation: Invocation, as_json: bool) -> None:
    """Find the files that contain the same shape in the same colors."""
    library = invocation.open_library()
    with show_progress_bars() as progress:
        groups = library.duplicates(progress)
    for group in groups:
        if as_json:
            print_json(group)
            continue
        for match in group.matches:
            differences = ", ".join(match.kinds).replace("resized", f"resized {match.scale:g}x")
            if match.identical_to and match.kinds != ["identical"]:
                differences += f"; identical to {match.identical_to}"
            print_result(f"  {match.path}  ({differences})" if differences else match.path)
    print_message(f"Found {format_count(len(groups), 'group')} of duplicates. No file was changed.")
