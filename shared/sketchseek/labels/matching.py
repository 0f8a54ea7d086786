"""Matching of label file rows and directory names to the models of a library."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path, PurePosixPath

from sketchseek.catalog.annotations import normalize_label
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.results import Skipped
from sketchseek.core.text import decode_text
from sketchseek.labels.cla import LabelRow, normalize_member_id, parse_cla
from sketchseek.labels.table import parse_label_table

type RecordLookup = Callable[[str], list[FileRecord]]


def match_label_file(path: Path, data: bytes, records: Collection[FileRecord]) -> tuple[dict[str, str], list[Skipped]]:
    """Return the labels in a CSV or ``.cla`` file by model id, and the rows that were skipped.

    `data` is the file's content. `path` selects the format and is the base of relative model paths.
    """
    text = decode_text(data)
    if path.suffix.lower() == ".cla":
        records_by_member = _index_records(records, lambda record: [normalize_member_id(Path(record.path).stem)])
        return _resolve_rows(path, parse_cla(text), lambda name: records_by_member.get(normalize_member_id(name), []))
    find_records = _build_record_lookup(records, path.parent)
    return _resolve_rows(path, parse_label_table(text, lambda name: bool(find_records(name))), find_records)


def derive_labels_from_directories(snapshot: Snapshot) -> dict[str, str]:
    """Return, by id, the name of the directory that contains each unlabeled model or its archive.

    A file directly in an indexed directory gets no label, because that directory's name is rarely a class. Neither is
    the name of an archive.
    """
    labels = {}
    for record in snapshot.present_records:
        if record.id not in snapshot.annotations.labels:
            file_path = snapshot.get_relative_path(record).removesuffix(f"/{_get_member_name(record)}")
            if directory_name := PurePosixPath(file_path).parent.name:
                labels[record.id] = directory_name
    return labels


def _get_member_name(record: FileRecord) -> str:
    """Return the name of a model in its archive, on disk or uploaded, or "" if it is in none."""
    return record.path.partition("//")[2] if record.upload_key else record.archive_member


def _resolve_rows(
    path: Path, rows: Iterable[LabelRow], find_records: RecordLookup
) -> tuple[dict[str, str], list[Skipped]]:
    """Return the labels by model id, and the skipped rows.

    A model with conflicting rows gets no label. Byte-identical files are one model.
    """
    first_row_by_model: dict[str, LabelRow] = {}
    model_keys_by_id: dict[str, str] = {}
    conflicting_models = set()
    skipped = []
    for row in rows:
        records = find_records(row.model_name)
        reason = ""
        if not records:
            reason = f"no model is named {row.model_name!r}"
        elif len({record.content_hash for record in records}) > 1:
            reason = f"{row.model_name!r} could be {records[0].path} or {records[1].path}: give more of its path"
        else:
            for record in records:
                model_key = model_keys_by_id[record.id] = record.content_hash or record.id
                first_row = first_row_by_model.setdefault(model_key, row)
                if normalize_label(first_row.label) != normalize_label(row.label):
                    conflicting_models.add(model_key)
                    reason = (
                        f"{row.model_name!r} is {row.label!r} here "
                        f"and {first_row.label!r} on line {first_row.line_number}"
                    )
                    if find_records(first_row.model_name) != records:
                        reason += f", for the identical file {first_row.model_name!r}"
        if reason:
            skipped.append(Skipped(f"{path}:{row.line_number}", reason))
    labels = {
        model_id: first_row_by_model[model_key].label
        for model_id, model_key in model_keys_by_id.items()
        if model_key not in conflicting_models
    }
    return labels, skipped


def _build_record_lookup(records: Collection[FileRecord], base_directory: Path) -> RecordLookup:
    """Return a lookup by id, by path relative to `base_directory`, or by path suffix with or without the extension."""
    records_by_exact_key = _index_records(records, lambda record: [record.id, record.path])
    records_by_suffix = _index_records(records, _list_path_suffixes)
    resolved_directory = os.path.realpath(base_directory)

    def find_records(name: str) -> list[FileRecord]:
        absolute_path = os.path.normpath(os.path.join(resolved_directory, name.replace("\\", "/")))
        return (
            records_by_exact_key.get(name)
            or records_by_exact_key.get(absolute_path)
            or records_by_suffix.get(_normalize_path(name))
            or records_by_suffix.get(_normalize_path(absolute_path), [])
        )

    return find_records


def _list_path_suffixes(record: FileRecord) -> set[str]:
    components = _normalize_path(record.path).split("/")
    suffixes = {"/".join(components[start:]) for start in range(len(components))}
    return suffixes | {suffix.rpartition(".")[0] for suffix in suffixes}


def _normalize_path(path: str) -> str:
    """Return a comparison key: macOS decomposes accents, Windows uses backslashes, and both are case-insensitive."""
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/").removeprefix("./")


def _index_records(
    records: Iterable[FileRecord], get_keys: Callable[[FileRecord], Iterable[str]]
) -> dict[str, list[FileRecord]]:
    records_by_key = defaultdict(list)
    for record in records:
        for key in get_keys(record):
            records_by_key[key].append(record)
    return dict(records_by_key)
