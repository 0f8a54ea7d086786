"""The integrity check: verifying a store, restoring user data, and deleting corrupt derived data for recomputation."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import msgspec
import numpy as np

from sketchseek.catalog import uploads
from sketchseek.catalog.annotations import Example
from sketchseek.catalog.artifacts import get_bag_keys, get_model_artifact_keys
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.manifest import PartRef
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.errors import InputError, SetupError, StoreError, UnavailableError
from sketchseek.core.hashing import get_id_timestamp
from sketchseek.core.progress import ProgressCallback
from sketchseek.core.results import Finding
from sketchseek.indexing.bags import read_manifold
from sketchseek.indexing.segments import get_current_segments, read_segment
from sketchseek.maintenance.recovery import recover_catalog, restore_copies
from sketchseek.sketches.sketch import Sketch
from sketchseek.storage.arrays import decode_arrays
from sketchseek.storage.directory import ABANDONED_AFTER_SECONDS
from sketchseek.storage.errors import CorruptObjectError, MissingObjectError
from sketchseek.storage.layout import ARTIFACTS_PREFIX, EXAMPLES_PREFIX, PARTS_PREFIX, UPLOADS_PREFIX
from sketchseek.storage.marker import FormatState, read_format_state, repair_markers
from sketchseek.storage.store import Store

_READ_THREAD_COUNT = 4


def check_integrity(catalog: Catalog, progress: ProgressCallback) -> list[Finding]:
    """Read every object that the latest snapshot references, and return the problems.

    Corrupt or missing derived data is reported as repaired: its models become pending, and the next indexing run
    recomputes it. User data is restored from its replica, or else reported as lost.
    """
    store = catalog.store
    with suppress(CorruptObjectError):  # A library that has lost its manifests is rebuilt below.
        if not catalog.get_latest_version():
            if any(next(store.list_keys(prefix), None) for prefix in (PARTS_PREFIX, UPLOADS_PREFIX)):
                raise StoreError(f"the store {store} has no manifest: its first write or an import is incomplete")
            raise InputError(f"the store {store} contains no library")
    return [
        *_repair_markers(store),
        *recover_catalog(catalog),
        *_repair_features(catalog),
        *_repair_artifacts(catalog, progress),
        *_check_user_data(catalog, progress),
    ]


def _repair_markers(store: Store) -> Iterator[Finding]:
    if read_format_state(store.backend) is not FormatState.CURRENT:
        store.prepare_writes()  # Raises for a read-only store of format 1, which has no checksums to verify.
    for key in repair_markers(store.backend):
        yield Finding(key, "the format marker was missing or corrupt, and was written again", repaired=True)


def _repair_features(catalog: Catalog) -> Iterator[Finding]:
    """Drop the segments and the classic manifold if any of them is corrupt."""
    try:
        catalog.read_snapshot(_validate_features)
    except CorruptObjectError as error:
        catalog.drop_features()
        yield Finding("the searchable features", f"{error.key} {error.problem}", repaired=True)


def _validate_features(snapshot: Snapshot) -> None:
    store, manifest = snapshot.store, snapshot.manifest
    part_keys = list(store.list_keys(PARTS_PREFIX))
    for part in manifest.row_index_parts:
        for file_name in part.get_file_names(part_keys):
            store.read_object(part.get_key(file_name))
    # Corruption that precedes the migration from format 1 has valid checksums, so the values are validated too.
    for part in get_current_segments(snapshot):
        if not _is_valid_segment(snapshot, part):
            raise CorruptObjectError(part.get_key("*"), "contains invalid values")
    if manifest.classic_part and not _is_valid(partial(read_manifold, store, manifest.classic_part)):
        raise MissingObjectError(manifest.classic_part.get_key("*"), "is incomplete")


def _is_valid_segment(snapshot: Snapshot, part: PartRef) -> bool:
    columns, neighbors, projection = read_segment(snapshot, part)
    descriptors = (columns.visual_descriptors, columns.concept_descriptors)
    return bool(
        all(len(column) == part.size for column in (*columns, *neighbors))
        and neighbors.indices.max() < len(snapshot.row_hashes)
        # Quantization scales each row to a maximum magnitude of 127, which corruption rarely preserves.
        and all((abs(column).max(axis=1) == 127).all() for column in descriptors)
        and all(np.isfinite(array).all() for array in projection)
    )


def _repair_artifacts(catalog: Catalog, progress: ProgressCallback) -> Iterator[Finding]:
    """Delete the corrupt artifacts, and drop the features if an indexed model then lacks an artifact."""
    snapshot = catalog.get_latest_snapshot()
    stored_keys = set(catalog.store.list_keys(ARTIFACTS_PREFIX))
    corrupt_keys = _find_corrupt_artifacts(catalog.store, stored_keys, progress)
    for key in sorted(corrupt_keys):
        catalog.store.delete_object(key)
        yield Finding(key, "the artifact is corrupt", repaired=True)

    def list_required_keys(content_hashes: Iterable[str], get_keys: Callable[[str], list[str]]) -> list[str]:
        live_hashes = (content_hash for content_hash in content_hashes if content_hash in snapshot.records_by_hash)
        return [key for content_hash in live_hashes for key in get_keys(content_hash)]

    embedded_hashes = sorted(snapshot.full_hashes) if get_current_segments(snapshot) else []
    required_keys = list_required_keys(embedded_hashes, get_model_artifact_keys)
    required_keys += list_required_keys(snapshot.classic_hashes, get_bag_keys)
    missing_keys = [key for key in required_keys if key not in stored_keys]
    if missing_keys or not corrupt_keys.isdisjoint(required_keys):
        catalog.drop_features()
    for key in missing_keys:
        yield Finding(key, "the artifact is missing", repaired=True)


def _find_corrupt_artifacts(store: Store, keys: Collection[str], progress: ProgressCallback) -> set[str]:
    def is_corrupt(key: str) -> bool:
        try:
            data = store.read_copy(key)
        except CorruptObjectError as error:
            return not isinstance(error, MissingObjectError)  # Garbage collection may have deleted it meanwhile.
        return not _is_valid(partial(_validate_artifact, key, data))

    corrupt_keys = set()
    with ThreadPoolExecutor(_READ_THREAD_COUNT) as executor:
        results = zip(keys, executor.map(is_corrupt, keys), strict=True)
        for completed_count, (key, is_key_corrupt) in enumerate(results, 1):
            if is_key_corrupt:
                corrupt_keys.add(key)
            progress("Features", completed_count, len(keys))
    return corrupt_keys


def _validate_artifact(key: str, data: bytes) -> bool:
    """Decode `data` in the format of the extension of `key`. Invalid data raises an exception or returns False."""
    if key.endswith(".npz"):
        return bool(decode_arrays(data))
    if key.endswith(".msgpack"):
        msgspec.msgpack.decode(data)
    return True


def _check_user_data(catalog: Catalog, progress: ProgressCallback) -> Iterator[Finding]:
    """Restore the example sketches, and report those and the uploads that are lost or orphaned."""
    store = catalog.store
    stored_keys = {*store.list_keys(UPLOADS_PREFIX), *store.list_keys(EXAMPLES_PREFIX)}
    snapshot = catalog.get_latest_snapshot()

    upload_records = [record for record in snapshot.present_records if record.upload_key]
    for completed_count, record in enumerate(upload_records, 1):
        is_valid = _is_valid(partial(_has_matching_upload, store, record))
        # Another process may have removed the model, and with it the upload, during the check.
        if not is_valid and catalog.get_latest_snapshot().find_record(record.id):
            problem = "the uploaded file is missing or corrupt: remove the model and upload it again"
            yield Finding(record.path, problem, repaired=False)
        progress("Uploads", completed_count, len(upload_records))

    examples = snapshot.annotations.examples.values()
    for example in examples:
        yield from restore_copies(store, example.key)
        if not _is_valid(partial(_has_matching_sketch, store, example)):
            problem = "the sketch is missing or corrupt: remove the example"
            yield Finding(f"example {example.id}", problem, repaired=False)

    referenced_keys = {record.upload_key for record in upload_records} | {example.key for example in examples}
    for key in sorted(stored_keys - referenced_keys):
        created_at = get_id_timestamp(key.partition("/")[2])
        if created_at and created_at < time.time() - ABANDONED_AFTER_SECONDS:
            problem = "no record references the object, as after an interrupted upload: delete it if it is not needed"
            yield Finding(key, problem, repaired=False)


def _has_matching_upload(store: Store, record: FileRecord) -> bool:
    return uploads.open_model(store, record).content_hash == record.content_hash


def _has_matching_sketch(store: Store, example: Example) -> bool:
    return Sketch.from_png(store.read_object(example.key)).id == example.id


def _is_valid(validate: Callable[[], object]) -> bool:
    """Return whether `validate` returns a true value. An exception that the data can cause counts as False."""
    try:
        return bool(validate())
    except FileNotFoundError:
        return False
    except UnavailableError, SetupError, OSError, MemoryError:
        raise  # These are failures of the environment, and not evidence of corruption.
    except Exception:  # A decoder can raise any exception type on corrupt bytes.
        return False
