"""Views of labels and example sketches."""

from typing import Annotated

from flask import Response

from sketchseek import Outcome
from sketchseek.api.examples import ExampleInput
from sketchseek.catalog.annotations import Example
from sketchseek.core.files import sanitize_path
from sketchseek_gateway import forms
from sketchseek_gateway.concurrency import RequestClass
from sketchseek_gateway.gateway import Gateway
from sketchseek_gateway.routing import MediaType, Router

router = Router()


@router.add_route("PATCH /labels", operation_id="label", requires_write=True)
def set_labels(gateway: Gateway, body: dict[str, forms.Text]) -> Outcome:
    """Set the labels of models, by id. An empty label removes the model's label."""
    library = gateway.library
    return library.label({library.lookup_model_id(model_id): label for model_id, label in body.items()})


@router.add_route(
    "POST /labels/from-file", operation_id="label_from_file", requires_write=True, request_class=RequestClass.UPLOAD
)
def import_label_file(gateway: Gateway, form: forms.LabelFileForm) -> Outcome:
    """Label models from a CSV or .cla file, and report the rows that were skipped."""
    label_file = form.label_file.file
    file_name = sanitize_path(label_file.name).rpartition("/")[2]
    return gateway.library.label_from_file(file_name, label_file.data)


@router.add_route("POST /labels/from-folders", operation_id="label_from_folders", requires_write=True)
def label_from_directories(gateway: Gateway) -> Outcome:
    """Label each unlabeled model with the name of its directory."""
    return gateway.library.label_from_folders()


@router.add_route("GET /examples", operation_id="examples")
def list_examples(gateway: Gateway) -> list[Example]:
    """List the example sketches."""
    return gateway.library.examples()


@router.add_route("POST /examples", operation_id="add_examples", requires_write=True, request_class=RequestClass.UPLOAD)
def add_examples(gateway: Gateway, form: forms.ExamplesForm) -> Outcome:
    """Add example sketches. Models with an example's label rank higher for queries that resemble the example."""
    inputs = [ExampleInput(file.name, file.data, form.label) for file in forms.split_sketch_files(form.sketches)]
    return gateway.library.store_examples(inputs, form.relabel)


@router.add_route("GET /examples/{id}/image", operation_id="example_image")
def get_example_image(gateway: Gateway, example_id: str) -> Annotated[Response, MediaType("image/png")]:
    """Return an image of an example sketch."""
    return Response(gateway.library.render_example(example_id), mimetype="image/png")


@router.add_route("DELETE /examples/{id}", operation_id="remove_example", requires_write=True, status=204)
def remove_example(gateway: Gateway, example_id: str) -> None:
    """Remove an example sketch."""
    gateway.library.remove_examples(example_id)
