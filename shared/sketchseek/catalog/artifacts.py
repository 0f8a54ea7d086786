"""Store keys of the artifacts that the indexing stages compute.

A key contains the digest of the stage's config and the hash of its input, so an artifact never needs invalidation.
The key strings belong to the store format.
"""

import re
from collections.abc import Sequence

from sketchseek.core.hashing import compute_short_hash
from sketchseek.core.stage_configs import (
    BAG_TYPES,
    COMPARISON_CONFIG,
    SKETCH_CONFIG,
    BagType,
    get_classic_config,
    get_embedding_config,
    get_render_config,
)
from sketchseek.storage.layout import ARTIFACTS_PREFIX
from sketchseek.storage.store import Store

COMPARISONS_PREFIX = f"{ARTIFACTS_PREFIX}comparisons-{COMPARISON_CONFIG.digest}/"
EXPORTS_PREFIX = f"{COMPARISONS_PREFIX}exports/"

_COARSE_STAGE_PREFIX = "rough-"
_MODEL_KEY_PATTERN = re.compile(r"/(\w{32})\.")


def get_views_key(content_hash: str, is_coarse: bool = False) -> str:
    """Return the key of a model's `RenderedViews`."""
    prefix = _COARSE_STAGE_PREFIX if is_coarse else ""
    return _build_key(f"{prefix}views-{get_render_config().digest}", content_hash, "msgpack")


def get_model_features_key(content_hash: str, is_coarse: bool = False) -> str:
    """Return the key of a model's `ModelFeatures`."""
    prefix = _COARSE_STAGE_PREFIX if is_coarse else ""
    return _build_key(f"{prefix}portraits-{get_embedding_config().digest}", content_hash, "msgpack")


def get_model_artifact_keys(content_hash: str, is_coarse: bool = False) -> list[str]:
    """Return the keys of the artifacts that one indexing pass writes for a model."""
    return [get_views_key(content_hash, is_coarse), get_model_features_key(content_hash, is_coarse)]


def get_bag_key(content_hash: str, bag_type: BagType) -> str:
    """Return the key of a model's bag of features."""
    return _build_key(_get_bag_stage(bag_type), content_hash, "npz")


def get_bag_keys(content_hash: str) -> list[str]:
    return [get_bag_key(content_hash, bag_type) for bag_type in BAG_TYPES]


def get_sketch_embedding_key(sketch_id: str) -> str:
    return _build_key(f"sketch-embeddings-{SKETCH_CONFIG.digest}-{get_render_config().digest}", sketch_id, "npz")


def get_sketch_parts_key(sketch_id: str, part_model_digest: str) -> str:
    stage = f"sketch-parts-{SKETCH_CONFIG.digest}-{get_render_config().digest}-{part_model_digest}"
    return _build_key(stage, sketch_id, "npz")


def get_sketch_matches_key(sketch_id: str, gallery_digest: str) -> str:
    """Return the key of a sketch's BF-fGALIF histogram and its distance to each model of a gallery."""
    return _build_key(f"sketch-matches-{get_classic_config().digest}-{gallery_digest}", sketch_id, "npz")


def compute_gallery_digest(content_hashes: Sequence[str]) -> str:
    return compute_short_hash("".join(content_hashes).encode(), 12)


def get_input_id(key: str) -> str:
    """Return the content hash or the sketch id from which the artifact at `key` was computed."""
    return key.rpartition("/")[2].partition(".")[0]


def parse_model_key(key: str) -> str | None:
    """Return the content hash in `key`, or None if it is not the key of one model's artifact."""
    match = _MODEL_KEY_PATTERN.search(key)
    return match[1] if match else None


def is_rendered(store: Store, content_hash: str, is_coarse: bool = False) -> bool:
    return store.has_object(get_views_key(content_hash, is_coarse))


def find_missing_bags(store: Store, content_hash: str) -> list[BagType]:
    return [bag_type for bag_type in BAG_TYPES if not store.has_object(get_bag_key(content_hash, bag_type))]


def list_hashes_with_bags(store: Store) -> set[str]:
    """Return the content hashes that have a bag of every type."""
    hash_sets = []
    for bag_type in BAG_TYPES:
        keys = store.list_keys(f"{ARTIFACTS_PREFIX}{_get_bag_stage(bag_type)}/")
        hash_sets.append({content_hash for key in keys if (content_hash := parse_model_key(key))})
    return set.intersection(*hash_sets)


def _get_bag_stage(bag_type: BagType) -> str:
    return f"{bag_type}-{get_classic_config().get_bag_config(bag_type).digest}"


def _build_key(stage: str, input_hash: str, extension: str) -> str:
    return f"{ARTIFACTS_PREFIX}{stage}/{input_hash[:2]}/{input_hash}.{extension}"
