"""Asynchronous uploads and searches. A job is in the store before its id is returned.

No object is ever overwritten, so any number of processes may run, complete or cancel a job: the first end state wins.

    jobs/heads/ID         the job as it was submitted
    jobs/work/ID/batch    a search job's request and sketches, until it ends
    jobs/work/ID/INDEX    the response to each of its queries
    jobs/ends/ID          the job in its final state

A corrupt object affects only its own job. An end state is derived again from the head, and an open job's response is
computed again. A job whose head or request is lost fails.
"""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Literal

import msgspec
from msgspec.structs import replace

from sketchseek.api.requests import SearchRequest, SearchResponse, UploadedFile
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.uploads import add_uploads
from sketchseek.core.errors import BusyError, NotFoundError, SketchseekError, UnavailableError
from sketchseek.core.hashing import create_timestamped_id, get_id_timestamp
from sketchseek.core.results import Answer, Finding
from sketchseek.core.serialization import decode_json, encode_json
from sketchseek.indexing.edits import resolve_edits
from sketchseek.indexing.plan import plan_indexing
from sketchseek.storage.errors import CorruptObjectError, MissingObjectError

MAX_OPEN_JOBS = 256
MAX_PENDING_UPLOADS = 20_000  # Uploaded models that are not yet indexed.
JOB_RETENTION_SECONDS = 24 * 60 * 60  # Counted from a job's end. Its query files are deleted as soon as it ends.

_URL_PREFIX = "/api/v1/jobs/"
_JOB_KEY_PATTERN = re.compile(r"jobs/(?P<section>heads|ends|work)/(?P<id>[0-9a-f]{44})(/\w+)?")

_LOST_RESPONSE = SearchResponse([], 0, error="the query or its response is corrupt in the store: submit it again")

_log = logging.getLogger(__name__)

Submitter = Literal["reader", "writer"]
type SearchExecutor = Callable[[SearchRequest], Answer]


class UploadStatus(msgspec.Struct, frozen=True, omit_defaults=True):
    """The state of one uploaded model, or of an uploaded file that contains none."""

    name: str
    state: Literal["pending", "indexed", "skipped", "deleted"]
    id: str = ""
    path: str = ""
    reason: str = ""


class Job(msgspec.Struct, frozen=True):
    id: str
    url: str
    """Its path on a gateway."""
    kind: Literal["search", "ingest"]
    state: Literal["open", "done", "cancelled"]
    done: int
    total: int
    files: list[UploadStatus] = []
    ended: float | None = None
    """In Unix time."""
    submitter: Submitter = "writer"
    """The read token can cancel only a reader's job."""


class SearchBatch(msgspec.Struct):
    request: SearchRequest = msgspec.field(name="common")
    sketches: list[UploadedFile]


class JobStore:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._store = catalog.store

    def submit_search(
        self, request: SearchRequest, sketches: Sequence[UploadedFile], submitter: Submitter = "writer"
    ) -> Job:
        """Create a job that executes `request` once with each of `sketches`, or once as it is if there are none."""
        job_id = self._allocate_job_id()
        job = Job(job_id, _URL_PREFIX + job_id, "search", "open", done=0, total=len(sketches) or 1, submitter=submitter)
        self._write_object(f"jobs/work/{job_id}/batch", SearchBatch(request, list(sketches)))
        self._write_object(f"jobs/heads/{job_id}", job)
        return job

    def submit_upload(self, files: Sequence[UploadedFile], sources: Sequence[str] = ()) -> Job:
        """Store `files`, and create a job that tracks their indexing. The library's indexer does the work.

        Every new model is `pending` in the returned job, however soon it is indexed, so that a client can count them.
        `sources` are those of `add_uploads`.
        """
        job_id = self._allocate_job_id()
        snapshot = self._catalog.get_latest_snapshot()
        plan = plan_indexing(snapshot)
        if sum(bool(records[0].upload_key) for records in plan.unembedded_models.values()) >= MAX_PENDING_UPLOADS:
            raise BusyError(f"{MAX_PENDING_UPLOADS:,} uploaded models are waiting to be indexed")

        named_files = [(file.name, file.data) for file in files]
        records, skipped_files = add_uploads(self._catalog, named_files, job_id, sources)
        resolve_edits(self._catalog)
        statuses = [
            UploadStatus(
                snapshot.get_relative_path(record),
                "indexed" if record.content_hash in plan.embedded_hashes else "pending",
                record.id,
                record.path,
            )
            for record in records
        ]
        statuses += [UploadStatus(file.path, "skipped", reason=file.reason) for file in skipped_files]
        job = Job(job_id, _URL_PREFIX + job_id, "ingest", "open", _count_finished(statuses), len(statuses), statuses)
        self._write_object(f"jobs/heads/{job_id}", job)
        return job if job.done < job.total else self.get_job(job_id)

    def get_job(self, job_id: str) -> Job:
        """Return a job's current state, ending the job if it is complete."""
        if get_id_timestamp(job_id):  # Any other string could be a path to another key.
            if ended_job := self._read_if_intact(f"jobs/ends/{job_id}", Job):
                return ended_job
            with suppress(FileNotFoundError):
                job = self._update_progress(self._read_object(f"jobs/heads/{job_id}", Job))
                return self._end_job(replace(job, state="done")) if job.done == job.total else job
        raise NotFoundError(
            f"there is no job {job_id!r}: a job expires {JOB_RETENTION_SECONDS // 3600} hours after its end"
        )

    def get_results(self, job_id: str, offset: int, limit: int) -> list[SearchResponse]:
        """Return a page of the responses that a search job has so far, in the order of its sketches."""
        job = self.get_job(job_id)
        indices = range(job.done if job.kind == "search" else 0)[offset:][:limit]
        responses = (self._read_if_intact(f"jobs/work/{job_id}/{index}", SearchResponse) for index in indices)
        return [response or _LOST_RESPONSE for response in responses]

    def cancel_job(self, job_id: str) -> Job:
        """Cancel an open search job, keeping its responses. Any other job is returned unchanged."""
        job = self.get_job(job_id)
        return self._end_job(replace(job, state="cancelled")) if job.state == "open" and job.kind == "search" else job

    def list_open_ids(self) -> list[str]:
        """Return the ids of the jobs that have no end state, oldest first."""
        return sorted(self._list_ids("heads") - self._list_ids("ends"))

    def iterate_open_jobs(self) -> Iterator[Job]:
        """Yield the incomplete jobs, and end the complete ones. Skip a job whose head is corrupt."""
        for job_id in self.list_open_ids():
            with suppress(NotFoundError, CorruptObjectError):
                if (job := self.get_job(job_id)).state == "open":
                    yield job

    def run_search_job(self, job_id: str, execute: SearchExecutor, stop_event: threading.Event | None = None) -> None:
        """Execute a search job's remaining queries. An invalid query fails without affecting the others."""
        with suppress(NotFoundError):  # The job has expired.
            job = self.get_job(job_id)
            if job.kind != "search" or job.state != "open":
                return
            batch = self._read_if_intact(f"jobs/work/{job_id}/batch", SearchBatch)
            for index in sorted(set(range(job.total)) - self._list_response_indices(job_id)):
                if self._store.has_object(f"jobs/ends/{job_id}") or (stop_event and stop_event.is_set()):
                    return
                response = _LOST_RESPONSE
                if batch:
                    request = replace(batch.request, sketch=batch.sketches[index] if batch.sketches else None)
                    response = _execute_query(execute, request)
                self._write_object(f"jobs/work/{job_id}/{index}", response)
            self.get_job(job_id)

    def expire_jobs(self, now: float) -> None:
        """Delete the jobs that ended before the retention period, and as old ones that have no readable head."""
        cutoff_time = now - JOB_RETENTION_SECONDS
        for job_id in self._list_ids("heads") | self._list_ids("ends") | self._list_ids("work"):
            if (get_id_timestamp(job_id) or now) >= cutoff_time:
                continue
            job = self._read_if_intact(f"jobs/ends/{job_id}", Job) or self._read_if_intact(f"jobs/heads/{job_id}", Job)
            if not job or (job.ended and job.ended < cutoff_time):
                work_keys = self._store.list_keys(f"jobs/work/{job_id}/")
                for key in (f"jobs/heads/{job_id}", *work_keys, f"jobs/ends/{job_id}"):
                    self._store.delete_object(key)

    def check_jobs(self) -> list[Finding]:
        """Delete the jobs' corrupt objects, and report them."""
        findings = []
        for key in sorted(self._store.list_keys("jobs/")):
            if match := _JOB_KEY_PATTERN.fullmatch(key):
                try:
                    self._read_object(key, object)
                except MissingObjectError:
                    continue
                except CorruptObjectError:
                    self._store.delete_object(key)
                    has_state = any(self._store.has_object(f"jobs/{name}/{match['id']}") for name in ("heads", "ends"))
                    is_repaired = has_state and match["section"] != "work"
                    findings.append(Finding(f"job {match['id']}", f"{key} was corrupt, and is deleted", is_repaired))
        return findings

    def _update_progress(self, job: Job) -> Job:
        if job.kind == "search":
            indices = self._list_response_indices(job.id)
            return replace(job, done=next(index for index in count() if index not in indices))
        snapshot = self._catalog.get_latest_snapshot()
        statuses = [_update_upload_status(status, snapshot) for status in job.files]
        return replace(job, files=statuses, done=_count_finished(statuses))

    def _list_response_indices(self, job_id: str) -> set[int]:
        names = (key.rpartition("/")[2] for key in self._store.list_keys(f"jobs/work/{job_id}/"))
        return {int(name) for name in names if name.isdecimal()}

    def _end_job(self, job: Job) -> Job:
        self._write_object(f"jobs/ends/{job.id}", replace(job, ended=time.time()))
        _log.debug("The job is %s", job.state, extra={"job": job.id})
        self._store.delete_object(f"jobs/work/{job.id}/batch")
        return self._read_object(f"jobs/ends/{job.id}", Job)

    def _allocate_job_id(self) -> str:
        if len(self.list_open_ids()) >= MAX_OPEN_JOBS:
            raise BusyError(f"{MAX_OPEN_JOBS} jobs are waiting")
        job_id = create_timestamped_id()
        _log.debug("A job is submitted", extra={"job": job_id})
        return job_id

    def _list_ids(self, section: Literal["heads", "work", "ends"]) -> set[str]:
        names = (key.split("/")[2] for key in self._store.list_keys(f"jobs/{section}/"))
        return {name for name in names if get_id_timestamp(name)}

    def _write_object(self, key: str, value: object) -> None:
        self._store.create_object(key, encode_json(value))

    def _read_object[T](self, key: str, result_type: type[T]) -> T:
        try:
            return decode_json(self._store.read_object(key), result_type)
        except ValueError as error:  # Corruption that precedes the migration from format 1 has valid checksums.
            raise CorruptObjectError(key, f"cannot be decoded ({error})") from error

    def _read_if_intact[T](self, key: str, result_type: type[T]) -> T | None:
        """Return None for a missing object, and for a corrupt one, which is deleted so that it can be written again."""
        try:
            return self._read_object(key, result_type)
        except CorruptObjectError as error:
            if not isinstance(error, MissingObjectError):
                _log.warning("%s %s, and is deleted", key, error.problem)
                self._store.delete_object(key)
            return None


def _update_upload_status(status: UploadStatus, snapshot: Snapshot) -> UploadStatus:
    if status.state != "pending":
        return status
    if not (record := snapshot.find_record(status.id)):
        return replace(status, state="deleted")
    if record.error:
        return replace(status, state="skipped", reason=record.error)
    is_indexed = record.content_hash in plan_indexing(snapshot).embedded_hashes
    return replace(status, state="indexed") if is_indexed else status


def _count_finished(statuses: Sequence[UploadStatus]) -> int:
    return sum(status.state != "pending" for status in statuses)


def _execute_query(execute: SearchExecutor, request: SearchRequest) -> SearchResponse:
    try:
        return SearchResponse.from_answer(execute(request), request)
    except UnavailableError:
        raise  # The job resumes later.
    except SketchseekError as error:
        message = str(error)
    except Exception:
        _log.exception("A query of a job failed")
        message = "an internal error occurred: see the server's log"
    return SearchResponse([], 0, query=str(request), error=message)
