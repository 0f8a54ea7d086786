from itertools import combinations

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import directed_hausdorff

from sketchseek.samples import MODEL_GENERATORS, write_models, write_sketches
from sketchseek.samples.rng import DESIGN_COUNT, choose_option, create_sample_rng

PART_NAMES = {
    "airplane": {"body", "wing", "stabilizer", "engine"},
    "bicycle": {"frame", "fork", "wheel", "handle", "saddle", "chain"},
    "candelabrum": {"base", "shaft", "arm", "candle", "flame"},
    "car": {"body", "roof", "window", "wheel", "bumper", "headlight"},
    "chair": {"seat", "back", "stile", "leg", "stretcher", "armrest"},
    "guitar": {"body", "neck", "head", "bridge", "string"},
    "human": {"body", "head", "arm", "hand", "leg", "foot"},
    "lamp": {"base", "tube", "shade"},
    "quadruped": {"body", "head", "ear", "leg", "tail"},
    "rifle": {"body", "barrel", "butt", "handgrip", "trigger", "sight"},
    "table": {"top", "leg"},
    "vase": {"body", "lip", "handle"},
}
OPTIONAL_PART_NAMES = {"chair": {"stretcher", "armrest"}, "vase": {"handle"}}


@pytest.fixture(scope="module", params=PART_NAMES)
def class_name(request):
    return request.param


@pytest.fixture(scope="module")
def design_models(class_name):
    return [MODEL_GENERATORS[class_name](create_sample_rng(index)) for index in range(DESIGN_COUNT)]


@pytest.fixture(scope="module")
def written_models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("samples") / "models", models_per_class=1)


def merge_parts(parts):
    return trimesh.util.concatenate(parts.values())


def sample_surface_points(mesh, point_count):
    return trimesh.sample.sample_surface(mesh, point_count, seed=0)[0]


def test_model_is_determined_by_seed(class_name):
    # Indices 0 and DESIGN_COUNT select the same design, so only the later draws distinguish them.
    first, repeated, reseeded = (
        merge_parts(MODEL_GENERATORS[class_name](create_sample_rng(index))) for index in (0, 0, DESIGN_COUNT)
    )
    assert np.array_equal(first.triangles, repeated.triangles)
    assert not np.allclose(first.extents, reseeded.extents, rtol=1e-3)


def test_consecutive_indices_cycle_through_designs():
    assert [choose_option(create_sample_rng(index), "abcd") for index in range(8)] == list("abcdabcd")


def test_models_have_expected_part_names(class_name, design_models):
    assert set().union(*design_models) == PART_NAMES[class_name]
    for parts in design_models:
        assert set(parts) >= PART_NAMES[class_name] - OPTIONAL_PART_NAMES.get(class_name, set())


def test_models_are_watertight_and_rest_on_ground_plane(design_models):
    for parts in design_models:
        model = merge_parts(parts)
        assert np.isfinite(model.vertices).all()
        assert model.bounds[0, 1] == 0
        assert 800 <= len(model.faces) <= 6000
        assert model.area_faces.min() > 0
        assert model.is_volume


def test_parts_are_connected(design_models):
    for parts in design_models:
        max_gap = 0.01 * np.linalg.norm(merge_parts(parts).extents)
        trees = [KDTree(np.vstack([mesh.vertices, sample_surface_points(mesh, 2000)])) for mesh in parts.values()]
        adjacency = np.zeros((len(trees), len(trees)), bool)
        for first, second in combinations(range(len(trees)), 2):
            adjacency[first, second] = trees[first].count_neighbors(trees[second], max_gap) > 0
        assert connected_components(adjacency, directed=False)[0] == 1


def test_designs_differ_after_scale_normalization(design_models):
    models = [merge_parts(parts) for parts in design_models]
    clouds = [(sample_surface_points(model, 3000) - model.bounds.mean(0)) / model.extents.max() for model in models]
    for first, second in combinations(clouds, 2):
        assert max(directed_hausdorff(first, second)[0], directed_hausdorff(second, first)[0]) > 0.04


def test_file_names_do_not_reveal_class(written_models):
    assert sorted(written_models.values()) == sorted(PART_NAMES) == sorted(MODEL_GENERATORS)
    assert [path.stem for path in written_models] == [f"part_{number:03d}" for number in range(len(MODEL_GENERATORS))]
    assert list(written_models.values()) != list(MODEL_GENERATORS)
    assert {path.suffix for path in written_models} == {".glb", ".obj", ".stl"}


def test_model_files_round_trip(written_models):
    for path, class_name in written_models.items():
        parts = MODEL_GENERATORS[class_name](create_sample_rng(0))
        scene = trimesh.load_scene(path, process=False, split_objects=True, group_material=False)
        if path.suffix == ".stl":
            x, y, z = np.moveaxis(merge_parts(parts).triangles, -1, 0)
            assert np.allclose(scene.to_mesh().triangles, np.stack([x, -z, y], -1), atol=1e-5)
        else:
            assert set(scene.graph.nodes_geometry) == set(parts)
            for name, mesh in parts.items():
                assert np.allclose(scene.geometry[name].triangles, mesh.triangles, atol=1e-5)


@pytest.mark.parametrize(
    "write_samples", [lambda directory: write_models(directory, 1), write_sketches], ids=["models", "sketches"]
)
def test_second_write_replaces_only_changed_files(tmp_path, write_samples):
    corrupt_path, *intact_paths = write_samples(tmp_path)
    original_data = corrupt_path.read_bytes()
    mtimes = [path.stat().st_mtime_ns for path in intact_paths]
    corrupt_path.write_bytes(b"")
    write_samples(tmp_path)
    assert corrupt_path.read_bytes() == original_data
    assert [path.stat().st_mtime_ns for path in intact_paths] == mtimes


def test_zero_models_per_class_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="models_per_class"):
        write_models(tmp_path, models_per_class=0)


def test_sketches_are_thin_black_lines_with_white_border(tmp_path):
    sketches = write_sketches(tmp_path)
    assert len(sketches) == 6
    for path, class_name in sketches.items():
        assert class_name in MODEL_GENERATORS
        assert path.name == f"{class_name}.png"
        with Image.open(path) as image:
            pixels = np.asarray(image)
        assert pixels.shape == (400, 400)
        assert 0.01 < (pixels < 128).mean() < 0.1
        assert (pixels[[0, -1]] == 255).all()
        assert (pixels[:, [0, -1]] == 255).all()
