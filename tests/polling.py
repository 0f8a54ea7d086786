"""Polling helpers for tests of servers and background work."""

import time

import psutil

TIMEOUT_SECONDS = 300  # Only a failing test waits this long.


def wait_until(condition, timeout_seconds=TIMEOUT_SECONDS):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.05)
    return value


def has_exited(process: psutil.Process) -> bool:
    """A zombie counts as exited, because a container may have no init process to reap orphans."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def get_idle_snapshot(library):
    """Return the latest snapshot, or None if indexing, compaction or garbage collection is still to change it."""
    from sketchseek.indexing.plan import plan_indexing

    snapshot = library.catalog.get_latest_snapshot()
    plan = plan_indexing(snapshot)
    return None if plan.indexable_models or plan.needs_compaction or plan.has_pending_deletions else snapshot
