"""A search as serializable data. The command, the Python API, HTTP forms, jobs and RPC all use `SearchRequest`."""

from typing import Annotated, Self, get_args

import msgspec
from msgspec import Meta, field

from sketchseek.core.errors import InputError
from sketchseek.core.limits import MAX_TEXT_LENGTH, check_limit
from sketchseek.core.method_configs import MethodConfig
from sketchseek.core.results import Answer
from sketchseek.search.filters import NO_FILTER, Filter, validate_page
from sketchseek.search.methods.registry import get_method_spec, parse_method
from sketchseek.search.worker_roles import WorkerRole


class UploadedFile(msgspec.Struct, frozen=True):
    name: str
    """Used in error messages and, for a mesh, to determine the format. It is never opened."""
    data: bytes


class SearchRequest(msgspec.Struct, frozen=True, kw_only=True):
    """It contains no path, so executing it reads no file outside the library.

    A field's encoded name is its name in stored jobs and in HTTP forms.
    """

    sketch: Annotated[
        UploadedFile | None, Meta(description="An image, an SVG, or JSON strokes: [[xs, ys], ...], with y down.")
    ] = None
    text: Annotated[str, Meta(description="A description, alone or with the other inputs.")] = ""
    photo: Annotated[UploadedFile | None, Meta(description="A photograph.")] = None
    mesh: Annotated[UploadedFile | None, Meta(description="A mesh file, or a ZIP of one with its buffers.")] = None
    model_id: Annotated[str, Meta(description="The id of a model in the library, instead of a mesh.")] = field(
        default="", name="like"
    )
    parts: Annotated[
        str, Meta(description="For the method semantic, comma-separated part names: words, or senses such as leg#n#3.")
    ] = ""
    method: Annotated[str, Meta(description="The ranking method.")] = "hybrid"
    parameters: Annotated[str, Meta(description='The parameters of cdmr or semantic, such as {"alpha": 0.5}.')] = "{}"
    filter: Annotated[Filter, Meta(description="The conditions that a model must match.")] = field(
        default=NO_FILTER, name="only"
    )
    offset: Annotated[int, Meta(description="The number of leading results to skip.")] = 0
    limit: Annotated[int | None, Meta(description="The maximum number of results.")] = field(default=10, name="top")

    def __post_init__(self) -> None:
        if self.mesh and self.model_id:
            raise InputError("provide `mesh` or `like`, not both")
        check_limit(len(self.text), MAX_TEXT_LENGTH, "characters", "the query's text")
        validate_page(self.offset, self.limit)
        parse_method(self.method, self.parameters)

    def __str__(self) -> str:
        if self.sketch:
            return self.sketch.name
        file_names = [file.name for file in (self.photo, self.mesh) if file]
        return " + ".join(value for value in (self.text, *file_names, self.model_id, self.parts) if value)

    @property
    def method_config(self) -> MethodConfig:
        return parse_method(self.method, self.parameters)

    @property
    def worker_role(self) -> WorkerRole:
        """The cluster service that can execute this request."""
        method_role = get_method_spec(self.method).worker_role
        return self.filter.worker_role if method_role == "query" else method_role


REQUEST_DESCRIPTIONS: dict[str, str] = {
    info.encode_name: get_args(info.type)[1].description for info in msgspec.structs.fields(SearchRequest)
}


class SearchResponse(Answer, frozen=True):
    """An `Answer` as the gateway returns it and as a job stores it."""

    query: str = ""
    error: str = ""
    """In a job, the reason why this query has no results."""

    @classmethod
    def from_answer(cls, answer: Answer, request: SearchRequest) -> Self:
        return cls(**msgspec.structs.asdict(answer), query=str(request))
