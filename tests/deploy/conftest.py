import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import yaml

from sketchseek_cluster.credentials import generate_secrets


def write_env_file(path: Path, variables: dict[str, str]) -> Path:
    path.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    return path


@pytest.fixture(scope="session")
def repository_root() -> Path:
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def require_executable():
    """Return a function that returns an executable's path, or skips the test if it is not installed."""
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not on PATH: see .ci/tools")


@pytest.fixture(scope="session")
def cluster_secrets() -> dict[str, str]:
    return generate_secrets()


@pytest.fixture(scope="session")
def external_variables() -> dict[str, str]:
    """The contents of the external overlay's env file. No test connects to these hosts."""
    return {
        "SKETCHSEEK_BUCKET": "https://s3.example.com/models",
        "AWS_ACCESS_KEY_ID": "external-id",
        "AWS_SECRET_ACCESS_KEY": "external-key",
        "AWS_REGION": "eu-west-1",
        "SKETCHSEEK_REDIS": "redis://:external-password@redis.example.com:6379",
    }


@pytest.fixture(scope="session")
def run_compose_config(repository_root, require_executable, tmp_path_factory):
    """Return a function that runs `docker-compose config` with `variables`, and none from the user's environment."""

    def run_compose_config(variables: dict[str, str]) -> subprocess.CompletedProcess[str]:
        env_path = write_env_file(tmp_path_factory.mktemp("compose") / ".env", variables)
        options = ["-f", repository_root / "docker-compose.yml", "--env-file", env_path]
        command = [require_executable("docker-compose"), *options, "config", "--format", "json"]
        return subprocess.run(command, env={"HOME": str(env_path.parent)}, capture_output=True, text=True)

    return run_compose_config


@pytest.fixture(scope="session")
def compose_services(run_compose_config, cluster_secrets) -> dict[str, dict]:
    """The resolved services of docker-compose.yml, by name."""
    process = run_compose_config(cluster_secrets)
    assert (process.returncode, process.stderr) == (0, "")
    return json.loads(process.stdout.replace("$$", "$"))["services"]


@pytest.fixture(scope="session")
def build_manifests(repository_root, require_executable, cluster_secrets, external_variables, tmp_path_factory):
    """Return a function that builds a kustomization, in a copy of k8s/ that has the env files."""
    k8s_directory = tmp_path_factory.mktemp("k8s") / "k8s"
    shutil.copytree(repository_root / "k8s", k8s_directory, ignore=shutil.ignore_patterns("*.env"))
    write_env_file(k8s_directory / "base/secrets.env", cluster_secrets)
    write_env_file(k8s_directory / "overlays/external/outside.env", external_variables)

    def build_manifests(kustomization: str) -> list[dict]:
        command = [require_executable("kubectl"), "kustomize", k8s_directory / kustomization]
        process = subprocess.run(command, capture_output=True, text=True)
        assert (process.returncode, process.stderr) == (0, "")
        return list(yaml.safe_load_all(process.stdout))

    return build_manifests


@pytest.fixture(scope="session")
def run_server():
    """Return a context manager that runs `command` with its output in `log_path`, and then kills its process tree."""

    @contextmanager
    def run_server(command: list, log_path: Path, environment=os.environ):
        with (
            log_path.open("wb") as log_file,
            subprocess.Popen(command, env=environment, cwd=log_path.parent, stdout=log_file, stderr=log_file) as server,
        ):
            try:
                yield server
            finally:
                if server.poll() is None:
                    for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                        with suppress(psutil.NoSuchProcess):
                            process.kill()

    return run_server
