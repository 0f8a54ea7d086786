"""Limiting BLAS to one thread.

After each matrix product, BLAS threads busy-wait on cores that the encoder needs. On two cores that triples the latency
of a search. The limit is process-wide, so it is reference-counted.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy  # noqa: F401  numpy must load its BLAS before the controller enumerates the libraries.
from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_active_limit = ExitStack()
_reference_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread until the last concurrent caller exits this context."""
    global _reference_count
    with _lock:
        if not _reference_count:
            _active_limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _active_limit.close()
