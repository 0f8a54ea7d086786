"""Options and parameter types that several commands share, and the options derived from the filter definitions."""

from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any

import click

from sketchseek import Filter
from sketchseek.core.limits import MAX_REQUEST_BYTES
from sketchseek.search.filters import FILTER_SPECS
from sketchseek_cli.commands import SectionOption

# A command's function. It returns the exit status, or None for 0.
type Handler = Callable[..., int | None]

# These types enable file name completion and validate nothing: one unreadable input must not abort the others.
PATH = click.Path(readable=False, path_type=Path)
PATH_OR_ID = click.Path(readable=False, path_type=str)

DEFAULT_HOST = "127.0.0.1"
DEFAULT_GATEWAY_PORT = 8765

add_max_upload_option = click.option(
    "--max-upload",
    "max_upload_megabytes",
    type=click.IntRange(min=1),
    default=MAX_REQUEST_BYTES >> 20,
    metavar="MB",
    help="the maximum size of a request to the gateway",
)
add_auth_option = click.option(
    "--auth/--no-auth",
    "requires_token",
    default=True,
    help="whether the gateway requires a token; without one, every user of this machine has full access",
)


def format_option_help(description: str) -> str:
    """Convert the sentence `description` to the style of an option's help: a lowercase start and no final period."""
    return description[:1].lower() + description[1:].removesuffix(".")


def add_json_option(output_description: str = "JSON") -> Callable[[Handler], Handler]:
    """Return a decorator that adds --json, which the handler receives as `as_json`."""
    return click.option("--json", "as_json", is_flag=True, help=f"print {output_description}")


def add_filter_options(handler: Handler) -> Handler:
    """Add an option for each field of `Filter`. The handler receives them as one `search_filter`."""

    @wraps(handler)
    def call_with_filter(*args: Any, **kwargs: Any) -> int | None:
        values = {name: kwargs.pop(f"filter_{name}") for name in FILTER_SPECS}
        return handler(*args, search_filter=Filter(**values), **kwargs)

    for name, spec in reversed(FILTER_SPECS.items()):  # Click lists the last applied decorator first.
        click.option(
            f"--{name.replace('_', '-')}",
            f"filter_{name}",
            cls=SectionOption,
            section="Filters",
            type=PATH_OR_ID if spec.is_path else str,
            default="",
            show_default=False,
            metavar=spec.metavar,
            help=format_option_help(spec.description),
        )(call_with_filter)
    return call_with_filter


def check_mutually_exclusive(is_provided_by_flag: Mapping[str, bool]) -> None:
    """Raise a usage error if more than one of the flags is provided."""
    provided_flags = [flag for flag, is_provided in is_provided_by_flag.items() if is_provided]
    if len(provided_flags) > 1:
        raise click.UsageError(f"{' and '.join(provided_flags)} are mutually exclusive")
