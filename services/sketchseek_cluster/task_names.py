"""The Celery tasks. Each value is public, as the `task` field of log lines and label of `sketchseek_task_seconds`."""

RENDER = "render"  # Queue "render": renders a model's views.
COMPUTE_BAGS = "bag"  # Queue "render": computes a model's classic features.
EMBED = "embed"  # Queue "features": embeds a model's views.
PUBLISH = "publish"  # Queue "ranking": adds a model to the next snapshot.
RUN_MAINTENANCE = "tidy"  # Queue "ranking": compaction, the classic manifold and garbage collection.
RUN_SEARCH_JOB = "search"  # Queue "ranking": runs the queries of a batch search job.
HANDLE_CALL = "call"  # Queues "query", "semantic" and "ranking": executes one RPC operation.
