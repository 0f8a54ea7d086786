"""Resolving the ids and paths by which callers refer to models and directories."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from sketchseek.catalog.path_resolver import PathResolver
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.errors import NotFoundError
from sketchseek.core.files import PathLike


def find_records(snapshot: Snapshot, models: Iterable[PathLike]) -> Iterator[FileRecord]:
    """Yield the record of each id or path. A path may be relative or contain symbolic links."""
    resolver = None
    for model in models:
        record = snapshot.find_record(os.fspath(model))
        if not record:
            resolver = resolver or PathResolver(snapshot)
            record = snapshot.find_record(os.fsdecode(resolver.resolve_path(Path(model))))
        yield _require_record(record, model)


def find_stored_record(snapshot: Snapshot, id_or_stored_path: str) -> FileRecord:
    """Return the record that has exactly this id or path, without accessing the file system."""
    return _require_record(snapshot.find_record(id_or_stored_path), id_or_stored_path)


def resolve_known_directory(snapshot: Snapshot, text: str) -> str:
    if os.path.isdir(text):
        resolver = PathResolver(snapshot)
        if resolver.is_known(location := resolver.resolve_path(Path(text))):
            return os.fsdecode(location)
    return text


def _require_record(record: FileRecord | None, model: PathLike) -> FileRecord:
    if record is None:
        raise NotFoundError(f"{model} is neither the id nor the path of a model in the library")
    return record
