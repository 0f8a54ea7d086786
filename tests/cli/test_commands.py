"""The commands, run against real libraries."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from artifact_cache import copy_artifacts
from PIL import Image
from polling import has_exited, wait_until

from sketchseek import Filter, Library, Remote


def start_cli(*arguments):
    return subprocess.Popen([sys.executable, "-m", "sketchseek_cli", *map(str, arguments)], stdout=subprocess.DEVNULL)


def assert_same_results(actual_library, expected_library, sample_sketches):
    for sketch in sample_sketches.values():
        expected = [(result.id, pytest.approx(result.score, abs=1e-3)) for result in expected_library.search(sketch)]
        assert [(result.id, result.score) for result in actual_library.search(sketch)] == expected


def test_index_search_status_and_forget(run_cli, library, copy_sample_model, model_directory, sample_sketches):
    data_option = ("--data", library.settings.data)
    chair_path = copy_sample_model("chair", name="a")
    copy_path = copy_sample_model("chair", name="copy")
    copy_sample_model("vase")
    (model_directory / "bad.stl").touch()
    assert "bad.stl: the file is empty" in run_cli("index", model_directory, *data_option).err

    status = json.loads(run_cli(*data_option, "status", "--json").out)
    assert status["models"] == 3
    assert status["skipped"] == [{"path": str(model_directory / "bad.stl"), "reason": "the file is empty"}]
    assert "bad.stl: the file is empty" in run_cli("status", *data_option).out

    output = run_cli("search", sample_sketches["chair"], sample_sketches["vase"], "--json", *data_option).out
    first, second = map(json.loads, output.splitlines())
    assert (first["query"], second["query"]) == (str(sample_sketches["chair"]), str(sample_sketches["vase"]))
    assert (first["results"][0]["path"], first["results"][0]["copies"]) == (str(chair_path), [str(copy_path)])
    assert set(second["results"][0]) == {"id", "path", "score"}
    assert str(copy_path) in run_cli("search", "--text", "chair", "--top", 1, *data_option).out

    run_cli("forget", model_directory, *data_option)
    output = run_cli("search", sample_sketches["chair"], *data_option, exit_code=2)
    assert "is empty: run `sketchseek index" in output.err


def test_search_continues_after_unreadable_sketch(run_cli, indexed_library, sample_sketches):
    data_option = ("--data", indexed_library.settings.data)
    output = run_cli("search", "absent.png", sample_sketches["lamp"], "--json", *data_option, exit_code=1)
    assert json.loads(output.out)["query"] == str(sample_sketches["lamp"])
    assert "absent.png: the file cannot be read" in output.err


def test_search_applies_offset_and_filter_flags(run_cli, indexed_library, sample_models, sample_sketches, monkeypatch):
    directory = next(iter(sample_models)).parent
    monkeypatch.chdir(directory)
    command = ("search", sample_sketches["chair"], "--data", indexed_library.settings.data, "--top", 2)
    search_filter = Filter(concept="chair", folder=str(directory))
    expected = indexed_library.search(sample_sketches["chair"], only=search_filter, offset=1, top=2)
    _, *lines = run_cli(*command, "--offset", 1, "--concept", "chair", "--folder", ".").out.splitlines()
    assert [line.split()[::2] for line in lines] == [["2", expected[0].path], ["3", expected[1].path]]
    assert "--offset 48 is past the last result" in run_cli(*command, "--offset", 48).out


def test_common_mistakes_print_a_hint(
    run_cli, indexed_library, sample_models, sample_sketches, model_directory, tmp_path
):
    data_option = ("--data", indexed_library.settings.data)
    mesh_path = next(iter(sample_models))
    assert "use --text" in run_cli("search", "chair", *data_option, exit_code=2).err
    assert "use --like" in run_cli("search", mesh_path, *data_option, exit_code=2).err
    output = run_cli("search", sample_sketches["lamp"], "--label", "absent", *data_option).out
    assert output.splitlines()[1:] == ["  No model passes the filters."]
    assert "--as LABEL" in run_cli("label", mesh_path, *data_option, exit_code=2).err
    new_data_option = ("--data", tmp_path / "new")
    assert "there is no sketch" in run_cli("examples", "add", model_directory, *new_data_option, exit_code=2).err
    assert "No mesh file was found" in run_cli("index", model_directory, *new_data_option).err


if sys.platform != "win32":

    def test_control_characters_in_file_names_are_escaped(run_cli, library, copy_sample_model, model_directory):
        path = copy_sample_model("chair", name="\x1b[2J\nforged")
        library.add(model_directory)
        command = ("search", "--like", path, "--data", library.settings.data)
        assert run_cli(*command).out.count("\\x1b[2J\\nforged") == 2
        assert json.loads(run_cli(*command, "--json").out)["results"][0]["path"] == str(path)


@pytest.mark.slow
def test_eval_scores_class_directories(run_cli, copy_sample_model, model_directory, sample_sketches, tmp_path):
    query_directory = tmp_path / "queries"
    for class_name in ("chair", "vase"):
        copy_sample_model(class_name, name=f"{class_name}/1")
        (query_directory / class_name).mkdir(parents=True)
        shutil.copy(sample_sketches[class_name], query_directory / class_name)
    shutil.copy(sample_sketches["chair"], query_directory / "vase")
    command = ("eval", model_directory, query_directory)
    (summary,) = json.loads(run_cli(*command, "--json", "--plot", tmp_path / "plot.png").out)["runs"]
    assert {name: scores["means"]["mAP"] for name, scores in summary["classes"].items()} == {"chair": 1, "vase": 0.75}
    assert [summary["overall"][subset]["means"]["mAP"] for subset in ("tuning", "held out")] == [1, 0.75]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "0.833" in run_cli(*command, "--per-class").out


@pytest.mark.slow
def test_eval_compares_sweeps_and_exports(run_cli, copy_sample_model, model_directory, sample_sketches, tmp_path):
    query_directory = tmp_path / "queries"
    for class_name in ("chair", "vase"):
        copy_sample_model(class_name, name=f"{class_name}/1")
        copy_sample_model(class_name, 1, name=f"{class_name}/2")
        (query_directory / class_name).mkdir(parents=True)
        for angle in (0, 4):
            image = Image.open(sample_sketches[class_name]).rotate(angle, fillcolor="white")
            image.save(query_directory / class_name / f"{angle}.png")
    command = ("eval", model_directory, query_directory, "--method", "galif", "--method", "cdmr", "--variant", "L")
    output_options = ("--sweep", tmp_path / "sweep.svg", "--export", tmp_path / "ranks.jsonl")
    output = json.loads(run_cli(*command, *output_options, "--labels", "dense", "--folds", 2, "--json").out)
    assert list(output) == ["models", "protocol", "left_out", "runs", "comparisons", "sweep"]
    assert [summary["method"] for summary in output["runs"]] == ["galif", "cdmr (L)"]
    galif_map, cdmr_map = (summary["overall"]["all"]["means"]["mAP"] for summary in output["runs"])
    (comparison,) = output["comparisons"]
    assert list(comparison) == ["first", "second", "group", "difference", "p"]
    assert (cdmr_map, comparison["difference"]) == (1, pytest.approx(1 - galif_map))
    assert np.shape(output["sweep"]["scores"]) == (5, 6)
    assert "<svg" in (tmp_path / "sweep.svg").read_text()

    header, *rows = map(json.loads, (tmp_path / "ranks.jsonl").read_text().splitlines())
    cdmr_rows = rows[4:]
    top_classes = [Path(header["models"][row["ranking"][0]]).parent.name for row in cdmr_rows]
    assert top_classes == [row["class"] for row in cdmr_rows]
    assert "cdmr (L), unlabelled classes" in run_cli(*command, "--labels", "some", "--manifold").out

    (summary,) = json.loads(run_cli("eval", model_directory, "--like", "--method", "dsift", "--json").out)["runs"]
    assert (summary["overall"]["all"]["queries"], summary["overall"]["all"]["means"]["NN"]) == (4, 1)
    output = run_cli("eval", model_directory, "--like", "--alpha", 0.5, exit_code=2)
    assert "--alpha requires --method cdmr" in output.err


def test_labels_and_examples_can_be_added_listed_and_removed(
    run_cli, library, copy_sample_model, model_directory, sample_sketches, tmp_path
):
    data_option = ("--data", library.settings.data)
    chair_path = copy_sample_model("chair", name="seats/a")
    vase_path = copy_sample_model("vase", name="b")
    lamp_path = copy_sample_model("lamp", name="c")
    library.add(model_directory)
    assert "Labelled 1 model." in run_cli("label", "--folders", *data_option).out
    (tmp_path / "labels.csv").write_text("file;label\nb;pot\nz;ghost\n")
    output = run_cli("label", tmp_path / "labels.csv", *data_option, exit_code=1)
    assert "labels.csv:3: no model is named 'z'" in output.err
    run_cli("label", lamp_path, "--as", "light", *data_option)
    run_cli("label", vase_path, "--clear", *data_option)
    labels = json.loads(run_cli("label", "--json", *data_option).out)
    assert labels == [{"path": str(lamp_path), "label": "light"}, {"path": str(chair_path), "label": "seats"}]

    sketch_path = sample_sketches["chair"]
    output = run_cli("examples", "add", sketch_path, "--as", "seats", "--json", *data_option)
    (example_id,) = json.loads(output.out)["ids"]
    assert run_cli("examples", *data_option).out == f"{example_id}  seats  {sketch_path}\n"
    assert f"{chair_path}  [seats]" in run_cli("search", sketch_path, *data_option).out
    run_cli("examples", "remove", example_id, *data_option)
    assert json.loads(run_cli("examples", "--json", *data_option).out) == []


@pytest.mark.slow
def test_demo_serves_samples_from_a_separate_library(indexed_library, sample_models):
    demo_directory = Library().settings.cache / "demo"
    copy_artifacts(demo_directory / "index", indexed_library)
    command = [sys.executable, "-m", "sketchseek_cli", "demo", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with closing(Remote(process.stdout.readline().split()[2])) as remote:
                (top_result,) = remote.search(demo_directory / "sketches/chair.png", top=1)
        finally:
            process.terminate()
    classes_by_name = {path.name: class_name for path, class_name in sample_models.items()}
    assert classes_by_name[Path(top_result.path).name] == "chair"
    assert process.returncode == 0
    assert Library().status().models == 0


def test_status_imports_neither_numpy_nor_pillow(indexed_library):
    script = (
        "import sys; from sketchseek_cli.main import main; main(sys.argv[1:]);"
        "assert not {'numpy', 'PIL'} & sys.modules.keys()"
    )
    output = subprocess.check_output([sys.executable, "-c", script, "status", "--data", indexed_library.settings.data])
    assert b"Models   48" in output


@pytest.mark.slow
def test_killed_indexing_is_searchable_and_resumable(indexed_library, sample_models, sample_sketches, tmp_path):
    directory = next(iter(sample_models)).parent
    library = Library(tmp_path)
    with start_cli("index", directory, "--data", tmp_path, "--cores", 1) as process:
        wait_until(lambda: library.status().models)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert workers
    wait_until(lambda: all(map(has_exited, workers)))

    indexed_count = library.status().models
    assert 0 < len(library.search(sample_sketches["chair"], top=None)) == indexed_count < 48
    assert library.add(directory).indexed == 48 - indexed_count
    assert_same_results(library, indexed_library, sample_sketches)


@pytest.mark.slow
def test_concurrent_indexing_produces_one_valid_library(
    library, sample_models, model_directory, sample_sketches, tmp_path
):
    for path in list(sample_models)[::3]:
        shutil.copy(path, model_directory)
    shared_library = Library(tmp_path / "shared")
    command = ("index", model_directory, "--data", shared_library.settings.data)
    result_counts = []
    with start_cli(*command) as first_process, start_cli(*command) as second_process:
        while first_process.poll() is None or second_process.poll() is None:
            result_counts.append(len(shared_library.search(like=next(iter(sample_models)), top=None)))
            time.sleep(0.5)
    assert (first_process.returncode, second_process.returncode) == (0, 0)
    assert result_counts == sorted(result_counts)
    assert shared_library.status().models == 16
    library.add(model_directory)
    assert_same_results(shared_library, library, sample_sketches)
