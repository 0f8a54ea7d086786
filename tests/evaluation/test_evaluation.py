import json
import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchseek import InputError
from sketchseek.evaluation.datasets import Benchmark, read_classes, read_official_benchmark
from sketchseek.evaluation.measures import MEASURES, compute_precision_recall
from sketchseek.evaluation.protocols import EvaluationProtocol, SketchSplits
from sketchseek.evaluation.report import EvaluationRun, export_rankings, summarize_run
from sketchseek.evaluation.runner import Evaluation
from sketchseek.evaluation.significance import compute_bootstrap_interval, compute_paired_p_value
from sketchseek.labels.cla import parse_cla
from sketchseek.meshes.registry import get_mesh_extension

CLA_TEXT = "PSB 1\n3 3\n\nvehicle 0 0\n\ncar vehicle 2\n1\n20\n\nchair 0 1\n3\n"

# The paths of the .cla file, a model, a test sketch and a training sketch.
SHREC_LAYOUTS = {
    "shrec13": [
        "SHREC2013_Sketch_Evaluation/SHREC13_SBR_Model.cla",
        "SHREC13_SBR_TARGET_MODELS/models/m{}.off",
        "SHREC13_SBR_TESTING_SKETCHES/car/test/7.png",
        "SHREC13_SBR_TRAINING_SKETCHES/SHREC13_SBR_TRAINING_SKETCHES/train/8.png",
    ],
    "shrec14": [
        "SHREC14_Sketch_Evaluation_CVIU/SHREC14_SBR_Model.cla",
        "SHREC14LSSTB_TARGET_MODELS/M{:06}.off",
        "SHREC14LSSTB_SKETCHES/car/test/7.png",
        "SHREC14LSSTB_SKETCHES/train/train/8.png",
    ],
}


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def write_files(directory, texts_by_path):
    for relative_path, text in texts_by_path.items():
        (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (directory / relative_path).write_text(text)


def test_measures_equal_their_definitions_on_a_known_ranking():
    relevant = np.zeros((1, 40), bool)
    relevant[0, [1, 3, 35]] = True
    precision = 2 / 32
    recall = 2 / 3
    assert {name: compute_measure(relevant)[0] for name, compute_measure in MEASURES.items()} == pytest.approx(
        {
            "NN": 0,
            "FT": 1 / 3,
            "ST": 2 / 3,
            "E": 2 / (1 / precision + 1 / recall),
            "DCG": (1 + 1 / 2 + 1 / np.log2(36)) / (1 + 1 + 1 / np.log2(3)),
            "mAP": (1 / 2 + 2 / 4 + 3 / 36) / 3,
        }
    )
    assert compute_precision_recall(relevant) == pytest.approx([1 / 2] * 13 + [3 / 36] * 7)


@given(st.lists(st.booleans(), min_size=1, max_size=80).filter(any))
def test_ideal_ranking_maximizes_every_measure(ranking):
    relevant = np.array([ranking, sorted(ranking, reverse=True)])
    for name, compute_measure in MEASURES.items():
        actual, ideal = compute_measure(relevant)
        assert 0 <= actual <= ideal + 1e-12
        assert name == "E" or ideal == pytest.approx(1)


def test_bootstrap_interval_matches_normal_approximation():
    expected = (0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025)
    assert compute_bootstrap_interval(np.arange(400) % 2.0) == pytest.approx(expected, abs=0.005)


def test_paired_p_value_is_the_fraction_of_extreme_sign_flips():
    assert compute_paired_p_value(np.ones(5)) == pytest.approx(2 / 2**5, abs=0.01)
    assert compute_paired_p_value(np.array([1.0, -1.0] * 10)) == compute_paired_p_value(np.zeros(7)) == 1


@pytest.mark.parametrize("compute_statistic", [compute_bootstrap_interval, compute_paired_p_value])
def test_resampling_uses_bounded_memory(compute_statistic):
    assert measure_peak_bytes(lambda: compute_statistic(np.arange(3000.0))) < 24e6


def test_export_streams_rankings(tmp_path):
    rankings = np.tile(np.arange(1000), (400, 1))
    run = EvaluationRun("m", "", ["q"] * 400, np.array(["c"] * 400), rankings, None, None)
    with (tmp_path / "ranks.jsonl").open("w") as file:
        assert measure_peak_bytes(lambda: export_rankings([run], ["a", "b"], file)) < 6e6
    header, *rows = map(json.loads, (tmp_path / "ranks.jsonl").read_text().splitlines())
    assert header == {"models": ["a", "b"]}
    assert [row["ranking"] for row in rows] == rankings.tolist()


def test_summary_separates_tuning_and_held_out_classes():
    relevant = np.array([[1, 0], [0, 1], [1, 0]], bool)
    tuning_mask = np.array([True, False, True])
    summary = summarize_run(EvaluationRun("m", "", [], np.array(["c", "b", "a"]), None, relevant, tuning_mask))
    assert {subset: (scores.query_count, scores.means["NN"]) for subset, scores in summary.overall.items()} == {
        "all": (3, pytest.approx(2 / 3)),
        "tuning": (2, 1),
        "held out": (1, 0),
    }


def test_cla_file_with_bom_and_trailing_whitespace_matches_its_files(tmp_path):
    write_files(tmp_path, dict.fromkeys(("m1.off", "deep/M000020.off", "3.off", "m4.off"), ""))
    (tmp_path / "a.cla").write_bytes(CLA_TEXT.replace("\n", "\t\r\n").encode("utf-8-sig"))
    classes = read_classes(tmp_path, tmp_path / "a.cla", get_mesh_extension)
    assert {path.name: class_name for path, class_name in classes.items()} == {
        "m1.off": "car",
        "M000020.off": "car",
        "3.off": "chair",
    }
    (tmp_path / "3.off").unlink()
    with pytest.raises(InputError, match=r"a\.cla: member 3 matches no file"):
        read_classes(tmp_path, tmp_path / "a.cla", get_mesh_extension)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "begin with PSB"),
        (CLA_TEXT[:-2], "truncated"),
        (CLA_TEXT.replace("20\n", ""), "line 9"),
        (CLA_TEXT[:-2] + "1", "second"),
    ],
)
def test_malformed_cla_file_is_rejected(text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_cla(text)


def test_evaluation_ranks_like_search_and_counts_every_model(
    library, copy_sample_model, model_directory, sample_sketches
):
    vase_path = copy_sample_model("vase")
    (model_directory / "broken.stl").touch()
    models = {
        copy_sample_model("chair"): "seat",
        copy_sample_model("chair", 1): "seat",
        vase_path: "pot",
        copy_sample_model("table"): "pot",
        shutil.copyfile(vase_path, model_directory / f"copy{vase_path.suffix}"): "pot",
        model_directory / "broken.stl": "seat",
    }
    queries = {sample_sketches["chair"]: "Seat", sample_sketches["lamp"]: "light"}
    evaluation = Evaluation(Benchmark(models, queries), ["hybrid"], library.runtime)
    (run,) = evaluation.run_method("hybrid", EvaluationProtocol())

    assert library.status().models == 0
    library.add(model_directory)
    results = library.search(sample_sketches["chair"])
    ranked_classes = [models[model_directory / path] for result in results for path in (result.path, *result.copies)]
    assert run.relevant.tolist() == [[class_name == "seat" for class_name in ranked_classes] + [True]]
    assert [entry.reason for entry in evaluation.skipped] == [
        "the file is empty",
        "no model has the sketch's class, light",
    ]


@given(
    st.lists(st.tuples(st.sampled_from("0123456789"), st.sampled_from("abcd")), min_size=2, max_size=25),
    st.floats(0, 0.5),
    st.sampled_from(["none", "dense", "some"]),
    st.booleans(),
)
def test_query_labels_never_leak_through_duplicate_sketches(sketches, training_fraction, label_mode, manifold):
    ids, class_names = zip(*sketches, strict=True)
    training_count = int(training_fraction * len(ids))
    query_count = len(ids) - training_count
    splits = SketchSplits(ids, class_names, query_count, training_count)
    tested_indices = []
    for fold in EvaluationProtocol(label_mode, manifold).generate_folds(splits):
        labeled_indices = fold.example_indices[fold.labeled_mask]
        assert not {ids[index] for index in labeled_indices} & {ids[index] for index in fold.query_indices}
        assert fold.labeled_classes is None or {class_names[index] for index in labeled_indices} <= fold.labeled_classes
        assert manifold or fold.labeled_mask.all()
        tested_indices += fold.query_indices.tolist()
    training_covers_queries = set(class_names[query_count:]) >= set(class_names[:query_count])
    repeat_count = 2 if label_mode == "some" and (not training_count or training_covers_queries) else 1
    assert sorted(tested_indices) == sorted([*range(query_count)] * repeat_count)


def test_dense_protocol_labels_all_other_folds():
    splits = SketchSplits([str(index) for index in range(20)], ["a", "b"] * 10, query_count=20, training_count=0)
    folds = EvaluationProtocol("dense").generate_folds(splits)
    assert [(len(fold.query_indices), fold.labeled_mask.sum()) for fold in folds] == [(4, 16)] * 5


@pytest.mark.parametrize("layout", SHREC_LAYOUTS)
def test_shrec_layout_is_read(model_directory, layout):
    cla_path, model_template, test_path, training_path = SHREC_LAYOUTS[layout]
    model_paths = [model_template.format(member) for member in (1, 20, 3)]
    write_files(model_directory, {cla_path: CLA_TEXT} | dict.fromkeys([test_path, training_path, *model_paths], ""))
    benchmark = read_official_benchmark(layout, model_directory)
    assert list(benchmark.models.values()) == ["car", "car", "chair"]
    assert benchmark.queries == {model_directory / test_path: "car"}
    assert benchmark.training == {model_directory / training_path: "train"}


def test_s_psb_sketches_have_the_classes_of_their_models(model_directory):
    files = {"v1/base/test.cla": CLA_TEXT, "v1/base/train.cla": "PSB 1\n1 1\ncar 0 1\n5\n", "v1/coarse1/test.cla": ""}
    for member in (1, 20, 3, 5):
        files |= {f"db/m{member}/m{member}.off": "", f"sketches/{member}.png": ""}
    write_files(model_directory, files)
    benchmark = read_official_benchmark("s-psb", model_directory)
    assert [path.name for path in benchmark.models] == ["m1.off", "m20.off", "m3.off"]
    assert [path.name for path in benchmark.queries] == ["1.png", "20.png", "3.png"]
    assert benchmark.training == {model_directory / "sketches/5.png": "car"}
