"""The stored form of models' bags of features, and of the classic manifold that connects the models."""

from collections.abc import Sequence
from itertools import batched

import msgspec
import numpy as np
from scipy.sparse import csr_array, vstack

from sketchseek.catalog.artifacts import get_bag_key
from sketchseek.catalog.manifest import ROW_INDEX_FILE, PartRef, RowIndex
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.core.stage_configs import BagType, get_classic_config
from sketchseek.ranking.cdmr import scale_within_domain
from sketchseek.ranking.distances import Neighbors, find_neighbors_by_distance
from sketchseek.ranking.divergence import Histograms, compute_divergence
from sketchseek.storage.arrays import decode_arrays, encode_arrays
from sketchseek.storage.store import Store

_MODELS_PER_BLOCK = {"galif": 32, "dsift": 320}  # About ten million values when a block is made dense for a product.
_EDGES_FILE = "edges"


def write_bag(store: Store, content_hash: str, bag_type: BagType, word_counts: csr_array) -> None:
    """Store a model's histograms: one row per view for `galif`, and a single row for `dsift`."""
    arrays = {
        "counts": word_counts.data,
        "words": word_counts.indices.astype(np.uint16),
        "rows": word_counts.indptr,
        "shape": np.array(word_counts.shape),
    }
    store.create_object(get_bag_key(content_hash, bag_type), encode_arrays(arrays))


def read_bag(store: Store, content_hash: str, bag_type: BagType) -> csr_array:
    arrays = decode_arrays(store.read_object(get_bag_key(content_hash, bag_type)))
    return csr_array((arrays["counts"], arrays["words"].astype(np.int32), arrays["rows"]), tuple(arrays["shape"]))


def read_histogram_blocks(store: Store, content_hashes: Sequence[str], bag_type: BagType) -> list[Histograms]:
    smoothing = get_classic_config().smoothing
    return [
        Histograms(vstack([read_bag(store, content_hash, bag_type) for content_hash in block]), smoothing)
        for block in batched(content_hashes, _MODELS_PER_BLOCK[bag_type], strict=False)
    ]


def write_manifold(snapshot: Snapshot, content_hashes: Sequence[str]) -> PartRef:
    """Store a list of models and the edges of W_MM between them, which are scaled BF-DSIFT distances."""
    blocks = read_histogram_blocks(snapshot.store, content_hashes, "dsift")
    neighbor_count = get_classic_config().neighbor_count
    (indices, distances), max_distance = find_neighbors_by_distance(compute_divergence, blocks, [], neighbor_count)
    edges = Neighbors(indices, scale_within_domain(distances, max_distance))
    files = {
        ROW_INDEX_FILE: msgspec.msgpack.encode(RowIndex(list(content_hashes))),
        _EDGES_FILE: encode_arrays(edges.to_stored_arrays()),
    }
    return SnapshotWriter(snapshot).write_part(len(content_hashes), files)


def read_manifold(store: Store, part: PartRef) -> Neighbors:
    arrays = decode_arrays(store.read_object(part.get_key(_EDGES_FILE)))
    return Neighbors.from_stored_arrays(arrays.__getitem__)
