"""The OpenAPI document, generated from the annotations and docstrings of the views."""

import inspect
import re
from collections.abc import Iterable
from types import NoneType
from typing import Any

import msgspec

from sketchseek import __version__
from sketchseek_gateway.problems import PROBLEM_MEDIA_TYPE, Problem
from sketchseek_gateway.routing import API_PREFIX, Route, get_media_type

type JsonObject = dict[str, Any]

ERROR_DESCRIPTIONS = {
    "400": "The request, or a file in it, is invalid.",
    "401": "A valid token is required.",
    "403": "The token is read-only, or the request is cross-origin.",
    "404": "The model, example or job does not exist.",
    "409": "The operation conflicts with the current state of the library.",
    "413": "The request is too large.",
    "415": "The body has the wrong content type.",
    "429": "A queue is full. Retry after `Retry-After` seconds.",
    "503": "A dependency of the gateway is missing or unreachable.",
}
# A view's parameter name, and the content type of the request body that it is parsed from.
BODY_MEDIA_TYPES = {"form": "multipart/form-data", "body": "application/json"}
ID_SCHEMA = {"type": "string", "pattern": "^[0-9a-f]+$"}


class SchemaRegistry:
    """Generates JSON schemas, and collects the named components that they refer to."""

    def __init__(self) -> None:
        self.components: dict[str, JsonObject] = {}

    def register_type(self, python_type: Any) -> JsonObject:
        """Return the schema of `python_type`, in which each struct is a reference to a component."""
        (schema,), components = _generate_schemas(python_type)
        self.components.update(components)
        return schema


def build_openapi_document(routes: Iterable[Route]) -> JsonObject:
    registry = SchemaRegistry()
    paths: dict[str, JsonObject] = {}
    for route in routes:
        paths.setdefault(API_PREFIX + route.path, {})[route.method.lower()] = _build_operation(route, registry)
    problem_content = {PROBLEM_MEDIA_TYPE: {"schema": registry.register_type(Problem)}}
    error_responses = {
        status: {"description": description, "content": problem_content}
        for status, description in ERROR_DESCRIPTIONS.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "sketchseek", "version": __version__},
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "schemas": registry.components,
            "responses": error_responses,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _build_operation(route: Route, registry: SchemaRegistry) -> JsonObject:
    type_hints = route.type_hints
    summary, _, description = (inspect.getdoc(route.view) or "").partition("\n\n")
    if route.requires_write:
        description = f"{description} Requires the write token.".strip()

    parameters = _build_path_parameters(route.path)
    if "query" in type_hints:
        parameters += _build_query_parameters(type_hints["query"])
    responses = {str(route.status): _build_success_response(type_hints["return"], registry)}
    responses |= {status: {"$ref": f"#/components/responses/{status}"} for status in ERROR_DESCRIPTIONS}
    operation: JsonObject = {
        "operationId": route.operation_id,
        "summary": summary,
        "description": description,
        "parameters": parameters,
        "responses": responses,
    }
    for parameter_name, media_type in BODY_MEDIA_TYPES.items():
        if parameter_name in type_hints:
            schema = registry.register_type(type_hints[parameter_name])
            operation["requestBody"] = {"required": True, "content": {media_type: {"schema": schema}}}
    return operation


def _build_success_response(return_type: Any, registry: SchemaRegistry) -> JsonObject:
    response: JsonObject = {"description": "Success."}
    if media_type := get_media_type(return_type):
        response["content"] = {media_type: {}}
    elif return_type is not NoneType:
        response["content"] = {"application/json": {"schema": registry.register_type(return_type)}}
    return response


def _build_path_parameters(path: str) -> list[JsonObject]:
    return [
        {"name": name, "in": "path", "required": True, "schema": ID_SCHEMA} for name in re.findall(r"{(\w+)}", path)
    ]


def _build_query_parameters(struct_type: type[msgspec.Struct]) -> list[JsonObject]:
    """Return one parameter per field. The struct itself does not become a component."""
    _, components = _generate_schemas(struct_type)
    struct_schema = components[struct_type.__name__]
    return [
        {"name": name, "in": "query", "required": name in struct_schema["required"], "schema": field_schema}
        for name, field_schema in struct_schema["properties"].items()
    ]


def _generate_schemas(python_type: Any) -> tuple[tuple[JsonObject, ...], dict[str, JsonObject]]:
    return msgspec.json.schema_components(
        [python_type], schema_hook=_get_file_schema, ref_template="#/components/schemas/{name}"
    )


def _get_file_schema(_: type) -> JsonObject:
    """Return the schema of `FileField`, the only custom type in the API."""
    return {"type": "string", "format": "binary"}
