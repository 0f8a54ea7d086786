"""From a `SearchRequest` to the `Query` that a search method receives."""

from sketchseek.api.requests import SearchRequest
from sketchseek.catalog.catalog import Catalog
from sketchseek.core.errors import NotFoundError
from sketchseek.core.files import prefix_errors
from sketchseek.core.images import decode_image
from sketchseek.core.limits import MAX_QUERY_PARTS, MAX_TEXT_LENGTH, check_limit
from sketchseek.meshes.archives import unpack_model
from sketchseek.search.query import MeshQuery, Query, load_sketch


def decode_query(request: SearchRequest, catalog: Catalog) -> Query:
    photo = None
    if request.photo:
        with prefix_errors(request.photo.name or "the photo"):
            photo = decode_image(request.photo.data)
    return Query(
        text=" ".join(request.text.split()),
        photo=photo,
        mesh=_decode_mesh(request, catalog),
        parts=_split_parts(request.parts),
        sketch=load_sketch(request.sketch.data) if request.sketch else None,
    )


def _decode_mesh(request: SearchRequest, catalog: Catalog) -> MeshQuery | None:
    if request.mesh:
        with prefix_errors(request.mesh.name):
            return unpack_model(request.mesh.name, request.mesh.data)
    if not request.model_id:
        return None
    if not (record := catalog.get_latest_snapshot().find_record(request.model_id)):
        raise NotFoundError(f"no model has the id {request.model_id!r}")
    return record


def _split_parts(text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(",") if name.strip())
    check_limit(len(names), MAX_QUERY_PARTS, "parts", "the query")
    check_limit(max(map(len, names), default=0), MAX_TEXT_LENGTH, "characters", "a part name")
    return names
