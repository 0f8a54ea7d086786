"""Query execution against the latest snapshot of a catalog."""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.blas import limit_blas_threads
from sketchseek.core.errors import InputError
from sketchseek.core.method_configs import Cdmr, MethodConfig, Semantic
from sketchseek.core.progress import ProgressCallback, ignore_progress
from sketchseek.core.results import Answer
from sketchseek.core.stage_configs import get_classic_config
from sketchseek.indexing.runtime import Runtime
from sketchseek.indexing.segments import get_current_segments
from sketchseek.search.filters import Filter
from sketchseek.search.methods.registry import METHODS, create_method, get_method_name
from sketchseek.search.query import Query
from sketchseek.search.search_index import SearchIndex
from sketchseek.search.snapshot_reader import SnapshotReader

MIN_BACKGROUND_REBUILD_MODELS = 20_000  # From this size on, building an index takes longer than a search should.
MAX_STALENESS_SECONDS = 5.0


@dataclass
class _CachedIndex:
    config: MethodConfig
    index: SearchIndex[Any]
    last_current_time: float = 0.0  # The monotonic time at which its snapshot was last seen to be the latest.


class Searcher:
    """Keeps one `SearchIndex` per method, and rebuilds it when the snapshot or the parameters change. Thread-safe."""

    def __init__(self, catalog: Catalog, runtime: Runtime) -> None:
        self._catalog = catalog
        self._runtime = runtime
        self._reader: SnapshotReader | None = None
        self._reader_lock = threading.Lock()
        self._cached_indexes: dict[str, _CachedIndex] = {}
        self._build_locks = {name: threading.Lock() for name in METHODS}

    def execute_query(
        self, query: Query, config: MethodConfig, filter: Filter, offset: int, limit: int | None
    ) -> Answer:
        if query == Query():
            raise InputError("the query is empty: provide a sketch, text, a photo or a mesh")
        if query.parts and not isinstance(config, Semantic):
            raise InputError(f"only the method semantic takes part names, not {config}")
        with limit_blas_threads():
            index = self._get_stale_index(config) or self.get_index(config)
            if not index.method.content_hashes:
                return Answer([], 0)
            return index.rank_query(index.method.extract_features(query), filter, offset, limit)

    def read_snapshot[T](self, function: Callable[[SnapshotReader], T]) -> T:
        """Call `function` with a reader of the latest snapshot, and again if that is garbage-collected meanwhile."""
        return self._catalog.read_snapshot(lambda snapshot: function(self._get_reader(snapshot)))

    def get_index(self, config: MethodConfig, progress: ProgressCallback = ignore_progress) -> SearchIndex[Any]:
        """Return the index of the latest snapshot for `config`, building it if necessary."""
        name = get_method_name(config)

        def get_or_build_index(reader: SnapshotReader) -> SearchIndex[Any]:
            with self._build_locks[name]:
                cached = self._cached_indexes.get(name)
                if cached is None or cached.index.reader is not reader or cached.config != config:
                    with _disable_gc():
                        method = create_method(config, reader, self._runtime)
                    cached = self._cached_indexes[name] = _CachedIndex(config, SearchIndex(reader, method, progress))
                cached.last_current_time = time.monotonic()
                return cached.index

        return self.read_snapshot(get_or_build_index)

    def compute_example_features(self, progress: ProgressCallback = ignore_progress) -> None:
        """Compute and store the missing features of the example sketches, so that no search has to."""
        snapshot = self._catalog.get_latest_snapshot()
        if get_current_segments(snapshot):
            self.get_index("hybrid", progress)
        if snapshot.manifest.classic_digest == get_classic_config().digest:
            self.get_index(Cdmr(), progress)

    def _get_reader(self, snapshot: Snapshot) -> SnapshotReader:
        with self._reader_lock:
            if self._reader is None or self._reader.snapshot is not snapshot:
                self._reader = SnapshotReader(snapshot, previous=self._reader)
            return self._reader

    def _get_stale_index(self, config: MethodConfig) -> SearchIndex[Any] | None:
        """Return a large, recently current index if models were only added since, and rebuild it in the background."""
        name = get_method_name(config)
        cached = self._cached_indexes.get(name)
        if not cached or cached.config != config:
            return None
        if len(cached.index.method.content_hashes) < MIN_BACKGROUND_REBUILD_MODELS:
            return None
        previous, latest = cached.index.reader.snapshot, self._catalog.get_latest_snapshot()
        is_expired = time.monotonic() > cached.last_current_time + MAX_STALENESS_SECONDS
        if previous is latest or is_expired or not _has_only_additions(previous, latest):
            return None
        if not self._build_locks[name].locked():
            threading.Thread(target=self.get_index, args=(config,), daemon=True).start()
        return cached.index


def _has_only_additions(previous: Snapshot, latest: Snapshot) -> bool:
    if previous.manifest.annotations_part != latest.manifest.annotations_part:
        return False
    latest_models = latest.records_by_hash
    return all(records == latest_models.get(content_hash) for content_hash, records in previous.records_by_hash.items())


@contextmanager
def _disable_gc() -> Iterator[None]:
    """Building an index allocates a list per model, which would trigger many useless collections of the whole heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
