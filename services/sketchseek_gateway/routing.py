"""Route declarations, from which both the Flask URL rules and the OpenAPI document are built."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

from flask import Response

from sketchseek.core.serialization import encode_json
from sketchseek_gateway.concurrency import RequestClass

API_PREFIX = "/api/v1"


class MediaType(NamedTuple):
    """`Annotated` metadata for a view that returns a `Response` instead of a value to encode as JSON."""

    name: str


@dataclass(frozen=True, kw_only=True)
class Route:
    """One operation of the HTTP API.

    `view` takes the `Gateway`, then the path parameters by position, then at most one of `query`, `form` and `body`.
    That parameter's annotation is the schema of the request, and the view's docstring is the OpenAPI description.
    """

    method: str
    path: str
    view: Callable[..., object]
    # Public, as the OpenAPI `operationId` and as the Prometheus `operation` label.
    operation_id: str
    requires_write: bool
    # None for a cheap operation, which is never queued.
    request_class: RequestClass | None
    status: int

    @property
    def type_hints(self) -> dict[str, Any]:
        return get_type_hints(self.view, include_extras=True)


class Router:
    """Collects the routes of one module of views."""

    def __init__(self) -> None:
        self.routes: list[Route] = []

    def add_route[View: Callable[..., object]](
        self,
        method_and_path: str,
        *,
        operation_id: str,
        requires_write: bool = False,
        request_class: RequestClass | None = None,
        status: int = 200,
    ) -> Callable[[View], View]:
        """Return a decorator that registers a view for `method_and_path`, such as "GET /models/{id}"."""
        method, path = method_and_path.split()

        def register_view(view: View) -> View:
            route = Route(
                method=method,
                path=path,
                view=view,
                operation_id=operation_id,
                requires_write=requires_write,
                request_class=request_class,
                status=status,
            )
            self.routes.append(route)
            return view

        return register_view


def create_response(result: object, status: int = 200) -> Response:
    """Encode `result` as JSON. None gives an empty body, and a `Response` is returned unchanged."""
    if isinstance(result, Response):
        return result
    if result is None:
        return Response(status=status)
    return Response(encode_json(result), status, mimetype="application/json")


def get_media_type(return_type: Any) -> str | None:
    """Return the name of the `MediaType` that annotates `return_type`, if there is one."""
    metadata = get_args(return_type)[1:] if get_origin(return_type) is Annotated else ()
    return next((item.name for item in metadata if isinstance(item, MediaType)), None)
