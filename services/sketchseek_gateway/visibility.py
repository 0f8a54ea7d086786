"""What the read token may see: the models that are not hidden.

`Library` methods accept file system paths, so every identifier from a request first passes through this module or
`Library.lookup_model_id`, which never touch the file system.
"""

from msgspec.structs import replace

from sketchseek import NotFoundError
from sketchseek.api.requests import SearchResponse
from sketchseek.catalog.snapshot import Snapshot
from sketchseek_gateway.gateway import Gateway


def lookup_visible_model_id(gateway: Gateway, id_or_path: str) -> str:
    """Return the model's id. To the read token, a hidden model is indistinguishable from an unknown one."""
    if gateway.tokens.has_write_access():
        return gateway.library.lookup_model_id(id_or_path)
    if not (model_id := _find_listed_id(gateway.library.catalog.get_latest_snapshot(), id_or_path)):
        raise NotFoundError(f"{id_or_path} is neither the id nor the path of a model in the library")
    return model_id


def filter_visible_results(gateway: Gateway, responses: list[SearchResponse]) -> list[SearchResponse]:
    """For the read token, remove the models that were hidden or deleted after `responses` were computed."""
    if gateway.tokens.has_write_access():
        return responses
    snapshot = gateway.library.catalog.get_latest_snapshot()

    def filter_response(response: SearchResponse) -> SearchResponse:
        results = [
            replace(result, copies=[path for path in result.copies if _find_listed_id(snapshot, path)])
            for result in response.results
            if _find_listed_id(snapshot, result.id)
        ]
        return replace(response, results=results)

    return list(map(filter_response, responses))


def _find_listed_id(snapshot: Snapshot, id_or_path: str) -> str | None:
    record = snapshot.find_record(id_or_path)
    return record.id if record and not record.may_be_hidden else None
