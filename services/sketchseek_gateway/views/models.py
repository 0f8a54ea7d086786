"""Views of the library's status and models."""

import io
from typing import Annotated

from flask import Response, request, send_file

from sketchseek import Duplicates, Model, Page, Status
from sketchseek.api.jobs import Job
from sketchseek.core.hashing import compute_short_hash
from sketchseek_gateway import forms
from sketchseek_gateway.concurrency import RequestClass
from sketchseek_gateway.gateway import Gateway
from sketchseek_gateway.routing import MediaType, Router
from sketchseek_gateway.views.search import acknowledge_job
from sketchseek_gateway.visibility import lookup_visible_model_id

BinaryResponse = Annotated[Response, MediaType("application/octet-stream")]

router = Router()


@router.add_route("GET /status", operation_id="status")
def get_status(gateway: Gateway) -> Status:
    """Count the models, and list the skipped files with their reasons."""
    return gateway.library.status()


@router.add_route("PUT /classic", operation_id="keep_classic", requires_write=True, status=204)
def set_classic_enabled(gateway: Gateway, body: bool) -> None:
    """Enable or disable the classic features, which the methods galif, cdmr and dsift require."""
    gateway.library.set_classic_enabled(body)


@router.add_route("GET /models", operation_id="models")
def list_models(gateway: Gateway, query: forms.ListParams) -> Page:
    """List the models, sorted by name."""
    return gateway.library.models(query.build_filter(), query.offset, query.limit)


@router.add_route(
    "POST /models", operation_id="upload", requires_write=True, request_class=RequestClass.UPLOAD, status=202
)
def upload_models(gateway: Gateway, form: forms.UploadForm) -> Job:
    """Upload models.

    The files are stored before the response is sent, and `Location` is the URL of a job that tracks their indexing.
    Uploads are idempotent. A model with external resources, such as glTF buffers, must be in a ZIP file with them.
    """
    job = gateway.library.jobs.submit_upload([upload.file for upload in form.files], form.sources)
    return acknowledge_job(gateway, job)


@router.add_route("GET /model", operation_id="look_up")
def look_up_model(gateway: Gateway, query: forms.LookupParams) -> Model:
    """Return the details of a model, given its id or its path."""
    return get_model(gateway, query.id_or_path)


@router.add_route("GET /models/{id}", operation_id="model")
def get_model(gateway: Gateway, model_id: str) -> Model:
    """Return the details of a model."""
    return gateway.library.model(lookup_visible_model_id(gateway, model_id))


@router.add_route("DELETE /models/{id}", operation_id="delete", requires_write=True, status=204)
def remove_model(gateway: Gateway, model_id: str) -> None:
    """Delete an uploaded model, or hide a model in an indexed directory without touching its file."""
    gateway.library.remove(lookup_visible_model_id(gateway, model_id))


@router.add_route("GET /models/{id}/thumbnail", operation_id="thumbnail")
def get_thumbnail(gateway: Gateway, model_id: str) -> Annotated[Response, MediaType("image/webp")]:
    """Return a 320 x 320 image of a model, with a transparent background."""
    thumbnail = gateway.library.read_thumbnail(lookup_visible_model_id(gateway, model_id))
    response = Response(thumbnail, mimetype="image/webp")
    response.headers["Cache-Control"] = "private, max-age=60"
    response.vary.add("Authorization")
    response.set_etag(compute_short_hash(thumbnail, 16))
    response.make_conditional(request)
    return response


@router.add_route("GET /models/{id}/geometry", operation_id="geometry", request_class=RequestClass.GEOMETRY)
def get_geometry(gateway: Gateway, model_id: str) -> BinaryResponse:
    """Return a preview mesh of up to 300,000 triangles, with Y up.

    The body is little-endian: the vertex count and the face count as uint32, then three float32 per vertex, within
    the unit ball, then three uint32 per face.
    """
    preview = gateway.library.build_preview(lookup_visible_model_id(gateway, model_id))
    return Response(preview, mimetype="application/octet-stream")


@router.add_route("GET /models/{id}/file", operation_id="download", request_class=RequestClass.GEOMETRY)
def download_model(gateway: Gateway, model_id: str) -> BinaryResponse:
    """Return a model's original file or, if it references other files, a ZIP file of it and those."""
    library = gateway.library
    model_id = lookup_visible_model_id(gateway, model_id)
    # Deleting another member of the model's archive moves its bytes, and `read_snapshot` then retries.
    file_name, data = library.catalog.read_snapshot(lambda _: library.read_model_file(model_id))
    return send_file(io.BytesIO(data), "application/octet-stream", as_attachment=True, download_name=file_name)


@router.add_route("GET /duplicates", operation_id="duplicates", request_class=RequestClass.DUPLICATES)
def find_duplicates(gateway: Gateway) -> list[Duplicates]:
    """Group the files that have the same shape, and report how each matches the first of its group."""
    return gateway.library.duplicates()
