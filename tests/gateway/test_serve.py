"""`sketchseek serve` as a subprocess, with its indexer."""

import json
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psutil
import pytest
import trimesh
from polling import TIMEOUT_SECONDS, has_exited, wait_until

from sketchseek import Filter, InputError, Library, NotFoundError, Remote, Semantic, SketchError, UnavailableError
from sketchseek.api.http_client import LocalTokenAuth
from sketchseek.api.user_state import find_local_token

READ_TOKEN = "r" * 20


@pytest.fixture
def remote(running_gateway):
    with closing(Remote(running_gateway.url)) as remote:
        yield remote


@pytest.mark.slow
def test_remote_results_equal_local_results(remote, running_gateway, sample_sketches, wordnet_lexicon, indexed_library):
    local = Library(remote.status().data, runtime=indexed_library.runtime)
    model_path = next(running_gateway.model_directory.iterdir())
    searches = [
        {"sketch": sample_sketches["lamp"], "top": None},
        {"sketch": [[[0, 90], [0, 0]], [[8, 8], [0, 60]]], "only": Filter(under="furniture"), "offset": 1},
        {"like": model_path, "photo": local.thumbnail(model_path)},
        {"sketch": sample_sketches["chair"], "method": Semantic(measure="hso", shortlist=0)},
    ]
    for arguments in searches:
        assert remote.answer(**arguments) == local.answer(**arguments)
    assert remote.status() == local.status()
    assert remote.models() == local.models()
    assert remote.model(model_path) == local.model(model_path)
    assert remote.tree("vehicle", 2) == local.tree("vehicle", 2)
    assert remote.synset(model_path) == local.synset(model_path)
    assert remote.parts(sample_sketches["table"]) == local.parts(sample_sketches["table"])
    assert remote.read_thumbnail(model_path) == local.read_thumbnail(model_path)

    with pytest.raises(SketchError, match="blank"):
        remote.search([])
    with pytest.raises(NotFoundError):
        remote.remove("missing")
    with pytest.raises(InputError, match="must be one of"):
        remote.search(text="a", method="unknown")


@pytest.mark.slow
def test_commands_work_with_server_option(run_cli, running_gateway, remote, sample_sketches, tmp_path):
    def run_on_server(*arguments, exit_code=0):
        return run_cli(*arguments, "--server", running_gateway.url, exit_code=exit_code)

    (tmp_path / "rings").mkdir()
    for name, data in trimesh.creation.torus(3, 1).export(file_type="gltf").items():
        (tmp_path / "rings" / name).write_bytes(data)
    (tmp_path / "bad.obj").write_text("no")
    output = run_on_server("index", tmp_path)
    assert "Indexed 1 new model" in output.out
    assert "bad.obj" in output.err
    (ring,) = json.loads(run_on_server("search", "--text", "a doughnut", "--top", 1, "--json").out)["results"]

    (tmp_path / "labels.csv").write_text("model.gltf,ring\nmissing.stl,x\n")
    assert "labels.csv:2" in run_on_server("label", tmp_path / "labels.csv", exit_code=1).err
    assert remote.labels() == {ring["path"]: "ring"}

    vase_sketch = sample_sketches["vase"]
    (example_id,) = json.loads(run_on_server("examples", "add", vase_sketch, "--as", "ring", "--json").out)["ids"]
    assert "ring" in run_on_server("examples").out
    run_on_server("examples", "remove", example_id)

    assert "cannot be read" in run_on_server("search", vase_sketch, "missing.png", exit_code=1).err
    run_on_server("remove", ring["path"], remote.status().skipped[0].path)
    assert (remote.status().models, remote.status().skipped) == (48, [])
    assert "only on this machine" in run_on_server("forget", tmp_path, exit_code=2).err


@pytest.mark.slow
def test_remote_splits_uploads_at_request_limit_and_skips_larger_file(run_cli, running_gateway, remote, tmp_path):
    for name, megabytes in {"a.stl": 3, "b.stl": 3, "c.stl": 5}.items():
        (tmp_path / name).write_bytes(name.encode().ljust(megabytes << 20))
    reasons = {file.path: file.reason for file in remote.add(tmp_path).skipped}
    assert reasons["c.stl"] == "the file is over the gateway's limit of 4 MB"

    stored_paths = {file.path.rpartition("/")[2]: file.path for file in remote.status().skipped}
    assert stored_paths.keys() == {"a.stl", "b.stl"}
    # The first model is named twice, by path and by id, and must be counted once.
    identifiers = [stored_paths["a.stl"], remote.model(stored_paths["a.stl"]).id, stored_paths["b.stl"]]
    assert "Removed 2 models" in run_cli("remove", *identifiers, "--server", running_gateway.url).out


@pytest.mark.slow
def test_watcher_tracks_changes_and_ignores_file_being_written(running_gateway, remote):
    path = running_gateway.model_directory / "new/ball.stl"
    path.parent.mkdir()
    data = trimesh.creation.icosphere().export(file_type="stl")
    finish_event = threading.Event()

    def write_slowly():
        with path.open("wb", buffering=0) as file:
            while not finish_event.wait(0.02):
                file.write(data[file.tell() : file.tell() + 1])
            file.write(data[file.tell() :])

    def get_counts():
        status = remote.status()
        return status.models, status.pending, len(status.skipped)

    with ThreadPoolExecutor(1) as executor:
        executor.submit(write_slowly)
        try:
            for _ in range(12):
                time.sleep(0.3)
                assert get_counts() == (48, 0, 0)
        finally:
            finish_event.set()
    wait_until(lambda: get_counts() == (49, 0, 0))
    model_id = remote.model(path).id

    trimesh.creation.icosphere(subdivisions=2).export(path)
    wait_until(lambda: remote.model(path).triangles == 320 and get_counts() == (49, 0, 0))
    assert remote.model(path).id == model_id
    shutil.rmtree(path.parent)
    wait_until(lambda: get_counts() == (48, 0, 0))


@pytest.mark.slow
def test_index_after_edit_replaces_upload_from_same_path_only(remote, tmp_path):
    def list_uploads():
        return {model.id: model for model in remote.models().models if model.path.startswith("upload:")}

    first_path, second_path = tmp_path / "a/part.stl", tmp_path / "b/part.stl"
    for path, mesh in {first_path: trimesh.creation.cone(1, 3), second_path: trimesh.creation.box()}.items():
        path.parent.mkdir()
        mesh.export(path)
    remote.add(first_path.parent)
    (cone_id,) = list_uploads()
    remote.label({cone_id: "cone"})
    trimesh.creation.cone(1, 3.1).export(first_path)
    assert remote.add(first_path.parent, second_path.parent).indexed == 2

    uploads = list_uploads()
    assert (len(uploads), uploads[cone_id].label) == (2, "cone")
    assert remote.model(cone_id).extents[2] == pytest.approx(3.1)
    for model_id in uploads:
        remote.remove(model_id)


@pytest.mark.slow
def test_acknowledged_upload_survives_sigkill(run_serve_command, tmp_path):
    with run_serve_command(tmp_path / "data") as (process, url):
        child_processes = psutil.Process(process.pid).children(recursive=True)
        files = {"file": ("ball.stl", trimesh.creation.icosphere().export(file_type="stl"))}
        job = httpx.post(f"{url}/api/v1/models", files=files, auth=LocalTokenAuth(), timeout=TIMEOUT_SECONDS).json()
        process.kill()
    wait_until(lambda: all(map(has_exited, child_processes)))

    with run_serve_command(tmp_path / "data", SKETCHSEEK_READ_TOKEN=READ_TOKEN) as (_, url):
        headers = {"Authorization": f"Bearer {READ_TOKEN}"}
        recovered_job = httpx.get(url + job["url"], headers=headers, timeout=TIMEOUT_SECONDS).json()
        assert [file["state"] for file in recovered_job["files"]] == ["indexed"]
        with closing(Remote(url)) as remote, pytest.raises(InputError, match="send a token"):
            remote.status()
    with closing(Remote(url)) as remote, pytest.raises(UnavailableError, match="cannot be reached"):
        remote.status()


def test_serve_rejects_no_auth_on_public_host_missing_directory_and_short_token(run_cli, tmp_path, monkeypatch):
    def get_serve_error(*arguments):
        return run_cli("serve", *arguments, "--data", tmp_path, exit_code=2).err

    assert "--no-auth requires a loopback address" in get_serve_error("--host", "0.0.0.0", "--no-auth")
    assert "is not a directory" in get_serve_error(tmp_path / "missing", "--port", 0)
    monkeypatch.setenv("SKETCHSEEK_WRITE_TOKEN", "secret")
    assert "SKETCHSEEK_WRITE_TOKEN must be at least 16" in get_serve_error()
    monkeypatch.setenv("SKETCHSEEK_WRITE_TOKEN", READ_TOKEN)
    assert "--no-auth cannot be combined" in get_serve_error("--no-auth")


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_or_schema_violation(running_gateway, wordnet_lexicon, tmp_path):
    """This test must be last in the module, because its requests may delete models from the shared gateway."""
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--checks", checks, "--max-examples", "12", "--seed", "1", "--generation-database", "none"]
    options += ["--request-timeout", str(TIMEOUT_SECONDS), "--suppress-health-check", "too_slow"]
    url = httpx.URL(running_gateway.url)
    options += ["--header", f"Authorization: Bearer {find_local_token(url.host, url.port).token}"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{running_gateway.url}/api/v1/openapi.json", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
