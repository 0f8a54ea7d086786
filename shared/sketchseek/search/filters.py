"""The filters of searches and listings.

A filter is one field of `Filter`. Its keyword, its command-line flag, its form field and its routing in a cluster all
derive from that field's `FilterSpec`.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Annotated, Protocol, get_args

import msgspec

from sketchseek.catalog.annotations import normalize_label
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.errors import InputError
from sketchseek.meshes.registry import MESH_FORMATS, MeshFormat, get_mesh_extension, get_supported_extensions
from sketchseek.search.worker_roles import WorkerRole

if TYPE_CHECKING:
    from sketchseek.search.embedding_index import EmbeddingIndex

type RecordPredicate = Callable[[FileRecord], bool]


class FilterContext(Protocol):
    """What a filter may read. `embedding_index` is loaded at its first use."""

    @property
    def snapshot(self) -> Snapshot: ...

    @property
    def embedding_index(self) -> EmbeddingIndex: ...


@dataclass(frozen=True)
class FilterSpec:
    description: str
    create_predicate: Callable[[str, FilterContext], RecordPredicate]
    """Called with the filter's value, which is not empty, once per snapshot."""
    metavar: str
    worker_role: WorkerRole = "query"
    is_path: bool = False
    """Whether the value is a path, to which the length limit of text does not apply."""
    validate_value: Callable[[str], object] | None = None
    """Raises `InputError` for a value that is invalid in every library."""


def _match_directory(directory: str, context: FilterContext) -> RecordPredicate:
    prefix = directory.replace(os.sep, "/").rstrip("/") + "/"
    get_relative_path = context.snapshot.get_relative_path
    return lambda record: (
        record.path.replace(os.sep, "/").startswith(prefix) or get_relative_path(record).startswith(prefix)
    )


def _parse_format(text: str) -> MeshFormat:
    if not (extension := get_mesh_extension(f".{text}")):
        raise InputError(f"the format must be one of {', '.join(get_supported_extensions())}, not {text}")
    return MESH_FORMATS[extension]


def _match_format(text: str, context: FilterContext) -> RecordPredicate:
    extensions = _parse_format(text).extensions
    return lambda record: get_mesh_extension(record.path) in extensions


def _match_label(label: str, context: FilterContext) -> RecordPredicate:
    labels, expected_label = context.snapshot.annotations.labels, normalize_label(label)
    return lambda record: normalize_label(labels.get(record.id, "")) == expected_label


def _match_subtree(synset_name: str, context: FilterContext) -> RecordPredicate:
    index = context.embedding_index
    content_hashes = set(compress(index.content_hashes, index.tree.get_subtree_mask(synset_name).tolist()))
    return lambda record: record.content_hash in content_hashes


def _match_concept(word: str, context: FilterContext) -> RecordPredicate:
    index = context.embedding_index
    content_hashes = set(compress(index.content_hashes, index.get_concept_mask(word).tolist()))
    return lambda record: record.content_hash in content_hashes


class Filter(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A model must match every field that is not empty."""

    folder: Annotated[
        str,
        FilterSpec(
            "Only models in or below this directory: an absolute path, or one relative to an indexed directory.",
            _match_directory,
            "DIRECTORY",
            is_path=True,
        ),
    ] = ""
    format: Annotated[
        str,
        FilterSpec("Only files of this format, such as stl.", _match_format, "FORMAT", validate_value=_parse_format),
    ] = ""
    label: Annotated[str, FilterSpec("Only models with this label.", _match_label, "LABEL")] = ""
    under: Annotated[
        str,
        FilterSpec(
            "Only models in this subtree of the semantic tree: a word such as furniture, or a sense such as table#n#2.",
            _match_subtree,
            "SYNSET",
            worker_role="semantic",
        ),
    ] = ""
    concept: Annotated[
        str, FilterSpec("Only models that resemble this one of an answer's concepts.", _match_concept, "WORD")
    ] = ""

    def __post_init__(self) -> None:
        for spec, value in self._iterate_conditions():
            if spec.validate_value:
                spec.validate_value(value)

    @property
    def worker_role(self) -> WorkerRole:
        """The cluster service that can evaluate this filter."""
        needs_wordnet = any(spec.worker_role == "semantic" for spec, _ in self._iterate_conditions())
        return "semantic" if needs_wordnet else "query"

    def create_predicates(self, context: FilterContext) -> list[RecordPredicate]:
        return [spec.create_predicate(value, context) for spec, value in self._iterate_conditions()]

    def _iterate_conditions(self) -> Iterator[tuple[FilterSpec, str]]:
        pairs = zip(FILTER_SPECS.values(), msgspec.structs.astuple(self), strict=True)
        return ((spec, value) for spec, value in pairs if value)


FILTER_SPECS: dict[str, FilterSpec] = {field.name: get_args(field.type)[1] for field in msgspec.structs.fields(Filter)}
NO_FILTER = Filter()


def validate_page(offset: int, limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"top must be at least 1, not {limit}")
    if offset < 0:
        raise InputError(f"offset must be at least 0, not {offset}")
