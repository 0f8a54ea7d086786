"""Keeping a catalog's records in sync with its directories, by file-system events and periodic scans."""

import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import watchfiles

from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.path_resolver import PathResolver, is_within
from sketchseek.catalog.scan import is_being_written, is_mesh_or_archive
from sketchseek.catalog.sync import sync_directories
from sketchseek.core.errors import SketchseekError
from sketchseek.core.files import is_ignored_name
from sketchseek.core.memory import translate_memory_errors
from sketchseek.core.progress import ignore_progress
from sketchseek.core.settings import Settings

POLL_SECONDS = 0.1
RETRY_SECONDS = 30.0
RESCAN_SECONDS = 120.0  # Network shares emit no events, so all directories are scanned this often, or less if slow.

_log = logging.getLogger(__name__)


class DirectoryMonitor:
    def __init__(self, catalog: Catalog, settings: Settings, stop_event: threading.Event) -> None:
        self.initial_sync_done = threading.Event()
        self.change_detected = threading.Event()  # Set when a mesh file is written. The consumer clears it.
        self._catalog = catalog
        self._settings = settings
        self._stop_event = stop_event
        self._event_queue = SimpleQueue[bytes | None]()  # The path of a written file, or None to request a full scan.
        self._watched_directories: list[Path] | None = None
        self._stop_watching = threading.Event()
        self._written_files: set[bytes] = set()
        self._unreachable: dict[str, str] = {}
        self._next_scan_time = 0.0
        self._earliest_scan_time = 0.0

    def run_sync_loop(self) -> None:
        while not self._stop_event.wait(POLL_SECONDS):
            start_time = time.monotonic()
            try:
                with translate_memory_errors():
                    self._update_watched_directories()
                    self._drain_event_queue()
                    self._sync_stable_files()
                    if start_time >= max(self._next_scan_time, self._earliest_scan_time):
                        self._sync_all_directories(start_time)
            except Exception as error:  # No error may end the monitoring.
                is_unexpected = not isinstance(error, SketchseekError)
                _log.warning("The directories could not be scanned: %s", error, exc_info=is_unexpected)
                self._next_scan_time = self._earliest_scan_time = start_time + RETRY_SECONDS
        self._stop_watching.set()

    def _update_watched_directories(self) -> None:
        directories = [path for path in self._catalog.get_latest_snapshot().directories if path.is_dir()]
        if directories == self._watched_directories:
            return
        self._stop_watching.set()
        self._stop_watching = threading.Event()
        self._watched_directories = directories
        self._next_scan_time = 0
        excluded_directories = (self._settings.data.resolve(), self._settings.cache.resolve())
        arguments = (directories, excluded_directories, self._event_queue, self._stop_watching)
        threading.Thread(target=_forward_events, args=arguments, daemon=True).start()

    def _drain_event_queue(self) -> None:
        while not self._event_queue.empty():
            if path := self._event_queue.get():
                self._written_files.add(path)
                self.change_detected.set()
            else:
                self._next_scan_time = 0

    def _sync_stable_files(self) -> None:
        if stable_files := {path for path in self._written_files if not is_being_written(path)}:
            self._written_files -= stable_files
            roots = set(self._catalog.get_latest_snapshot().manifest.directories)
            locations = {path for path in stable_files if os.path.isfile(path) and is_within(path, roots)}
            sync_directories(self._catalog, locations, ignore_progress)

    def _sync_all_directories(self, start_time: float) -> None:
        roots = PathResolver(self._catalog.get_latest_snapshot()).get_scan_roots()
        result = sync_directories(self._catalog, roots, ignore_progress, defer_unstable=True)
        for directory in result.unreachable.keys() - self._unreachable.keys():
            _log.warning("Kept the records of unreachable directory %r: %s", directory, result.unreachable[directory])
        self._unreachable = result.unreachable

        end_time = time.monotonic()
        scan_seconds = end_time - start_time
        self._next_scan_time = end_time + (0.5 if result.deferred_count else max(RESCAN_SECONDS, 50 * scan_seconds))
        self._earliest_scan_time = end_time + min(scan_seconds, 10)  # Limits scanning to about half of the time.
        if not result.deferred_count:
            self.initial_sync_done.set()


def _forward_events(
    directories: list[Path],
    excluded_directories: tuple[Path, ...],
    event_queue: SimpleQueue[bytes | None],
    stop_event: threading.Event,
) -> None:
    """Queue the path of each written mesh file, and None for any other change."""

    def is_included(_: object, path: str) -> bool:
        return not any(map(Path(path).is_relative_to, excluded_directories))

    # watchfiles fails on an undecodable file name, and at the system's limit of watches. Each failure requests a full
    # scan, and the delay before the next attempt doubles up to RESCAN_SECONDS.
    delay_seconds = 1.0
    while directories and not stop_event.is_set():
        with suppress(OSError, RuntimeError):
            for changes in watchfiles.watch(
                *directories,
                watch_filter=is_included,
                debounce=400,
                stop_event=stop_event,
                ignore_permission_denied=True,
            ):
                delay_seconds = 1.0
                # A rename or a swap includes a deletion, and its files must be reconciled together in one scan.
                if all(
                    change != watchfiles.Change.deleted and _is_scanned_file(Path(path)) for change, path in changes
                ):
                    for _, path in changes:
                        event_queue.put(os.fsencode(path))
                else:
                    event_queue.put(None)
        stop_event.wait(delay_seconds)
        delay_seconds = min(2 * delay_seconds, RESCAN_SECONDS)
        event_queue.put(None)


def _is_scanned_file(path: Path) -> bool:
    """Return whether a scan would record a mesh file or an archive under exactly this path."""
    return (
        is_mesh_or_archive(path.name)
        and not any(map(is_ignored_name, path.parts))
        and path.is_file()
        and path.resolve() == path
    )
