"""Executes the indexing plan on one machine.

There is one thread per core. Each waits while a worker process renders its model, and then runs the encoder itself. So
the two stages share the cores in whatever ratio the files require, and all threads share one copy of the weights.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from sketchseek.catalog.artifacts import find_missing_bags, is_rendered
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.model_features import ModelFeatures
from sketchseek.core.errors import InputError
from sketchseek.core.progress import ProgressCallback
from sketchseek.core.settings import Settings
from sketchseek.indexing import tasks
from sketchseek.indexing.batch_runner import BatchRunner
from sketchseek.indexing.embedding import embed_model
from sketchseek.indexing.failures import publish_failures
from sketchseek.indexing.plan import IndexingPlan, RecordsByHash, plan_indexing
from sketchseek.indexing.process_pool import ProcessPool, create_render_pool
from sketchseek.indexing.publishing import compact_segments, publish_classic_failures, publish_models
from sketchseek.indexing.runtime import MAX_SMALL_BATCH_SIZE, Runtime
from sketchseek.ranking.distances import use_local_threads

COARSE_PASS_THRESHOLD = 64  # More new models than this get a coarse pass first, which makes them searchable sooner.
MAX_RENDER_PROCESSES = 8  # Each takes 200 MB. Rendering is a third of the work, so this many keep 24 cores busy.
MAX_CLASSIC_PROCESSES = 12


def embed_pending_models(catalog: Catalog, runtime: Runtime, progress: ProgressCallback, follow: bool) -> None:
    """Render, embed and publish the indexable models and, with `follow`, those that are added in the meantime."""
    model_count = len(plan_indexing(catalog.get_latest_snapshot()).indexable_models)
    is_small_batch = model_count <= MAX_SMALL_BATCH_SIZE
    runtime = runtime.for_batch(model_count)
    with _prepare_small_batch(runtime) if is_small_batch else _prepare_large_batch(runtime) as pool:
        _EmbeddingPasses(catalog, runtime, pool, progress, follow and not is_small_batch).run_passes()


def compute_missing_bags(catalog: Catalog, settings: Settings, progress: ProgressCallback) -> None:
    """Compute the bags of features of the models that the classic manifold lacks."""
    snapshot = catalog.get_latest_snapshot()
    missing_hashes = plan_indexing(snapshot).missing_classic_hashes
    models = {
        content_hash: records
        for content_hash, records in snapshot.records_by_hash.items()
        if content_hash in missing_hashes and find_missing_bags(catalog.store, content_hash)
    }
    if not models:
        return
    worker_count = min(settings.worker_count, len(models), MAX_CLASSIC_PROCESSES)
    with closing(create_render_pool(settings, worker_count)) as pool:
        runner = BatchRunner(catalog.store, pool, settings.renderer, worker_count)

        def compute_bags(content_hash: str) -> None:
            if not is_rendered(catalog.store, content_hash):  # Without the encoder. `resolve_edits` needs the views.
                runner.run_stage(tasks.render_views, content_hash)
            runner.run_stage(tasks.compute_bags, content_hash)

        runner.enqueue_models(models)
        runner.process_queue(
            compute_bags,
            lambda _, failures: publish_classic_failures(catalog, failures),
            partial(progress, "Classic features"),
        )


@contextmanager
def _prepare_small_batch(runtime: Runtime) -> Iterator[ProcessPool]:
    """Use the runtime's own pool, and load the encoder while the first file is parsed."""
    with ThreadPoolExecutor(1) as loader:
        loader.submit(runtime.encoder.load_tower, "vision")
        yield runtime.process_pool


def _prepare_large_batch(runtime: Runtime) -> closing[ProcessPool]:
    """Compile the encoder before any worker starts, because compilation is the peak of memory use."""
    runtime.encoder.load_tower("vision")
    return closing(create_render_pool(runtime.settings, min(runtime.settings.worker_count, MAX_RENDER_PROCESSES)))


@dataclass
class _EmbeddingPasses:
    """The coarse pass and the full pass of one indexing run."""

    catalog: Catalog
    runtime: Runtime
    pool: ProcessPool
    progress: ProgressCallback
    follow: bool
    coarse_hashes: set[str] = field(default_factory=set)  # The models that a coarse pass has attempted.

    def run_passes(self) -> None:
        while True:
            if self._needs_coarse_pass():
                self._run_pass(is_coarse=True)
                self._compact_coarse_rows()
            self._run_pass(is_coarse=False)
            if not (self.follow and self._needs_coarse_pass()):
                return

    def _run_pass(self, is_coarse: bool) -> None:
        is_refining = not is_coarse and (self.coarse_hashes or not self._select_models(is_coarse=True))
        runner = BatchRunner(self.catalog.store, self.pool, self.runtime.settings.renderer, self.runtime.stream_count)
        runner.enqueue_models(self._select_models(is_coarse))
        runner.process_queue(
            partial(self._compute_features, runner, is_coarse),
            partial(self._publish_batch, runner, is_coarse),
            partial(self.progress, "Refining" if is_refining else "Indexing"),
        )
        if is_coarse:
            self.coarse_hashes.update(runner.records_by_hash)

    def _compute_features(self, runner: BatchRunner, is_coarse: bool, content_hash: str) -> ModelFeatures | None:
        store = self.catalog.store
        # A model whose full views exist, perhaps from an interrupted run, gains little from a coarse pass.
        # A possible edit needs the full views' outlines before it is published.
        is_possible_edit = any(record.predecessors for record in runner.records_by_hash[content_hash])
        is_coarse = is_coarse and not is_possible_edit and not is_rendered(store, content_hash)
        if not is_rendered(store, content_hash, is_coarse):
            runner.run_stage(tasks.render_coarse_views if is_coarse else tasks.render_views, content_hash)
        with suppress(FileNotFoundError):  # The file changed or disappeared before it was rendered.
            return embed_model(store, content_hash, self.runtime.encoder, is_coarse)
        return None

    def _publish_batch(
        self, runner: BatchRunner, is_coarse: bool, features: dict[str, ModelFeatures], failures: dict[str, InputError]
    ) -> None:
        publish_failures(self.catalog, failures)
        publish_models(self.catalog, features)
        if self.follow:
            runner.enqueue_models(self._select_models(is_coarse))
            if not is_coarse and self._needs_coarse_pass():
                runner.clear_queue()

    def _compact_coarse_rows(self) -> None:
        if self._get_plan().needs_compaction:
            self.progress("Compacting", 0, 1)
            with use_local_threads(self.runtime.settings.worker_count):
                compact_segments(self.catalog)
            self.progress("Compacting", 1, 1)

    def _needs_coarse_pass(self) -> bool:
        return len(self._select_models(is_coarse=True).keys() - self.coarse_hashes) > COARSE_PASS_THRESHOLD

    def _select_models(self, is_coarse: bool) -> RecordsByHash:
        """Return the models for a pass: those that are not searchable and then, for a full pass, the coarse ones."""
        plan = self._get_plan()
        unembedded_models = {
            content_hash: records
            for content_hash, records in plan.indexable_models.items()
            if content_hash not in plan.embedded_hashes
        }
        return unembedded_models if is_coarse else unembedded_models | plan.indexable_models

    def _get_plan(self) -> IndexingPlan:
        return plan_indexing(self.catalog.get_latest_snapshot())
