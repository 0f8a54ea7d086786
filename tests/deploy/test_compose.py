import json
import os
import re
import subprocess
import sysconfig
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import redis
from polling import TIMEOUT_SECONDS, wait_until

from sketchseek import Remote
from sketchseek.core.settings import Settings
from sketchseek.encoders.checkpoint import WEIGHTS_FILE_NAME, Checkpoint
from sketchseek_cluster import dask
from sketchseek_cluster.supervisor import find_free_ports


def test_no_secret_has_default_value(run_compose_config, cluster_secrets):
    for missing_name in cluster_secrets:
        process = run_compose_config({name: value for name, value in cluster_secrets.items() if name != missing_name})
        assert process.returncode
        assert missing_name in process.stderr


def test_no_secret_appears_in_command_arguments(compose_services, cluster_secrets):
    arguments = json.dumps([(service["command"], service["healthcheck"]) for service in compose_services.values()])
    assert [name for name, secret in cluster_secrets.items() if secret in arguments] == []


def test_only_gateway_port_is_published_on_loopback(compose_services):
    published_ports = [
        (name, port["host_ip"], port["published"])
        for name, service in compose_services.items()
        for port in service.get("ports", [])
    ]
    assert published_ports == [("gateway", "127.0.0.1", "8765")]


def test_gateway_address_and_images_are_configurable(run_compose_config, cluster_secrets):
    address = {"GATEWAY_ADDRESS": "192.0.2.1", "GATEWAY_PORT": "80"}
    images = {"SKETCHSEEK_IMAGE": "a", "REDIS_IMAGE": "b", "STORE_IMAGE": "c"}
    services = json.loads(run_compose_config(cluster_secrets | address | images).stdout)["services"]
    assert {service["image"] for service in services.values()} == set(images.values())
    assert [(port["host_ip"], port["published"]) for port in services["gateway"]["ports"]] == [("192.0.2.1", "80")]


class LocalDeployment:
    """The Compose services, with container addresses and paths rewritten to loopback ports and local directories."""

    def __init__(self, services: dict[str, dict], dockerfile: str, ports: list[int], directory: Path) -> None:
        self.ports = dict(zip(services, map(str, ports), strict=True))
        self._services = services
        self._image_variables = dict(re.findall(r"(\w+)=(/\S+)", dockerfile.rpartition("\nENV ")[2]))
        self._container_ports = {
            name: re.search(r"(?:--port |--address \S+:)(\d+)", " ".join(service["command"]))[1]
            for name, service in services.items()
        }
        self._local_paths = {
            "/data": str(directory / "data"),
            "/cache": os.environ["SKETCHSEEK_CACHE"],
            "/opt/encoder": str(Checkpoint(Settings.load().encoder).get_file_path(WEIGHTS_FILE_NAME).parent),
        }
        search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        self._host_variables = {"PATH": search_path, "HOME": str(directory), "TMPDIR": str(directory)}

    def get_command(self, name: str) -> list[str]:
        entrypoint = ["minio"] if name == "store" else []
        return [self._rewrite_value(name, argument) for argument in entrypoint + self._services[name]["command"]]

    def get_environment(self, name: str) -> dict[str, str]:
        service = self._services[name]
        variables = (self._image_variables if service["image"] == "sketchseek" else {}) | service["environment"]
        return self._host_variables | {key: self._rewrite_value(name, value) for key, value in variables.items()}

    def is_healthy(self, name: str) -> bool:
        healthcheck = self._services[name]["healthcheck"]["test"]
        check_type, *command = (self._rewrite_value(name, argument) for argument in healthcheck)
        assert check_type == "CMD"
        process = subprocess.run(command, env=self.get_environment(name), capture_output=True, timeout=TIMEOUT_SECONDS)
        return process.returncode == 0

    def _rewrite_value(self, name: str, value: str) -> str:
        """Rewrite an argument or variable of the service `name`. An address must use its service's container port."""
        for container_path, local_path in self._local_paths.items():
            if value == container_path or value.startswith(f"{container_path}/"):
                return local_path + value.removeprefix(container_path)
        if value == self._container_ports[name]:
            return self.ports[name]
        value = value.replace(f"--port {self._container_ports[name]}", f"--port {self.ports[name]}")

        def rewrite_address(match: re.Match[str]) -> str:
            host, port = match.groups()
            target_name = name if host in ("0.0.0.0", "127.0.0.1") else host
            assert port == self._container_ports[target_name], f"{target_name} does not listen at {match[0]}"
            return f"127.0.0.1:{self.ports[target_name]}"

        return re.sub(r"([\w.-]+):(\d+)(?=/|$)", rewrite_address, value).replace("0.0.0.0", "127.0.0.1")


@pytest.mark.slow
@pytest.mark.usefixtures("wordnet_lexicon")
def test_services_work_with_compose_commands_and_environment(
    repository_root,
    compose_services,
    cluster_secrets,
    require_executable,
    run_server,
    sample_models,
    sample_sketches,
    tmp_path,
    monkeypatch,
):
    for name in ("redis-server", "redis-cli", "minio", "curl"):
        require_executable(name)
    dockerfile = (repository_root / "Dockerfile").read_text()
    deployment = LocalDeployment(compose_services, dockerfile, find_free_ports(len(compose_services)), tmp_path)
    assert not any(map(deployment.is_healthy, compose_services))
    dependencies = {name: service.get("depends_on", ()) for name, service in compose_services.items()}
    processes = {}

    def is_ready(name: str) -> bool:
        for process_name, process in processes.items():
            assert process.poll() is None, (tmp_path / f"{process_name}.log").read_text()
        is_healthy = deployment.is_healthy(name)
        if not is_healthy:
            time.sleep(0.3)  # Each health check is a process, which takes CPU time from the starting services.
        return is_healthy

    with ExitStack() as stack:
        for name in sorted(compose_services, key=lambda name: len(dependencies[name])):
            wait_until(lambda name=name: all(map(is_ready, dependencies[name])))
            server = run_server(
                deployment.get_command(name), tmp_path / f"{name}.log", deployment.get_environment(name)
            )
            processes[name] = stack.enter_context(server)
        for name in compose_services:
            wait_until(lambda name=name: is_ready(name))

        with (
            redis.Redis("127.0.0.1", int(deployment.ports["redis"])) as anonymous_client,
            pytest.raises(redis.AuthenticationError),
        ):
            anonymous_client.ping()
        url = f"http://127.0.0.1:{deployment.ports['gateway']}"
        writer = stack.enter_context(closing(Remote(url, cluster_secrets["SKETCHSEEK_WRITE_TOKEN"])))
        reader = stack.enter_context(closing(Remote(url, cluster_secrets["SKETCHSEEK_READ_TOKEN"])))
        expected_paths = {
            class_name: next(path for path in sample_models if sample_models[path] == class_name)
            for class_name in ("chair", "airplane")
        }
        assert writer.add(*expected_paths.values()).indexed == 2
        for class_name, path in expected_paths.items():
            assert Path(reader.search(sample_sketches[class_name])[0].path).name == path.name
        assert reader.tree()

        for variable_name, value in deployment.get_environment("ranking").items():
            if variable_name.startswith("SKETCHSEEK_DASK"):
                monkeypatch.setenv(variable_name, value)
        with dask.connect_client() as client:
            assert client.submit(os.getpid).result(TIMEOUT_SECONDS) == processes["dask-worker"].pid

        # The Dask scheduler stops last, as in Compose, because stopping it also closes its workers.
        sketchseek_names = {name for name, service in compose_services.items() if service["image"] == "sketchseek"}
        for names in (sketchseek_names - {"dask-scheduler"}, {"dask-scheduler"}):
            for name in names:
                processes[name].terminate()
            assert {name: processes[name].wait(TIMEOUT_SECONDS) for name in names} == dict.fromkeys(names, 0)
