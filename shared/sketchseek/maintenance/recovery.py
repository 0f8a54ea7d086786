"""Recovery of the objects that cannot be recomputed: from their replicas, or else from whichever parts remain."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from sketchseek.catalog.annotations import Annotations
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.manifest import Manifest, read_msgpack
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.core.results import Finding
from sketchseek.storage.errors import CorruptObjectError, MissingObjectError
from sketchseek.storage.layout import (
    ANNOTATIONS_FILE,
    MANIFESTS_PREFIX,
    PARTS_PREFIX,
    RECORDS_FILE,
    get_manifest_key,
    get_replica_key,
    parse_manifest_versions,
    parse_part_version,
)
from sketchseek.storage.store import Store

QUARANTINE_PREFIX = "corrupt/"  # Unreadable user data is moved here, for recovery by hand.


def restore_copies(store: Store, key: str) -> Iterator[Finding]:
    """Make the replicated object `key` and its replica equal again, if either is intact."""
    keys = (key, get_replica_key(key))
    values, problems = {}, {}
    for copy_key in keys:
        try:
            values[copy_key] = store.read_copy(copy_key)
        except CorruptObjectError as error:
            problems[copy_key] = "missing" if isinstance(error, MissingObjectError) else "corrupt"
    source_key = next(iter(values), None)
    for copy_key in keys:
        if source_key and values.get(copy_key) != values[source_key]:
            store.write_copy(copy_key, values[source_key])
            if store.has_object(source_key):
                problem = f"the object was {problems.get(copy_key, 'outdated')}, and was restored from {source_key}"
                yield Finding(copy_key, problem, repaired=True)
            else:
                store.delete_object(key)  # Another process was deleting both copies.


def recover_catalog(catalog: Catalog) -> list[Finding]:
    """Make the latest manifest, records and annotations readable, and report what was restored or lost."""
    store = catalog.store
    findings: list[Finding] = []
    while True:
        for version in sorted(parse_manifest_versions(_list_either_copy(store, MANIFESTS_PREFIX))):
            findings += restore_copies(store, get_manifest_key(version))
        try:
            catalog.read_version(partial(_restore_parts, catalog, findings))
            return findings
        except CorruptObjectError:
            if (losses := _rebuild_catalog(catalog)) is not None:
                return findings + losses


def _restore_parts(catalog: Catalog, findings: list[Finding], version: int) -> None:
    """Restore the records and annotations of `version`. Raise `CorruptObjectError` if they remain unreadable."""
    for key in _get_part_sizes(catalog.read_manifest(version)):
        findings += restore_copies(catalog.store, key)
        _read_part(catalog.store, key)


def _rebuild_catalog(catalog: Catalog) -> list[Finding] | None:
    """Publish a snapshot of the readable records and annotations. Return None if another writer published first.

    Obsolete parts are deleted at each commit, so the stored ones, in order of version, are the latest snapshot's.
    """
    store = catalog.store
    versions = parse_manifest_versions(_list_either_copy(store, MANIFESTS_PREFIX))
    part_keys = sorted(filter(parse_part_version, _list_either_copy(store, PARTS_PREFIX)), key=parse_part_version)
    latest_version = max(versions or map(parse_part_version, part_keys))
    manifest_version, manifest = _read_newest_manifest(catalog, versions)

    records: dict[str, FileRecord] = {}
    annotations = Annotations()
    lost_sizes: dict[str, int | None] = dict(_get_part_sizes(manifest))
    for key in part_keys:
        if key.endswith((RECORDS_FILE, ANNOTATIONS_FILE)):
            try:
                content = _read_part(store, key)
            except CorruptObjectError:
                lost_sizes.setdefault(key, None)
                _quarantine_object(store, key)
                continue
            lost_sizes.pop(key, None)
            if isinstance(content, Annotations):
                annotations = content
            else:
                records |= {record.id: record for record in content}

    records = {model_id: record for model_id, record in records.items() if not record.is_deleted}

    writer = SnapshotWriter(Snapshot(store, latest_version, Manifest()))
    rebuilt_manifest = replace(
        manifest,
        record_parts=writer.write_records(records.values()),
        annotations_part=writer.write_annotations(annotations),
        segments=(),
        classic_part=None,
    )
    if not catalog.commit_manifest(latest_version + 1, rebuilt_manifest):
        return None

    findings = []
    if manifest_version != latest_version:
        lost_sizes = {key: size for key, size in lost_sizes.items() if key in part_keys}  # The rest were superseded.
        problem = (
            f"the manifest is lost. {len(records):,} file records and {annotations.entry_count:,} annotations were "
            f"recovered from its parts, with {len(manifest.directories)} directories: index any other directory again"
        )
        findings.append(Finding(get_manifest_key(latest_version), problem, repaired=False))
    for key, size in lost_sizes.items():
        entries = "file records" if key.endswith(RECORDS_FILE) else "labels, corrections and examples"
        problem = f"no copy is readable, so its {f'{size:,} ' if size else ''}{entries} are lost: restore a backup"
        findings.append(Finding(key, problem, repaired=False))
    for field_name, values in annotations.model_fields.items():
        for model_id in sorted(values.keys() - records.keys()):
            problem = f"the file record is lost, which had {values[model_id]!r} in its {field_name}"
            findings.append(Finding(f"model {model_id}", problem, repaired=False))
    return findings


def _read_newest_manifest(catalog: Catalog, versions: set[int]) -> tuple[int, Manifest]:
    for version in sorted(versions, reverse=True):
        with suppress(CorruptObjectError):
            return version, catalog.read_manifest(version)
    return 0, Manifest()


def _get_part_sizes(manifest: Manifest) -> dict[str, int]:
    """Return the entry count of each record part and of the annotations part, by key."""
    sizes = {part.get_key(RECORDS_FILE): part.size for part in manifest.record_parts}
    if part := manifest.annotations_part:
        sizes[part.get_key(ANNOTATIONS_FILE)] = part.size
    return sizes


def _read_part(store: Store, key: str) -> list[FileRecord] | Annotations:
    if key.endswith(RECORDS_FILE):
        return read_msgpack(store, key, list[FileRecord])
    return read_msgpack(store, key, Annotations)


def _list_either_copy(store: Store, prefix: str) -> set[str]:
    return {*store.list_keys(prefix), *store.list_replicated_keys(prefix)}


def _quarantine_object(store: Store, key: str) -> None:
    with suppress(FileNotFoundError):
        store.backend.create(QUARANTINE_PREFIX + key, store.backend.read(key))
