"""Extensions of waitress's HTTP connection: early rejection of request bodies, and errors as problem details."""

import socket
import time
from contextlib import suppress
from typing import Any

from flask import Flask
from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import ErrorTask, WSGITask

from sketchseek_gateway.app import format_size_limits, is_body_accepted
from sketchseek_gateway.gateway import Gateway
from sketchseek_gateway.problems import PROBLEM_MEDIA_TYPE, encode_problem

# How long a rejected client may keep sending. Many clients read the response only after they have sent the body.
LINGER_TIMEOUT_SECONDS = 30
_DISCARD_BUFFER_BYTES = 1 << 18


def create_channel_class(app: Flask, gateway: Gateway) -> type:
    """Return the class of the connections of a server that runs `app`."""

    class GatewayChannel(_Channel):
        size_limits_detail = format_size_limits(gateway)

        def is_body_accepted(self, environ: dict[str, Any]) -> bool:
            return is_body_accepted(gateway, app, environ)

    return GatewayChannel


class _RequestParser(HTTPRequestParser):  # type: ignore[misc]
    """Ends a request at its headers if the application will not read its body, which waitress would spool to disk.

    The application then responds to the request without the body, and the connection is closed.
    """

    def __init__(self, channel: _Channel) -> None:
        super().__init__(channel.adj)
        self._channel = channel

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if self.body_rcv is None:
            return
        if not self._channel.is_body_accepted(WSGITask(self._channel, self).get_environment()):
            self.close()
            self.body_rcv: object = None
            self.content_length = 0
            self.headers.pop("CONTENT_LENGTH", None)
            self.connection_close = True
            self._channel.has_unread_input = True


class _ProblemErrorTask(ErrorTask):  # type: ignore[misc]
    """Responds to a malformed or oversized request, which does not reach the application, with problem details."""

    def execute(self) -> None:
        error = self.request.error
        detail = self.channel.size_limits_detail if error.code == 413 else error.body
        status_line = f"{error.code} {error.reason}"
        headers = [("Content-Type", PROBLEM_MEDIA_TYPE)]
        error.to_response = lambda _: (status_line, headers, encode_problem(error.code, detail))
        self.channel.has_unread_input = True
        super().execute()


class _Channel(HTTPChannel):  # type: ignore[misc]
    size_limits_detail: str
    error_task_class = _ProblemErrorTask
    has_unread_input = False

    def parser_class(self, _: object) -> _RequestParser:
        return _RequestParser(self)

    def handle_close(self) -> None:
        if self.has_unread_input and self.socket is not None:
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_WR)
                _LingeringConnection(self.socket.dup(), self._map)
        super().handle_close()


class _LingeringConnection(wasyncore.dispatcher):  # type: ignore[misc]
    """Discards input until the client disconnects (RFC 9112, section 9.6).

    Closing a socket that has unread input resets the connection, and the client then loses the response.
    """

    def __init__(self, connection: socket.socket, socket_map: dict[int, Any]) -> None:
        self._deadline = time.monotonic() + LINGER_TIMEOUT_SECONDS
        super().__init__(connection, socket_map)

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        """The event loop calls `handle_write` once this is true, even if the client sends nothing."""
        return time.monotonic() > self._deadline

    def handle_read(self) -> None:
        try:
            self.recv(_DISCARD_BUFFER_BYTES)  # Calls `handle_close` at the end of the input.
        except OSError:
            self.close()

    def handle_write(self) -> None:
        self.close()

    def handle_close(self) -> None:
        self.close()
