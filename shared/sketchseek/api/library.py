"""The Python API on a local directory or an S3 bucket.

Modules that `status` does not need load at their first use, so that a command starts quickly.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack, override

from msgspec.structs import asdict, replace

from sketchseek.api import operations
from sketchseek.api.backend import LocalBackend, QueryBackend
from sketchseek.api.base import BaseLibrary, execute_for_each_sketch
from sketchseek.api.model_lookup import find_records, find_stored_record, resolve_known_directory
from sketchseek.api.request_builder import SearchOptions, build_search_request, encode_named_sketch
from sketchseek.api.requests import SearchRequest
from sketchseek.catalog import editing
from sketchseek.catalog.annotations import Example
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.records import FileRecord
from sketchseek.core.errors import NotFoundError, SketchError
from sketchseek.core.files import PathLike, prefix_errors, read_file
from sketchseek.core.progress import ProgressCallback, ignore_progress
from sketchseek.core.results import (
    Answer,
    Branch,
    Duplicates,
    Finding,
    Model,
    Outcome,
    Page,
    Placement,
    Report,
    Segmentation,
    Skipped,
    Status,
)
from sketchseek.core.settings import Settings
from sketchseek.indexing.plan import plan_indexing
from sketchseek.indexing.runtime import Runtime
from sketchseek.indexing.status import get_status
from sketchseek.search.filters import NO_FILTER, Filter, validate_page
from sketchseek.storage.factory import open_store

if TYPE_CHECKING:
    from sketchseek.api.examples import ExampleInput
    from sketchseek.api.jobs import JobStore
    from sketchseek.catalog.model_features import ModelFeatures
    from sketchseek.indexing.indexer import Indexer
    from sketchseek.search.query import SketchSource

type BackendFactory = Callable[[Catalog, Runtime], QueryBackend]


class Library(BaseLibrary):
    """An index of mesh files, stored in the directory `data`. The mesh files themselves are only read.

    The other keywords are the fields of `Settings`. Threads may share a library, and processes may open the same store.
    Libraries that are given the same `runtime` share one loaded encoder, and a cluster passes its own `backend`.
    """

    def __init__(
        self,
        data: PathLike | None = None,
        *,
        runtime: Runtime | None = None,
        backend: BackendFactory = LocalBackend,
        **settings: object,
    ) -> None:
        self.settings = Settings.load(data=data, **settings)
        self.catalog = Catalog(open_store(self.settings))
        self.runtime = runtime or Runtime(self.settings)
        self.backend = backend(self.catalog, self.runtime)

    @cached_property
    def indexer(self) -> Indexer:
        from sketchseek.indexing.indexer import Indexer

        return Indexer(self.catalog, self.runtime, partial(_refresh_examples, self.catalog, self.backend))

    @cached_property
    def jobs(self) -> JobStore:
        from sketchseek.api.jobs import JobStore

        return JobStore(self.catalog)

    @classmethod
    def from_settings(
        cls, settings: Settings, runtime: Runtime | None = None, backend: BackendFactory = LocalBackend
    ) -> Self:
        return cls(runtime=runtime, backend=backend, **asdict(settings))

    def open_with_same_settings(self, location: PathLike) -> Self:
        """Open the library in another directory, or at another bucket's URL."""
        if "://" in os.fspath(location):
            return self.from_settings(replace(self.settings, bucket=os.fspath(location)))
        return self.from_settings(replace(self.settings, data=Path(location), bucket=""))

    def is_initialized(self) -> bool:
        """Return whether the store has a snapshot. Raise `SketchseekError` if it cannot be read."""
        return bool(self.catalog.get_latest_snapshot().version)

    # Indexing

    @override
    def add(
        self,
        *paths: PathLike,
        classic: bool | None = None,
        encoder: bool = True,
        retry: bool = False,
        progress: ProgressCallback = ignore_progress,
    ) -> Report:
        """Index or update directories and files. Without `paths`, update everything that was added before.

        `classic` enables or disables the features of the methods `galif`, `cdmr` and `dsift`. With `encoder=False`,
        this run computes only those, and needs no pretrained model. An invalid file is retried when it changes, or
        if `retry` is set. Any other failure, such as low memory, is retried by the next run.
        """
        return self.indexer.add_paths(list(map(Path, paths)), classic, encoder, retry, progress)

    def register_directories(self, directories: Sequence[Path]) -> None:
        """Add `directories` to those that are watched and updated, without scanning them now."""
        self.indexer.register_directories(directories)

    @override
    def set_classic_enabled(self, is_enabled: bool) -> None:
        self.indexer.set_classic_enabled(is_enabled)

    @override
    def remove(self, model: PathLike) -> None:
        self.indexer.remove_model(self.get_record(model))

    def forget(self, folder: PathLike) -> int:
        """Remove a directory and its features from the library, and return the number of its files."""
        return self.indexer.forget_directory(Path(folder))

    @override
    def status(self) -> Status:
        return get_status(self.catalog.get_latest_snapshot(), self.settings.store_location)

    # Searching

    @override
    def execute_search(self, request: SearchRequest) -> Answer:
        return self.backend.execute(operations.Search(request))

    @override
    def answer_each(
        self, sketches: Iterable[SketchSource], **options: Unpack[SearchOptions]
    ) -> Iterator[Answer | SketchError]:
        sketches = list(sketches)
        runtime = self.runtime.for_batch(len(sketches))
        backend = self.backend if runtime is self.runtime else LocalBackend(self.catalog, runtime)
        return execute_for_each_sketch(
            lambda request: backend.execute(operations.Search(request)),
            build_search_request(options, self.get_model_id),
            sketches,
            runtime.stream_count,
        )

    def warm_up(self) -> None:
        """Load the encoder and the search index, which the first search by sketch would otherwise wait for."""
        self.backend.execute(operations.WarmUp())

    @override
    def duplicates(self, progress: ProgressCallback = ignore_progress) -> list[Duplicates]:
        return self.backend.execute(operations.FindDuplicates(), progress)

    # Models

    @override
    def models(self, only: Filter = NO_FILTER, offset: int = 0, top: int | None = None) -> Page:
        validate_page(offset, top)
        return self.backend.execute(operations.ListModels(only, offset, top))

    @override
    def model(self, model: PathLike) -> Model:
        return self.backend.execute(operations.GetModelDetails(self.get_record(model)))

    def get_record(self, model: PathLike) -> FileRecord:
        (record,) = find_records(self.catalog.get_latest_snapshot(), [model])
        return record

    @override
    def get_model_id(self, model: PathLike) -> str:
        return self.get_record(model).id

    def lookup_model_id(self, id_or_stored_path: str) -> str:
        """Like `get_model_id`, but without accessing the file system, so it is safe for a path from a request."""
        return find_stored_record(self.catalog.get_latest_snapshot(), id_or_stored_path).id

    def resolve_filter_directory(self, text: str) -> str:
        """Return the canonical path if `text` names a local directory that the library knows, and else `text`."""
        return resolve_known_directory(self.catalog.get_latest_snapshot(), text)

    @override
    def read_thumbnail(self, model: PathLike) -> bytes:
        return self._read_features(self.get_record(model)).thumbnail

    def build_preview(self, model: PathLike) -> bytes:
        """Return a model's simplified, upright mesh in the layout of `meshes.preview`."""
        record = self.get_record(model)
        return self.backend.execute(operations.BuildPreview(record, self._read_features(record).up_axis))

    def read_model_file(self, model: PathLike) -> tuple[str, bytes]:
        """Return the name and bytes of a model's file, or of a ZIP archive if it has external resources."""
        from sketchseek.catalog.uploads import read_original_file

        return read_original_file(self.catalog.store, self.get_record(model))

    # Labels and example sketches

    @override
    def label(self, labels: Mapping[PathLike, str]) -> Outcome:
        model_ids = self._get_model_ids(labels)
        editing.set_labels(self.catalog, dict(zip(model_ids, labels.values(), strict=True)))
        return Outcome(model_ids, [])

    @override
    def label_from_file(self, path: PathLike, data: bytes | None = None) -> Outcome:
        """If `data` is provided, it is the file's content and `path` is only its name."""
        from sketchseek.labels.matching import match_label_file

        with prefix_errors(path):
            data = read_file(Path(path)) if data is None else data
            labels, skipped = match_label_file(Path(path), data, self.catalog.get_latest_snapshot().present_records)
        editing.set_labels(self.catalog, labels)
        return Outcome(list(labels), skipped)

    @override
    def label_from_folders(self) -> Outcome:
        from sketchseek.labels.matching import derive_labels_from_directories

        labels = derive_labels_from_directories(self.catalog.get_latest_snapshot())
        editing.set_labels(self.catalog, labels)
        return Outcome(list(labels), [])

    @override
    def add_examples(
        self,
        *sketches: SketchSource,
        label: str = "",
        by_folder: bool = False,
        progress: ProgressCallback = ignore_progress,
    ) -> Outcome:
        from sketchseek.api.examples import collect_examples

        inputs = list(collect_examples(sketches, None if by_folder else label))
        return self.store_examples(inputs, relabel=not by_folder, progress=progress)

    def store_examples(
        self, inputs: Sequence[ExampleInput], relabel: bool, progress: ProgressCallback = ignore_progress
    ) -> Outcome:
        from sketchseek.api.examples import store_examples

        outcome = store_examples(self.catalog, inputs, relabel, progress)
        self.backend.execute(operations.ComputeExampleFeatures(len(outcome.ids)), progress)
        return outcome

    @override
    def examples(self) -> list[Example]:
        return list(self.catalog.get_latest_snapshot().annotations.examples.values())

    def render_example(self, example_id: str) -> bytes:
        """Return a PNG thumbnail of an example sketch."""
        from sketchseek.api.examples import render_example

        return render_example(self.catalog, example_id)

    @override
    def remove_examples(self, *ids: str) -> None:
        editing.remove_examples(self.catalog, ids)

    # The semantic tree and parts

    @override
    def parts(self, sketch: SketchSource, kind: str | None = None) -> Segmentation:
        with encode_named_sketch(sketch) as sketch_file:
            return self.backend.execute(operations.SegmentSketch(sketch_file, kind))

    @override
    def tree(self, synset: str = "", depth: int = 1) -> Branch:
        return self.backend.execute(operations.GetBranch(synset, depth))

    @override
    def synset(self, model: PathLike) -> Placement:
        return self.backend.execute(operations.GetPlacement(self.get_record(model)))

    @override
    def set_synsets(self, synsets: Mapping[PathLike, str]) -> Outcome:
        sense_keys = self.backend.execute(operations.ResolveSenseKeys(list(synsets.values())))
        model_ids = self._get_model_ids(synsets)
        editing.set_synsets(self.catalog, dict(zip(model_ids, sense_keys, strict=True)))
        return Outcome(model_ids, [])

    # Maintenance

    def export(
        self, target: Library, with_files: bool = False, progress: ProgressCallback = ignore_progress
    ) -> list[Skipped]:
        """Copy this library into the empty library `target`.

        `with_files` also copies the mesh files from their directories, as uploads. A bucket as `target` implies it.
        Return the files that could not be copied, such as one deleted since it was indexed. Their labels are copied.
        """
        from sketchseek.maintenance.backup import copy_library

        return copy_library(self.catalog, target.catalog, with_files or bool(target.settings.bucket), progress)

    def check(self, progress: ProgressCallback = ignore_progress) -> list[Finding]:
        """Verify the store and recompute corrupt artifacts. For a bucket, the cluster's services recompute them."""
        from tempfile import TemporaryDirectory

        from sketchseek.maintenance.integrity import check_integrity

        with TemporaryDirectory() as empty_cache:  # Verify the bucket's objects, and not their cached copies.
            findings = check_integrity(Catalog(open_store(replace(self.settings, cache=Path(empty_cache)))), progress)
        findings += self.jobs.check_jobs()
        if findings and not self.settings.bucket:
            self.indexer.index_pending(progress)
            self.indexer.run_maintenance(progress)
        return findings

    def _get_model_ids(self, models: Iterable[PathLike]) -> list[str]:
        return [record.id for record in find_records(self.catalog.get_latest_snapshot(), models)]

    def _read_features(self, record: FileRecord) -> ModelFeatures:
        from sketchseek.catalog.model_features import read_model_features

        try:
            return read_model_features(self.catalog.store, record.content_hash)
        except FileNotFoundError as error:
            if record.content_hash in plan_indexing(self.catalog.get_latest_snapshot()).embedded_hashes:
                raise  # The store has lost the artifact, and the error names the remedy.
            raise NotFoundError(f"{record.path} has not been rendered") from error


def _refresh_examples(catalog: Catalog, backend: QueryBackend, progress: ProgressCallback) -> None:
    if example_count := len(catalog.get_latest_snapshot().annotations.examples):
        backend.execute(operations.ComputeExampleFeatures(example_count), progress)
