import pytest

from sketchseek.catalog.annotations import Annotations
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.editing import NewExample, add_examples, update_annotations
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.storage.store import LocalStore


def test_update_annotations_changes_several_fields_in_one_snapshot(catalog):
    update_annotations(catalog, labels={"a": " potted \t plant ", "b": "chair"}, synsets={"a": "pot%1:06:00::"})
    assert catalog.get_latest_snapshot().annotations.synsets == {"a": "pot%1:06:00::"}
    update_annotations(catalog, labels={"b": ""}, synsets={"a": ""})
    snapshot = Catalog(catalog.store).get_latest_snapshot()
    assert snapshot.version == 2
    assert snapshot.annotations == Annotations(labels={"a": "potted plant"})


def test_tags_and_up_axes_are_stored_for_all_copies(catalog):
    records = [FileRecord(name, name.encode(), "same") for name in "ab"]
    catalog.publish_snapshot(lambda snapshot: SnapshotWriter(snapshot).build_updated_manifest(records))
    update_annotations(catalog, tags={"a": ("to  print", "", "red", "red")}, up_axes={"b": "-z"})
    annotations = Catalog(catalog.store).get_latest_snapshot().annotations
    assert annotations.get_values("a") == annotations.get_values("b") == {"tags": ("to print", "red"), "up_axes": "-z"}


def test_update_annotations_without_a_change_publishes_nothing(catalog):
    update_annotations(catalog, labels={"a": "chair"})
    update_annotations(catalog, labels={"a": "chair", "b": ""})
    assert catalog.get_latest_version() == 1


@pytest.mark.parametrize("field_name", ["label", "examples"])
def test_update_annotations_rejects_a_keyword_that_is_not_a_per_model_field(catalog, field_name):
    with pytest.raises(TypeError, match=field_name):
        update_annotations(catalog, **{field_name: {"a": "chair"}})


def test_example_png_is_written_once_despite_publish_conflicts(catalog, monkeypatch):
    create_object = catalog.store.create_object
    conflicting_records = [FileRecord(f"id{index}", b"/%d.stl" % index) for index in range(3)]

    def create_object_after_conflict(key, value):
        if key.startswith("manifests/") and conflicting_records:
            records = [conflicting_records.pop()]
            other_catalog = Catalog(LocalStore(catalog.store.root))
            other_catalog.publish_snapshot(lambda snapshot: SnapshotWriter(snapshot).build_updated_manifest(records))
        return create_object(key, value)

    monkeypatch.setattr(catalog.store, "create_object", create_object_after_conflict)
    add_examples(catalog, [NewExample("a", b"png", "", "x\0")])
    (example,) = catalog.get_latest_snapshot().annotations.examples.values()
    assert list(catalog.store.list_keys("entries/")) == [example.key]
    assert example.label == "x"
    assert conflicting_records == []
