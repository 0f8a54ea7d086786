"""The features service: embeds a model's rendered views."""

from contextlib import suppress

from sketchseek import Library
from sketchseek.indexing.embedding import embed_model
from sketchseek.indexing.runtime import Runtime
from sketchseek_cluster import task_names
from sketchseek_cluster.stages import StageRunner
from sketchseek_cluster.worker import Worker


def run_service(library: Library, host: str, port: int) -> None:
    worker = Worker("features", library)
    runtime = Runtime(library.settings, stream_count=worker.thread_count)
    runtime.encoder.load_tower("vision")

    def embed_views(content_hash: str, job_id: str) -> None:
        # The views are missing if the model was deleted, or if they were corrupt and must be rendered again.
        with suppress(FileNotFoundError):
            embed_model(library.catalog.store, content_hash, runtime.encoder)
            worker.broker.send_task("ranking", task_names.PUBLISH, content_hash=content_hash, job_id=job_id)

    StageRunner(worker).register_stage(task_names.EMBED, embed_views)
    worker.serve_tasks(host, port, prefetch_multiplier=4)
