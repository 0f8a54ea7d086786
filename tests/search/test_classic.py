import shutil
from pathlib import Path

import pytest
import trimesh
from PIL import Image

from sketchseek import Cdmr, InputError, Library, StoreError
from sketchseek.indexing.process_pool import ProcessPool

CLASS_NAMES = ("airplane", "bicycle", "table", "vase")


@pytest.fixture(scope="module")
def classes_by_path(sample_models, tmp_path_factory):
    """Two models of each of `CLASS_NAMES`, copied into one directory."""
    directory = tmp_path_factory.mktemp("classic").resolve()
    classes = {}
    for class_name in CLASS_NAMES:
        for path in [path for path in sample_models if sample_models[path] == class_name][:2]:
            classes[str(shutil.copy(path, directory))] = class_name
    return classes


@pytest.fixture(scope="module")
def classic_library(classes_by_path, tmp_path_factory):
    """A read-only library with only classic features. Its encoder directory is empty, so loading the encoder fails."""
    library = Library(tmp_path_factory.mktemp("data"), encoder=tmp_path_factory.mktemp("no-encoder"))
    library.add(Path(next(iter(classes_by_path))).parent, classic=True, encoder=False)
    return library


@pytest.fixture
def writable_library(classic_library, tmp_path):
    return classic_library.open_with_same_settings(shutil.copytree(classic_library.settings.data, tmp_path / "copy"))


def test_galif_finds_sketch_class_without_encoder(classic_library, classes_by_path, sample_sketches):
    best_results = [classic_library.search(sample_sketches[name], method="galif")[0] for name in CLASS_NAMES]
    assert [classes_by_path[result.path] for result in best_results] == list(CLASS_NAMES)


def test_cdmr_finds_most_classes_and_matches_dense_reference(classic_library, classes_by_path, sample_sketches):
    correct_count = 0
    for class_name in CLASS_NAMES:
        sparse_results = classic_library.search(sample_sketches[class_name], method="cdmr")
        dense_results = classic_library.search(sample_sketches[class_name], method=Cdmr(dense=True))
        correct_count += classes_by_path[sparse_results[0].path] == class_name
        expected_scores = {result.id: result.score for result in dense_results}
        assert {result.id: result.score for result in sparse_results} == pytest.approx(expected_scores, abs=0.005)
    assert correct_count >= 3


def test_mesh_query_ranks_itself_first_and_its_class_second(classic_library, classes_by_path, tmp_path):
    for path in list(classes_by_path)[::3]:
        trimesh.load_mesh(path).export(tmp_path / "exported.ply")
        for query_path in (path, tmp_path / "exported.ply"):
            first, second = classic_library.search(like=query_path, method="dsift", top=2)
            assert (first.path, classes_by_path[second.path]) == (path, classes_by_path[path])
            assert classic_library.search(like=query_path, method="cdmr")[0].path == path


def test_labels_couple_domains_and_features_preserve_other_classes(writable_library, classes_by_path, sample_sketches):
    """A lamp sketch is labeled "airplane", an association that features alone cannot produce."""

    def load_rotated_sketch(class_name):
        return Image.open(sample_sketches[class_name]).rotate(3, fillcolor="white")

    def find_best_class(sketch, variant, dense=False):
        return classes_by_path[writable_library.search(sketch, method=Cdmr(variant=variant, dense=dense))[0].path]

    writable_library.label({path: name for path, name in classes_by_path.items() if name == "airplane"})
    writable_library.add_examples(sample_sketches["lamp"], label="airplane")
    writable_library.add_examples(load_rotated_sketch("vase"), load_rotated_sketch("table"))
    lamp = load_rotated_sketch("lamp")
    assert find_best_class(lamp, "F") != "airplane"
    assert find_best_class(lamp, "L") == "airplane"
    assert find_best_class(lamp, "F+L") == "airplane"
    assert find_best_class(lamp, "F+L", dense=True) == "airplane"
    assert find_best_class(sample_sketches["vase"], "L") == "airplane"
    assert find_best_class(sample_sketches["vase"], "F+L") == "vase"


def test_classic_features_track_added_and_removed_models(
    writable_library, classes_by_path, sample_sketches, copy_sample_model
):
    chair = copy_sample_model("chair")
    assert writable_library.add(chair, encoder=False).indexed == 1
    assert writable_library.search(like=chair, method="dsift")[0].path == str(chair)
    for path in classes_by_path:
        writable_library.remove(path)
    status = writable_library.status()
    assert (status.classic, status.models) == (1, 1)
    assert [result.path for result in writable_library.search(sample_sketches["vase"], method="cdmr")] == [str(chair)]


@pytest.mark.slow
def test_method_without_its_features_is_rejected(
    library, classic_library, copy_sample_model, model_directory, sample_sketches
):
    sketch = sample_sketches["vase"]
    copy_sample_model("vase")
    library.add(model_directory, classic=True)
    assert library.search(sketch, method="galif")[0].id == library.search(sketch)[0].id
    library.add(classic=False)
    with pytest.raises(StoreError, match="index --classic"):
        library.search(sketch, method="cdmr")
    with pytest.raises(StoreError, match="only classic features"):
        classic_library.search(sketch)
    with pytest.raises(InputError, match="without the encoder only classic features"):
        library.add(encoder=False)


def test_unsupported_query_is_rejected(classic_library, sample_sketches):
    for method, options in (("galif", {"text": "x"}), ("dsift", {}), ("cdmr", {"text": "x"}), ("magic", {})):
        with pytest.raises(InputError, match=method):
            classic_library.search(sample_sketches["vase"], method=method, **options)
    with pytest.raises(InputError, match="variant L needs"):
        classic_library.search(sample_sketches["vase"], method=Cdmr(variant="L"))


def test_cdmr_returns_no_results_for_empty_library(tmp_path, model_directory, sample_sketches):
    library = Library(tmp_path / "data")
    library.add(model_directory, classic=True)
    library.add_examples(sample_sketches["vase"])
    assert library.search(sample_sketches["vase"], method="cdmr") == []


def test_model_remains_searchable_after_classic_stage_fails(
    library, copy_sample_model, model_directory, sample_sketches, monkeypatch, caplog
):
    def raise_timeout(*_):
        raise InputError("reading the file timed out")

    vase = copy_sample_model("vase")
    monkeypatch.setattr(ProcessPool, "run", raise_timeout)
    library.add(model_directory, classic=True)
    assert library.search(sample_sketches["vase"])[0].path == str(vase)
    assert library.status().classic == 0
    assert "no classic features: reading the file timed out" in caplog.text
