"""Runs all services as local processes on the loopback interface, and restarts those that exit."""

import json
import logging
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import httpx
import psutil

from sketchseek.core.errors import SetupError
from sketchseek_cluster.broker import QUEUE_NAMES
from sketchseek_cluster.credentials import generate_secrets

_HOST = "127.0.0.1"
# Below the ephemeral port range, so that the OS assigns none of them to another socket before a server binds it.
_PORT_RANGE = range(20_000, 30_000)
_SHUTDOWN_TIMEOUT_SECONDS = 30
_POLL_INTERVAL_SECONDS = 0.5
_WORKER_ROLES = ("dask-scheduler", "dask-worker", *QUEUE_NAMES, "gateway")
# These stop first, because they need Redis, MinIO and the Dask scheduler to return their unfinished work.
_CLIENT_ROLES = (*QUEUE_NAMES, "gateway", "dask-worker")

_logger = logging.getLogger(__name__)


class Supervisor:
    """Keeps MinIO's data and each process's log in `directory`.

    While the cluster runs, `cluster.json` there lists the process IDs, the ports and the environment variables.
    A `gateway_port` of 0 selects a free port. `variables` are added to the environment of every process.
    """

    def __init__(
        self, directory: Path, gateway_port: int, variables: Mapping[str, str], requires_token: bool = True
    ) -> None:
        self.directory = directory
        self._state_path = directory / "cluster.json"
        self._minio_directory = directory / "minio"
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

        service_names = ("redis", "minio", *_WORKER_ROLES)
        self.ports = dict(zip(service_names, find_free_ports(len(service_names)), strict=True))
        if gateway_port:
            self.ports["gateway"] = gateway_port
        self.url = f"http://{_HOST}:{self.ports['gateway']}/"

        # As with `serve`, the gateway generates a token unless the environment has one.
        secrets = {name: value for name, value in generate_secrets().items() if not name.endswith("TOKEN")}
        self.variables = {
            **variables,
            **secrets,
            "SKETCHSEEK_REDIS": f"redis://:{secrets['REDIS_PASSWORD']}@{_HOST}:{self.ports['redis']}",
            "SKETCHSEEK_BUCKET": f"http://{_HOST}:{self.ports['minio']}/sketchseek",
            "SKETCHSEEK_DASK": f"tls://{_HOST}:{self.ports['dask-scheduler']}",
        }

        minio_options = ["--quiet", "--address", f"{_HOST}:{self.ports['minio']}"]
        self.commands = {
            "redis": [_find_executable("redis-server"), "-"],
            "minio": [_find_executable("minio"), "server", *minio_options, str(self._minio_directory)],
        }
        for role in _WORKER_ROLES:
            port = str(self.ports[role])
            self.commands[role] = [sys.executable, "-P", "-m", "sketchseek_cli", "worker", role, "--port", port]
        if not requires_token:
            self.commands["gateway"].append("--no-auth")

    def run(self, stop_event: threading.Event, ready_event: threading.Event) -> None:
        """Keep all processes running until `stop_event` is set. Set `ready_event` once the gateway is ready."""
        (self.directory / "logs").mkdir(parents=True, exist_ok=True, mode=0o700)
        self._check_no_orphaned_cluster()
        try:
            while not stop_event.is_set():
                for name in self.commands:
                    self._ensure_running(name, is_starting=not ready_event.is_set())
                if not ready_event.is_set() and self._is_ready():
                    ready_event.set()
                stop_event.wait(_POLL_INTERVAL_SECONDS)
        finally:
            self._stop_processes([name for name in self._processes if name in _CLIENT_ROLES])
            self._stop_processes(list(self._processes))
            self._state_path.unlink(missing_ok=True)

    def _check_no_orphaned_cluster(self) -> None:
        """The children of a killed supervisor keep running, and two MinIO servers must not share a directory."""
        with suppress(FileNotFoundError, psutil.Error):
            pids = json.loads(self._state_path.read_text())["pids"]
            if str(self._minio_directory) in psutil.Process(pids.get("minio", 1)).cmdline():
                pid_list = " ".join(map(str, pids.values()))
                raise SetupError(f"an earlier cluster is still running in {self.directory}: kill {pid_list}")

    def _ensure_running(self, name: str, is_starting: bool) -> None:
        """Start or restart a process. An exit while the cluster `is_starting` raises `SetupError` instead."""
        process = self._processes.get(name)
        if process:
            if process.poll() is None:
                return
            if is_starting:
                log_tail = self._get_log_path(name).read_text(errors="replace")[-600:]
                raise SetupError(f"{name} exited during startup: {log_tail}")
            _logger.warning("%s exited with status %s. Restarting it.", name, process.returncode)
        self._start_process(name)
        self._write_state()

    def _start_process(self, name: str) -> None:
        with self._get_log_path(name).open("ab") as log_file:
            # In its own session, the process does not receive Ctrl-C, so `run` controls the shutdown order.
            process = subprocess.Popen(
                self.commands[name],
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=log_file,
                env=self._build_environment(),
                start_new_session=True,
            )
        self._processes[name] = process
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            # Redis reads its configuration from stdin, because other users could see a password in the arguments.
            if name == "redis":
                config_lines = (
                    f"bind {_HOST}",
                    f"port {self.ports[name]}",
                    f"requirepass {self.variables['REDIS_PASSWORD']}",
                    'save ""',
                )
                process.stdin.write("\n".join(config_lines).encode())

    def _build_environment(self) -> dict[str, str]:
        inherited = {
            name: value for name, value in os.environ.items() if name not in ("SKETCHSEEK_DATA", "SKETCHSEEK_SERVER")
        }
        return {
            **inherited,
            **self.variables,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_ROOT_USER": self.variables["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.variables["AWS_SECRET_ACCESS_KEY"],
        }

    def _write_state(self) -> None:
        state = {
            "pids": {name: process.pid for name, process in self._processes.items()},
            "ports": self.ports,
            "variables": self.variables,
        }
        temporary_path = self.directory / ".cluster.json"
        temporary_path.touch(0o600)
        temporary_path.write_text(json.dumps(state))
        temporary_path.replace(self._state_path)

    def _is_ready(self) -> bool:
        with suppress(OSError, httpx.HTTPError):
            for port in self.ports.values():
                socket.create_connection((_HOST, port), 1).close()
            return httpx.get(f"{self.url}readyz", trust_env=False).is_success
        return False

    def _stop_processes(self, names: list[str]) -> None:
        """Send SIGTERM to the processes, and SIGKILL to those that outlive the shutdown timeout."""
        processes = [self._processes[name] for name in names]
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            process.kill()
            process.wait()

    def _get_log_path(self, name: str) -> Path:
        return self.directory / "logs" / f"{name}.log"


def _find_executable(name: str) -> str:
    path = shutil.which(name)
    if not path:
        raise SetupError(f"{name} is not on PATH: install the conda-forge packages redis-server and minio-server")
    return path


def find_free_ports(count: int) -> list[int]:
    """Return `count` distinct random loopback ports that nothing listens on."""
    shuffled_ports = random.SystemRandom().sample(_PORT_RANGE, len(_PORT_RANGE))
    return list(islice(filter(_is_port_free, shuffled_ports), count))


def _is_port_free(port: int) -> bool:
    with suppress(OSError), socket.create_server((_HOST, port)):
        return True
    return False
