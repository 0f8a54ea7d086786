"""Handing a generated token to the clients and the browser of the user who started the gateway."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sketchseek import SetupError
from sketchseek.api.user_state import get_token_path, publish_private_file
from sketchseek.core.files import create_private_directory
from sketchseek_gateway.access import WRITE_TOKEN_VARIABLE, Tokens

_LOOPBACK_ADDRESSES_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_SNAP_BROWSER_PATHS = (Path("/snap/bin/firefox"), Path("/snap/bin/chromium"))


def get_local_address(listener: socket.socket) -> tuple[str, int]:
    """Return the IP address and the port at which a client on this machine reaches `listener`."""
    address, port = listener.getsockname()[:2]
    return _LOOPBACK_ADDRESSES_BY_WILDCARD.get(address, address), port


def format_page_url(address: str, port: int, token: str = "") -> str:
    """Return the URL of the page. `token` is in the fragment, which no request, log or Referer contains."""
    host = f"[{address}]" if ":" in address else address
    return f"http://{host}:{port}/" + (f"#token={token}" if token else "")


def get_redirect_path(address: str, port: int) -> Path:
    """Return the path of an HTML file that redirects to the page's URL with the token.

    A browser is started with this path, because other users can read a URL in its command line.
    """
    token_path = get_token_path(address, port)
    if any(path.exists() for path in _SNAP_BROWSER_PATHS):  # A snap cannot read a hidden directory, or /tmp.
        return Path.home() / f"sketchseek-{token_path.stem}.html"
    return token_path.with_suffix(".html")


@contextmanager
def publish_token(tokens: Tokens, listener: socket.socket) -> Iterator[None]:
    """If `tokens` are generated, keep the token file and the redirect file of `listener` until the context exits."""
    address, port = get_local_address(listener)
    with ExitStack() as stack:
        if tokens.is_generated:
            token_path = get_token_path(address, port)
            page_url = format_page_url(address, port, tokens.write_token)
            redirect_html = f'<!doctype html><meta http-equiv="refresh" content="0; url={page_url}">'
            try:
                create_private_directory(token_path.parent)
                stack.enter_context(publish_private_file(token_path, tokens.write_token))
                stack.enter_context(publish_private_file(get_redirect_path(address, port), redirect_html))
            except OSError as error:
                raise SetupError(
                    f"cannot store the generated token ({error}): set {WRITE_TOKEN_VARIABLE} to a long random secret"
                ) from error
        yield
