"""Stage failures, leases and reconnection, against a real Redis server."""

import shutil
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import psutil
import pytest
from polling import wait_until

from sketchseek import InputError
from sketchseek.core.errors import UnavailableError
from sketchseek_cluster.broker import Broker
from sketchseek_cluster.stages import MAX_ATTEMPTS, StageRunner
from sketchseek_cluster.supervisor import find_free_ports
from sketchseek_cluster.worker import Worker

pytestmark = pytest.mark.slow

# Runs one task at a time. A task prints its argument, and finishes when it reads a line from stdin.
ECHO_WORKER_SCRIPT = """
from sketchseek import Library
from sketchseek_cluster.logs import configure_logging
from sketchseek_cluster.worker import Worker

configure_logging("render")
worker = Worker("render", Library(cores=1))
worker.register_task("echo", lambda word: (print(word, flush=True), input()))
worker.serve_tasks("127.0.0.1", 0, prefetch_multiplier=1)
"""


@pytest.fixture
def start_redis(monkeypatch):
    """Return a function that starts an empty Redis server, on the same port at each call."""
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not on PATH: `.ci/tools` installs it")
    (port,) = find_free_ports(1)
    monkeypatch.setenv("SKETCHSEEK_REDIS", f"redis://127.0.0.1:{port}")
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]

    def is_ready():
        broker = Broker()
        with suppress(UnavailableError), closing(broker.redis):
            return broker.count_queued_messages("render") == 0

    def start_server():
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        stack.callback(server.kill)
        wait_until(is_ready)
        return server

    with ExitStack() as stack:
        yield start_server


@pytest.fixture
def render_worker(library, start_redis):
    start_redis()
    worker = Worker("render", library)
    with closing(worker.broker.redis):
        yield worker


@pytest.mark.parametrize(
    ("error", "attempt_count", "expected_reasons"),
    [
        (InputError("the file is empty"), 1, ["the file is empty"]),
        (
            ZeroDivisionError("oops"),
            MAX_ATTEMPTS,
            ["the render worker failed 3 times on the file (ZeroDivisionError: oops)"],
        ),
        (
            KeyboardInterrupt(),
            MAX_ATTEMPTS + 1,
            ["the file crashed the render worker 3 times, possibly by exhausting its memory"],
        ),
        (UnavailableError("down"), 9, []),
        (OSError(28, "No space left on device"), 9, []),
    ],
)
def test_model_is_marked_failed_only_for_its_own_errors(render_worker, error, attempt_count, expected_reasons):
    reasons = []

    def raise_error(content_hash, job_id):
        raise error

    def record_failure(content_hash, reason):
        reasons.append(str(reason))

    for _ in range(attempt_count):
        assert reasons == []
        with suppress(type(error)):
            StageRunner(render_worker).run_stage("render", raise_error, record_failure, "content_hash", "job_id")
    assert reasons == expected_reasons


def test_lease_is_lost_when_another_owner_takes_it(render_worker):
    first_broker = render_worker.broker
    second_broker = Broker()
    with (
        closing(second_broker.redis),
        first_broker.acquire_lease("test") as is_first_acquired,
        second_broker.acquire_lease("test") as is_second_acquired,
    ):
        assert (is_first_acquired, is_second_acquired) == (True, False)
        second_broker.redis.set("sketchseek:lease:test", "another token")
        wait_until(lambda: not first_broker.has_lease("test"))
    assert first_broker.is_leased("test")


def test_leases_are_reacquired_after_redis_is_emptied(render_worker):
    broker = render_worker.broker
    with broker.acquire_lease("exclusive"), broker.acquire_lease("shared", is_shared=True):
        broker.redis.flushall()
        broker.redis.script_flush()
        wait_until(lambda: broker.is_leased("exclusive") and broker.is_leased("shared"))
        assert broker.has_lease("exclusive")
    assert not broker.is_leased("exclusive")
    assert broker.is_leased("shared")  # It may have other owners, so it is left to expire.


def test_dispatch_tracker_sets_watermark_to_latest_published_dispatch(render_worker):
    tracker = render_worker.dispatch_tracker
    for content_hash in ("earlier", "published", "later"):
        tracker.mark_dispatched(content_hash)
    assert tracker.list_dispatched(tracker.get_watermark()) == []
    tracker.mark_published(["published", "never dispatched"])
    assert tracker.list_dispatched(tracker.get_watermark()) == ["earlier"]
    assert tracker.find_undispatched(["earlier", "published", "later", "new"]) == ["published", "new"]


class EchoWorker:
    """Controls a process that runs `ECHO_WORKER_SCRIPT`."""

    def __init__(self, process, log_path, broker, redis_server):
        self._process = process
        self._log_path = log_path
        self.broker = broker
        self.redis_server = redis_server

    def wait_for_output(self, text):
        wait_until(lambda: text in self._log_path.read_text(), timeout_seconds=60)

    def start_task(self, word):
        self.broker.send_task("render", "echo", word=word)
        self.wait_for_output(f"{word}\n")

    def finish_task(self):
        self._process.stdin.write(b"\n")


@pytest.fixture
def echo_worker(start_redis, tmp_path):
    redis_server = start_redis()
    broker = Broker()
    log_path = tmp_path / "log"
    command = [sys.executable, "-c", ECHO_WORKER_SCRIPT]
    with (
        closing(broker.redis),
        broker.celery,
        log_path.open("w") as log_file,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log_file, stderr=log_file, bufsize=0) as process,
    ):
        yield EchoWorker(process, log_path, broker, redis_server)
        process.kill()


def test_worker_reconnects_after_ack_fails_at_prefetch_limit(echo_worker, start_redis):
    echo_worker.start_task("before")
    echo_worker.redis_server.kill()
    echo_worker.redis_server.wait()
    echo_worker.finish_task()
    echo_worker.wait_for_output("Couldn't ack")
    start_redis()
    echo_worker.start_task("after")


def test_worker_reconnects_when_redis_hangs_without_closing_connections(echo_worker, start_redis):
    redis = echo_worker.broker.redis
    echo_worker.start_task("before")
    echo_worker.finish_task()
    wait_until(lambda: redis.info("clients")["blocked_clients"])
    redis.config_set("port", *find_free_ports(1))
    psutil.Process(echo_worker.redis_server.pid).suspend()
    redis.close()
    start_redis()
    echo_worker.start_task("after")
