"""The maintenance that follows indexing, on one machine and in the cluster alike."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.garbage_collection import collect_garbage
from sketchseek.core.progress import ProgressCallback, ignore_progress
from sketchseek.indexing.plan import plan_indexing


def run_maintenance(
    catalog: Catalog,
    use_distance_scheduler: Callable[[], AbstractContextManager[object]],
    is_collection_due: Callable[[], bool],
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Compact the segments and rebuild the classic manifold if the plan requires it, and then collect garbage.

    Pairwise distances are computed inside the context that `use_distance_scheduler` returns. A collection lists every
    artifact, so it runs only if `is_collection_due`, if the user has deleted a model, or if the previous one is
    unfinished.
    """
    plan = plan_indexing(catalog.get_latest_snapshot())
    if plan.needs_compaction or plan.is_classic_stale:
        from sketchseek.indexing.publishing import compact_segments, publish_manifold  # These import numpy and Dask.

        with use_distance_scheduler():
            if plan.needs_compaction:
                progress("Compacting", 0, 1)
                compact_segments(catalog)
                progress("Compacting", 1, 1)
            if plan.is_classic_stale:
                publish_manifold(catalog)
    manifest = catalog.get_latest_snapshot().manifest
    if is_collection_due() or manifest.deleted_hashes or manifest.marked_for_deletion:
        collect_garbage(catalog)
