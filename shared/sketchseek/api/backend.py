"""Where the operations that need features, the encoder or WordNet execute: in this process, or in a cluster."""

import threading
from types import get_original_bases
from typing import TYPE_CHECKING, ClassVar, Protocol, cast, get_args

import msgspec

from sketchseek.catalog.catalog import Catalog
from sketchseek.core.progress import ProgressCallback, ignore_progress
from sketchseek.indexing.runtime import Runtime
from sketchseek.search.worker_roles import WorkerRole

if TYPE_CHECKING:
    from sketchseek.search.searcher import Searcher


class Operation[T](msgspec.Struct, frozen=True, tag=True):
    """A serializable request whose result has type `T`. The subclasses are in `operations`."""

    default_worker_role: ClassVar[WorkerRole] = "query"

    @property
    def worker_role(self) -> WorkerRole:
        """The cluster service that executes this operation."""
        return self.default_worker_role

    @property
    def result_type(self) -> type[T]:
        (base,) = get_original_bases(type(self))
        return cast(type[T], get_args(base)[0])

    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> T:
        raise NotImplementedError


class QueryBackend(Protocol):
    def execute[T](self, operation: Operation[T], progress: ProgressCallback = ignore_progress) -> T: ...


class LocalBackend:
    """Executes operations in this process. Thread-safe."""

    def __init__(self, catalog: Catalog, runtime: Runtime) -> None:
        self.catalog = catalog
        self.runtime = runtime
        self._searcher: Searcher | None = None
        self._lock = threading.Lock()

    def execute[T](self, operation: Operation[T], progress: ProgressCallback = ignore_progress) -> T:
        return operation.run_locally(self, progress)

    @property
    def searcher(self) -> Searcher:
        from sketchseek.search.searcher import Searcher  # It imports numpy, which `status` does not need.

        with self._lock:
            if self._searcher is None:
                self._searcher = Searcher(self.catalog, self.runtime)
            return self._searcher

    def for_batch(self, item_count: int) -> LocalBackend:
        """Return this backend or, for many items, one whose runtime is optimized for throughput."""
        runtime = self.runtime.for_batch(item_count)
        return self if runtime is self.runtime else LocalBackend(self.catalog, runtime)
