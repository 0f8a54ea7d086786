"""Compare the cluster with one machine, on the same cores: rankings, ingestion, queries, and a second features worker.

    python benchmarks/cluster.py DATA WORK

Requires redis-server and minio on PATH.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import redis
from galleries import build_parser, measure_seconds, prepare_quarter_gallery
from gateway import GatewayClient, load_stroke_sketches, run_gateway

from sketchseek import Library, Remote
from sketchseek.api.http_client import LocalTokenAuth
from sketchseek.storage.layout import ARTIFACTS_PREFIX
from sketchseek_cluster import task_names
from sketchseek_cluster.supervisor import Supervisor


@contextmanager
def run_cluster(directory: Path, excluded_service: str | None = None) -> Iterator[Supervisor]:
    shutil.rmtree(directory, ignore_errors=True)
    supervisor = Supervisor(directory, 0, {})
    if excluded_service:
        del supervisor.commands[excluded_service]
        del supervisor.ports[excluded_service]
    stop_event = threading.Event()
    ready_event = threading.Event()
    thread = threading.Thread(target=supervisor.run, args=(stop_event, ready_event))
    thread.start()
    try:
        assert ready_event.wait(120)
        yield supervisor
    finally:
        stop_event.set()
        thread.join()


def create_empty_library(directory: Path) -> Library:
    shutil.rmtree(directory, ignore_errors=True)
    return Library(directory)


def parse_completed_tasks(log_text: str, task_name: str) -> list[dict[str, Any]]:
    entries = (json.loads(line) for line in log_text.splitlines() if line.startswith("{"))
    return [entry for entry in entries if entry.get("task") == task_name and entry["message"] == "done"]


def measure_store_sizes(store_directory: Path) -> Counter[str]:
    """Return the bytes per artifact type, and per other top-level directory."""
    sizes = Counter[str]()
    for path in filter(Path.is_file, store_directory.rglob("*")):
        key = path.relative_to(store_directory).as_posix()
        category = key.removeprefix(ARTIFACTS_PREFIX).split("/")[0].split("-")[0]
        sizes[category] += path.stat().st_size
    return sizes


def compare_ingestion(model_directory: Path, data_directory: Path, work_directory: Path) -> None:
    local_directory = work_directory / "local"
    library = create_empty_library(local_directory)
    model_count = len(list(model_directory.iterdir()))
    local_seconds = measure_seconds(lambda: library.add(model_directory))
    with run_cluster(work_directory / "cluster") as cluster, closing(Remote(cluster.url)) as remote:
        cluster_seconds = measure_seconds(lambda: remote.add(model_directory))
        print(
            f"{model_count} models: {local_seconds:.1f} s on one machine, {cluster_seconds:.1f} s in the cluster "
            f"({local_seconds / cluster_seconds:.0%})"
        )
        time.sleep(3)
        with run_gateway("serve", "--data", local_directory) as (_, local_address):
            clients = [GatewayClient(local_address), GatewayClient(cluster.url.removeprefix("http://").rstrip("/"))]
            sketches = load_stroke_sketches(data_directory)
            latencies_ms = [[client.time_search(sketch) for client in clients] for sketch in sketches]
        local_ms, cluster_ms = np.median(latencies_ms, axis=0)
        print(
            f"Per query: {local_ms:.0f} ms on one machine, {cluster_ms:.0f} ms in the cluster "
            f"({cluster_ms - local_ms:+.0f})",
            flush=True,
        )
    sizes = measure_store_sizes(local_directory)
    print("kB per model:", {category: round(size / model_count / 1000, 1) for category, size in sizes.items()})


def measure_scaling(model_directory: Path, work_directory: Path) -> None:
    """Render every model before starting the features workers. Each rate excludes the first ten embeddings."""
    rates = []
    with (
        run_cluster(work_directory / "cluster", excluded_service="features") as cluster,
        redis.Redis.from_url(cluster.variables["SKETCHSEEK_REDIS"]) as redis_client,
    ):
        files = [("file", (path.name, path.read_bytes())) for path in sorted(model_directory.iterdir())]
        url = f"{cluster.url}api/v1/models"
        httpx.post(url, files=files, auth=LocalTokenAuth(), timeout=None, trust_env=False).raise_for_status()
        while redis_client.llen("features") < len(files) - 10 or redis_client.llen("render"):
            time.sleep(1)
        render_tasks = parse_completed_tasks((cluster.directory / "logs/render.log").read_text(), task_names.RENDER)
        print(f"Mean render time: {np.mean([task['seconds'] for task in render_tasks]):.3f} s per model", flush=True)

        command = [sys.executable, "-m", "sketchseek_cli", "worker", "features", "--cores", "1", "--port", "0"]
        environment = os.environ | cluster.variables
        for worker_count in (1, 2):
            target_queue_length = redis_client.llen("features") - len(files) // 3 * worker_count + 20
            workers = [
                subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
                for _ in range(worker_count)
            ]
            while redis_client.llen("features") > max(target_queue_length, 0):
                time.sleep(0.5)
            for worker in workers:
                worker.terminate()
            log_texts = [worker.communicate()[1] for worker in workers]
            tasks = [task for log_text in log_texts for task in parse_completed_tasks(log_text, task_names.EMBED)]
            end_times = sorted(datetime.fromisoformat(task["time"]).timestamp() for task in tasks)[10:-2]
            rates.append((len(end_times) - 1) / (end_times[-1] - end_times[0]))
            print(f"{worker_count} features workers: {rates[-1]:.2f} models/s, speedup {rates[-1] / rates[0]:.2f}")


def compare_rankings(data_directory: Path, work_directory: Path) -> None:
    model_directory = (data_directory / "cc0/by-class").resolve()
    library = create_empty_library(work_directory / "local")
    library.add(model_directory, classic=True)
    with run_cluster(work_directory / "cluster") as cluster, closing(Remote(cluster.url)) as remote:
        remote.set_classic_enabled(True)
        remote.add(model_directory)
        while remote.status().classic < library.status().classic:
            time.sleep(1)
        queries: dict[str, list[Any]] = {
            "sketch": load_stroke_sketches(data_directory)[::6],
            "like": sorted(model_directory.glob("*/*"))[::6],
        }
        print("\n| Method | Query | Queries | Identical rankings | Maximum score difference |\n|---|---|---|---|---|")
        for method, query_type in [
            *((method, "sketch") for method in ("hybrid", "semantic", "galif", "cdmr")),
            *((method, "like") for method in ("hybrid", "dsift", "cdmr")),
        ]:
            identical_count = 0
            score_differences = []
            for query in queries[query_type]:
                options: dict[str, Any] = {query_type: query, "method": method, "top": None}
                pairs = list(zip(library.search(**options), remote.search(**options), strict=True))
                if all(Path(first.path).parts[-2:] == Path(second.path).parts[-2:] for first, second in pairs):
                    identical_count += 1
                score_differences += [abs(first.score - second.score) for first, second in pairs]
            query_count = len(queries[query_type])
            print(
                f"| {method} | {query_type} | {query_count} | {identical_count} | {max(score_differences):.4f} |",
                flush=True,
            )


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--only", choices=["ingestion", "scaling", "rankings"])
    arguments = parser.parse_args()
    model_directory = prepare_quarter_gallery(arguments.data, arguments.work)
    if arguments.only in (None, "ingestion"):
        compare_ingestion(model_directory, arguments.data, arguments.work)
    if arguments.only in (None, "scaling"):
        measure_scaling(model_directory, arguments.work)
    if arguments.only in (None, "rankings"):
        compare_rankings(arguments.data, arguments.work)


if __name__ == "__main__":
    main()
