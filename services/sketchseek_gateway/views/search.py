"""Views of synchronous searches and of jobs."""

from flask import Response, after_this_request

from sketchseek.api.jobs import Job
from sketchseek.api.requests import SearchRequest, SearchResponse
from sketchseek_gateway import forms
from sketchseek_gateway.concurrency import RequestClass
from sketchseek_gateway.gateway import Gateway
from sketchseek_gateway.routing import Router
from sketchseek_gateway.visibility import filter_visible_results, lookup_visible_model_id

router = Router()


@router.add_route("POST /search", operation_id="search", request_class=RequestClass.QUERY)
def search_models(gateway: Gateway, form: forms.SearchForm) -> SearchResponse:
    """Search by a sketch, text, a photo, a mesh, or any combination of them."""
    search_request = _build_search_request(gateway, form)
    return SearchResponse.from_answer(gateway.library.execute_search(search_request), search_request)


@router.add_route("POST /jobs", operation_id="submit", request_class=RequestClass.UPLOAD, status=202)
def submit_search_job(gateway: Gateway, form: forms.BatchSearchForm) -> Job:
    """Submit a job that runs one search per sketch.

    `Location` is the job's URL.
    """
    job = gateway.library.jobs.submit_search(
        _build_search_request(gateway, form),
        forms.split_sketch_files(form.sketches),
        submitter="writer" if gateway.tokens.has_write_access() else "reader",
    )
    return acknowledge_job(gateway, job)


@router.add_route("GET /jobs/{id}", operation_id="job")
def get_job(gateway: Gateway, job_id: str) -> Job:
    """Return the progress of a job and, for an upload, the state of each file."""
    return gateway.library.jobs.get_job(job_id)


@router.add_route("GET /jobs/{id}/results", operation_id="results")
def get_job_results(gateway: Gateway, job_id: str, query: forms.PageParams) -> list[SearchResponse]:
    """Return the responses that a search job has completed, in the order of its sketches."""
    return filter_visible_results(gateway, gateway.library.jobs.get_results(job_id, query.offset, query.limit))


@router.add_route("POST /jobs/{id}/cancel", operation_id="cancel")
def cancel_job(gateway: Gateway, job_id: str) -> Job:
    """Cancel a search job, keeping its completed responses.

    This has no effect on an upload job, or on a job that has ended. The read token can cancel only the jobs that were
    submitted with it.
    """
    gateway.tokens.authorize_request(requires_write=gateway.library.jobs.get_job(job_id).submitter != "reader")
    return gateway.library.jobs.cancel_job(job_id)


def acknowledge_job(gateway: Gateway, job: Job) -> Job:
    """Signal that `job` is stored, set the response's `Location` header to its URL, and return it."""
    gateway.job_submitted_event.set()

    @after_this_request
    def set_location_header(response: Response) -> Response:
        response.headers["Location"] = job.url
        return response

    return job


def _build_search_request(gateway: Gateway, form: forms.BaseSearchForm) -> SearchRequest:
    search_request = form.build_request()
    if search_request.model_id and not gateway.tokens.has_write_access():
        lookup_visible_model_id(gateway, search_request.model_id)
    return search_request
