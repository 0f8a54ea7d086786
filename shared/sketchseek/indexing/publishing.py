"""The publishing stage: from models' features, or their failures, to the next snapshot."""

import logging
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from sketchseek.catalog.artifacts import list_hashes_with_bags
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.manifest import Manifest, RowIndex
from sketchseek.catalog.model_features import ModelFeatures
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.errors import InputError
from sketchseek.core.stage_configs import get_classic_config, get_descriptor_config
from sketchseek.indexing.bags import write_manifold
from sketchseek.indexing.edits import resolve_edits
from sketchseek.indexing.failures import publish_failures
from sketchseek.indexing.plan import plan_indexing
from sketchseek.indexing.segments import NeighborCache, append_segment, build_compacted_segment, write_segment
from sketchseek.ranking.descriptors import compute_model_descriptors
from sketchseek.ranking.feature_table import FeatureColumns

_log = logging.getLogger(__name__)


def publish_models(catalog: Catalog, features_by_hash: Mapping[str, ModelFeatures]) -> None:
    """Make models searchable. Full features supersede coarse ones."""
    neighbor_cache: NeighborCache = {}

    def build_manifest(snapshot: Snapshot) -> Manifest:
        # Another writer may have published a model in the meantime, or the user may have removed it.
        plan = plan_indexing(snapshot)
        batch = {
            content_hash: features
            for content_hash, features in sorted(features_by_hash.items())
            if content_hash in plan.indexable_models
            and not (features.is_coarse and content_hash in plan.embedded_hashes)
        }
        if not batch:
            return snapshot.manifest
        row_hashes = [content_hash for content_hash, features in batch.items() for _ in features.embeddings]
        coarse_rows = [row for row, content_hash in enumerate(row_hashes) if batch[content_hash].is_coarse]
        columns = FeatureColumns.from_descriptors(
            compute_model_descriptors(np.concatenate([features.embeddings for features in batch.values()])),
            np.concatenate([features.outlines for features in batch.values()]),
        )
        segments = append_segment(snapshot, RowIndex(row_hashes, coarse_rows), columns, neighbor_cache)
        return replace(snapshot.manifest, descriptor_digest=get_descriptor_config().digest, segments=segments)

    if features_by_hash:
        resolve_edits(catalog, features_by_hash)  # First, so that no search finds an edit without its annotations.
        catalog.publish_snapshot(build_manifest)


def publish_classic_failures(catalog: Catalog, errors_by_hash: Mapping[str, InputError]) -> None:
    """Skip the models whose classic features failed, except those that the default method can search.

    The 204 classic views can fail where the encoder's few did not, and such a model must stay searchable.
    """
    if not errors_by_hash:
        return
    snapshot = catalog.get_latest_snapshot()
    embedded_hashes = errors_by_hash.keys() & snapshot.row_hashes
    for content_hash in sorted(embedded_hashes & snapshot.records_by_hash.keys()):
        path = snapshot.records_by_hash[content_hash][0].path
        _log.warning("%r has no classic features: %s", path, errors_by_hash[content_hash])
    unembedded_hashes = errors_by_hash.keys() - embedded_hashes
    publish_failures(catalog, {content_hash: errors_by_hash[content_hash] for content_hash in unembedded_hashes})


def publish_manifold(catalog: Catalog) -> None:
    """Make every model that has bags of features searchable by the classic methods.

    The manifold's scale depends on every model, so it is rebuilt in full and has no deltas.
    """
    digest = get_classic_config().digest

    def build_manifest(snapshot: Snapshot) -> Manifest:
        manifest = snapshot.manifest
        if not manifest.classic_digest:
            return manifest
        available_hashes = list_hashes_with_bags(catalog.store) - set(manifest.marked_for_deletion)
        content_hashes = sorted(snapshot.records_by_hash.keys() & available_hashes)
        if manifest.classic_digest == digest and snapshot.classic_hashes == content_hashes:
            return manifest
        manifold = write_manifold(snapshot, content_hashes) if content_hashes else None
        return replace(manifest, classic_digest=digest, classic_part=manifold)

    catalog.publish_snapshot(build_manifest)


def compact_segments(catalog: Catalog) -> None:
    """Merge the deltas into the base segment, and drop the rows of removed models.

    If another writer publishes segments in the meantime, this gives up instead of retrying indefinitely, because that
    writer compacts when it finishes. Concurrent labels and uploads do not conflict.
    """
    source_parts, base = catalog.read_snapshot(
        lambda snapshot: (snapshot.manifest.segments, build_compacted_segment(snapshot))
    )

    def build_manifest(snapshot: Snapshot) -> Manifest:
        manifest = snapshot.manifest
        if manifest.segments != source_parts:
            return manifest
        if base is None:
            return replace(manifest, segments=())
        row_index, segment = base
        if not set(manifest.marked_for_deletion).isdisjoint(row_index.content_hashes):
            return manifest
        return replace(manifest, segments=(write_segment(snapshot, row_index, segment),))

    catalog.publish_snapshot(build_manifest)
