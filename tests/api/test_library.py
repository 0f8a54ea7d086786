"""How a library's models, labels and examples follow changes to its directories."""

import shutil
from pathlib import Path

import pytest
import trimesh
from results import get_paths

from sketchseek import InputError
from sketchseek.catalog.artifacts import COMPARISONS_PREFIX, get_model_artifact_keys
from sketchseek.indexing import embedding, tasks
from sketchseek.indexing.process_pool import ProcessPool


@pytest.fixture
def forbid_recomputation(monkeypatch):
    monkeypatch.setattr(ProcessPool, "run", lambda *_: pytest.fail("a model was rendered"))
    monkeypatch.setattr(embedding, "refine_embedding", lambda *_: pytest.fail("a model was embedded"))


@pytest.mark.usefixtures("forbid_recomputation")
def test_moved_and_copied_files_are_not_recomputed(library, copy_sample_model, model_directory, sample_sketches):
    chair = copy_sample_model("chair")
    copy_sample_model("vase")
    assert library.add(model_directory).indexed == 2
    (before,) = library.search(sample_sketches["chair"], top=1)
    moved = chair.rename(model_directory / f"moved{chair.suffix}")
    assert library.add(model_directory).indexed == 0
    copy = copy_sample_model("chair", name="sub/copy")
    assert library.add().indexed == 0
    (after,) = library.search(sample_sketches["chair"], top=1)
    assert (after.id, after.path, after.copies) == (before.id, str(moved), [str(copy)])
    assert library.status().models == 3


@pytest.mark.usefixtures("forbid_recomputation")
def test_restored_file_keeps_its_id(library, copy_sample_model, model_directory, sample_sketches):
    chair, vase = copy_sample_model("chair"), copy_sample_model("vase")
    library.add(model_directory)
    before = library.search(sample_sketches["chair"])
    chair.unlink()
    library.add(model_directory)
    assert get_paths(library.search(sample_sketches["chair"])) == [vase]
    copy_sample_model("chair")
    library.add(model_directory)
    assert library.search(sample_sketches["chair"]) == before


def test_edited_file_keeps_its_id_and_label_and_another_model_does_not(library, copy_sample_model):
    path = copy_sample_model("chair", name="work")
    library.add(path.parent)
    (model_id,) = library.label({path: "seat"}).ids
    trimesh.load_mesh(path).apply_scale([1.1, 1, 1]).export(path)
    library.add()
    assert [(model.id, model.label) for model in library.models().models] == [(model_id, "seat")]
    trimesh.creation.cone(1, 3).export(path)
    library.add()
    (model,) = library.models().models
    assert (model.id == model_id, model.label) == (False, "")


def test_file_that_ran_out_of_memory_is_indexed_by_the_next_run(library, model_directory, monkeypatch):
    trimesh.creation.cone(1, 3).export(model_directory / "a.stl")
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "render_views", lambda *_: bytearray(1 << 60))
        assert [file.reason for file in library.add(model_directory).skipped] == [
            "processing the file ran out of memory"
        ]
    report = library.add()
    assert (report.indexed, report.skipped) == (1, [])


def test_remove_hides_model_until_its_path_is_added(library, copy_sample_model, model_directory, sample_sketches):
    chair, vase = copy_sample_model("chair"), copy_sample_model("vase")
    library.add(model_directory)
    library.remove(library.search(sample_sketches["chair"])[0].id)
    library.add(model_directory)
    assert get_paths(library.search(sample_sketches["chair"])) == [vase]
    assert (library.status().hidden, chair.exists()) == (1, True)
    library.add(chair)
    assert get_paths(library.search(sample_sketches["chair"])) == [chair, vase]
    with pytest.raises(InputError, match="neither the id nor the path"):
        library.remove("nothing")


def test_forget_deletes_records_and_artifacts_but_not_files(library, copy_sample_model, sample_sketches):
    secret, public = copy_sample_model("chair", name="secret/plan"), copy_sample_model("vase", name="public/pot")
    library.add(secret.parent, public.parent)
    assert library.forget(secret.parent) == 1
    assert get_paths(library.search(sample_sketches["chair"])) == [public]
    expected_keys = get_model_artifact_keys(library.get_record(public).content_hash)
    keys = library.catalog.store.list_keys("artefacts/")
    assert {key for key in keys if not key.startswith(COMPARISONS_PREFIX)} == set(expected_keys)
    assert not any(b"plan." in file.read_bytes() for file in library.settings.data.glob("parts/*.records"))
    assert secret.exists()


def test_invalid_file_is_retried_only_on_request_or_change(library, copy_sample_model, model_directory, monkeypatch):
    chair = copy_sample_model("chair")
    (model_directory / "empty.stl").write_text(" ")
    (model_directory / "dangling.obj").symlink_to(model_directory / "nowhere")
    report = library.add(model_directory)
    assert [(Path(file.path).name, file.reason) for file in report.skipped] == [
        ("dangling.obj", "the file cannot be read: No such file or directory"),
        ("empty.stl", "the file is empty"),
    ]
    assert (report.indexed, library.status().skipped) == (1, report.skipped)

    with monkeypatch.context() as patch:
        calls = []
        patch.setattr(ProcessPool, "run", lambda *arguments: calls.append(arguments))
        library.add(model_directory)
        assert not calls
        library.add(model_directory, retry=True)
        assert len(calls) == 1

    trimesh.load_mesh(chair).export(model_directory / "empty.stl")
    library.add(model_directory)
    assert (library.status().models, len(library.status().skipped)) == (2, 1)


def test_file_modified_after_hashing_is_not_stored_under_old_hash(library, model_directory):
    trimesh.creation.box().export(model_directory / "a.stl")

    def overwrite_file(phase, completed_count, total_count):
        if phase == "Reading":
            trimesh.creation.icosphere().export(model_directory / "a.stl")

    assert library.add(model_directory, progress=overwrite_file).indexed == 0
    assert library.status().pending == 1
    assert library.add(model_directory).indexed == 1


def test_labels_and_examples_survive_move_deletion_and_forget(
    library, copy_sample_model, model_directory, sample_sketches
):
    chair = copy_sample_model("chair")
    copy_sample_model("vase")
    library.add(model_directory)
    library.label({chair: " my  seat "})
    library.add_examples(sample_sketches["chair"], label="My_Seat")
    chair = chair.rename(chair.with_stem("renamed"))
    library.add(model_directory)
    library.forget(model_directory)
    library.add(model_directory)
    chair.unlink()
    library.add(model_directory)
    moved = copy_sample_model("chair", name="elsewhere/x")
    library.add(model_directory)
    assert library.labels() == {str(moved): "my seat"}
    assert [example.label for example in library.examples()] == ["My_Seat"]
    assert library.search(sample_sketches["chair"])[0].label == "my seat"


def test_add_examples_deduplicates_and_reports_invalid_files(library, sample_sketches, tmp_path):
    shutil.copytree(sample_sketches["vase"].parent, tmp_path / "doodles")
    (tmp_path / "doodles/empty.png").touch()
    outcome = library.add_examples(tmp_path / "doodles", by_folder=True)
    library.add_examples(sample_sketches["vase"])
    assert [example.label for example in library.examples()] == ["doodles"] * len(outcome.ids) == ["doodles"] * 6
    assert [Path(file.path).name for file in outcome.skipped] == ["empty.png"]
