"""The expensive resources that a library keeps loaded between operations."""

import threading
import weakref
from typing import TYPE_CHECKING, Self

from sketchseek.core.settings import Settings

if TYPE_CHECKING:
    from sketchseek.encoders.base import Encoder
    from sketchseek.indexing.process_pool import ProcessPool

MAX_SMALL_BATCH_SIZE = 3  # Up to this many items finish soonest on the loaded encoder, with all cores on each item.
MAX_QUERY_PROCESSES = 4


class Runtime:
    """Owns the encoder and the process pool, and creates each at its first use. Thread-safe.

    With `stream_count=1`, all cores work on one encoder input, which minimizes latency. With one stream per core, that
    many threads are served concurrently, which maximizes throughput.
    """

    def __init__(self, settings: Settings, stream_count: int = 1) -> None:
        self.settings = settings
        self.stream_count = stream_count
        self._encoder: Encoder | None = None
        self._process_pool: ProcessPool | None = None
        self._lock = threading.Lock()

    @property
    def encoder(self) -> Encoder:
        from sketchseek.encoders.siglip import SiglipEncoder

        with self._lock:
            if self._encoder is None:
                self._encoder = SiglipEncoder(self.settings, self.stream_count)
            return self._encoder

    @property
    def process_pool(self) -> ProcessPool:
        """The pool that parses meshes for queries, previews and small batches."""
        from sketchseek.indexing.process_pool import ProcessPool

        with self._lock:
            if self._process_pool is None or self._process_pool.is_closed:
                self._process_pool = ProcessPool(min(self.settings.worker_count, MAX_QUERY_PROCESSES))
                weakref.finalize(self, self._process_pool.close)
            return self._process_pool

    def for_batch(self, item_count: int) -> Self:
        """Return the runtime that encodes `item_count` items soonest: this one, or a new one optimized for throughput.

        A new one releases its resources when it is garbage-collected.
        """
        if item_count <= MAX_SMALL_BATCH_SIZE:
            return self
        return type(self)(self.settings, self.settings.worker_count)

    def close(self) -> None:
        """Unload the encoder and stop the worker processes. The next use creates them again."""
        with self._lock:
            if self._process_pool:
                self._process_pool.close()
            self._encoder = self._process_pool = None
