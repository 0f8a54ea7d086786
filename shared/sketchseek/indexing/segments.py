"""The stored form of the feature rows that a search reads: a base segment and its deltas, memory-mapped."""

import msgspec
import numpy as np

from sketchseek.catalog.manifest import ROW_INDEX_FILE, PartRef, RowIndex
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.writer import SnapshotWriter, select_parts_to_merge
from sketchseek.core.stage_configs import get_descriptor_config
from sketchseek.ranking.concatenated_array import ConcatenatedArray
from sketchseek.ranking.distances import Neighbors, find_nearest_neighbors, split_rows
from sketchseek.ranking.feature_table import FeatureColumns, PcaProjection, Segment
from sketchseek.storage.arrays import encode_array
from sketchseek.storage.mapped_array import MappedRows, map_array

OUTLINE_ROWS_PER_FILE = 16_384  # Bounds a writer's memory and the size of one PUT. Part of the store format.

# The neighbors of new rows, by the existing segments and the new rows' content hashes.
type NeighborCache = dict[tuple[tuple[PartRef, ...], tuple[str, ...]], Neighbors]


def read_segment(snapshot: Snapshot, part: PartRef) -> Segment:
    """Map a segment. Its outlines are verified when their rows are read, and its other columns now."""
    store = snapshot.store
    page_starts = range(0, part.size, OUTLINE_ROWS_PER_FILE)
    outlines = ConcatenatedArray([MappedRows(store, part.get_key(f"outlines-{start}")) for start in page_starts])
    return Segment.from_stored_arrays(lambda file_name: map_array(store, part.get_key(file_name)), outlines)


def write_segment(snapshot: Snapshot, row_index: RowIndex, segment: Segment) -> PartRef:
    """Store `segment` as a part of the snapshot that follows `snapshot`."""
    row_count = len(row_index.content_hashes)
    part = SnapshotWriter(snapshot).write_part(row_count, {ROW_INDEX_FILE: msgspec.msgpack.encode(row_index)})
    for file_name, array in segment.to_stored_arrays().items():
        snapshot.store.create_object(part.get_key(file_name), encode_array(array))
    outlines = ConcatenatedArray([segment.columns.outlines])
    for rows in split_rows(np.arange(row_count), OUTLINE_ROWS_PER_FILE):
        snapshot.store.create_object(part.get_key(f"outlines-{rows[0]}"), encode_array(outlines[rows]))
        outlines.release_pages()
    return part


def get_current_segments(snapshot: Snapshot) -> tuple[PartRef, ...]:
    """Return the snapshot's segments, or none if another configuration computed them: those are not comparable."""
    is_current = snapshot.manifest.descriptor_digest == get_descriptor_config().digest
    return snapshot.manifest.segments if is_current else ()


def append_segment(
    snapshot: Snapshot, new_index: RowIndex, new_columns: FeatureColumns, neighbor_cache: NeighborCache
) -> tuple[PartRef, ...]:
    """Store new rows as a delta, merged with any smaller deltas, and return the next manifest's segments.

    Rows are numbered across all segments. The new rows get edges to existing rows, whose own edges do not change.
    `neighbor_cache` keeps those edges for the retry after a conflict with another writer.
    """
    parts = get_current_segments(snapshot)
    segments = [read_segment(snapshot, part) for part in parts]
    cache_key = (parts, tuple(new_index.content_hashes))
    if cache_key not in neighbor_cache:
        neighbor_cache[cache_key] = find_nearest_neighbors(
            new_columns.visual_descriptors,
            [segment.columns.visual_descriptors for segment in segments],
            get_descriptor_config().neighbor_count,
        )

    kept_deltas, merged_parts = select_parts_to_merge(parts[1:], len(new_index.content_hashes))
    kept_parts = parts[:1] + kept_deltas
    merged_segments, merged_index = segments[len(kept_parts) :], snapshot.get_row_index(merged_parts)
    row_offset = len(merged_index.content_hashes)
    row_index = RowIndex(
        merged_index.content_hashes + new_index.content_hashes,
        merged_index.coarse_rows + [row_offset + row for row in new_index.coarse_rows],
    )
    columns = FeatureColumns.concatenate([*(segment.columns for segment in merged_segments), new_columns])
    neighbors = Neighbors.concatenate([*(segment.neighbors for segment in merged_segments), neighbor_cache[cache_key]])
    delta = Segment(columns, neighbors, PcaProjection.fit_columns(columns))
    return (*kept_parts, write_segment(snapshot, row_index, delta))


def build_compacted_segment(snapshot: Snapshot) -> tuple[RowIndex, Segment] | None:
    """Return the live rows as one base segment with a new neighbor graph, or None if there are none.

    Rows are sorted by content hash, so the base depends on the library's models and not on their order of arrival.
    """
    parts = get_current_segments(snapshot)
    if not parts or not snapshot.live_rows:
        return None
    row_hashes, coarse_rows = snapshot.row_hashes, snapshot.coarse_rows
    live_rows = sorted(snapshot.live_rows, key=row_hashes.__getitem__)
    row_index = RowIndex(
        [row_hashes[row] for row in live_rows], [index for index, row in enumerate(live_rows) if row in coarse_rows]
    )
    columns = FeatureColumns.concatenate([read_segment(snapshot, part).columns for part in parts], np.array(live_rows))
    return row_index, Segment.build_base(columns)
