import os
import time
from contextlib import closing
from functools import partial

import pytest

from sketchseek import InputError, SetupError
from sketchseek.core.settings import Settings
from sketchseek.indexing import process_pool
from sketchseek.indexing.failures import TransientError
from sketchseek.indexing.process_pool import ProcessPool
from sketchseek.indexing.runtime import Runtime


@pytest.fixture
def pool():
    with closing(ProcessPool(2)) as pool:
        yield pool


def test_sequential_tasks_reuse_one_worker(pool):
    assert pool.run(os.getpid) == pool.run(os.getpid) != os.getpid()


def test_crash_fails_only_its_task(pool):
    with pytest.raises(TransientError, match="crashed"):
        pool.run(os._exit, 1)
    assert pool.run(pow, 2, 3) == 8


def test_task_is_retried_after_one_crash(pool, tmp_path):
    def crash_once():
        if not (tmp_path / "crashed").exists():
            (tmp_path / "crashed").touch()
            os._exit(1)
        return "completed"

    assert pool.run(crash_once) == "completed"


def test_timeout_fails_only_its_task(pool, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(process_pool, "TASK_TIMEOUT_SECONDS", 1)
        with pytest.raises(TransientError, match="more than 1 seconds"):
            pool.run(time.sleep, 3600)
    assert pool.run(pow, 2, 3) == 8


def test_worker_startup_failure_is_setup_error():
    with closing(ProcessPool(1, partial(os._exit, 1))) as pool, pytest.raises(SetupError):
        pool.run(os.getpid)


def test_memory_error_is_transient(pool):
    with pytest.raises(TransientError, match="out of memory"):
        pool.run(bytearray, 1 << 60)


@pytest.mark.parametrize(
    ("cause", "expected_type"),
    [(ImportError(), TransientError), (MemoryError(), TransientError), (ValueError(), InputError)],
)
def test_parser_error_is_transient_only_if_its_cause_is_the_environment(pool, cause, expected_type):
    def parse_file():
        raise InputError("the file cannot be parsed") from cause

    with pytest.raises(InputError) as caught:
        pool.run(parse_file)
    assert caught.type is expected_type


def test_closed_runtime_stops_its_workers_and_restarts_on_next_use():
    with closing(Runtime(Settings.load())) as runtime:
        first_pool, first_encoder = runtime.process_pool, runtime.encoder
        first_pid = first_pool.run(os.getpid)
        runtime.close()
        assert first_pool.is_closed
        assert runtime.process_pool.run(os.getpid) != first_pid
        assert runtime.encoder is not first_encoder
