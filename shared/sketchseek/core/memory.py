"""Recognition of allocation failures, which native libraries report under many exception types."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from sketchseek.core.errors import SetupError

# The messages of the C library, its dynamic loader, C++, OpenCV, OpenVINO, ONNX Runtime and Python's threads.
_ALLOCATION_FAILURE_PATTERN = re.compile(
    r"cannot allocate memory|failed to map segment|bad[_ ]alloc|failed to allocate|can't start new thread",
    re.IGNORECASE,
)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error`, or an exception that caused it, is an allocation failure."""
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or bool(_ALLOCATION_FAILURE_PATTERN.search(str(error)))
        or (error.__cause__ is not None and is_out_of_memory(error.__cause__))
    )


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Convert any allocation failure in the block to a `SetupError`."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise SetupError("out of memory: close other programs, or use fewer cores with `--cores`") from error
        raise
