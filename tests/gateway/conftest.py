import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest
from artifact_cache import copy_artifacts
from polling import TIMEOUT_SECONDS, get_idle_snapshot, wait_until

from sketchseek import Library
from sketchseek_gateway.access import Tokens
from sketchseek_gateway.app import create_app
from sketchseek_gateway.gateway import Gateway


class RunningGateway(NamedTuple):
    url: str
    model_directory: Path
    data_directory: Path


@pytest.fixture
def gateway(library):
    return Gateway(library, Tokens(), max_upload_bytes=2 << 20)


@pytest.fixture
def client(gateway):
    """A test client of the Flask application, with no indexer or job runner behind it."""
    return create_app(gateway).test_client()


@pytest.fixture(scope="session")
def run_serve_command(indexed_library):
    """Return a context manager that runs `sketchseek serve`, and yields its process and URL once it is ready."""

    @contextmanager
    def run_until_exit(data_directory, *arguments, **environment):
        if not data_directory.exists():
            copy_artifacts(data_directory, indexed_library)
        command = [sys.executable, "-m", "sketchseek_cli", "serve", "--port", 0, "--data", data_directory, *arguments]
        with subprocess.Popen(
            map(str, command), stdout=subprocess.PIPE, text=True, env=os.environ | environment
        ) as process:
            try:
                url = process.stdout.readline().split()[2].rstrip("/")  # "Serving at URL ..."
                with httpx.Client(timeout=TIMEOUT_SECONDS) as http_client:
                    wait_until(lambda: http_client.get(f"{url}/readyz").is_success)
                yield process, url
            finally:
                process.terminate()

    return run_until_exit


@pytest.fixture(scope="module")
def shared_gateway(run_serve_command, sample_models, tmp_path_factory):
    root_directory = tmp_path_factory.mktemp("gateway").resolve()
    data_directory = root_directory / "data"
    model_directory = shutil.copytree(next(iter(sample_models)).parent, root_directory / "models")
    with run_serve_command(data_directory, model_directory, "--max-upload", 4) as (_, url):
        yield RunningGateway(url, model_directory, data_directory)


@pytest.fixture
def running_gateway(shared_gateway, sample_models):
    """A gateway over a copy of the sample models, shared within a module. Its indexer is idle when a test starts."""
    library = Library(shared_gateway.data_directory)

    def is_fully_indexed():
        snapshot = get_idle_snapshot(library)
        return snapshot is not None and len(snapshot.records_by_hash) >= len(sample_models)

    wait_until(is_fully_indexed)
    return shared_gateway
