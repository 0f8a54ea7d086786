from pathlib import Path

import pytest
import trimesh

from sketchseek import Library
from sketchseek.catalog.model_features import read_model_features
from sketchseek.catalog.sync import sync_directories
from sketchseek.core.progress import ignore_progress
from sketchseek.indexing import batch_runner, local_executor
from sketchseek.meshes.reader import read_mesh
from sketchseek.rendering.views import UPRIGHT_ROTATIONS

pytestmark = pytest.mark.slow


def test_coarse_pass_is_searchable_and_two_passes_equal_one(
    tmp_path, library, copy_sample_model, model_directory, sample_sketches, monkeypatch
):
    for class_name in ("chair", "lamp", "guitar", "car", "vase"):
        copy_sample_model(class_name, name=class_name[::-1])
    monkeypatch.setattr(local_executor, "COARSE_PASS_THRESHOLD", 4)
    two_pass_library = Library(tmp_path / "two-pass")

    def interrupt_refinement(phase, completed_count, total_count):
        if phase == "Refining":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        two_pass_library.add(model_directory, progress=interrupt_refinement)
    status = two_pass_library.status()
    (best,) = two_pass_library.search(sample_sketches["chair"], top=1)
    assert (status.models, status.rough, status.pending, Path(best.path).stem) == (5, 5, 0, "riahc")
    assert two_pass_library.thumbnail(best.id).size == (320, 320)
    assert (two_pass_library.check(), two_pass_library.duplicates()) == ([], [])

    two_pass_library.add()
    library.add(model_directory)
    assert two_pass_library.search(sample_sketches["chair"]) == library.search(sample_sketches["chair"])
    assert two_pass_library.status().rough == 0
    assert not any("rough" in key for key in two_pass_library.catalog.store.list_keys("artefacts/"))


def test_up_axis_is_estimated_for_all_six_orientations(library, sample_models, model_directory):
    chair = read_mesh(next(path for path in sample_models if sample_models[path] == "chair" and path.suffix == ".obj"))
    for up_axis, rotation in UPRIGHT_ROTATIONS.items():
        trimesh.Trimesh(chair.vertices @ rotation, chair.faces).export(model_directory / f"{up_axis}.stl")
    library.add(model_directory)
    for up_axis in UPRIGHT_ROTATIONS:
        content_hash = library.get_record(model_directory / f"{up_axis}.stl").content_hash
        assert read_model_features(library.catalog.store, content_hash).up_axis == up_axis


def test_many_models_added_during_a_run_get_a_coarse_pass(tmp_path, copy_sample_model, model_directory, monkeypatch):
    monkeypatch.setattr(local_executor, "COARSE_PASS_THRESHOLD", 5)
    monkeypatch.setattr(batch_runner, "PUBLISH_INTERVAL_SECONDS", 0.2)
    library, statuses = Library(tmp_path / "data"), []

    def add_models(class_names):
        for class_name in class_names:
            copy_sample_model(class_name, 0)
            copy_sample_model(class_name, 1)
        sync_directories(library.catalog, {bytes(model_directory)}, ignore_progress)

    def record_status(phase, completed_count, total_count):
        if not statuses:
            add_models(["car", "vase", "table", "guitar", "rifle"])
        statuses.append(library.status())

    add_models(["chair", "lamp"])
    library.indexer.index_pending(record_status, follow=True)
    assert (library.status().models, library.status().rough) == (14, 0)
    assert any(status.models == 14 and status.rough > 5 for status in statuses)
