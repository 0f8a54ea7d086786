"""Error handling for the parsers that use third-party libraries."""

from collections.abc import Iterator
from contextlib import contextmanager

from sketchseek.core.errors import InputError


@contextmanager
def translate_library_errors(format_name: str) -> Iterator[None]:
    """Convert exceptions to `InputError`. On a corrupt file, these libraries raise arbitrary exception types."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"the file is not a valid {format_name} file ({type(error).__name__}: {error})") from error


@contextmanager
def require_extra(extra_name: str) -> Iterator[None]:
    """Convert an `ImportError` to an `InputError` that names the package extra to install."""
    try:
        yield
    except ImportError as error:
        raise InputError(f"the file requires an optional dependency: install `sketchseek[{extra_name}]`") from error
