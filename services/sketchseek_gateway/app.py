"""The Flask application factory."""

import mimetypes
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from flask import Flask, Response, request
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, ServiceUnavailable

from sketchseek.core.limits import MAX_JOB_QUERIES
from sketchseek_gateway import access
from sketchseek_gateway.concurrency import RequestClass
from sketchseek_gateway.gateway import Gateway
from sketchseek_gateway.metrics import register_metrics
from sketchseek_gateway.openapi import build_openapi_document
from sketchseek_gateway.parsing import parse_view_arguments
from sketchseek_gateway.problems import create_problem_response
from sketchseek_gateway.routing import API_PREFIX, Route, create_response
from sketchseek_gateway.views import API_ROUTES

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# A larger query contains a mesh or a photo. It gets its own request class, so that it does not delay sketch queries.
MAX_SMALL_QUERY_BYTES = 256 << 10
# The limit on a JSON body, and on a form field that is not a file.
MAX_FIELD_BYTES = 8 << 20
# The endpoints that require no token, and that reveal nothing of the library. Every other one requires a token.
PUBLIC_ENDPOINTS = frozenset({"page", "static", "description", "health", "readiness"})

_ROUTES_BY_ENDPOINT = {route.operation_id: route for route in API_ROUTES}


def create_app(gateway: Gateway) -> Flask:
    # The Windows registry may map .js to another type, which browsers refuse to load as a module.
    mimetypes.add_type("text/javascript", ".js")
    app = Flask(__name__)
    app.config.update(
        MAX_CONTENT_LENGTH=gateway.max_upload_bytes,
        MAX_FORM_MEMORY_SIZE=MAX_FIELD_BYTES,
        MAX_FORM_PARTS=2 * MAX_JOB_QUERIES + 100,  # Each uploaded file may have a `source` field.
    )
    register_metrics(app, gateway)  # First, so that the timer starts before any hook can reject the request.
    _register_error_handlers(app, gateway)
    _register_security_hooks(app, gateway)
    _register_api_routes(app, gateway)
    _register_service_routes(app, gateway)
    return app


def is_body_accepted(gateway: Gateway, app: Flask, environ: dict[str, Any]) -> bool:
    """Return whether the headers in the WSGI `environ` are those of an authorized request to a protected endpoint."""
    with app.request_context(environ):
        try:
            _authorize_request(gateway.tokens)
        except HTTPException:
            return False
        return _is_endpoint_protected()


def format_size_limits(gateway: Gateway) -> str:
    """Return the detail of a 413 response."""
    return (
        f"the request exceeds a limit: {gateway.max_upload_bytes >> 20:,} MB in total, {MAX_JOB_QUERIES:,} files, "
        f"or {MAX_FIELD_BYTES >> 20} MB in a JSON body or in a field that is not a file"
    )


def _register_error_handlers(app: Flask, gateway: Gateway) -> None:
    app.register_error_handler(Exception, create_problem_response)

    @app.errorhandler(RequestEntityTooLarge)
    def report_size_limits(_: RequestEntityTooLarge) -> Response:
        return create_problem_response(RequestEntityTooLarge(format_size_limits(gateway)))


def _register_security_hooks(app: Flask, gateway: Gateway) -> None:
    app.before_request(partial(_authorize_request, gateway.tokens))

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(SECURITY_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def _authorize_request(tokens: access.Tokens) -> None:
    """Raise 401 or 403 unless the headers of the current request permit it."""
    access.validate_host(tokens)
    if request.endpoint != "page":  # Other sites may link to the page, which contains no library data.
        access.validate_origin()
    if _is_endpoint_protected():
        route = _ROUTES_BY_ENDPOINT.get(request.endpoint or "")
        tokens.authorize_request(requires_write=route is not None and route.requires_write)


def _is_endpoint_protected() -> bool:
    """A request that matches no route has no endpoint, and gets 404 or 405."""
    return request.endpoint is not None and request.endpoint not in PUBLIC_ENDPOINTS


def _register_api_routes(app: Flask, gateway: Gateway) -> None:
    for route in API_ROUTES:
        rule = API_PREFIX + route.path.replace("{", "<").replace("}", ">")
        app.add_url_rule(rule, route.operation_id, _create_handler(route, gateway), methods=[route.method])


def _register_service_routes(app: Flask, gateway: Gateway) -> None:
    """Register the routes that the OpenAPI document omits. Each `endpoint` is a public metric label."""
    openapi_document = build_openapi_document(API_ROUTES)

    @app.get("/", endpoint="page")
    def get_page() -> Response:
        return app.send_static_file("index.html")

    @app.post("/session", endpoint="session")
    def get_session() -> Response:
        return create_response({"writable": gateway.tokens.has_write_access(), "most_upload": gateway.max_upload_bytes})

    @app.get(f"{API_PREFIX}/openapi.json", endpoint="description")
    def get_openapi_document() -> Response:
        return create_response(openapi_document)

    @app.get("/healthz", endpoint="health")
    def check_liveness() -> Response:
        return create_response({"status": "alive"})

    @app.get("/readyz", endpoint="readiness")
    def check_readiness() -> Response:
        if reason := gateway.get_readiness_error():
            raise ServiceUnavailable(reason if gateway.tokens.has_read_access() else "the gateway is not ready")
        return create_response({"status": "ready"})

    @app.get("/metrics", endpoint="measurements")
    def get_metrics() -> Response:
        return Response(generate_latest(gateway.metrics_registry), content_type=CONTENT_TYPE_LATEST)


def _create_handler(route: Route, gateway: Gateway) -> Callable[..., Response]:
    """Wrap the route's view in admission control, request parsing and serialization."""
    type_hints = route.type_hints

    def handle_request(**path_parameters: str) -> Response:
        if "body" in type_hints:
            request.max_content_length = MAX_FIELD_BYTES
        # The body is parsed only after a slot is acquired, so the concurrency limits also bound memory use.
        with _acquire_request_slot(route, gateway):
            result = route.view(gateway, *path_parameters.values(), **parse_view_arguments(type_hints))
            return create_response(result, route.status)

    return handle_request


def _acquire_request_slot(route: Route, gateway: Gateway) -> AbstractContextManager[None]:
    request_class = route.request_class
    if request_class is None:
        return nullcontext()
    if request_class is RequestClass.QUERY and (request.content_length or 0) > MAX_SMALL_QUERY_BYTES:
        request_class = RequestClass.LARGE_QUERY
    return gateway.limiters[request_class].acquire_slot()
