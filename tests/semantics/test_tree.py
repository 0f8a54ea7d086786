import json
import subprocess
import sys
from pathlib import Path

import pytest

from sketchseek import Filter, InputError, Semantic
from sketchseek.semantics.synset_graph import compute_path_length
from sketchseek.semantics.wordnet import sense

pytestmark = pytest.mark.usefixtures("wordnet_lexicon")

SENSE_NUMBER_BY_CLASS = {
    "airplane": 1,
    "bicycle": 1,
    "car": 1,
    "chair": 1,
    "guitar": 1,
    "rifle": 1,
    "table": 2,
    "vase": 1,
}


def get_class_names(results, sample_models):
    return [sample_models[Path(result.path)] for result in results]


def test_shape_assigns_synset_near_true_class(indexed_library, sample_models):
    path_lengths = []
    for path, class_name in sample_models.items():
        if class_name in SENSE_NUMBER_BY_CLASS:
            placement = indexed_library.synset(path)
            assert placement.source == "shape"
            expected = sense(f"{class_name}#n#{SENSE_NUMBER_BY_CLASS[class_name]}")
            path_lengths.append(compute_path_length(sense(placement.synset).synset_id, expected.synset_id))
    assert sum(length <= 2 for length in path_lengths) >= 0.8 * len(path_lengths) > 0


def test_branch_counts_match_subtree_filter(indexed_library):
    root = indexed_library.tree(depth=3)
    assert root.models == 48
    stack = list(root.children)
    assert stack
    while stack:
        branch = stack.pop()
        model_ids = {model.id for model in indexed_library.models(Filter(under=branch.synset)).models}
        assert len(model_ids) == branch.models
        assert model_ids.issuperset(branch.samples)
        stack += branch.children
    chair_branch = indexed_library.tree("chair")
    assert "furniture#n#1" in chair_branch.hypernyms
    assert "leg" in chair_branch.parts


def test_subtree_filter_restricts_search(indexed_library, sample_models, sample_sketches):
    results = indexed_library.search(sample_sketches["airplane"], only=Filter(under="furniture"), top=None)
    assert {"chair", "table"} <= set(get_class_names(results, sample_models)) <= {"chair", "table", "lamp"}
    with pytest.raises(InputError, match="no physical object named 'xqzt'"):
        indexed_library.search(sample_sketches["airplane"], only=Filter(under="xqzt"))


def test_correction_overrides_label_and_label_overrides_shape(library, copy_sample_model, model_directory):
    path = copy_sample_model("table", name="a")
    copy_sample_model("vase")
    library.add(model_directory)
    library.label({path: "Tables"})
    assert (library.synset(path).synset, library.synset(path).source) == ("table#n#2", "label")
    library.set_synsets({path: "altar#n#1"})
    annotations = library.catalog.get_latest_snapshot().annotations
    assert annotations.synsets == {library.model(path).id: sense("altar#n#1").key}

    moved_path = path.rename(model_directory / f"b{path.suffix}")
    library.forget(model_directory)
    library.add(model_directory)
    assert (library.synset(moved_path).synset, library.synset(moved_path).confidence) == ("altar#n#1", 1)
    library.set_synsets({moved_path: ""})
    library.label({moved_path: "zzz 2"})
    assert library.synset(moved_path).source == "shape"


def test_label_assigns_synset_only_if_the_model_resembles_it(library, copy_sample_model, model_directory):
    chair, car = copy_sample_model("chair", name="a"), copy_sample_model("car", name="b")
    library.add(model_directory)
    by_shape = library.synset(chair)
    for free_text in ("favourite", "Rev B", "draft", "Bob", "kit", "car"):
        library.label({chair: free_text, car: "car"})
        assert library.synset(chair) == by_shape, free_text
        assert (library.synset(car).synset, library.synset(car).source) == ("car#n#1", "label")
    for label, expected_synset in (("furniture", "furniture#n#1"), ("throne#n#1", "throne#n#1")):
        library.label({chair: label})
        assert (library.synset(chair).synset, library.synset(chair).source) == (expected_synset, "label")


def test_correct_file_name_raises_score_and_wrong_one_is_ignored(
    library, copy_sample_model, model_directory, sample_sketches
):
    def get_scores(class_name):
        return [result.score for result in library.search(sample_sketches[class_name])]

    table_path = copy_sample_model("table", name="1")
    copy_sample_model("vase", name="2")
    library.add(model_directory)
    baseline_scores = {class_name: get_scores(class_name) for class_name in ("table", "bicycle")}

    table_path = table_path.rename(model_directory / f"DiningTable_v2{table_path.suffix}")
    library.add(model_directory)
    assert get_scores("table")[0] > baseline_scores["table"][0]
    assert library.synset(table_path).source == "name"

    table_path = table_path.rename(model_directory / f"bicycle{table_path.suffix}")
    library.add(model_directory)
    assert get_scores("bicycle") == pytest.approx(baseline_scores["bicycle"], abs=0.02)
    assert library.synset(table_path).source == "shape"


def test_text_query_matches_file_name_unknown_to_encoder(library, copy_sample_model, model_directory):
    copy_sample_model("chair")
    copy_sample_model("lamp")
    expected_path = copy_sample_model("vase", name="jobs/XK-471_rev3")
    library.add(model_directory)
    assert library.search(text="xk471")[0].path == str(expected_path)
    misnamed_path = copy_sample_model("lamp", 1, name="chair")
    library.add(model_directory)
    assert library.search(text=misnamed_path.name)[0].path == str(misnamed_path)
    assert library.search(text="chair")[0].path != str(misnamed_path)


def test_semantic_method_ranks_by_sketch_parts_and_returns_evidence(indexed_library, sample_models, sample_sketches):
    response = indexed_library.answer(sample_sketches["bicycle"], method="semantic", top=4)
    part_names = [part.name for part in response.parts]
    assert get_class_names(response.results, sample_models) == ["bicycle"] * 4
    assert "wheel" in part_names
    assert [evidence.part for evidence in response.results[0].because] == part_names

    (best,) = indexed_library.search(sample_sketches["bicycle"], method=Semantic(shortlist=0), top=1)
    assert best.synset == "bicycle#n#1"
    assert best.score == pytest.approx(sum(evidence.added for evidence in best.because), abs=1e-3)


def test_semantic_method_accepts_part_names(indexed_library, sample_models):
    results = indexed_library.search(parts="wing, wing, stabilizer#n#2", method="semantic", top=2)
    assert get_class_names(results, sample_models) == ["airplane"] * 2
    with pytest.raises(InputError, match="no noun for the part 'xqzt'"):
        indexed_library.search(parts=["xqzt"], method="semantic")
    with pytest.raises(InputError, match="only the method semantic"):
        indexed_library.search(parts=["wing"])


def test_tree_search_and_synset_commands(run_cli, library, copy_sample_model, model_directory):
    data_flags = ("--data", library.settings.data)
    chair_path = copy_sample_model("chair")
    library.add(model_directory)
    assert "chair#n#1" in run_cli("tree", "furniture", *data_flags).out
    assert str(chair_path) in run_cli("tree", "furniture", "--models", *data_flags).out
    assert "leg#n#3 +" in run_cli("search", "--parts", "leg,seat", *data_flags).out
    assert "several senses" in run_cli("synset", chair_path, "--as", "table", *data_flags, exit_code=2).err
    output = json.loads(run_cli("synset", chair_path, "--as", "vase", "--json", *data_flags).out)
    assert output["placement"]["source"] == "corrected"


def test_without_wordnet_hybrid_works_and_tree_reports_install_command(indexed_library, sample_sketches):
    script = f"""
import nltk, pathlib
from sketchseek import Library, SetupError
from sketchseek.semantics import wordnet
wordnet._list_nltk_directories = lambda: [pathlib.Path("missing")]
nltk.download = lambda *_, **__: None
wordnet.SYSTEM_DIRECTORY = pathlib.Path("missing")
library = Library({str(indexed_library.settings.data)!r})
assert library.answer({str(sample_sketches["chair"])!r}).concepts
try:
    library.tree()
except SetupError as error:
    print(error)
"""
    assert "apt install wordnet-base" in subprocess.check_output([sys.executable, "-c", script], text=True)
