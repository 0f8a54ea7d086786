"""Progress reporting for long operations."""

from collections.abc import Callable

# Called with the name of the phase, its number of completed items, and its total number of items.
type ProgressCallback = Callable[[str, int, int], None]


def ignore_progress(phase: str, completed_count: int, total_count: int) -> None:
    """The default `ProgressCallback`, which does nothing."""
