// Helpers for asynchronous tasks.

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Return a function that schedules `task`. At most one run is in flight, and all calls made during it coalesce into one
 * further run, so responses arrive in order and fast input builds no queue.
 *
 * `task` receives `isStale()`, which returns true once another run has been scheduled.
 */
export function coalesceCalls(task) {
  let isRunning = false;
  let isScheduled = false;
  return async () => {
    isScheduled = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isScheduled) {
        isScheduled = false;
        await task(() => isScheduled);
      }
    } finally {
      isRunning = false;
    }
  };
}
