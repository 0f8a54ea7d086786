import msgspec
from msgspec.structs import replace

from sketchseek import InputError
from sketchseek.catalog.manifest import ROW_INDEX_FILE, RowIndex
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.core.stage_configs import get_classic_config, get_descriptor_config
from sketchseek.indexing.plan import plan_indexing
from sketchseek.indexing.publishing import publish_classic_failures


def publish_plan(catalog, row_indexes=(), classic_hashes=None, **manifest_fields):
    """Publish the models `a`, `b` and `c` with these segments, and return the plan of that snapshot."""

    def build_manifest(snapshot):
        writer = SnapshotWriter(snapshot)

        def write_row_index(index):
            return writer.write_part(len(index.content_hashes), {ROW_INDEX_FILE: msgspec.msgpack.encode(index)})

        fields = {
            "descriptor_digest": get_descriptor_config().digest,
            "segments": tuple(map(write_row_index, row_indexes)),
        }
        if classic_hashes is not None:
            fields["classic_digest"] = get_classic_config().digest
            fields["classic_part"] = write_row_index(RowIndex(classic_hashes))
        records = [FileRecord(name, f"/models/{name}.stl".encode(), name) for name in "abc"]
        return replace(writer.build_updated_manifest(records), **fields | manifest_fields)

    catalog.publish_snapshot(build_manifest)
    return plan_indexing(catalog.get_latest_snapshot())


def test_coarse_model_is_searchable_and_still_indexable(catalog):
    plan = publish_plan(catalog, [RowIndex(["a", "b"], coarse_rows=[1])])
    assert plan.embedded_hashes == {"a", "b"}
    assert list(plan.unembedded_models) == ["c"]
    assert list(plan.indexable_models) == ["b", "c"]
    assert not plan.needs_maintenance


def test_features_of_another_configuration_are_ignored(catalog):
    plan = publish_plan(catalog, [RowIndex(["a", "b", "c"])], descriptor_digest="other")
    assert (plan.embedded_hashes, list(plan.indexable_models)) == (set(), ["a", "b", "c"])


def test_model_marked_for_deletion_waits_for_garbage_collection(catalog):
    plan = publish_plan(catalog, classic_hashes=[], marked_for_deletion=("b",))
    assert (list(plan.indexable_models), plan.missing_classic_hashes) == (["a", "c"], {"a", "c"})
    assert plan.needs_maintenance


def test_small_library_needs_compaction_after_any_delta_or_removal(catalog):
    assert publish_plan(catalog, [RowIndex(["a", "b"]), RowIndex(["c"])]).needs_compaction
    assert publish_plan(catalog, [RowIndex(["a", "b", "c", "removed"])]).needs_compaction
    assert not publish_plan(catalog, [RowIndex(["a", "b", "c"])]).needs_compaction


def test_classic_manifold_is_stale_unless_it_has_exactly_the_models(catalog):
    assert not publish_plan(catalog).is_classic_stale
    assert not publish_plan(catalog, classic_hashes=["a", "b", "c"]).is_classic_stale
    plan = publish_plan(catalog, classic_hashes=["a", "removed"])
    assert (plan.is_classic_stale, plan.needs_maintenance, plan.missing_classic_hashes) == (True, True, {"b", "c"})


def test_classic_failure_skips_only_models_without_embeddings(catalog):
    publish_plan(catalog, [RowIndex(["a"])])
    publish_classic_failures(catalog, dict.fromkeys("ab", InputError("no surface")))
    errors = {record.id: record.error for record in catalog.get_latest_snapshot().records.values()}
    assert errors == {"a": "", "b": "no surface", "c": ""}
