import shutil

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image
from results import get_paths

from sketchseek import InputError, Library, SketchError
from sketchseek.meshes.reader import read_mesh
from sketchseek.rendering.buffers import render_buffers
from sketchseek.rendering.projection import make_orbit_camera, project_mesh

BOX_ON_LEGS = [[[0, 90, 90, 0, 0], [0, 0, 14, 14, 0]], [[8, 8], [14, 60]], [[82, 82], [14, 60]]]


def test_sketch_finds_its_class_for_any_up_axis(indexed_library, sample_models, sample_sketches):
    for class_name, sketch in sample_sketches.items():
        paths = get_paths(indexed_library.search(sketch, top=8))
        assert [sample_models[path] for path in paths[:3]] == [class_name] * 3
        assert set(paths) > {path for path in sample_models if sample_models[path] == class_name}


@pytest.mark.parametrize(
    ("text", "class_name"), [("guitar", "guitar"), ("a HORSE", "quadruped"), ("Fahrrad", "bicycle")]
)
def test_text_finds_its_class(indexed_library, sample_models, text, class_name):
    assert sample_models[get_paths(indexed_library.search(text=text))[0]] == class_name


def test_color_photo_finds_its_class(indexed_library, sample_models):
    car = next(path for path in sample_models if sample_models[path] == "car")
    gray, alpha = indexed_library.thumbnail(car).resize((500, 400)).convert("LA").split()
    dark = gray.point(lambda value: value // 4)
    photo = Image.new("RGB", gray.size, "skyblue")
    photo.paste(Image.merge("RGB", [gray, dark, dark]), mask=alpha)
    assert sample_models[get_paths(indexed_library.search(photo=photo))[0]] == "car"


def test_mesh_finds_itself_in_any_format_and_scale(indexed_library, sample_models, tmp_path):
    for path in list(sample_models)[:3]:
        trimesh.load_mesh(path).apply_scale(25.4).export(tmp_path / "inches.ply")
        assert get_paths(indexed_library.search(like=tmp_path / "inches.ply"))[0] == path
    assert all(get_paths(indexed_library.search(like=path, top=1)) == [path] for path in sample_models)


def test_text_disambiguates_sketch(indexed_library, sample_models):
    for text, class_name in (("table", "table"), ("cow", "quadruped")):
        assert sample_models[get_paths(indexed_library.search(BOX_ON_LEGS, text=text))[0]] == class_name


def test_search_works_with_zero_one_and_five_models(library, copy_sample_model, model_directory, sample_sketches):
    assert library.search(sample_sketches["chair"]) == []
    chair = copy_sample_model("chair")
    library.add(model_directory)
    (match,), (mismatch,) = library.search(sample_sketches["chair"]), library.search(sample_sketches["airplane"])
    assert match.path == mismatch.path == str(chair)
    assert match.score > mismatch.score + 0.2

    other_models = {class_name: copy_sample_model(class_name) for class_name in ("airplane", "lamp", "table", "vase")}
    library.add(model_directory)
    for class_name, path in {**other_models, "chair": chair}.items():
        assert get_paths(library.search(sample_sketches[class_name]))[0] == path


def test_single_class_library_distinguishes_its_models(library, copy_sample_model, model_directory):
    lamps = [copy_sample_model("lamp", index) for index in range(4)]
    library.add(model_directory)
    for lamp in lamps:
        assert get_paths(library.search(photo=library.thumbnail(lamp)))[0] == lamp


def test_tracing_finds_its_own_model_within_its_class(indexed_library, sample_models):
    for path, class_name in sample_models.items():
        if class_name in ("chair", "table") and path.suffix != ".stl":
            mesh = read_mesh(path)
            depth = render_buffers(mesh, project_mesh(mesh, make_orbit_camera(117, 14), 400, 0.8)).depth
            edges = cv2.Canny(np.where(np.isinf(depth), 255, 100 + depth / 4).astype(np.uint8), 20, 40)
            assert get_paths(indexed_library.search(Image.fromarray(~edges), top=1)) == [path]


def test_labeled_example_maps_symbol_to_class_without_affecting_other_queries(library, sample_models, sample_sketches):
    zigzag = [[[0, 20, 40, 60, 80, 100], [0, 60, 0, 60, 0, 60]]]
    similar_zigzag = [[[0, 22, 41, 58, 83, 100], [0, 55, 3, 62, 0, 57]]]

    def search_sample_sketches():
        return {name: get_paths(library.search(sketch, top=4)) for name, sketch in sample_sketches.items()}

    library.add(next(iter(sample_models)).parent)
    expected_rankings = search_sample_sketches()
    unsupervised_paths = get_paths(library.search(similar_zigzag, top=4))
    assert "guitar" not in {sample_models[path] for path in unsupervised_paths}

    library.label({path: class_name for path, class_name in sample_models.items() if class_name == "guitar"})
    (example_id,) = library.add_examples(zigzag, label="guitar").ids
    assert {sample_models[path] for path in get_paths(library.search(similar_zigzag, top=4))} == {"guitar"}
    assert search_sample_sketches() == expected_rankings

    library.remove_examples(example_id)
    assert get_paths(library.search(similar_zigzag, top=4)) == unsupervised_paths
    assert not list(library.catalog.store.list_keys("entries/"))


def test_data_directory_is_relocatable(indexed_library, sample_sketches, tmp_path):
    shutil.copytree(indexed_library.settings.data, tmp_path / "moved")
    moved_library = Library(tmp_path / "moved")
    assert moved_library.search(sample_sketches["vase"]) == indexed_library.search(sample_sketches["vase"])


def test_answer_each_keeps_order_and_yields_sketch_errors(indexed_library):
    expected = indexed_library.answer(BOX_ON_LEGS, top=3)
    error, answer = indexed_library.answer_each([[], [np.array(stroke) for stroke in BOX_ON_LEGS]], top=3)
    assert (type(error), str(error)) == (SketchError, "the sketch is blank")
    assert answer == expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "the query is empty"),
        ({"text": " \n"}, "the query is empty"),
        ({"text": "chair", "top": 0}, "top must be at least 1, not 0"),
        ({"text": "x" * 1001}, "text has 1,001 characters, and the limit is 1,000"),
        ({"text": "chair", "method": "nearest"}, "the method must be one of .*, not nearest"),
        ({"parts": ["leg"] * 65, "method": "semantic"}, "the query has 65 parts, and the limit is 64"),
        ({"sketch": "missing.png"}, "missing.png: the file cannot be read"),
        ({"sketch": __file__}, "test_search.py: .*not an image"),
        ({"sketch": [[1, 2]]}, r"each stroke must be \[xs, ys\]"),
        ({"sketch": [[[0, float("nan")], [0, 1]]]}, "finite numbers"),
        ({"photo": __file__}, "test_search.py: .*not an image"),
        ({"like": __file__}, "test_search.py: .*extension"),
        ({"like": "missing.stl"}, "missing.stl is neither the id nor the path"),
    ],
)
def test_invalid_query_error_names_the_cause(indexed_library, query, message):
    with pytest.raises(InputError, match=message):
        indexed_library.search(**query)


def test_unknown_keyword_raises_type_error(indexed_library):
    with pytest.raises(TypeError, match="limit"):
        indexed_library.search(text="chair", limit=3)
