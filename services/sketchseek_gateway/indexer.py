"""The indexer subprocess of a local gateway.

Usage: python -m sketchseek_gateway.indexer SETTINGS_JSON PARENT_PID

Writes one line to standard output when indexing first becomes idle, and exits when the parent does.
"""

import json
import logging
import os
import sys
import threading
from contextlib import suppress
from functools import cache

import psutil

from sketchseek import Library
from sketchseek.core.processes import exit_with_parent
from sketchseek.indexing.watcher import watch_directories


def main() -> None:
    settings_json, parent_pid = sys.argv[1:]
    _set_idle_priority()
    exit_with_parent(int(parent_pid))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("watchfiles").setLevel(logging.ERROR)

    library = Library(**json.loads(settings_json))
    watch_directories(library.indexer, _report_first_idle, threading.Event())


@cache  # Only the first call writes, because the parent reads one line, and a full pipe would block indexing.
def _report_first_idle() -> None:
    os.write(sys.stdout.fileno(), b"idle\n")


def _set_idle_priority() -> None:
    """Use only the CPU time that searches leave. Threads and processes that start later inherit the priority."""
    with suppress(OSError, psutil.Error):
        if sys.platform == "win32":
            psutil.Process().nice(psutil.IDLE_PRIORITY_CLASS)
        else:
            psutil.Process().nice(19)
        if sys.platform == "linux":
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


if __name__ == "__main__":
    main()
