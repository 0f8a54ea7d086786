"""The waitress HTTP server."""

import logging
import signal
import socket
from contextlib import closing

from waitress.server import create_server

from sketchseek import InputError
from sketchseek_gateway.access import Tokens, is_loopback
from sketchseek_gateway.app import create_app
from sketchseek_gateway.channel import create_channel_class
from sketchseek_gateway.concurrency import SERVER_THREAD_COUNT
from sketchseek_gateway.gateway import Gateway

MAX_CONNECTIONS = 400


def create_listener(host: str, port: int, tokens: Tokens) -> socket.socket:
    """Return a listening socket. Without tokens, `host` must be a loopback address."""
    if not tokens.is_enabled and not is_loopback(host):
        raise InputError(f"--no-auth requires a loopback address, and --host is {host!r}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port} of {host} ({error}): choose another with --port") from error


def run_server(gateway: Gateway, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM, then give the requests in progress a few seconds to finish."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    app = create_app(gateway)
    server = create_server(
        app,
        sockets=[listener],
        threads=SERVER_THREAD_COUNT,
        connection_limit=MAX_CONNECTIONS,
        max_request_body_size=gateway.max_upload_bytes + 1,  # The limit of waitress is exclusive.
        ident="sketchseek",
    )
    server.channel_class = create_channel_class(app, gateway)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(server):
        server.run()
