"""The operations that a `QueryBackend` executes. A new subclass is available over RPC without further changes.

Each imports what it needs when it runs, so that a cluster's gateway loads neither the encoder nor WordNet.
"""

import operator
from contextlib import suppress
from functools import reduce
from typing import Any, override

from sketchseek.api.backend import LocalBackend, Operation
from sketchseek.api.requests import SearchRequest, UploadedFile
from sketchseek.catalog.records import FileRecord
from sketchseek.core.errors import StoreError
from sketchseek.core.files import prefix_errors
from sketchseek.core.progress import ProgressCallback
from sketchseek.core.results import Answer, Branch, Duplicates, Model, Page, Placement, Segmentation
from sketchseek.core.serialization import decode_json
from sketchseek.search.filters import Filter
from sketchseek.search.worker_roles import WorkerRole


class Search(Operation[Answer], frozen=True):
    request: SearchRequest

    @property
    @override
    def worker_role(self) -> WorkerRole:
        return self.request.worker_role

    @override
    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> Answer:
        from sketchseek.api.request_decoder import decode_query

        request = self.request
        query = decode_query(request, backend.catalog)
        return backend.searcher.execute_query(
            query, request.method_config, request.filter, request.offset, request.limit
        )


class ListModels(Operation[Page], frozen=True):
    filter: Filter
    offset: int
    limit: int | None

    @property
    @override
    def worker_role(self) -> WorkerRole:
        return self.filter.worker_role

    @override
    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> Page:
        return backend.searcher.read_snapshot(lambda reader: reader.list_models(self.filter, self.offset, self.limit))


class GetModelDetails(Operation[Model], frozen=True):
    record: FileRecord

    @override
    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> Model:
        return backend.searcher.read_snapshot(lambda reader: reader.get_model_details(self.record))


class BuildPreview(Operation[bytes], frozen=True):
    record: FileRecord
    up_axis: str

    @override
    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> bytes:
        from sketchseek.indexing import tasks

        with prefix_errors(self.record.path):
            pool = backend.runtime.process_pool
            return pool.run(tasks.build_preview, backend.catalog.store, self.record, self.up_axis)


class ComputeExampleFeatures(Operation[None], frozen=True):
    new_example_count: int

    @override
    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> None:
        backend.for_batch(self.new_example_count).searcher.compute_example_features(progress)


class WarmUp(Operation[None], frozen=True):
    """Load what the first search by sketch would otherwise wait for."""

    @override
    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> None:
        from sketchseek.encoders.query_images import render_sketch_image
        from sketchseek.search.query import load_sketch

        backend.runtime.encoder.encode_image(render_sketch_image(load_sketch([[[0, 1], [0, 1]]])))
        with suppress(StoreError):  # The features are from another version, and are being recomputed.
            backend.searcher.get_index("hybrid")


class FindDuplicates(Operation[list[Duplicates]], frozen=True):
    default_worker_role = "ranking"

    @override
    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> list[Duplicates]:
        from sketchseek.maintenance.duplicates import find_duplicates

        return find_duplicates(backend.catalog.get_latest_snapshot(), backend.runtime, progress)


class SegmentSketch(Operation[Segmentation], frozen=True):
    default_worker_role = "semantic"

    sketch: UploadedFile
    class_name: str | None

    @override
    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> Segmentation:
        from sketchseek.search.query import load_sketch
        from sketchseek.search.sketch_parts import find_sketch_parts

        return find_sketch_parts(load_sketch(self.sketch.data), self.class_name, backend.runtime)


class GetBranch(Operation[Branch], frozen=True):
    default_worker_role = "semantic"

    synset_name: str
    depth: int

    @override
    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> Branch:
        return backend.searcher.read_snapshot(
            lambda reader: reader.embedding_index.tree.get_branch(self.synset_name, self.depth)
        )


class GetPlacement(Operation[Placement], frozen=True):
    default_worker_role = "semantic"

    record: FileRecord

    @override
    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> Placement:
        return backend.searcher.read_snapshot(lambda reader: reader.get_placement(self.record))


class ResolveSenseKeys(Operation[list[str]], frozen=True):
    """Return the WordNet sense key of each name, and an empty string for a blank one."""

    default_worker_role = "semantic"

    names: list[str]

    @override
    def run_locally(self, backend: LocalBackend, progress: ProgressCallback) -> list[str]:
        from sketchseek.semantics.disambiguation import resolve_unique_sense

        return [resolve_unique_sense(name).key if name.strip() else "" for name in self.names]


_ANY_OPERATION: Any = reduce(operator.or_, Operation.__subclasses__())


def decode_operation(data: bytes) -> Operation[Any]:
    """Decode the result of `encode_json(operation)`."""
    operation: Operation[Any] = decode_json(data, _ANY_OPERATION)
    return operation
