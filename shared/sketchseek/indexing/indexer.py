"""An indexing run on one machine, from scanning directories to garbage collection."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec.structs import replace

from sketchseek.catalog import sync
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.garbage_collection import collect_garbage
from sketchseek.catalog.manifest import Manifest
from sketchseek.catalog.path_resolver import PathResolver, is_within
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.errors import InputError
from sketchseek.core.memory import translate_memory_errors
from sketchseek.core.progress import ProgressCallback, ignore_progress
from sketchseek.core.results import Report, Skipped
from sketchseek.core.stage_configs import get_classic_config, get_descriptor_config
from sketchseek.indexing.compaction import run_maintenance
from sketchseek.indexing.edits import resolve_edits
from sketchseek.indexing.exports import update_exports
from sketchseek.indexing.failures import retry_transient_failures
from sketchseek.indexing.plan import plan_indexing
from sketchseek.indexing.runtime import Runtime
from sketchseek.indexing.status import list_skipped_files


class Indexer:
    """Keeps a catalog's features up to date. The executor, which imports numpy, loads only when there is work for it.

    `on_manifold_update` is called after the classic manifold is rebuilt, which invalidates the examples' features.
    """

    def __init__(
        self, catalog: Catalog, runtime: Runtime, on_manifold_update: Callable[[ProgressCallback], object]
    ) -> None:
        self.catalog = catalog
        self.runtime = runtime
        self._on_manifold_update = on_manifold_update

    @translate_memory_errors()
    def add_paths(
        self,
        paths: Sequence[Path],
        enable_classic: bool | None,
        use_encoder: bool,
        retry_failed: bool,
        progress: ProgressCallback,
    ) -> Report:
        """Scan and index `paths`, or all known paths if it is empty. `enable_classic=None` keeps the setting."""
        snapshot = self.catalog.get_latest_snapshot()
        has_classic = bool(snapshot.manifest.classic_digest) if enable_classic is None else enable_classic
        if not (use_encoder or has_classic):
            raise InputError("without the encoder only classic features can be computed, and they are not enabled")

        resolver = PathResolver(snapshot)
        locations = set(map(resolver.resolve_path, paths)) or resolver.get_scan_roots()
        if retry_failed or snapshot.manifest.descriptor_digest not in ("", get_descriptor_config().digest):
            sync.reset_failed_records(self.catalog, locations)
        retry_transient_failures(self.catalog, lambda record: not paths or is_within(record.location, locations))
        unreachable = sync.sync_directories(self.catalog, locations, progress).unreachable
        if paths:
            sync.set_hidden(self.catalog, locations, is_hidden=False)

        initial_plan = plan_indexing(self.catalog.get_latest_snapshot())
        if use_encoder:
            self.index_pending(progress)
        if enable_classic is not None:
            self.set_classic_enabled(enable_classic)
        self.run_maintenance(progress)

        snapshot = self.catalog.get_latest_snapshot()
        final_plan = plan_indexing(snapshot)
        return Report(
            indexed=max(
                len(final_plan.embedded_hashes - initial_plan.embedded_hashes),
                len(final_plan.classic_hashes - initial_plan.classic_hashes),
            ),
            skipped=[file for file in list_skipped_files(snapshot) if is_within(os.fsencode(file.path), locations)],
            unreachable=[Skipped(directory, reason) for directory, reason in sorted(unreachable.items())],
        )

    def register_directories(self, directories: Sequence[Path]) -> None:
        sync.register_directories(self.catalog, directories)

    def remove_model(self, record: FileRecord) -> None:
        """Delete an upload, or hide a file that is in a directory."""
        if record.upload_key:
            from sketchseek.catalog.uploads import delete_upload

            delete_upload(self.catalog, record)
        else:
            sync.set_hidden(self.catalog, {record.location}, is_hidden=True)

    def forget_directory(self, directory: Path) -> int:
        """Remove the records and artifacts of the files in `directory`, and return the number of files."""
        file_count = sync.forget_directory(self.catalog, directory)
        self.run_maintenance(force_collection=True)
        return file_count

    def set_classic_enabled(self, is_enabled: bool) -> None:
        """Enable or disable the classic features. The next indexing run computes them."""

        def build_manifest(snapshot: Snapshot) -> Manifest:
            if is_enabled == bool(snapshot.manifest.classic_digest):
                return snapshot.manifest
            digest = get_classic_config().digest if is_enabled else ""
            return replace(snapshot.manifest, classic_digest=digest, classic_part=None)

        self.catalog.publish_snapshot(build_manifest)

    @translate_memory_errors()
    def index_pending(self, progress: ProgressCallback = ignore_progress, follow: bool = False) -> None:
        """Make the pending models searchable. With `follow`, models that are added in the meantime go first."""
        if plan_indexing(self.catalog.get_latest_snapshot()).has_pending_deletions:
            collect_garbage(self.catalog)
        resolve_edits(self.catalog)  # Of the bytes that were rendered earlier.
        if plan_indexing(self.catalog.get_latest_snapshot()).indexable_models:
            from sketchseek.indexing.local_executor import embed_pending_models

            embed_pending_models(self.catalog, self.runtime, progress, follow)

    @translate_memory_errors()
    def run_maintenance(self, progress: ProgressCallback = ignore_progress, force_collection: bool = False) -> None:
        """Update the classic features if they are enabled, compact if that is due, and collect garbage."""
        snapshot = self.catalog.get_latest_snapshot()
        plan = plan_indexing(snapshot)
        if plan.missing_classic_hashes:
            from sketchseek.indexing.local_executor import compute_missing_bags

            compute_missing_bags(self.catalog, self.runtime.settings, progress)
        resolve_edits(self.catalog)

        def is_collection_due() -> bool:
            return force_collection or self.catalog.get_latest_version() != snapshot.version

        run_maintenance(self.catalog, self._use_local_threads, is_collection_due, progress)
        if plan.is_classic_stale:
            self._on_manifold_update(progress)
        update_exports(self.catalog.get_latest_snapshot(), self.runtime, progress)

    def _use_local_threads(self) -> AbstractContextManager[object]:
        from sketchseek.ranking.distances import use_local_threads

        return use_local_threads(self.runtime.settings.worker_count)
