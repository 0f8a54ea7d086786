"""The render service: renders a model's views, and computes its classic features."""

from sketchseek import InputError, Library
from sketchseek.catalog.artifacts import find_missing_bags, is_rendered
from sketchseek.indexing import tasks
from sketchseek.indexing.failures import TransientError
from sketchseek.indexing.process_pool import create_render_pool
from sketchseek.indexing.publishing import publish_classic_failures
from sketchseek.indexing.stages import GeometryStage, run_geometry_stage
from sketchseek_cluster import task_names
from sketchseek_cluster.stages import StageRunner
from sketchseek_cluster.worker import Worker


def run_service(library: Library, host: str, port: int) -> None:
    worker = Worker("render", library)
    catalog = library.catalog
    process_pool = create_render_pool(library.settings, worker.thread_count)
    process_pool.start()

    def run_on_model(stage: GeometryStage, content_hash: str) -> bool:
        """Run `stage` on one of the model's files. Return False if the model has been deleted."""
        records = catalog.get_latest_snapshot().records_by_hash.get(content_hash, [])
        if not records:
            return False
        if run_geometry_stage(process_pool, stage, catalog.store, records, library.settings.renderer):
            return True
        if catalog.get_latest_snapshot().records_by_hash.get(content_hash) != records:
            return False  # Deleted meanwhile, and possibly uploaded again.
        raise TransientError("the file cannot be read by the render service")

    def render_views(content_hash: str, job_id: str) -> None:
        if is_rendered(catalog.store, content_hash) or run_on_model(tasks.render_views, content_hash):
            worker.broker.send_task("features", task_names.EMBED, content_hash=content_hash, job_id=job_id)
        else:
            worker.dispatch_tracker.clear_dispatched(content_hash)

    def compute_bags(content_hash: str, job_id: str) -> None:
        if catalog.get_latest_snapshot().manifest.classic_digest and find_missing_bags(catalog.store, content_hash):
            run_on_model(tasks.compute_bags, content_hash)
        worker.dispatch_tracker.clear_dispatched(content_hash)

    def record_classic_failure(content_hash: str, error: InputError) -> None:
        publish_classic_failures(catalog, {content_hash: error})
        worker.dispatch_tracker.mark_classic_failure(content_hash)

    stage_runner = StageRunner(worker)
    stage_runner.register_stage(task_names.RENDER, render_views)
    stage_runner.register_stage(task_names.COMPUTE_BAGS, compute_bags, on_failure=record_classic_failure)
    worker.serve_tasks(host, port, prefetch_multiplier=4)
