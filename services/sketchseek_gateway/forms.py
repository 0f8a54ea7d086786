"""The schemas of forms and query strings.

The search and filter fields are derived from `SearchRequest` and `Filter`, so a new one needs no change here.
"""

from collections.abc import Callable
from itertools import islice
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field
from msgspec.structs import FieldInfo

from sketchseek import Filter, InputError
from sketchseek.api.requests import REQUEST_DESCRIPTIONS, SearchRequest, UploadedFile
from sketchseek.core.limits import MAX_JOB_QUERIES, MAX_PAGE_SIZE, MAX_TEXT_LENGTH
from sketchseek.search.filters import FILTER_SPECS
from sketchseek.search.methods.registry import METHODS
from sketchseek.sketches.reader import split_sketch_file
from sketchseek_gateway.parsing import FileField

Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
Source = Annotated[str, Meta(max_length=64)]
Offset = Annotated[int, Meta(ge=0, le=1 << 31)]
Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE_SIZE)]
SketchField = Annotated[FileField, Meta(description=REQUEST_DESCRIPTIONS["sketch"])]

# The fields of `SearchRequest` that a form constrains further. The OpenAPI document enumerates the `method` names.
FORM_TYPE_OVERRIDES: dict[str, Any] = {"offset": Offset, "limit": Limit, "method": Literal[tuple(METHODS)]}


class FieldDefinition(NamedTuple):
    """A field in the format of `msgspec.defstruct`."""

    name: str
    type: Any
    default: Any


def _get_base_type(field_info: FieldInfo) -> Any:
    """Return the field's type without its `Annotated` metadata."""
    return get_args(field_info.type)[0] if get_origin(field_info.type) is Annotated else field_info.type


def _derive_filter_field(field_info: FieldInfo) -> FieldDefinition:
    spec = FILTER_SPECS[field_info.name]
    form_type = _get_base_type(field_info)
    if form_type is str and not spec.is_path:
        form_type = Text
    default = field(default=field_info.default, name=field_info.encode_name)
    return FieldDefinition(field_info.name, Annotated[form_type, Meta(description=spec.description)], default)


def _derive_request_field(field_info: FieldInfo) -> FieldDefinition:
    base_type = _get_base_type(field_info)
    metadata = Meta(description=REQUEST_DESCRIPTIONS[field_info.encode_name])
    form_type: Any
    if base_type == UploadedFile | None:
        form_type = Annotated[FileField, metadata] | UnsetType
        default = UNSET
    else:
        default_form_type = Text if base_type is str else base_type
        form_type = Annotated[FORM_TYPE_OVERRIDES.get(field_info.name, default_form_type), metadata]
        default = field_info.default
    return FieldDefinition(field_info.name, form_type, field(default=default, name=field_info.encode_name))


def _add_fields[S: Struct](definitions: list[FieldDefinition]) -> Callable[[type[S]], type[S]]:
    """Return a class decorator that replaces a struct with a subclass of the same name that has these fields too."""

    def extend_struct(base: type[S]) -> Any:
        namespace = {"__doc__": base.__doc__}
        return msgspec.defstruct(
            base.__name__, definitions, bases=(base,), module=base.__module__, namespace=namespace, kw_only=True
        )

    return extend_struct


FILTER_FIELDS = [_derive_filter_field(field_info) for field_info in msgspec.structs.fields(Filter)]
# `filter` is flattened into FILTER_FIELDS. `sketch` is one file in a search, and a list in a batch.
REQUEST_FIELDS = [
    _derive_request_field(field_info)
    for field_info in msgspec.structs.fields(SearchRequest)
    if field_info.name not in ("filter", "sketch")
]


class StrictForm(Struct, kw_only=True, forbid_unknown_fields=True):
    """The base of every form: an unknown field is an error, so that a misspelled one is not ignored."""


class PageParams(StrictForm, kw_only=True):
    offset: Offset = 0
    limit: Limit = field(default=100, name="top")


@_add_fields(FILTER_FIELDS)
class ListParams(PageParams, kw_only=True):
    def build_filter(self) -> Filter:
        values = msgspec.structs.asdict(self)
        return Filter(**{definition.name: values[definition.name] for definition in FILTER_FIELDS})


@_add_fields(REQUEST_FIELDS)
class BaseSearchForm(ListParams, kw_only=True):
    def build_request(self) -> SearchRequest:
        """Return the request that the form's fields describe. In a batch, it has no sketch."""
        values = msgspec.structs.asdict(self)
        arguments: dict[str, Any] = {
            name: value.file if isinstance(value, FileField) else value
            for name, value in values.items()
            if name in SearchRequest.__struct_fields__ and value is not UNSET
        }
        return SearchRequest(filter=self.build_filter(), **arguments)


class SearchForm(BaseSearchForm, kw_only=True):
    sketch: SketchField | UnsetType = UNSET


class BatchSearchForm(BaseSearchForm, kw_only=True):
    sketches: Annotated[
        list[SketchField], Meta(description="Each sketch is one query, as is each line of an .ndjson file.")
    ] = field(default=[], name="sketch")


class UploadForm(StrictForm, kw_only=True):
    files: Annotated[list[FileField], Meta(min_length=1, description="Mesh files, or ZIP files of them.")] = field(
        name="file"
    )
    sources: Annotated[
        list[Source], Meta(description="One per file, or none. A file replaces the earlier upload with its source.")
    ] = field(default=[], name="source")

    def __post_init__(self) -> None:
        if self.sources and len(self.sources) != len(self.files):
            raise InputError(f"`source` occurs {len(self.sources)} times, and `file` {len(self.files)} times")


class LabelFileForm(StrictForm, kw_only=True):
    label_file: Annotated[FileField, Meta(description="A CSV or .cla file.")] = field(name="file")


class ExamplesForm(StrictForm, kw_only=True):
    sketches: Annotated[list[SketchField], Meta(min_length=1)] = field(name="sketch")
    label: Text = ""
    relabel: Annotated[bool, Meta(description="Whether `label` replaces the label of an existing example.")] = True


class SegmentationForm(StrictForm, kw_only=True):
    sketch: SketchField
    class_name: Annotated[Text, Meta(description="The class of the sketch. If empty, it is predicted.")] = field(
        default="", name="kind"
    )


class TreeParams(StrictForm, kw_only=True):
    synset: Annotated[Text, Meta(description="A word or a synset name. If empty, the root of the tree.")] = ""
    depth: Annotated[int, Meta(ge=0, le=32)] = 1


class LookupParams(StrictForm, kw_only=True):
    id_or_path: Annotated[str, Meta(description="A model's id, or its path as the API reports it.")] = field(
        name="named"
    )


def split_sketch_files(uploads: list[FileField]) -> list[UploadedFile]:
    """Return one file per sketch: an .ndjson file holds one on each line."""
    all_sketches = (
        UploadedFile(name, data)
        for upload in uploads
        for name, data in split_sketch_file(upload.file.name, upload.file.data)
    )
    sketches = list(islice(all_sketches, MAX_JOB_QUERIES + 1))
    if len(sketches) > MAX_JOB_QUERIES:
        raise InputError(f"the field `sketch` contains more than the limit of {MAX_JOB_QUERIES:,} sketches")
    return sketches
