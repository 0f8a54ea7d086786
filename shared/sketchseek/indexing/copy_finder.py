"""Finding the groups of copies in a snapshot, with a stored cache of everything that required reading a file."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import msgspec

from sketchseek.catalog.artifacts import COMPARISONS_PREFIX
from sketchseek.catalog.model_features import read_model_features
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.errors import InputError
from sketchseek.core.progress import ProgressCallback
from sketchseek.indexing import tasks
from sketchseek.indexing.plan import plan_indexing
from sketchseek.indexing.replaceable_artifact import ReplaceableArtifact
from sketchseek.indexing.runtime import Runtime
from sketchseek.indexing.variants import MaterialState, VariantKey, get_content_hash
from sketchseek.meshes.registry import can_reference_materials
from sketchseek.shapes.fingerprint import Fingerprint
from sketchseek.shapes.grouping import CopyGroup, find_candidate_families, group_copies
from sketchseek.shapes.match import ColorSummary, Match


class Variant(NamedTuple):
    """The files that have the same bytes and the same material files, in canonical order."""

    key: VariantKey
    records: list[FileRecord]


type VariantGroup = list[tuple[Variant, Match]]
"""Copies of one model, each with its transformation from the first."""


class _Verdicts(msgspec.Struct):
    """A key is the variant keys of a pair or of a family, joined by spaces."""

    matches: dict[str, Match | None] = {}
    partitions: dict[str, list[CopyGroup]] = {}


class _Cache(msgspec.Struct):
    fingerprints: dict[str, Fingerprint] = {}
    """By content hash."""
    materials: dict[str, MaterialState] = {}
    """By model id."""
    colors: dict[VariantKey, ColorSummary] = {}
    copies: _Verdicts = msgspec.field(default_factory=_Verdicts)
    exports: _Verdicts = msgspec.field(default_factory=_Verdicts)


class CopyFinder:
    """With `only_exports`, copies must also have the same size, orientation and vertices, which is faster to test."""

    def __init__(self, snapshot: Snapshot, runtime: Runtime, only_exports: bool = False) -> None:
        self._snapshot = snapshot
        self._pool = runtime.process_pool
        self._only_exports = only_exports
        self._artifact = ReplaceableArtifact(snapshot.store, f"{COMPARISONS_PREFIX}cache/", _Cache)
        self._cache = self._artifact.read_value() or _Cache()
        self._initial_data = msgspec.msgpack.encode(self._cache)
        self._verdicts = self._cache.exports if only_exports else self._cache.copies

    def find_groups(self, is_included: Callable[[FileRecord], bool], progress: ProgressCallback) -> list[VariantGroup]:
        """Partition the files that may have a copy and satisfy `is_included`. A file that cannot be read is alone."""
        groups: list[VariantGroup] = []
        executor = ThreadPoolExecutor(self._pool.size)
        try:
            families = list(self._find_families())
            results = executor.map(lambda records: self._partition_files(list(filter(is_included, records))), families)
            for completed_count, family_groups in enumerate(results, 1):
                groups += family_groups
                progress("Comparing", completed_count, len(families))
        finally:  # An interrupted run keeps its verdicts.
            executor.shutdown(wait=False, cancel_futures=True)
            self._store_cache()
        return groups

    def get_material_state(self, record: FileRecord) -> MaterialState | None:
        """Return the state with which `find_groups` assigned `record` to its variant, if it needed one."""
        state = self._cache.materials.get(record.id)
        return state if state and state.is_of_record(record) else None

    def _find_families(self) -> Iterator[list[FileRecord]]:
        """Yield the lists of two or more files that may be copies, in canonical order."""
        records_by_hash = self._snapshot.records_by_hash
        embedded_hashes = list(plan_indexing(self._snapshot).embedded_hashes)
        fingerprints = self._cache.fingerprints
        for content_hash in embedded_hashes:
            if content_hash not in fingerprints:
                fingerprints[content_hash] = read_model_features(self._snapshot.store, content_hash).fingerprint
        families = find_candidate_families([fingerprints[key] for key in embedded_hashes], self._only_exports)
        for content_hashes in chain(
            ([embedded_hashes[index] for index in family] for family in families),
            ([content_hash] for content_hash in records_by_hash.keys() - embedded_hashes),
        ):
            records = [record for content_hash in content_hashes for record in records_by_hash[content_hash]]
            if len(records) > 1:
                yield sorted(records, key=lambda record: record.canonical_sort_key)

    def _partition_files(self, records: list[FileRecord]) -> list[VariantGroup]:
        variants_by_key: dict[VariantKey, Variant] = {}
        for record in records:
            with suppress(InputError):
                key = self._read_variant_key(record)
                variants_by_key.setdefault(key, Variant(key, [])).records.append(record)
        variants = list(variants_by_key.values())
        comparable = [variant for variant in variants if len(variants) > 1 and self._load_colors(variant)]
        comparable_keys = {variant.key for variant in comparable}
        groups = [[(variant, Match())] for variant in variants if variant.key not in comparable_keys]
        partition = self._partition_variants(comparable) if comparable else []
        return groups + [[(comparable[index], match) for index, match in group] for group in partition]

    def _partition_variants(self, variants: list[Variant]) -> list[CopyGroup]:
        family_key = " ".join(variant.key for variant in variants)
        if partition := self._verdicts.partitions.get(family_key):
            return partition
        is_complete = True

        def compare_variants(first_index: int, second_index: int) -> Match | None:
            nonlocal is_complete
            try:
                return self._load_match(variants[first_index], variants[second_index])
            except InputError:  # Not stored, because the files may be readable in a later run.
                is_complete = False
                return None

        fingerprints = [self._cache.fingerprints[get_content_hash(variant.key)] for variant in variants]
        colors = [self._cache.colors[variant.key] for variant in variants]
        partition = group_copies(fingerprints, colors, compare_variants, self._only_exports)
        if is_complete:
            self._verdicts.partitions[family_key] = partition
        return partition

    def _read_variant_key(self, record: FileRecord) -> VariantKey:
        if not can_reference_materials(record.path):
            return record.content_hash
        state = self.get_material_state(record)
        if not (state and state.is_current()):
            state = self._cache.materials[record.id] = MaterialState.from_record(self._snapshot.store, record)
        return state.variant_key

    def _load_colors(self, variant: Variant) -> bool:
        """Add the colors of `variant` to the cache, and return whether it can be compared."""
        if get_content_hash(variant.key) not in self._cache.fingerprints:
            return False
        if variant.key not in self._cache.colors:
            with suppress(InputError):
                source = variant.records[0], variant.key
                self._cache.colors[variant.key] = self._pool.run(tasks.summarize_variant, self._snapshot.store, source)
        return variant.key in self._cache.colors

    def _load_match(self, first: Variant, second: Variant) -> Match | None:
        pair_key = f"{first.key} {second.key}"
        if pair_key not in self._verdicts.matches:
            sources = [(variant.records[0], variant.key) for variant in (first, second)]
            self._verdicts.matches[pair_key] = self._pool.run(
                tasks.compare_variants, self._snapshot.store, sources[0], sources[1], self._only_exports
            )
        return self._verdicts.matches[pair_key]

    def _store_cache(self) -> None:
        """Store the cache if it has changed, without the entries of models that have left the library."""
        records, content_hashes = self._snapshot.records, self._snapshot.records_by_hash.keys()

        def select_current[T](entries: dict[str, T]) -> dict[str, T]:
            return {
                key: value
                for key, value in entries.copy().items()
                if content_hashes >= set(map(get_content_hash, key.split()))
            }

        cache = self._cache
        materials = {
            model_id: state
            for model_id, state in cache.materials.copy().items()
            if model_id in records and records[model_id].is_usable and state.is_of_record(records[model_id])
        }
        copies, exports = (
            _Verdicts(select_current(verdicts.matches), _select_latest(select_current(verdicts.partitions)))
            for verdicts in (cache.copies, cache.exports)
        )
        cache = _Cache(select_current(cache.fingerprints), materials, select_current(cache.colors), copies, exports)
        if msgspec.msgpack.encode(cache) != self._initial_data:
            self._artifact.write_value(cache)


def _select_latest[T](partitions: dict[str, T]) -> dict[str, T]:
    """Keep the newest entry of each first variant, since a family gets a new entry whenever it grows."""
    return dict({key.partition(" ")[0]: (key, value) for key, value in partitions.items()}.values())
