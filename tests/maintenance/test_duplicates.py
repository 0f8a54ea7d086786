import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from artifact_cache import copy_artifacts

from sketchseek import Filter, Library
from sketchseek.catalog.artifacts import EXPORTS_PREFIX
from sketchseek.indexing.process_pool import ProcessPool
from sketchseek.samples import MODEL_GENERATORS
from sketchseek.samples.rng import create_sample_rng

pytestmark = pytest.mark.slow  # The fixture indexes eight meshes, and comparing them starts worker processes.


@pytest.fixture(scope="module")
def indexed_variants(tmp_path_factory):
    """A directory with variants of one mesh that has no mirror symmetry, and a library of that directory."""
    mesh = trimesh.util.concatenate(list(MODEL_GENERATORS["human"](create_sample_rng(1)).values()))
    rotation = trimesh.transformations.rotation_matrix(0.7, [1, 2, 3])
    variants = {
        "a.stl": mesh,
        "same.stl": mesh,
        "export.ply": mesh,
        "larger.stl": mesh.copy().apply_scale(25.4),
        "turned.stl": mesh.copy().apply_transform(rotation),
        "mirrored.stl": mesh.copy().apply_transform(np.diag([-1, 1, 1, 1])),
        "finer.stl": mesh.subdivide(),
        "stretched.stl": mesh.copy().apply_scale([1, 1.05, 1]),
    }
    directory = tmp_path_factory.mktemp("variants")
    for name, variant in variants.items():
        variant.export(directory / name)
    library = Library(tmp_path_factory.mktemp("data"))
    library.add(directory)
    return directory, library


@pytest.fixture
def variant_paths(indexed_variants, library, model_directory):
    """Add the variants to `library`, and return their paths by file name."""
    source_directory, source_library = indexed_variants
    shutil.copytree(source_directory, model_directory, dirs_exist_ok=True)
    copy_artifacts(library.settings.data, source_library)
    library.add(model_directory)
    return {path.name: str(path) for path in model_directory.iterdir()}


def test_duplicates_report_each_transform_and_search_collapses_only_exact_copies(
    run_cli, library, model_directory, variant_paths
):
    original_bytes = {path: path.read_bytes() for path in model_directory.iterdir()}
    (group,) = library.duplicates()
    assert {match.path: (match.kinds, match.scale) for match in group.matches} == {
        variant_paths["a.stl"]: ([], 1),
        variant_paths["same.stl"]: (["identical"], 1),
        variant_paths["export.ply"]: (["format"], 1),
        variant_paths["larger.stl"]: (["resized"], pytest.approx(25.4, rel=1e-3)),
        variant_paths["turned.stl"]: (["rotated"], 1),
        variant_paths["mirrored.stl"]: (["mirrored"], 1),
        variant_paths["finer.stl"]: (["retriangulated"], 1),
    }
    assert json.loads(run_cli("duplicates", "--json", "--data", library.settings.data).out)["paths"] == group.paths
    assert {path: path.read_bytes() for path in model_directory.iterdir()} == original_bytes

    results = library.search(text="a person", top=None)
    collapsed_groups = [{result.path, *result.copies} for result in results if result.copies]
    assert collapsed_groups == [{variant_paths["a.stl"], variant_paths["same.stl"], variant_paths["export.ply"]}]
    result_paths = [path for result in results for path in (result.path, *result.copies)]
    assert sorted(result_paths) == sorted(variant_paths.values())
    assert [library.search(text="a person", offset=offset, top=1)[0] for offset in range(len(results))] == results
    ply_results = library.search(text="a person", only=Filter(format="PLY"))
    assert [result.path for result in ply_results] == [variant_paths["export.ply"]]


def list_results(library):
    """Return the sorted file names of each search result."""
    results = library.search(text="a person", top=None)
    return sorted(sorted(Path(path).name for path in (result.path, *result.copies)) for result in results)


def list_groups(library):
    return [[Path(path).name for path in group.paths] for group in library.duplicates()]


def test_identical_files_are_named_within_a_group(run_cli, library, model_directory, variant_paths):
    copy_path = str(shutil.copyfile(variant_paths["larger.stl"], model_directory / "larger again.stl"))
    library.add()
    (group,) = library.duplicates()
    assert {match.path: match.identical_to for match in group.matches if match.identical_to} == {
        variant_paths["same.stl"]: variant_paths["a.stl"],
        copy_path: variant_paths["larger.stl"],
    }
    output = run_cli("duplicates", "--data", library.settings.data).out
    assert f"{copy_path}  (resized 25.4x; identical to {variant_paths['larger.stl']})" in output


def test_file_that_changed_since_indexing_is_not_reported(library, variant_paths):
    (group,) = library.duplicates()
    Path(variant_paths["a.stl"]).unlink()
    shutil.copyfile(variant_paths["stretched.stl"], variant_paths["turned.stl"])
    (remaining_group,) = library.duplicates()
    assert set(group.paths) - set(remaining_group.paths) == {variant_paths["a.stl"], variant_paths["turned.stl"]}


def test_stored_verdicts_spare_later_runs_and_searches_all_parsing(library, variant_paths, monkeypatch):
    expected = library.duplicates(), list_results(library)
    monkeypatch.setattr(ProcessPool, "run", lambda *arguments: pytest.fail("a mesh was parsed"))
    library.add()
    assert (library.duplicates(), list_results(library)) == expected
    store = library.catalog.store
    store.delete_object(max(store.list_keys(EXPORTS_PREFIX)))
    assert list_results(Library(library.settings.data, runtime=library.runtime)) == expected[1]


def test_identical_obj_files_are_copies_only_while_their_materials_agree(library, model_directory):
    mesh = trimesh.creation.icosphere(1)
    obj_text = "mtllib m.mtl\nusemtl paint\n" + mesh.export(file_type="obj")
    for name, color in {"red": "1 0 0", "red2": "1 0 0", "blue": "0 0 1"}.items():
        (model_directory / name).mkdir()
        (model_directory / name / f"{name}.obj").write_text(obj_text)
        (model_directory / name / "m.mtl").write_text(f"newmtl paint\nKd {color}\n")
    mesh.export(model_directory / "a.stl")
    library.add(model_directory)
    assert list_groups(library) == [["red.obj", "red2.obj", "a.stl"]]
    assert list_results(library) == [["a.stl", "red.obj", "red2.obj"], ["blue.obj"]]

    (model_directory / "red2" / "m.mtl").write_text("# Repainted\nnewmtl paint\nKd 0 0 1\n")
    assert list_groups(library) == [["blue.obj", "red2.obj"], ["red.obj", "a.stl"]]
    library.add()
    assert list_results(library) == [["a.stl", "red.obj"], ["blue.obj", "red2.obj"]]
    assert [Path(copy.path).name for copy in library.model(model_directory / "blue/blue.obj").copies] == ["red2.obj"]
