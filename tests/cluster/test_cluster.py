"""`sketchseek cluster up`, with real Redis, MinIO and Dask servers. `pytest -m long` injects each fault separately."""

import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count

import httpx
import psutil
import pytest
import redis
import trimesh
from polling import TIMEOUT_SECONDS, get_idle_snapshot, has_exited, wait_until

from sketchseek import Filter, Library, Remote, SketchseekError
from sketchseek.api.http_client import LocalTokenAuth
from sketchseek.indexing.plan import plan_indexing
from sketchseek.meshes.files import MeshFile
from sketchseek.samples import MODEL_GENERATORS
from sketchseek.samples.rng import create_sample_rng
from sketchseek_cluster.stages import MAX_ATTEMPTS

pytestmark = pytest.mark.slow

SERVICE_NAMES = ("render", "features", "ranking", "semantic", "query", "gateway")
TABLE_STROKES = [[[0, 100, 100, 0, 0], [0, 0, 8, 8, 0]], [[8, 8], [8, 70]], [[92, 92], [8, 70]]]
MAX_RECOVERY_SECONDS = 60  # Every job must finish within this time after a fault ends.
MAX_503_SECONDS = 8  # During an outage, a request must get its 503 within this time.
chair_seeds = count(100)


def generate_unique_chair():
    parts = MODEL_GENERATORS["chair"](create_sample_rng(next(chair_seeds)))
    return trimesh.util.concatenate(list(parts.values())).export(file_type="stl")


class Cluster:
    """Clients of a running cluster, and fault injection."""

    def __init__(self, supervisor, directory, url):
        self.supervisor = supervisor
        self.directory = directory
        self.remote = Remote(url)
        self.http = httpx.Client(base_url=url, auth=LocalTokenAuth(), timeout=TIMEOUT_SECONDS)
        self.variables = self.state["variables"]
        self.redis = redis.Redis.from_url(self.variables["SKETCHSEEK_REDIS"], socket_timeout=TIMEOUT_SECONDS)
        with pytest.MonkeyPatch.context() as monkeypatch:
            for name, value in self.variables.items():
                monkeypatch.setenv(name, value)
            self.library = Library()

    @property
    def state(self):
        return json.loads((self.directory / "cluster.json").read_text())

    def get_process(self, name):
        return self.supervisor if name == "supervisor" else psutil.Process(self.state["pids"][name])

    @contextmanager
    def suspend_process(self, name):
        process = self.get_process(name)
        process.suspend()
        try:
            wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
            yield
        finally:
            with suppress(psutil.NoSuchProcess):
                process.resume()

    @contextmanager
    def stop_processes(self, *names, signal_number=signal.SIGKILL):
        """Stop processes, and let the supervisor restart them only after the block."""
        processes = {name: self.get_process(name) for name in names}
        with self.suspend_process("supervisor"):
            for process in processes.values():
                process.send_signal(signal_number)
            wait_until(lambda: all(map(has_exited, processes.values())))
            yield
        wait_until(lambda: all(self.state["pids"][name] != process.pid for name, process in processes.items()))

    def kill_processes(self, *names):
        """Kill processes, and wait until the supervisor has restarted them."""
        with self.stop_processes(*names):
            pass

    def get_json(self, path):
        """Return the response body, or {} if the request fails."""
        with suppress(httpx.TransportError):
            if (response := self.http.get(path)).is_success:
                return response.json()
        return {}

    def upload_models(self, model_count):
        files = [("file", (f"{index}.stl", generate_unique_chair())) for index in range(model_count)]
        response = self.http.post("/api/v1/models", files=files)
        assert response.status_code == 202
        return response.json()

    def start_ingestion(self, model_count):
        """Upload models, and return their job while the features worker is embedding one."""
        while True:
            job = self.upload_models(model_count)
            wait_until(lambda job=job: self.is_embedding() or self.get_job_if_done(job))
            if self.is_embedding() or not self.get_job_if_done(job):
                return job

    def is_embedding(self):
        return bool(self.redis.keys("sketchseek:lease:embed:*"))

    def get_job_if_done(self, job):
        current_job = self.get_json(job["url"])
        return current_job if current_job.get("state") == "done" else None

    def wait_for_job(self, job):
        return wait_until(lambda: self.get_job_if_done(job))

    def assert_indexed_once(self, *jobs):
        """Assert that `jobs` finish in time, with each model once in the records, the features and the results.

        Returns the seconds that this took.
        """
        start_time = time.monotonic()
        files = [file for job in jobs for file in self.wait_for_job(job)["files"]]
        assert {file["state"] for file in files} == {"indexed"}
        snapshot = wait_until(lambda: get_idle_snapshot(self.library))
        assert sorted(snapshot.row_hashes) == sorted(snapshot.records_by_hash)
        model_ids = [result.id for result in wait_until(self.try_search)]
        elapsed_seconds = time.monotonic() - start_time
        assert elapsed_seconds < MAX_RECOVERY_SECONDS
        assert len(model_ids) == len(set(model_ids)) == len(snapshot.records_by_hash)
        assert {file["id"] for file in files} <= set(model_ids)
        return elapsed_seconds

    def try_search(self):
        """Return all results for a sketch, or None if the search fails."""
        with suppress(SketchseekError):
            return self.remote.search(TABLE_STROKES, top=None)

    def assert_503(self, server_name):
        """Assert that requests fail within `MAX_503_SECONDS`, and name the unreachable server."""
        for response in (
            self.http.post("/api/v1/search", data={"sketch": json.dumps(TABLE_STROKES)}, timeout=MAX_503_SECONDS),
            self.http.get("/readyz", timeout=MAX_503_SECONDS),
        ):
            assert response.status_code == 503
            assert {"redis": "Redis", "minio": "the object store"}[server_name] in response.json()["detail"]

    def read_job_log(self, service_name, job):
        """Return the entries of a service's log for `job`. The last line is skipped, since it may be incomplete."""
        *lines, _ = (self.directory / f"logs/{service_name}.log").read_text().split("\n")
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if entry.get("job") == job["id"]]

    def has_processed_all_models(self, service_name, job):
        return len({entry["content"] for entry in self.read_job_log(service_name, job)}) == job["total"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, indexed_library, wordnet_lexicon):
    if not (shutil.which("redis-server") and shutil.which("minio")):
        pytest.skip("redis-server and minio are not on PATH: `.ci/tools` installs them")
    directory = tmp_path_factory.mktemp("cluster")
    command = [sys.executable, "-m", "sketchseek_cli", "cluster", "up", "--data", directory, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[2]
            cluster = Cluster(psutil.Process(process.pid), directory, url)
            with closing(cluster.remote), cluster.http, cluster.redis:
                yield cluster
            children = cluster.supervisor.children(recursive=True)
        finally:
            process.terminate()
    assert process.returncode == 0
    wait_until(lambda: all(map(has_exited, children)))


def test_rankings_match_local_library_for_every_method(
    cluster, library, copy_sample_model, model_directory, sample_sketches
):
    class_names = ("chair", "table", "vase", "lamp")
    paths = [copy_sample_model(class_name, name=f"things/{class_name}") for class_name in class_names]
    remote = cluster.remote
    remote.set_classic_enabled(True)
    assert remote.add(model_directory).indexed == 4
    library.add(model_directory, classic=True)
    wait_until(lambda: remote.status().classic == 4 and get_idle_snapshot(cluster.library))
    for client in (library, remote):
        client.label({client.models().models[0].id: "seat"})
        client.add_examples(sample_sketches["chair"], label="seat")

    queries = [
        *({"sketch": sample_sketches["table"], "method": method} for method in ("hybrid", "semantic", "galif", "cdmr")),
        *({"like": paths[2], "method": method} for method in ("hybrid", "dsift", "cdmr")),
        {"sketch": sample_sketches["lamp"], "only": Filter(under="furniture")},
        {"photo": library.thumbnail(paths[0]).resize((1500, 1500)).effect_spread(3)},  # Too large to send via Redis.
    ]
    for query in queries:
        local_scores, cluster_scores = (
            [(os.path.basename(result.path), result.score) for result in client.search(**query)]
            for client in (library, remote)
        )
        assert cluster_scores == [(name, pytest.approx(score, abs=2e-3)) for name, score in local_scores]
    remote.set_classic_enabled(False)


def test_model_semantic_and_job_routes_work(cluster, sample_sketches):
    remote = cluster.remote
    model = remote.models().models[0]
    assert remote.model(model.id).triangles
    assert remote.thumbnail(model.id).size == (320, 320)
    assert all(cluster.http.get(f"/api/v1/models/{model.id}/{route}").is_success for route in ("geometry", "file"))
    remote.set_synsets({model.id: "throne#n#1"})
    assert (remote.synset(model.id).source, remote.tree("throne#n#1").models) == ("corrected", 1)
    assert (remote.parts(sample_sketches["table"]).kind, remote.duplicates()) == ("table", [])
    job = cluster.http.post("/api/v1/jobs", data={"sketch": [json.dumps(TABLE_STROKES), "[]"]}).json()
    table_response, blank_response = cluster.get_json(f"{cluster.wait_for_job(job)['url']}/results")
    assert table_response["results"][0]["id"] == remote.search(TABLE_STROKES)[0].id
    assert blank_response["error"] == "the sketch is blank"


def test_logs_include_job_id_and_metrics_include_queues_and_tasks(cluster):
    job = cluster.wait_for_job(cluster.upload_models(1))
    for service_name in ("gateway", "render", "features", "ranking"):
        wait_until(partial(cluster.read_job_log, service_name, job))
    wait_until(lambda: 'sketchseek_queue_length{queue="render"} 0' in cluster.http.get("/metrics").text)
    metrics = cluster.http.get(f"http://127.0.0.1:{cluster.state['ports']['features']}/metrics").text
    assert 'sketchseek_task_seconds_count{outcome="done",task="embed"}' in metrics


def test_upload_notifies_scheduler(cluster):
    notification_key = "sketchseek:scheduler-notification"

    def has_blocked_client():
        return any(client["cmd"] == "blpop" and "b" in client["flags"] for client in cluster.redis.client_list())

    with cluster.suspend_process("ranking"):
        wait_until(lambda: not has_blocked_client())
        cluster.redis.delete(notification_key)
        job = cluster.upload_models(1)
        wait_until(lambda: cluster.redis.exists(notification_key))
    cluster.wait_for_job(job)


@pytest.mark.skipif(sys.platform != "linux", reason="the test reads the processes' memory maps from /proc")
def test_only_services_that_use_encoder_load_openvino(cluster):
    def has_loaded_openvino(service_name):
        return any("openvino" in mapping.path for mapping in cluster.get_process(service_name).memory_maps())

    assert set(filter(has_loaded_openvino, SERVICE_NAMES)) == {"features", "query", "semantic"}


def test_servers_refuse_unauthenticated_clients_and_bind_to_loopback(cluster):
    ports = cluster.state["ports"]
    with (
        redis.Redis("127.0.0.1", ports["redis"], socket_timeout=TIMEOUT_SECONDS) as anonymous_client,
        pytest.raises(redis.AuthenticationError),
    ):
        anonymous_client.ping()
    assert cluster.http.get(cluster.variables["SKETCHSEEK_BUCKET"]).status_code == 403
    assert cluster.http.get("/api/v1/status", auth=None).status_code == 401
    context = ssl.create_default_context()
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    for name in ("dask-scheduler", "dask-worker"):
        with (
            context.wrap_socket(socket.create_connection(("127.0.0.1", ports[name]), TIMEOUT_SECONDS)) as connection,
            suppress(ssl.SSLError, ConnectionError),
        ):
            assert connection.recv(1) == b""  # Dask sends a handshake to an authenticated client.
    for name, pid in cluster.state["pids"].items():
        connections = psutil.Process(pid).net_connections()
        listen_addresses = {entry.laddr.ip for entry in connections if entry.status == psutil.CONN_LISTEN}
        assert listen_addresses - {"::1"} == {"127.0.0.1"}, name


def test_model_deleted_during_ingestion_stays_deleted(cluster):
    with cluster.suspend_process("features"):
        job = cluster.upload_models(2)
        wait_until(lambda: cluster.has_processed_all_models("render", job))
        cluster.remote.remove(job["files"][0]["id"])
    assert [file["state"] for file in cluster.wait_for_job(job)["files"]] == ["deleted", "indexed"]
    wait_until(lambda: cluster.has_processed_all_models("features", job))
    assert job["files"][0]["id"] not in [result.id for result in wait_until(cluster.try_search)]


def test_deleted_uploads_lose_their_artifacts_without_further_activity(cluster):
    store = cluster.library.catalog.store
    for file in cluster.wait_for_job(cluster.upload_models(2))["files"]:
        content_hash = cluster.library.get_record(file["id"]).content_hash
        assert any(content_hash in key for key in store.list_keys("artefacts/"))
        cluster.remote.remove(file["id"])
        wait_until(lambda deleted=content_hash: not any(deleted in key for key in store.list_keys("artefacts/")))


def test_model_is_skipped_after_max_attempts(cluster):
    data = trimesh.creation.cone(1, 3).export(file_type="stl")
    # The counter that three worker crashes on this model would leave.
    cluster.redis.set(f"sketchseek:attempts:render:{MeshFile('stl', data, {}).content_hash}", 3)
    job = cluster.http.post("/api/v1/models", files={"file": ("cone.stl", data)}).json()
    (file,) = cluster.wait_for_job(job)["files"]
    assert file["state"] == "skipped"
    assert file["reason"].startswith("the file crashed the render worker 3 times, possibly")
    cluster.remote.remove(file["id"])


def test_faults_during_ingestion_lose_and_duplicate_no_model(cluster):
    jobs = [cluster.start_ingestion(8)]
    cluster.kill_processes(*SERVICE_NAMES, "dask-worker")
    for server_name in ("redis", "minio"):
        wait_until(cluster.try_search)
        jobs.append(cluster.start_ingestion(4))
        with cluster.stop_processes(server_name):
            cluster.assert_503(server_name)
    cluster.assert_indexed_once(*jobs)


def test_upload_client_retries_across_restarts(cluster, tmp_path):
    (tmp_path / "chair.stl").write_bytes(generate_unique_chair())
    process_names_by_phase = {"Uploading": "gateway", "Indexing": "minio"}

    def kill_on_progress(phase, *_):
        if phase in process_names_by_phase:
            cluster.kill_processes(process_names_by_phase.pop(phase))

    assert cluster.remote.add(tmp_path / "chair.stl", progress=kill_on_progress).indexed == 1
    assert process_names_by_phase == {}


def test_sigterm_finishes_or_requeues_every_task(cluster):
    existing_counters = set(cluster.redis.keys("sketchseek:attempts:embed:*"))
    job = cluster.start_ingestion(8)
    with cluster.stop_processes("features", signal_number=signal.SIGTERM):
        assert set(cluster.redis.keys("sketchseek:attempts:embed:*")) <= existing_counters
    cluster.assert_indexed_once(job)


@pytest.mark.long
@pytest.mark.parametrize("name", [*SERVICE_NAMES, "redis"])
def test_ingestion_recovers_after_process_is_killed(cluster, name):
    job = cluster.start_ingestion(40)
    cluster.kill_processes(name)
    print(f"{name} killed: recovered after {cluster.assert_indexed_once(job):.0f} s")


@pytest.mark.long
@pytest.mark.parametrize("fault", ["killed", "suspended"])
@pytest.mark.parametrize("name", ["redis", "minio"])
def test_ingestion_recovers_after_30_second_outage(cluster, name, fault):
    job = cluster.start_ingestion(40)
    with cluster.stop_processes(name) if fault == "killed" else cluster.suspend_process(name):
        cluster.assert_503(name)
        time.sleep(30)
    outage_end_time = time.monotonic()
    wait_until(cluster.try_search)
    search_delay_seconds = time.monotonic() - outage_end_time
    assert search_delay_seconds < MAX_503_SECONDS
    recovery_seconds = search_delay_seconds + cluster.assert_indexed_once(job)
    print(f"{name} {fault}: first search after {search_delay_seconds:.0f} s, recovered after {recovery_seconds:.0f} s")


@pytest.mark.long
@pytest.mark.parametrize("name", ["dask-worker", "dask-scheduler"])
def test_compaction_recovers_after_dask_is_killed(cluster, name):
    with cluster.suspend_process("dask-worker"):
        job = cluster.wait_for_job(cluster.upload_models(40))
        wait_until(lambda: cluster.redis.exists("sketchseek:lease:maintenance"))
        time.sleep(2)
        assert plan_indexing(cluster.library.catalog.get_latest_snapshot()).needs_compaction
        cluster.kill_processes(name)
    print(f"{name} killed: recovered after {cluster.assert_indexed_once(job):.0f} s")


@pytest.mark.long
def test_only_model_that_repeatedly_crashes_worker_is_skipped(cluster):
    job = cluster.upload_models(4)
    content_hash = cluster.library.get_record(job["files"][0]["id"]).content_hash

    def get_attempt_count():
        return int(cluster.redis.get(f"sketchseek:attempts:embed:{content_hash}") or 0)

    for crash_count in range(MAX_ATTEMPTS):
        wait_until(lambda crash_count=crash_count: get_attempt_count() > crash_count)
        cluster.kill_processes("features")
    crashing_file, *other_files = cluster.wait_for_job(job)["files"]
    assert (crashing_file["state"], {file["state"] for file in other_files}) == ("skipped", {"indexed"})
    assert "the file crashed the features worker 3 times" in crashing_file["reason"]


@pytest.mark.long
def test_two_ranking_workers_lose_no_updates(cluster, tmp_path):
    command = [sys.executable, "-m", "sketchseek_cli", "worker", "ranking", "--port", "0"]
    environment = {name: value for name, value in os.environ.items() if name != "SKETCHSEEK_DATA"} | cluster.variables
    log_path = tmp_path / "log"
    with log_path.open("w") as log_file, subprocess.Popen(command, env=environment, stderr=log_file) as second_worker:
        try:
            wait_until(lambda: '"ready"' in log_path.read_text())
            cluster.assert_indexed_once(cluster.upload_models(40))
            assert '"publish"' in log_path.read_text()
        finally:
            second_worker.terminate()
