"""Deletion of the artifacts that the latest snapshot does not need."""

from collections.abc import Collection

from msgspec.structs import replace

from sketchseek.catalog.artifacts import (
    COMPARISONS_PREFIX,
    compute_gallery_digest,
    get_bag_keys,
    get_model_artifact_keys,
    get_sketch_embedding_key,
    get_sketch_matches_key,
    parse_model_key,
)
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.manifest import Manifest
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.upload_archives import purge_deleted_members
from sketchseek.core.stage_configs import get_descriptor_config
from sketchseek.storage.layout import ARTIFACTS_PREFIX


def collect_garbage(catalog: Catalog) -> None:
    """Delete artifacts of other stage configs, superseded coarse artifacts, and those of unreferenced models.

    A missing file's record still references its model. An unreferenced model can reappear at any time, and indexing
    would then reuse whichever of its artifacts remain. Its artifacts are therefore deleted in two phases: a manifest
    marks the content hash for deletion, which is only possible while it is unreferenced, and indexing skips a marked
    hash until the mark is cleared.
    """
    purge_deleted_members(catalog)
    store = catalog.store
    stored_keys = set(store.list_keys(ARTIFACTS_PREFIX))
    stored_hashes = {content_hash for key in stored_keys if (content_hash := parse_model_key(key))}
    for key in stored_keys - _get_retained_keys(catalog.get_latest_snapshot(), stored_keys, stored_hashes):
        store.delete_object(key)
    _mark_for_deletion(catalog, stored_hashes)
    _delete_marked_models(catalog)
    store.remove_temporary_files()


def find_orphaned_hashes(snapshot: Snapshot) -> set[str]:
    """Return the content hashes that have rows but no record."""
    return {*snapshot.row_hashes, *snapshot.classic_hashes} - snapshot.record_hashes


def _get_retained_keys(snapshot: Snapshot, stored_keys: set[str], stored_hashes: set[str]) -> set[str]:
    """Return the keys that must not be deleted without a mark: all current model artifacts, and whatever is in use."""
    is_current = snapshot.manifest.descriptor_digest == get_descriptor_config().digest
    full_hashes = snapshot.full_hashes if is_current else set()
    retained_keys = {key for key in stored_keys if key.startswith(COMPARISONS_PREFIX)}  # Their writer prunes them.
    for content_hash in stored_hashes:
        retained_keys.update(get_model_artifact_keys(content_hash), get_bag_keys(content_hash))
        if content_hash not in full_hashes:
            retained_keys.update(get_model_artifact_keys(content_hash, is_coarse=True))

    gallery_digest = compute_gallery_digest(snapshot.classic_hashes)
    for sketch_id in snapshot.annotations.examples:
        retained_keys.add(get_sketch_embedding_key(sketch_id))
        retained_keys.add(get_sketch_matches_key(sketch_id, gallery_digest))
    return retained_keys


def _mark_for_deletion(catalog: Catalog, stored_hashes: set[str]) -> None:
    """Publish a manifest that marks those of `stored_hashes` that its snapshot does not reference.

    That completes the deletion of each of `Manifest.deleted_hashes`, except those whose rows await compaction.
    """

    def add_marks(snapshot: Snapshot) -> Manifest:
        unreferenced_hashes = stored_hashes - _get_referenced_hashes(snapshot)
        manifest = snapshot.manifest
        if manifest.deleted_hashes:
            remaining_hashes = find_orphaned_hashes(snapshot).intersection(manifest.deleted_hashes)
            manifest = replace(manifest, deleted_hashes=tuple(sorted(remaining_hashes)))
        return _replace_marks(manifest, unreferenced_hashes.union(manifest.marked_for_deletion))

    catalog.publish_snapshot(add_marks)


def _delete_marked_models(catalog: Catalog) -> None:
    """Delete the artifacts of every marked content hash, and then clear those marks."""
    snapshot = catalog.get_latest_snapshot()
    marked_hashes = set(snapshot.manifest.marked_for_deletion)
    still_marked_hashes = marked_hashes
    for content_hash in marked_hashes:
        # A concurrent collector may have cleared the mark, after which the model may have been indexed again.
        if (latest_snapshot := catalog.get_latest_snapshot()) is not snapshot:
            snapshot = latest_snapshot
            still_marked_hashes = set(snapshot.manifest.marked_for_deletion)
        if content_hash not in still_marked_hashes:
            continue
        for key in (
            *get_model_artifact_keys(content_hash),
            *get_model_artifact_keys(content_hash, is_coarse=True),
            *get_bag_keys(content_hash),
        ):
            catalog.store.delete_object(key)

    def clear_marks(snapshot: Snapshot) -> Manifest:
        return _replace_marks(snapshot.manifest, set(snapshot.manifest.marked_for_deletion) - marked_hashes)

    catalog.publish_snapshot(clear_marks)


def _replace_marks(manifest: Manifest, content_hashes: Collection[str]) -> Manifest:
    return replace(manifest, marked_for_deletion=tuple(sorted(content_hashes)))


def _get_referenced_hashes(snapshot: Snapshot) -> set[str]:
    """Return the content hashes of all records and rows.

    Rows count because, until compaction removes them, a model that reappears is searchable without being indexed.
    """
    return snapshot.record_hashes.union(snapshot.row_hashes, snapshot.classic_hashes)
