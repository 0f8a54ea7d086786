import pytest

from sketchseek import Filter, InputError
from sketchseek.catalog.records import FileRecord


@pytest.fixture
def labeled_library(library, copy_sample_model, model_directory):
    """Two chairs in `home`, one of them labeled, and a car in `homestead`."""
    labeled_chair = copy_sample_model("chair", 0, name="home/a")
    copy_sample_model("chair", 1, name="home/b")
    copy_sample_model("car", name="homestead/c")
    library.add(model_directory)
    library.label({labeled_chair: "Dining_Chair"})
    return library


def get_matching_stems(library, **conditions):
    """Return the stems of the matching files, having asserted that a listing and a search agree on them."""
    page = library.models(Filter(**conditions))
    answer = library.answer(like=library.models().models[0].id, only=Filter(**conditions))
    assert {result.id for result in answer.results} == {model.id for model in page.models}
    assert answer.total == page.total
    return [model.name.rpartition("/")[2].partition(".")[0] for model in page.models]


def test_folder_filter_matches_whole_path_components(labeled_library, model_directory):
    assert get_matching_stems(labeled_library, folder="home") == ["a", "b"]
    assert get_matching_stems(labeled_library, folder=str(model_directory / "homestead")) == ["c"]


def test_label_filter_ignores_case_and_separators_and_combines_with_others(labeled_library):
    assert get_matching_stems(labeled_library, label="dining chair") == ["a"]
    assert get_matching_stems(labeled_library, label="dining chair", folder="homestead") == []


def test_format_filter_ignores_case_and_rejects_unknown_extension(labeled_library):
    extension = labeled_library.models().models[1].name.rpartition(".")[2]
    assert "b" in get_matching_stems(labeled_library, format=extension.upper())
    assert get_matching_stems(labeled_library, format="fbx") == []
    with pytest.raises(InputError, match="not blend"):
        Filter(format="blend")


@pytest.mark.parametrize("format_name", ["step", "stp"])
def test_format_filter_matches_every_extension_of_the_format(format_name):
    (predicate,) = Filter(format=format_name).create_predicates(context=None)
    matches = [predicate(FileRecord("", name)) for name in (b"/a.step", b"/b.STP", b"/c.stl")]
    assert matches == [True, True, False]


@pytest.mark.usefixtures("wordnet_lexicon")
def test_under_filter_matches_subtree(labeled_library):
    labeled_library.set_synsets({labeled_library.models().models[1].id: "stool#n#1"})
    assert get_matching_stems(labeled_library, under="furniture") == ["a", "b"]
