"""The commands `worker` and `cluster`. Each role imports only its own service."""

import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import click
from msgspec.structs import asdict
from platformdirs import user_data_path

from sketchseek import InputError, Library, StoreError
from sketchseek.core.settings import Settings, get_variable_name
from sketchseek_cli.commands import Command, Group, Invocation, pass_invocation
from sketchseek_cli.options import DEFAULT_GATEWAY_PORT, DEFAULT_HOST, add_auth_option, add_max_upload_option
from sketchseek_cli.serve import announce_gateway
from sketchseek_cli.terminal import print_message, print_result

_ROLES = ("gateway", "render", "features", "ranking", "semantic", "query", "dask-scheduler", "dask-worker")
_DEFAULT_PORTS = {"gateway": DEFAULT_GATEWAY_PORT, "dask-scheduler": 8786, "dask-worker": 8788}
_DEFAULT_METRICS_PORT = 9100
_CLUSTER_DIRECTORY_ENTRIES = ("logs", "minio", "cluster.json")


@click.command("worker", cls=Command)
@click.argument("role", type=click.Choice(_ROLES), metavar="ROLE", help=", ".join(_ROLES))
@click.option("--host", default=DEFAULT_HOST, help="the address to listen on")
@click.option(
    "--port", type=int, metavar="P", help="by default 8765 for the gateway, 8786 and 8788 for Dask, else 9100 (metrics)"
)
@add_auth_option
@add_max_upload_option
@pass_invocation
def run_worker(
    invocation: Invocation, role: str, host: str, port: int | None, requires_token: bool, max_upload_megabytes: int
) -> None:
    """Run one of the cluster's services."""
    from sketchseek_cluster.logs import configure_logging

    settings = invocation.load_local_settings()
    if port is None:
        port = _DEFAULT_PORTS.get(role, _DEFAULT_METRICS_PORT)
    configure_logging(role)
    if role in ("dask-scheduler", "dask-worker"):
        from sketchseek_cluster import dask

        if role == "dask-scheduler":
            dask.run_scheduler(host, port)
        else:
            dask.run_worker(host, port, settings.worker_count)
    elif not settings.bucket:
        raise InputError(f"the {role} service requires SKETCHSEEK_BUCKET, such as http://HOST:9000/sketchseek")
    elif role == "gateway":
        _run_gateway(settings, host, port, requires_token, max_upload_megabytes << 20)
    else:
        library = Library.from_settings(settings)
        _import_service(role)(library, host, port)


def _run_gateway(settings: Settings, host: str, port: int, requires_token: bool, max_upload_bytes: int) -> None:
    from sketchseek_gateway.access import Tokens
    from sketchseek_gateway.cluster import create_cluster_gateway
    from sketchseek_gateway.server import create_listener, run_server
    from sketchseek_gateway.sign_in import publish_token

    tokens = Tokens.load(requires_token)
    with create_listener(host, port, tokens) as listener, publish_token(tokens, listener):
        run_server(create_cluster_gateway(settings, tokens, max_upload_bytes), listener)


def _import_service(role: str) -> Callable[[Library, str, int], None]:
    """Return the `run_service` function of a Celery worker's `role`."""
    match role:
        case "render":
            from sketchseek_render.service import run_service
        case "features":
            from sketchseek_features.service import run_service
        case "ranking":
            from sketchseek_ranking.service import run_service
        case "semantic":
            from sketchseek_semantic.service import run_service
        case "query":
            from sketchseek_query.service import run_service
        case _:
            raise ValueError(f"role {role!r} is not a Celery worker")
    return run_service


@click.group("cluster", cls=Group)
def cluster_group() -> None:
    """Run all services on this machine, or generate their secrets."""


@cluster_group.command("up")
@click.option(
    "--port", type=int, default=DEFAULT_GATEWAY_PORT, metavar="P", help="the gateway's port; 0 selects a free one"
)
@add_auth_option
@pass_invocation
def start_cluster(invocation: Invocation, port: int, requires_token: bool) -> None:
    """Run Redis, MinIO, Dask and the services on loopback, until Ctrl-C."""
    import shutil

    from filelock import FileLock, Timeout

    from sketchseek.api.user_state import find_local_token
    from sketchseek.storage.s3 import get_bucket_cache_directory
    from sketchseek_cluster.supervisor import Supervisor
    from sketchseek_gateway.access import Tokens

    is_token_generated = Tokens.load(requires_token).is_generated  # The gateway's process generates its own.
    settings = invocation.load_local_settings()
    if "data" in invocation.setting_overrides:
        directory = settings.data
    else:
        directory = user_data_path("sketchseek", appauthor=False) / "cluster"
    _create_cluster_directory(directory)
    inherited_variables = {
        get_variable_name(name): str(value)
        for name, value in asdict(settings).items()
        if value and name not in ("data", "bucket")
    }
    supervisor = Supervisor(directory, port, inherited_variables, requires_token)
    stop_event = _install_stop_handlers()
    ready_event = threading.Event()

    def print_url_when_ready() -> None:
        ready_event.wait()
        gateway_port = supervisor.ports["gateway"]
        local_token = find_local_token(DEFAULT_HOST, gateway_port) if is_token_generated else None
        announce_gateway(DEFAULT_HOST, gateway_port, local_token.token if local_token else "")

    print_message(f"Starting the services. Their logs are in {directory / 'logs'}")
    threading.Thread(target=print_url_when_ready, daemon=True).start()
    try:
        with FileLock(directory / ".lock", timeout=0):
            supervisor.run(stop_event, ready_event)
    except Timeout as error:
        raise StoreError(f"a cluster is already running in {directory}") from error
    bucket_url = supervisor.variables["SKETCHSEEK_BUCKET"]
    shutil.rmtree(get_bucket_cache_directory(bucket_url, settings.cache), ignore_errors=True)


def _create_cluster_directory(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    for path in directory.iterdir():
        if path.name not in _CLUSTER_DIRECTORY_ENTRIES and not path.name.startswith("."):
            raise StoreError(
                f"{directory} contains other files, such as {path.name}: a cluster needs its own directory"
            )


def _install_stop_handlers() -> threading.Event:
    """Return an event that SIGINT, SIGTERM and SIGHUP set."""
    stop_event = threading.Event()
    stop_signals = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32":
        stop_signals.append(signal.SIGHUP)
    for stop_signal in stop_signals:
        signal.signal(stop_signal, lambda *_: stop_event.set())
    return stop_event


@cluster_group.command("secrets")
@pass_invocation
def print_secrets(invocation: Invocation) -> None:
    """Print new credentials, in the format of a .env file."""
    from sketchseek_cluster.credentials import generate_secrets

    invocation.load_local_settings()  # Rejects --server and invalid settings.
    for name, value in generate_secrets().items():
        print_result(f"{name}={value}")
