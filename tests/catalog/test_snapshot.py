import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace

from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.editing import update_annotations
from sketchseek.catalog.model_features import ModelFeatures
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.core.errors import StoreError
from sketchseek.core.vectors import normalize_vectors
from sketchseek.indexing.plan import plan_indexing
from sketchseek.indexing.publishing import compact_segments, publish_models
from sketchseek.ranking.descriptors import compute_model_descriptors
from sketchseek.ranking.query_features import QueryFeatures
from sketchseek.search.filters import Filter
from sketchseek.search.methods.hybrid import HybridMethod
from sketchseek.search.search_index import SearchIndex
from sketchseek.search.snapshot_reader import SnapshotReader
from sketchseek.storage.store import LocalStore

EMBEDDINGS = normalize_vectors(np.random.default_rng(0).normal(size=(60, 768)))


def make_features(*embedding_indices, is_coarse=False):
    """Return the features of a file that has one object for each of `embedding_indices`."""
    embeddings = EMBEDDINGS[list(embedding_indices)]
    outlines = np.zeros((len(embeddings), 1, 4), np.int8)
    return ModelFeatures(embeddings, outlines, "y", b"", None, embeddings if is_coarse else None)


def make_hash(index):
    return f"{index:032}"


def make_record(index):
    return FileRecord(f"id{index}", f"/{index}.stl".encode(), make_hash(index))


def publish_records(catalog, *records):
    catalog.publish_snapshot(lambda snapshot: SnapshotWriter(snapshot).build_updated_manifest(records))


def add_models(catalog, indices):
    publish_records(catalog, *map(make_record, indices))
    publish_models(catalog, {make_hash(index): make_features(index) for index in indices})


def open_index(snapshot):
    reader = SnapshotReader(snapshot)
    return SearchIndex(reader, HybridMethod(reader.embedding_index, runtime=None))


def query_index(search_index, embedding_index):
    features = QueryFeatures(compute_model_descriptors(EMBEDDINGS[[embedding_index]]), np.array([False]))
    return search_index.rank_query(features, Filter(), 0, None).results


def search_catalog(catalog, embedding_index):
    return query_index(catalog.read_snapshot(open_index), embedding_index)


def search_ids(catalog, embedding_index):
    return [result.id for result in search_catalog(catalog, embedding_index)]


@pytest.mark.slow
def test_concurrent_writers_lose_no_model(catalog):
    def add_every_fourth_model(start):
        writer_catalog = Catalog(catalog.store)
        for index in range(start, 60, 4):
            add_models(writer_catalog, [index])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_every_fourth_model, range(4)))
    assert sorted(catalog.get_latest_snapshot().row_hashes) == [make_hash(index) for index in range(60)]
    assert all(search_ids(catalog, index)[0] == f"id{index}" for index in range(60))


def test_writer_retries_when_its_version_was_published_and_deleted(catalog):
    publish_records(catalog, make_record(0))

    def build_manifest_slowly(snapshot):
        manifest = SnapshotWriter(snapshot).build_updated_manifest([make_record(99)])
        if snapshot.version == 1:
            for index in range(1, 6):
                publish_records(Catalog(catalog.store), make_record(index))
        return manifest

    catalog.publish_snapshot(build_manifest_slowly)
    assert len(Catalog(catalog.store).get_latest_snapshot().records) == 7


def test_part_count_is_logarithmic_and_obsolete_parts_are_deleted(catalog):
    for index in range(60):
        add_models(catalog, [index])
        manifest = catalog.get_latest_snapshot().manifest
        assert max(len(manifest.record_parts), len(manifest.segments)) <= math.log2(index + 1) + 2
    stored_names = {key.removeprefix("parts/").partition(".")[0] for key in catalog.store.list_keys("parts/")}
    assert stored_names == {part.name for part in manifest.record_parts + manifest.segments}


def test_snapshot_reads_and_derives_only_what_changed(catalog, monkeypatch):
    add_models(catalog, range(20))
    first = catalog.get_latest_snapshot()
    update_annotations(catalog, labels={"id0": "chair"})
    second = catalog.get_latest_snapshot()
    assert second.records_by_hash is first.records_by_hash
    assert second.full_hashes is first.full_hashes

    publish_records(catalog, replace(make_record(0), is_missing=True))
    read_keys = []
    read_object = catalog.store.read_object

    def record_read(key):
        read_keys.append(key)
        return read_object(key)

    monkeypatch.setattr(catalog.store, "read_object", record_read)
    third = catalog.get_latest_snapshot()
    assert [key for key in read_keys if key.startswith("parts/")] == [third.manifest.record_parts[1].get_key("records")]
    assert third.full_hashes is first.full_hashes
    assert (len(first.live_rows), len(third.live_rows)) == (20, 19)


def test_delta_is_searchable_and_does_not_rewrite_the_base(catalog):
    add_models(catalog, range(40))
    (base,) = catalog.get_latest_snapshot().manifest.segments
    add_models(catalog, [40, 41])
    segments = catalog.get_latest_snapshot().manifest.segments
    assert [part.size for part in segments] == [40, 2]
    assert segments[0] == base
    assert search_ids(catalog, 41)[0] == "id41"


def test_results_after_compaction_are_independent_of_insertion_order(catalog, tmp_path):
    for indices in (range(59, 20, -1), range(10), range(10, 21)):
        add_models(catalog, indices)
    publish_records(catalog, replace(make_record(59), is_missing=True))
    assert "id59" not in search_ids(catalog, 59)
    compact_segments(catalog)
    reference_catalog = Catalog(LocalStore(tmp_path / "reference"))
    add_models(reference_catalog, range(59))
    expected = [(result.id, pytest.approx(result.score, abs=2e-4)) for result in search_catalog(reference_catalog, 59)]
    assert [(result.id, result.score) for result in search_catalog(catalog, 59)] == expected


@pytest.mark.parametrize("compact_after_publish", [False, True])
def test_full_features_supersede_coarse_features_but_not_the_reverse(catalog, compact_after_publish):
    def publish_features(model_index, embedding_index, is_coarse):
        publish_models(catalog, {make_hash(model_index): make_features(embedding_index, is_coarse=is_coarse)})
        if compact_after_publish:
            compact_segments(catalog)

    add_models(catalog, range(10))
    publish_records(catalog, make_record(10), make_record(11))
    publish_features(10, 20, is_coarse=True)
    publish_features(11, 21, is_coarse=True)
    assert search_ids(catalog, 20)[0] == "id10"
    plan = plan_indexing(catalog.get_latest_snapshot())
    assert len(plan.indexable_models) == 2
    assert not plan.unembedded_models

    publish_features(10, 30, is_coarse=False)
    publish_features(10, 20, is_coarse=True)
    assert list(plan_indexing(catalog.get_latest_snapshot()).indexable_models) == [make_hash(11)]
    exact_matches = {
        index: [result.id for result in search_catalog(catalog, index) if result.score > 0.99] for index in (20, 21, 30)
    }
    assert exact_matches == {20: [], 21: ["id11"], 30: ["id10"]}
    assert len(search_ids(catalog, 0)) == 12


def test_file_with_several_objects_is_one_result_that_each_object_retrieves(catalog):
    add_models(catalog, range(5, 20))
    publish_records(catalog, make_record(0))
    publish_models(catalog, {make_hash(0): make_features(0, 1, 2)})
    for _ in range(2):  # Before and after compaction.
        for embedding_index in range(3):
            ids = search_ids(catalog, embedding_index)
            assert (ids[0], len(ids)) == ("id0", 16)
        compact_segments(catalog)


def test_open_index_remains_usable_after_its_parts_are_deleted(catalog):
    add_models(catalog, range(5))
    search_index = catalog.read_snapshot(open_index)
    add_models(catalog, range(5, 30))
    compact_segments(catalog)
    assert len(query_index(search_index, 0)) == 5


def test_reader_retries_when_its_snapshot_is_deleted(catalog):
    add_models(catalog, range(5))

    def open_index_after_compaction(snapshot):
        if len(snapshot.row_hashes) == 5:
            add_models(Catalog(catalog.store), range(5, 30))
            compact_segments(Catalog(catalog.store))
        return open_index(snapshot)

    assert len(catalog.read_snapshot(open_index_after_compaction).reader.snapshot.row_hashes) == 30


def test_ties_are_broken_by_content_hash_not_by_path_or_insertion_order(catalog):
    records = [replace(make_record(index), id=f"id{9 - index}", location=b"/%d" % (9 - index)) for index in range(4)]
    publish_records(catalog, *records)
    publish_models(catalog, {make_hash(index): make_features(0) for index in (2, 0, 3, 1)})
    assert search_ids(catalog, 0) == ["id9", "id8", "id7", "id6"]


def test_segments_of_another_descriptor_config_are_never_searched(catalog):
    add_models(catalog, range(30))
    catalog.publish_snapshot(lambda snapshot: replace(snapshot.manifest, descriptor_digest="older"))
    with pytest.raises(StoreError, match="sketchseek index"):
        search_ids(catalog, 0)
    assert len(plan_indexing(catalog.get_latest_snapshot()).unembedded_models) == 30
    add_models(catalog, [31])
    assert search_ids(catalog, 0) == ["id31"]


def test_missing_part_file_is_reported_as_corruption(catalog):
    add_models(catalog, [0])
    catalog.store.delete_object(catalog.get_latest_snapshot().manifest.segments[0].get_key("meaning"))
    with pytest.raises(StoreError, match="corrupt"):
        search_ids(catalog, 0)


def test_foreign_files_in_the_store_are_ignored(catalog):
    add_models(catalog, [0])
    for key in ("manifests/desktop.ini", "manifests/000000000009 (conflicted copy)", "parts/@eaDir/x"):
        catalog.store.create_object(key, b"")
    add_models(catalog, [1])
    assert len(search_ids(catalog, 0)) == 2


def test_listing_error_is_not_treated_as_an_empty_library(catalog):
    catalog.store.create_object("manifests", b"a file instead of the directory")
    with pytest.raises(NotADirectoryError):
        catalog.get_latest_snapshot()
