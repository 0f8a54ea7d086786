"""Compare HTTP search latency with one encoder pass: when idle, during indexing, and under 32 concurrent clients.

    python benchmarks/gateway.py DATA WORK

The library is SHREC'13's 1,258 models. The clients run on the same cores as the server.
"""

import http.client
import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
from galleries import build_parser, copy_library, index_gallery, measure_seconds
from urllib3 import encode_multipart_formdata

from sketchseek import Library, Remote
from sketchseek.api.user_state import find_local_token
from sketchseek.encoders.query_images import render_sketch_image
from sketchseek.search.query import load_sketch

LOAD_CLIENT_COUNT = 32
LOAD_DURATION_SECONDS = 60
MEMORY_SAMPLE_COUNT = 6
STROKE_DURATION_SECONDS = 0.2  # The time that a user takes to draw a short stroke.


class GatewayClient(http.client.HTTPConnection):
    """A minimal keep-alive client, so that timings include little client overhead."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        local_token = find_local_token(self.host, self.port)
        self._headers = {"Authorization": f"Bearer {local_token.token}"} if local_token else {}

    def post_search(self, sketch: bytes, limit: int = 48) -> tuple[int, bytes]:
        """Return the status and the body of the response."""
        body, content_type = encode_multipart_formdata({"sketch": ("sketch", sketch), "top": str(limit)})
        self.request("POST", "/api/v1/search", body, {**self._headers, "Content-Type": content_type})
        response = self.getresponse()
        return response.status, response.read()

    def time_search(self, sketch: bytes) -> float:
        """Return the latency of one search, in milliseconds."""
        start_time = time.perf_counter()
        status, body = self.post_search(sketch)
        assert status == 200, body
        return 1000 * (time.perf_counter() - start_time)

    def is_ready(self) -> bool:
        self.request("GET", "/readyz")
        response = self.getresponse()
        response.read()  # The connection can be reused only after the body has been read.
        return response.status == 200

    def wait_until_ready(self) -> None:
        while not self.is_ready():
            time.sleep(0.2)


@contextmanager
def run_gateway(*arguments: object) -> Iterator[tuple[psutil.Process, str]]:
    """Run `sketchseek ARGUMENTS --port 0`, and yield its process and its HOST:PORT once it is ready."""
    command = [sys.executable, "-m", "sketchseek_cli", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            url = process.stdout.readline().split()[2]  # "Serving at URL ..."
            address = url.removeprefix("http://").rstrip("/")
            with closing(GatewayClient(address)) as client:
                client.wait_until_ready()
            yield psutil.Process(process.pid), address
        finally:
            process.terminate()


def load_stroke_sketches(data_directory: Path) -> list[bytes]:
    """Return the first two Quick, Draw! drawings of each file, as JSON."""
    paths = sorted(data_directory.glob("quickdraw/shrec13/*/*"))
    return [line for path in paths for line in path.read_bytes().splitlines()[:2]]


def time_encoder_pass(library: Library, sketch: bytes) -> float:
    """Return the time that the encoder alone takes on `sketch`, in milliseconds."""
    image = render_sketch_image(load_sketch(sketch))
    return 1000 * measure_seconds(lambda: library.runtime.encoder.embed_image(image))


def print_latency_row(name: str, latencies_ms: list[float], baseline_ms: float) -> None:
    median, p95 = np.percentile(latencies_ms, [50, 95])
    ratios = f"{median / baseline_ms:.2f} | {p95 / baseline_ms:.2f}"
    print(f"| {name} | {len(latencies_ms)} | {median:.0f} | {p95:.0f} | {ratios} |", flush=True)


def measure_idle_latency(
    library: Library, client: GatewayClient, stroke_sketches: list[bytes], png_sketches: list[bytes]
) -> float:
    """Print the table's first rows, and return the median time of an encoder pass, in milliseconds."""
    time_encoder_pass(library, stroke_sketches[0])  # Warm-up.
    client.time_search(png_sketches[0])

    # Interleaving the three measurements exposes them to the same drift in the machine's speed.
    encoder_times, stroke_times, png_times = [], [], []
    for stroke_sketch, png_sketch in zip(stroke_sketches, png_sketches, strict=False):
        encoder_times.append(time_encoder_pass(library, stroke_sketch))
        stroke_times.append(client.time_search(stroke_sketch))
        png_times.append(client.time_search(png_sketch))

    baseline_ms = float(np.median(encoder_times))
    print("| Search | Count | Median, ms | p95, ms | Median / bare | p95 / bare |\n|---|---|---|---|---|---|")
    print_latency_row("A bare pass", encoder_times, baseline_ms)
    print_latency_row("Strokes", stroke_times, baseline_ms)
    print_latency_row("PNG files", png_times, baseline_ms)
    return baseline_ms


def measure_latency_during_upload(
    client: GatewayClient, remote: Remote, model_directory: Path, sketches: list[bytes], baseline_ms: float
) -> None:
    latencies_ms = []
    with ThreadPoolExecutor(1) as executor:
        upload = executor.submit(remote.add, model_directory)
        start_time = time.perf_counter()
        for sketch in cycle(sketches):
            if upload.done():
                break
            latencies_ms.append(client.time_search(sketch))
            time.sleep(STROKE_DURATION_SECONDS)
    name = f"Strokes, while {upload.result().indexed} uploads take {time.perf_counter() - start_time:.0f} s"
    print_latency_row(name, latencies_ms, baseline_ms)


def run_load_test(server: psutil.Process, address: str, sketches: list[bytes]) -> None:
    """Search from many clients at once. Print the counts of correct and of other responses, and the server's RSS."""
    with closing(GatewayClient(address)) as client:
        expected_bodies = [client.post_search(sketch)[1] for sketch in sketches]
    deadline = time.monotonic() + LOAD_DURATION_SECONDS

    def run_client(client_index: int) -> Counter[str]:
        outcome_counts = Counter[str]()
        sketch_indices = cycle(np.roll(range(len(sketches)), client_index))
        with closing(GatewayClient(address)) as client:
            while time.monotonic() < deadline:
                index = next(sketch_indices)
                status, body = client.post_search(sketches[index])
                is_correct = status == 200 and json.loads(body) == json.loads(expected_bodies[index])
                outcome_counts["correct" if is_correct else str(status)] += 1
                if status == 429:
                    time.sleep(0.1)
        return outcome_counts

    memory_samples_mb = []
    with ThreadPoolExecutor(LOAD_CLIENT_COUNT) as executor:
        counts_by_client = executor.map(run_client, range(LOAD_CLIENT_COUNT))
        for _ in range(MEMORY_SAMPLE_COUNT):
            time.sleep(LOAD_DURATION_SECONDS / MEMORY_SAMPLE_COUNT)
            memory_samples_mb.append(server.memory_info().rss >> 20)
    total_counts = dict(sum(counts_by_client, Counter[str]()))
    print(
        f"\n{LOAD_CLIENT_COUNT} clients for {LOAD_DURATION_SECONDS} s: {total_counts}. "
        f"MB every ten seconds: {memory_samples_mb}"
    )


def main() -> None:
    arguments = build_parser(__doc__).parse_args()
    data_directory = arguments.data
    library_directory = arguments.work / "served"
    library = copy_library(index_gallery(data_directory, arguments.work), library_directory)
    stroke_sketches = load_stroke_sketches(data_directory)
    png_sketches = [path.read_bytes() for path in sorted(data_directory.glob("shrec13/sketches/*/*"))[::12]]

    with (
        run_gateway("serve", "--data", library_directory) as (server, address),
        closing(GatewayClient(address)) as client,
    ):
        baseline_ms = measure_idle_latency(library, client, stroke_sketches, png_sketches)
        with closing(Remote(address)) as remote:
            measure_latency_during_upload(client, remote, data_directory / "cc0/by-class", stroke_sketches, baseline_ms)
            while remote.status().rough:  # Results keep changing until every coarse embedding has been refined.
                time.sleep(0.5)
        time.sleep(3)
        run_load_test(server, address, stroke_sketches[:40])


if __name__ == "__main__":
    main()
