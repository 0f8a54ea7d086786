"""The Python API on a gateway."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Unpack, override
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from sketchseek.api.base import BaseLibrary, execute_for_each_sketch
from sketchseek.api.jobs import Job
from sketchseek.api.request_builder import (
    SearchOptions,
    build_search_request,
    encode_image,
    encode_named_sketch,
    encode_sketch,
)
from sketchseek.api.requests import SearchRequest, UploadedFile
from sketchseek.api.upload_batches import SourcedFile, list_upload_paths, read_uploads, split_into_batches
from sketchseek.catalog.annotations import Example
from sketchseek.core.errors import BusyError, InputError, NotFoundError, SketchError, UnavailableError
from sketchseek.core.files import PathLike, to_printable
from sketchseek.core.limits import MAX_PAGE_SIZE
from sketchseek.core.progress import ProgressCallback, ignore_progress
from sketchseek.core.results import (
    Answer,
    Branch,
    Duplicates,
    Model,
    Outcome,
    Page,
    Placement,
    Report,
    Segmentation,
    Skipped,
    Status,
)
from sketchseek.search.filters import NO_FILTER, Filter, validate_page

if TYPE_CHECKING:
    from sketchseek.search.query import SketchSource

_SEARCH_THREAD_COUNT = 2
_TRANSIENT_ERRORS = (BusyError, UnavailableError)

type FormFile = tuple[str, tuple[str, bytes]]


class _Session(msgspec.Struct):
    max_upload_bytes: int = msgspec.field(name="most_upload")


class Remote(BaseLibrary):
    """The library behind the gateway at `url`. Thread-safe.

    `token` defaults to `SKETCHSEEK_TOKEN`, and then to the token that a gateway of this user on this machine generated.
    """

    def __init__(self, url: str, token: str | None = None) -> None:
        from sketchseek.api.http_client import GatewayClient  # Importing httpx would slow every local command.

        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._client = GatewayClient(self.url, token or os.environ.get("SKETCHSEEK_TOKEN"))

    def close(self) -> None:
        self._client.close()

    @override
    def execute_search(self, request: SearchRequest) -> Answer:
        """Fetch as many pages as `request.limit` requires."""
        answer = self._fetch_search_page(replace(request, limit=min(request.limit or MAX_PAGE_SIZE, MAX_PAGE_SIZE)))
        results = answer.results
        while len(results) % MAX_PAGE_SIZE == 0 and len(results) < (request.limit or answer.total):
            limit = min((request.limit or answer.total) - len(results), MAX_PAGE_SIZE)
            page = self._fetch_search_page(replace(request, offset=request.offset + len(results), limit=limit))
            if not page.results:
                break
            results.extend(page.results)
        return answer

    @override
    def answer_each(
        self, sketches: Iterable[SketchSource], **options: Unpack[SearchOptions]
    ) -> Iterator[Answer | SketchError]:
        request = build_search_request(options, self.get_model_id)
        return execute_for_each_sketch(self.execute_search, request, sketches, _SEARCH_THREAD_COUNT)

    @override
    def add(self, *paths: PathLike, progress: ProgressCallback = ignore_progress) -> Report:
        """Upload mesh files, ZIP archives, or those in directories, and wait until they are indexed.

        A file replaces this user's earlier upload from the same absolute path. Uploads are idempotent, so after the
        gateway's first response this retries through a restart of any service.
        """
        if not paths:
            raise InputError("name the files or directories to upload")
        named_paths = [named_path for path in paths for named_path in list_upload_paths(Path(path))]
        max_request_bytes = self._fetch_max_request_bytes()
        skipped: list[Skipped] = []
        files = read_uploads(named_paths, max_request_bytes, skipped, progress)
        jobs = [self._submit_upload(batch) for batch in split_into_batches(files, max_request_bytes)]

        indexed_ids: set[str] = set()
        for submitted_job, ended_job in zip(jobs, self._wait_for_jobs(jobs, progress), strict=True):
            indexed_ids |= {file.id for file in submitted_job.files if file.state == "pending"}
            indexed_ids -= {file.id for file in ended_job.files if file.state != "indexed"}
            skipped += [Skipped(file.name, file.reason) for file in ended_job.files if file.state == "skipped"]
        return Report(len(indexed_ids), sorted(skipped), [])

    @override
    def set_classic_enabled(self, is_enabled: bool) -> None:
        self._client.send_with_retries("PUT", "/classic", json=is_enabled)

    @override
    def remove(self, model: PathLike) -> None:
        self._client.send_with_retries("DELETE", f"/models/{self.get_model_id(model)}")

    @override
    def status(self) -> Status:
        return self._client.request_json(Status, "GET", "/status")

    @override
    def models(self, only: Filter = NO_FILTER, offset: int = 0, top: int | None = None) -> Page:
        validate_page(offset, top)
        models: list[Model] = []
        while True:
            limit = min(top - len(models), MAX_PAGE_SIZE) if top else MAX_PAGE_SIZE
            params = {**msgspec.to_builtins(only), "offset": offset + len(models), "top": limit}
            page = self._client.request_json(Page, "GET", "/models", params=params)
            models += page.models
            if len(page.models) < MAX_PAGE_SIZE or len(models) == top:
                return Page(models, page.total)

    @override
    def model(self, model: PathLike) -> Model:
        # A path is either the server's, or that of a file that both machines can access.
        with suppress(NotFoundError):
            return self._client.request_json(Model, "GET", "/model", params={"named": os.fspath(model)})
        return self._client.request_json(Model, "GET", "/model", params={"named": os.path.realpath(model)})

    @override
    def get_model_id(self, model: PathLike) -> str:
        return self.model(model).id

    @override
    def read_thumbnail(self, model: PathLike) -> bytes:
        return self._client.send_with_retries("GET", f"/models/{self.get_model_id(model)}/thumbnail")

    @override
    def duplicates(self, progress: ProgressCallback = ignore_progress) -> list[Duplicates]:
        return self._client.request_json(list[Duplicates], "GET", "/duplicates")

    @override
    def label(self, labels: Mapping[PathLike, str]) -> Outcome:
        return self._client.request_json(Outcome, "PATCH", "/labels", json=self._key_by_id(labels))

    @override
    def label_from_file(self, path: PathLike) -> Outcome:
        files = [_to_form_file_by_basename("file", encode_image(path))]
        return self._client.request_json(Outcome, "POST", "/labels/from-file", files=files)

    @override
    def label_from_folders(self) -> Outcome:
        return self._client.request_json(Outcome, "POST", "/labels/from-folders")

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
        max_request_bytes = self._fetch_max_request_bytes()
        example_ids: list[str] = []
        skipped = [Skipped(name, str(source)) for name, source, _ in inputs if isinstance(source, InputError)]
        for group_label, group in groupby(inputs, key=lambda example: example.label):
            files = (
                UploadedFile(to_printable(name) or "sketch", encode_sketch(source).data)
                for name, source, _ in group
                if not isinstance(source, InputError)
            )
            for batch in split_into_batches(files, max_request_bytes):
                form = {"label": group_label, "relabel": not by_folder}
                outcome = self._client.request_json(
                    Outcome, "POST", "/examples", data=form, files=_to_form_files("sketch", batch)
                )
                example_ids += outcome.ids
                skipped += outcome.skipped
        return Outcome(list(dict.fromkeys(example_ids)), skipped)

    @override
    def examples(self) -> list[Example]:
        return self._client.request_json(list[Example], "GET", "/examples")

    @override
    def remove_examples(self, *ids: str) -> None:
        for example_id in dict.fromkeys(ids):
            self._client.send_with_retries("DELETE", f"/examples/{quote(example_id, safe='')}")

    @override
    def parts(self, sketch: SketchSource, kind: str | None = None) -> Segmentation:
        with encode_named_sketch(sketch) as sketch_file:
            files = [_to_form_file_by_basename("sketch", sketch_file)]
            return self._client.request_json(Segmentation, "POST", "/parts", data={"kind": kind or ""}, files=files)

    @override
    def tree(self, synset: str = "", depth: int = 1) -> Branch:
        return self._client.request_json(Branch, "GET", "/tree", params={"synset": synset, "depth": depth})

    @override
    def synset(self, model: PathLike) -> Placement:
        return self._client.request_json(Placement, "GET", f"/models/{self.get_model_id(model)}/synset")

    @override
    def set_synsets(self, synsets: Mapping[PathLike, str]) -> Outcome:
        return self._client.request_json(Outcome, "PATCH", "/synsets", json=self._key_by_id(synsets))

    def _fetch_search_page(self, request: SearchRequest) -> Answer:
        form: dict[str, object] = {}
        files: list[FormFile] = []
        for field, value in zip(msgspec.structs.fields(request), msgspec.structs.astuple(request), strict=True):
            if isinstance(value, UploadedFile):
                files.append(_to_form_file_by_basename(field.encode_name, value))
            elif isinstance(value, Filter):
                form |= msgspec.to_builtins(value)
            elif value is not None:
                form[field.encode_name] = value
        return self._client.request_json(Answer, "POST", "/search", data=form, files=files)

    def _submit_upload(self, files: list[SourcedFile]) -> Job:
        form = {"source": [file.source for file in files]}
        form_files = _to_form_files("file", files)
        return self._client.request_json(Job, "POST", "/models", _TRANSIENT_ERRORS, data=form, files=form_files)

    def _wait_for_jobs(self, jobs: list[Job], progress: ProgressCallback) -> Iterator[Job]:
        """Yield each job in its final state. The polling interval grows from 20 ms to 500 ms."""
        total_count = sum(job.total for job in jobs)
        completed_count = 0
        start_time = time.monotonic()
        for job in jobs:
            while job.state == "open":
                time.sleep(min(0.02 + (time.monotonic() - start_time) / 20, 0.5))
                job = self._client.request_json(Job, "GET", f"/jobs/{job.id}", _TRANSIENT_ERRORS)
                progress("Indexing", completed_count + job.done, total_count)
            completed_count += job.total
            yield job

    def _fetch_max_request_bytes(self) -> int:
        return self._client.request_json(_Session, "POST", f"{self.url}/session").max_upload_bytes

    def _key_by_id(self, values: Mapping[PathLike, str]) -> dict[str, str]:
        return {self.get_model_id(model): value for model, value in values.items()}


def _to_form_files(field_name: str, files: Iterable[UploadedFile]) -> list[FormFile]:
    return [(field_name, (file.name, file.data)) for file in files]


def _to_form_file_by_basename(field_name: str, file: UploadedFile) -> FormFile:
    """Send only the last component of the file's path, which is all that the gateway needs."""
    return field_name, (to_printable(PurePath(file.name).name) or field_name, file.data)
