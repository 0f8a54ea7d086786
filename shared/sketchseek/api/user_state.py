"""Files that only the current user can read: the tokens of this machine's gateways, and the id of this client."""

import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from sketchseek.core.files import create_private_directory

_LOOPBACK_ADDRESSES = ("127.0.0.1", "::1")
_ADDRESSES_BY_ALIAS = {"localhost": _LOOPBACK_ADDRESSES, "0.0.0.0": ("127.0.0.1",), "::": ("::1",)}


class LocalToken(NamedTuple):
    address: str
    """The only address that may receive `token`. Another user can listen on the same port of any other."""
    token: str


def get_token_path(address: str, port: int) -> Path:
    """Return the path of the token file of the gateway that listens on `address` and `port`."""
    # Machines may share a home directory. macOS is exempt, because its host name changes with the network.
    host_name = "local" if sys.platform == "darwin" else socket.gethostname()
    return _get_state_directory() / "gateways" / f"{host_name}-{address.replace(':', '_')}-{port}.token"


def find_local_token(host: str, port: int) -> LocalToken | None:
    """Return the token that a gateway at `host` and `port` generated, if this user started it on this machine.

    A token is valid only in the process that generated it, so the file of a killed gateway discloses nothing.
    """
    for address in _ADDRESSES_BY_ALIAS.get(host, (host,)):
        with suppress(OSError, ValueError):
            return LocalToken(address, get_token_path(address, port).read_text("ascii"))
    return None


def load_client_id() -> str:
    """Return this user's random id, generating it on the first call. Return "" if it cannot be stored."""
    path = _get_state_directory() / "client-id"
    with suppress(OSError):
        if not path.exists():
            create_private_directory(path.parent)
            _write_private_file(path, secrets.token_hex(16))
        return path.read_text("ascii", errors="replace")
    return ""


@contextmanager
def publish_private_file(path: Path, text: str) -> Iterator[None]:
    """Keep `text` at `path`, readable only by this user, until the context exits."""
    _write_private_file(path, text)
    try:
        yield
    finally:
        with suppress(OSError):
            if path.read_text("ascii") == text:  # The next gateway on the same port may have replaced the file.
                path.unlink()


def _write_private_file(path: Path, text: str) -> None:
    descriptor, temporary_name = tempfile.mkstemp(dir=path.parent)  # Its mode is 0600.
    with open(descriptor, "w", encoding="ascii") as file:
        file.write(text)
    os.replace(temporary_name, path)


def _get_state_directory() -> Path:
    return user_state_path("sketchseek", appauthor=False)
