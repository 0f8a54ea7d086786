"""Terminal output. Results go to standard output, and messages and progress bars go to standard error."""

import io
import logging
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sketchseek import InputError, Skipped
from sketchseek.core.progress import ProgressCallback
from sketchseek.core.serialization import encode_json

_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MAX_PRINTED_SKIPPED = 10


def configure_output() -> None:
    """Make standard output escape what its encoding cannot represent, and send log records to standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for logger in map(logging.getLogger, ("sketchseek", "sketchseek_gateway")):
        logger.setLevel(logging.INFO)
        logger.handlers = [logging.StreamHandler()]
    logging.getLogger("trimesh").disabled = True


def print_result(line: str = "", flush: bool = False) -> None:
    print(_escape_control_characters(line), flush=flush)


def print_message(line: str) -> None:
    print(_escape_control_characters(line), file=sys.stderr)


def print_json(value: object) -> None:
    print(encode_json(value).decode(), flush=True)


def print_skipped(skipped: Sequence[Skipped], full_list_source: str) -> None:
    """Print the first few `skipped` inputs. `full_list_source` names the command or flag that lists all of them."""
    for entry in skipped[:_MAX_PRINTED_SKIPPED]:
        print_message(f"Skipped {entry.path}: {entry.reason}")
    if len(skipped) > _MAX_PRINTED_SKIPPED:
        print_message(f"Skipped {len(skipped) - _MAX_PRINTED_SKIPPED:,} more, which {full_list_source} lists.")


def check_output_path(output_path: Path, suffixes: Sequence[str], *input_paths: Path) -> None:
    """Reject an `output_path` that would fail only after the computation, or that would overwrite an input."""
    if output_path.suffix.lower() not in suffixes:
        raise InputError(f"the output file {output_path} must end in {' or '.join(suffixes)}")
    if not output_path.parent.is_dir():
        raise InputError(f"the directory of the output file {output_path} does not exist")
    if output_path.exists() and any(path.exists() and output_path.samefile(path) for path in input_paths):
        raise InputError(f"{output_path} is an input: specify a different output file")


def get_exit_status(success_count: int, skipped_count: int) -> int:
    """Return 0 if no input was skipped, 1 if some were, and 2 if all were."""
    if not skipped_count:
        return 0
    return 1 if success_count else 2


def format_count(count: int, noun: str) -> str:
    """Return, for example, "1 model" or "1,200 models"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def show_progress_bars() -> Iterator[ProgressCallback]:
    """Show a bar for each phase that takes over 1 s. If standard error is not a terminal, it updates every 10 s."""
    bars_by_phase: dict[str, Any] = {}

    def update_bar(phase: str, completed_count: int, total_count: int) -> None:
        if phase not in bars_by_phase:
            from tqdm import tqdm

            interval_seconds = 0.2 if sys.stderr.isatty() else 10
            bars_by_phase[phase] = tqdm(
                desc=phase, total=total_count, unit="", delay=1, smoothing=0.05, mininterval=interval_seconds
            )
        bar = bars_by_phase[phase]
        bar.update(completed_count - bar.n)
        if completed_count == total_count:
            bars_by_phase.pop(phase).close()

    try:
        yield update_bar
    finally:
        for bar in bars_by_phase.values():
            bar.close()


def _escape_control_characters(line: str) -> str:
    """Prevent a file name from injecting terminal escape sequences or line breaks."""
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: ascii(match[0])[1:-1], line)
