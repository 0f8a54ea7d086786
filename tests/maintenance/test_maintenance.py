"""Export, import, the integrity check, and garbage collection of artifacts."""

import json
import shutil
from contextlib import nullcontext

import pytest
import trimesh
from artifact_cache import copy_artifacts
from format_fixtures import extract_fixture, read_files
from msgspec.structs import replace

from sketchseek import Library, StoreError
from sketchseek.catalog import uploads
from sketchseek.catalog.artifacts import is_rendered
from sketchseek.catalog.garbage_collection import collect_garbage
from sketchseek.indexing import segments
from sketchseek.indexing.compaction import run_maintenance
from sketchseek.indexing.plan import plan_indexing
from sketchseek.indexing.publishing import compact_segments
from sketchseek.storage.layout import ARTIFACTS_PREFIX


def add_gltf_and_upload(library, directory):
    """Add a model that has external resources, and an uploaded model."""
    for name, data in trimesh.creation.torus(3, 1).export(file_type="gltf").items():
        (directory / name).write_bytes(data)
    uploads.add_uploads(library.catalog, [("ball.stl", trimesh.creation.icosphere().export(file_type="stl"))])
    library.add(directory)


def capture_state(library, sample_sketches):
    results = library.search(sample_sketches["chair"], top=None)
    rows = [(result.id, result.score, result.label, library.synset(result.id).synset) for result in results]
    return rows, library.examples()


@pytest.fixture(scope="module")
def gltf_and_upload_library(tmp_path_factory):
    library = Library(tmp_path_factory.mktemp("data"))
    add_gltf_and_upload(library, tmp_path_factory.mktemp("gltf"))
    return library


@pytest.fixture
def populated_library(
    library, gltf_and_upload_library, copy_sample_model, model_directory, sample_sketches, wordnet_lexicon
):
    """A library with files, an upload, a label, a corrected synset and an example sketch."""
    chair_path = copy_sample_model("chair", name="seats/chair")
    copy_sample_model("vase")
    copy_artifacts(library.settings.data, gltf_and_upload_library)
    add_gltf_and_upload(library, model_directory)
    library.label({chair_path: "seat"})
    library.set_synsets({chair_path: "throne#n#1"})
    library.add_examples(sample_sketches["chair"], label="seat")
    return library


@pytest.mark.slow
def test_library_round_trips_through_a_bucket(
    run_cli, populated_library, model_directory, sample_sketches, create_bucket_url, tmp_path
):
    bucket_url = create_bucket_url()
    data_option = ("--data", populated_library.settings.data)
    expected_state = capture_state(populated_library, sample_sketches)
    chair_path = next((model_directory / "seats").iterdir())
    chair_id = populated_library.model(chair_path).id
    chair_bytes = chair_path.read_bytes()

    assert "Copied 4 models and 1 example" in run_cli("export", bucket_url, *data_option).out
    shutil.rmtree(model_directory)
    run_cli("import", bucket_url, "--data", tmp_path / "restored")
    for location in ({"bucket": bucket_url}, {"data": tmp_path / "restored"}):
        copy = Library(runtime=populated_library.runtime, **location)
        assert capture_state(copy, sample_sketches) == expected_state
        assert copy.read_model_file(chair_id) == (chair_path.name, chair_bytes)
        assert copy.check() == []
    assert f"{bucket_url} is not empty" in run_cli("export", bucket_url, *data_option, exit_code=2).err
    output = run_cli("import", tmp_path / "absent", "--data", tmp_path / "other", exit_code=2)
    assert f"{tmp_path / 'absent'} contains no library" in output.err


def test_paged_outlines_are_exported_and_rank_identically(populated_library, sample_sketches, tmp_path, monkeypatch):
    catalog = populated_library.catalog
    expected_state = capture_state(populated_library, sample_sketches)
    row_index, segment = catalog.read_snapshot(segments.build_compacted_segment)
    monkeypatch.setattr(segments, "OUTLINE_ROWS_PER_FILE", 3)
    catalog.publish_snapshot(
        lambda snapshot: replace(snapshot.manifest, segments=(segments.write_segment(snapshot, row_index, segment),))
    )
    compact_segments(catalog)
    copy = Library(tmp_path / "copy", runtime=populated_library.runtime)
    populated_library.export(copy)
    assert len(list(copy.settings.data.glob("parts/*.outlines-*"))) == 2
    assert capture_state(copy, sample_sketches) == expected_state


def test_export_does_not_overwrite_a_concurrent_writer(populated_library, tmp_path):
    target = Library(tmp_path / "copy")

    def upload_to_target(*_):
        uploads.add_uploads(target.catalog, [("box.stl", trimesh.creation.box().export(file_type="stl"))])

    with pytest.raises(StoreError, match="another process wrote"):
        populated_library.export(target, progress=upload_to_target)
    records = target.catalog.get_latest_snapshot().present_records
    assert [record.path.rpartition("/")[2] for record in records] == ["box.stl"]


def find_traces(library, content_hash):
    """Return the keys of the artifacts and row indexes that mention `content_hash`."""
    files = read_files(library.settings.data).items()
    derived_files = (
        (key, data) for key, data in files if key.startswith(ARTIFACTS_PREFIX) or key.endswith(".contents")
    )
    return [key for key, data in derived_files if content_hash.encode() in key.encode() + data]


def test_forgotten_path_remains_in_no_object_or_replica(library, copy_sample_model):
    secret, public = copy_sample_model("chair", name="secret/plan"), copy_sample_model("vase", name="public/pot")
    library.add(secret.parent, public.parent)
    library.forget(secret.parent)
    assert not [key for key, data in read_files(library.settings.data).items() if b"secret" in data]


def test_deleted_upload_leaves_no_rows_or_artifacts_in_a_copy_or_after_maintenance(tmp_path, monkeypatch):
    library = Library(extract_fixture(tmp_path))
    (record,) = (record for record in library.catalog.get_latest_snapshot().present_records if record.upload_key)
    uploads.delete_upload(library.catalog, record)
    copy = Library(tmp_path / "copy")
    assert library.export(copy) == []
    assert find_traces(copy, record.content_hash) == []
    assert (copy.status().models, copy.status().classic) == (library.status().models, library.status().classic)
    assert copy.check() == []

    # As in a large library, one obsolete row is no reason for a compaction, and no collection is due.
    monkeypatch.setattr("sketchseek.indexing.plan.MAX_EAGER_COMPACTION_ROWS", 0)
    monkeypatch.setattr("sketchseek.indexing.plan.COMPACTION_DIVISOR", 1)
    assert plan_indexing(library.catalog.get_latest_snapshot()).needs_maintenance
    run_maintenance(library.catalog, nullcontext, is_collection_due=lambda: False)
    assert find_traces(library, record.content_hash) == []
    assert not plan_indexing(library.catalog.get_latest_snapshot()).needs_maintenance


def test_export_with_files_skips_a_deleted_and_a_changed_file(run_cli, library, copy_sample_model, tmp_path):
    deleted, changed, kept = map(copy_sample_model, ("chair", "vase", "table"))
    library.add(kept.parent)
    library.label({deleted: "seat"})
    deleted.unlink()
    changed.write_bytes(changed.read_bytes() + b" ")
    output = run_cli("export", tmp_path / "copy", "--with-files", "--data", library.settings.data, exit_code=1)
    assert all(f"Skipped {path}: " in output.err for path in (deleted, changed))
    copy = Library(tmp_path / "copy")
    assert copy.read_model_file(library.model(kept).id) == (kept.name, kept.read_bytes())
    assert list(copy.catalog.get_latest_snapshot().annotations.labels.values()) == ["seat"]
    assert (copy.status().models, copy.check()) == (1, [])


def test_repeating_an_interrupted_export_stores_each_file_once(library, copy_sample_model, model_directory, tmp_path):
    paths = list(map(copy_sample_model, ("chair", "vase", "table")))
    library.add(model_directory)
    copy = Library(tmp_path / "copy")

    def interrupt_after_last_file(phase, completed_count, total_count):
        if (phase, completed_count) == ("Files", total_count):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        library.export(copy, with_files=True, progress=interrupt_after_last_file)
    paths[0].unlink()
    library.add()
    assert library.export(copy, with_files=True) == []
    assert len(list(copy.catalog.store.list_keys("uploads/"))) == copy.status().models == 2


def test_export_names_a_corrupt_upload_and_copies_the_rest(tmp_path):
    library = Library(extract_fixture(tmp_path))
    (record,) = (record for record in library.catalog.get_latest_snapshot().present_records if record.upload_key)
    library.catalog.store.backend.replace(record.upload_key, b"")
    copy = Library(tmp_path / "copy")
    assert [file.path for file in library.export(copy)] == [record.path]
    assert copy.labels() == library.labels()


def test_export_to_a_directory_preserves_paths(populated_library, tmp_path):
    backup = populated_library.open_with_same_settings(tmp_path / "backup")
    populated_library.export(backup)
    assert backup.models() == populated_library.models()
    assert backup.status().folders == populated_library.status().folders


@pytest.mark.parametrize(
    ("key_pattern", "corruption"),
    [
        ("parts/*.appearance", "delete"),
        ("parts/*.contents", "truncate"),
        ("parts/*.outlines-0", "zero"),
        ("parts/*.nodes", "zero"),
        ("artefacts/views*/*/{}*", "truncate"),
        ("artefacts/views*/*/{}*", "delete"),
        ("artefacts/portraits*/*/{}*", "zero"),
        ("artefacts/portraits*/*/{}*", "delete"),
    ],
)
def test_check_repairs_derived_data(populated_library, sample_sketches, key_pattern, corruption):
    expected_state = capture_state(populated_library, sample_sketches)
    content_hash = next(iter(populated_library.catalog.get_latest_snapshot().records_by_hash))
    (path,) = populated_library.settings.data.glob(key_pattern.format(content_hash))
    data = path.read_bytes()
    path.unlink()
    if corruption == "truncate":
        path.write_bytes(data[: len(data) // 2])
    elif corruption == "zero":  # Keeps the header and the trailer.
        path.write_bytes(data[:128] + bytes(len(data) - 200) + data[-72:])
    reopened = Library(populated_library.settings.data, runtime=populated_library.runtime)
    assert [finding.repaired for finding in reopened.check()] == [True]
    assert reopened.check() == []
    assert capture_state(reopened, sample_sketches) == expected_state


def test_check_fails_on_a_directory_without_a_library(run_cli, copy_sample_model, model_directory, tmp_path):
    copy_sample_model("chair")
    for directory in (model_directory, tmp_path / "mistyped"):
        assert f"{directory} contains no library" in run_cli("check", "--data", directory, exit_code=2).err
        assert "No library exists" in run_cli("status", "--data", directory).err


def test_check_reports_lost_user_data_without_modifying_it(run_cli, populated_library):
    store = populated_library.catalog.store
    data_directory = populated_library.settings.data
    (upload_key,) = store.list_keys("uploads/")
    (example,) = populated_library.examples()
    orphaned_key = f"uploads/{0xFFFF:012x}{0:032x}"
    recent_key = uploads.create_upload_key()
    store.backend.replace(upload_key, b"corrupt")
    store.delete_object(example.key)
    store.create_object(orphaned_key, b"")
    store.create_object(recent_key, b"")
    findings = json.loads(run_cli("check", "--json", "--data", data_directory, exit_code=1).out)
    assert [(finding["subject"].split("/")[-1], finding["repaired"]) for finding in findings] == [
        ("ball.stl", False),
        (f"example {example.id}", False),
        (orphaned_key.removeprefix("uploads/"), False),
    ]
    assert set(store.list_keys("uploads/")) == {upload_key, orphaned_key, recent_key}


def test_model_uploaded_during_garbage_collection_is_reindexed(library, copy_sample_model, monkeypatch):
    """The store of `library` has the artifacts of the sample models but no records, so all of them are garbage."""
    chair_path = copy_sample_model("chair")
    catalog = library.catalog
    delete_object = catalog.store.delete_object
    uploaded_records = []

    def upload_before_first_deletion(key):
        if key.startswith(ARTIFACTS_PREFIX) and not uploaded_records:
            records, _ = uploads.add_uploads(catalog, [(chair_path.name, chair_path.read_bytes())])
            uploaded_records.extend(records)
            plan = plan_indexing(catalog.get_latest_snapshot())
            assert plan.unembedded_models
            assert not plan.indexable_models
        delete_object(key)

    monkeypatch.setattr(catalog.store, "delete_object", upload_before_first_deletion)
    collect_garbage(catalog)
    assert not is_rendered(catalog.store, uploaded_records[0].content_hash)
    library.add()
    assert (library.status().models, library.check()) == (1, [])
