"""The gateway's public names, and properties of its source that need no library."""

import re
import subprocess
import sys
from importlib.resources import files
from textwrap import dedent

import pytest

from sketchseek import Library
from sketchseek.search.filters import FILTER_SPECS
from sketchseek_gateway.access import Tokens
from sketchseek_gateway.app import create_app
from sketchseek_gateway.gateway import Gateway

# Each name is a value of the Prometheus `operation` label. Under /api/v1, it is also the OpenAPI `operationId`.
OPERATION_NAMES = {
    "GET /": "page",
    "PUT /api/v1/classic": "keep_classic",
    "GET /api/v1/duplicates": "duplicates",
    "GET /api/v1/examples": "examples",
    "POST /api/v1/examples": "add_examples",
    "DELETE /api/v1/examples/<id>": "remove_example",
    "GET /api/v1/examples/<id>/image": "example_image",
    "POST /api/v1/jobs": "submit",
    "GET /api/v1/jobs/<id>": "job",
    "POST /api/v1/jobs/<id>/cancel": "cancel",
    "GET /api/v1/jobs/<id>/results": "results",
    "PATCH /api/v1/labels": "label",
    "POST /api/v1/labels/from-file": "label_from_file",
    "POST /api/v1/labels/from-folders": "label_from_folders",
    "GET /api/v1/model": "look_up",
    "GET /api/v1/models": "models",
    "POST /api/v1/models": "upload",
    "GET /api/v1/models/<id>": "model",
    "DELETE /api/v1/models/<id>": "delete",
    "GET /api/v1/models/<id>/file": "download",
    "GET /api/v1/models/<id>/geometry": "geometry",
    "GET /api/v1/models/<id>/synset": "synset",
    "GET /api/v1/models/<id>/thumbnail": "thumbnail",
    "GET /api/v1/openapi.json": "description",
    "POST /api/v1/parts": "parts",
    "POST /api/v1/search": "search",
    "GET /api/v1/status": "status",
    "PATCH /api/v1/synsets": "set_synsets",
    "GET /api/v1/tree": "tree",
    "GET /healthz": "health",
    "GET /metrics": "measurements",
    "GET /readyz": "readiness",
    "POST /session": "session",
    "GET /static/<path:filename>": "static",
}
PUBLISHED_FILTER_FIELDS = {"folder", "format", "label", "under", "concept"}
PUBLISHED_SEARCH_FIELDS = {"sketch", "text", "photo", "mesh", "like", "parts", "method", "parameters", "offset", "top"}


@pytest.fixture
def app(tmp_path):
    return create_app(Gateway(Library(tmp_path / "data"), Tokens()))


@pytest.fixture
def openapi_document(app):
    return app.test_client().get("/api/v1/openapi.json").json


def get_form_field_names(openapi_document, path):
    reference = openapi_document["paths"][path]["post"]["requestBody"]["content"]["multipart/form-data"]["schema"]
    return set(openapi_document["components"]["schemas"][reference["$ref"].rpartition("/")[2]]["properties"])


def test_operation_names_are_stable(app, openapi_document):
    endpoints = {
        f"{method} {rule.rule}": rule.endpoint
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
    assert endpoints == OPERATION_NAMES
    for path, operations in openapi_document["paths"].items():
        for method, operation in operations.items():
            assert operation["operationId"] == OPERATION_NAMES[f"{method.upper()} {path.format(id='<id>')}"]


def test_form_field_names_are_stable(openapi_document):
    for path in ("/api/v1/search", "/api/v1/jobs"):
        assert get_form_field_names(openapi_document, path) >= PUBLISHED_SEARCH_FIELDS | PUBLISHED_FILTER_FIELDS
    assert get_form_field_names(openapi_document, "/api/v1/models") == {"file", "source"}
    assert get_form_field_names(openapi_document, "/api/v1/labels/from-file") == {"file"}
    assert get_form_field_names(openapi_document, "/api/v1/examples") == {"sketch", "label", "relabel"}
    assert get_form_field_names(openapi_document, "/api/v1/parts") == {"sketch", "kind"}


def test_every_filter_is_a_search_field_and_a_listing_parameter(openapi_document):
    listing_parameters = openapi_document["paths"]["/api/v1/models"]["get"]["parameters"]
    assert [parameter["name"] for parameter in listing_parameters] == ["offset", "top", *FILTER_SPECS]
    assert get_form_field_names(openapi_document, "/api/v1/search") >= FILTER_SPECS.keys()


def test_local_gateway_does_not_import_cluster_packages():
    script = """
        import sys
        import sketchseek_gateway.local, sketchseek_gateway.server
        print(sorted({"celery", "redis", "sketchseek_cluster"} & sys.modules.keys()))
    """
    assert subprocess.check_output([sys.executable, "-c", dedent(script)], text=True).strip() == "[]"


def test_page_uses_no_event_handler_properties():
    """An `on<event>` handler that returns false cancels its event, which `addEventListener` never does."""
    handler_pattern = re.compile(r"\bon[a-z]{4,}\s*[=:,}]")
    sources = [
        path for path in (files("sketchseek_gateway") / "static").iterdir() if path.name.endswith((".js", ".html"))
    ]
    assert sources
    for path in sources:
        assert handler_pattern.findall(path.read_text(encoding="utf-8")) == [], path.name
