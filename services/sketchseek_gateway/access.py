"""Access control: bearer tokens, and defenses against DNS rebinding and cross-site requests."""

import hmac
import ipaddress
import os
import secrets
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from flask import request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from sketchseek import InputError

READ_TOKEN_VARIABLE = "SKETCHSEEK_READ_TOKEN"
WRITE_TOKEN_VARIABLE = "SKETCHSEEK_WRITE_TOKEN"
MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True, repr=False)
class Tokens:
    """The gateway's bearer tokens. An empty string means that the token is not set.

    With neither set, every request is authorized, so the gateway listens only on loopback.
    """

    read_token: str = ""
    write_token: str = ""
    is_generated: bool = False

    def __post_init__(self) -> None:
        _validate_token(self.read_token, READ_TOKEN_VARIABLE)
        _validate_token(self.write_token, WRITE_TOKEN_VARIABLE)
        if self.read_token and self.read_token == self.write_token:
            raise InputError(f"{READ_TOKEN_VARIABLE} and {WRITE_TOKEN_VARIABLE} must differ")

    @classmethod
    def load(cls, requires_token: bool = True) -> Self:
        """Read the tokens from environment variables. If neither is set, generate a write token if `requires_token`.

        Flags would expose the tokens to every user in the process list.
        """
        tokens = cls(
            read_token=os.environ.get(READ_TOKEN_VARIABLE, "").strip(),
            write_token=os.environ.get(WRITE_TOKEN_VARIABLE, "").strip(),
        )
        if tokens.is_enabled and not requires_token:
            raise InputError(f"--no-auth cannot be combined with {READ_TOKEN_VARIABLE} or {WRITE_TOKEN_VARIABLE}")
        if requires_token and not tokens.is_enabled:
            return cls(write_token=secrets.token_hex(24), is_generated=True)
        return tokens

    @property
    def is_enabled(self) -> bool:
        """Whether requests must present a token."""
        return bool(self.read_token or self.write_token)

    def has_read_access(self) -> bool:
        """Return whether the current request may read the library."""
        return _has_presented_token(self.read_token) or self.has_write_access()

    def has_write_access(self) -> bool:
        """Return whether the current request may modify the library."""
        return not self.is_enabled or _has_presented_token(self.write_token)

    def authorize_request(self, requires_write: bool = False) -> None:
        """Raise 401 if the current request has no valid token, or 403 if `requires_write` and it may only read."""
        if not self.has_read_access():
            detail = "the request has no valid token: send a token as `Authorization: Bearer TOKEN`"
            if self.is_generated:
                detail += ". `sketchseek token` prints it for the user who started the gateway"
            raise Unauthorized(detail, www_authenticate=WWWAuthenticate("bearer"))
        if requires_write and not self.has_write_access():
            raise Forbidden("this operation requires the write token")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def validate_host(tokens: Tokens) -> None:
    """Reject DNS rebinding, where another site resolves its own name to 127.0.0.1.

    That site has no token, so any `Host` is safe when tokens are enabled.
    """
    hostname, _ = _parse_host_and_port(f"//{request.headers.get('Host', '')}")
    if not tokens.is_enabled and not is_loopback(hostname):
        raise Forbidden("without tokens, the Host header must be localhost or a loopback address")


def validate_origin() -> None:
    """Reject a browser's cross-origin request. Other clients send neither `Sec-Fetch-Site` nor `Origin`."""
    fetch_site = request.headers.get("Sec-Fetch-Site")
    origin = request.headers.get("Origin")
    # Sec-Fetch-Site takes precedence, because a reverse proxy may have rewritten Host.
    if fetch_site:
        is_same_origin = fetch_site in ("same-origin", "none")
    else:
        is_same_origin = not origin or _parse_host_and_port(origin) == _parse_host_and_port(f"//{request.host}")
    if not is_same_origin:
        raise Forbidden("the gateway does not accept cross-origin requests")


def _validate_token(token: str, variable_name: str) -> None:
    is_valid = len(token) >= MIN_TOKEN_LENGTH and token.isascii() and token.isprintable() and " " not in token
    if token and not is_valid:
        raise InputError(f"{variable_name} must be at least {MIN_TOKEN_LENGTH} ASCII characters, with no spaces")


def _parse_host_and_port(url: str) -> tuple[str, int | None]:
    """Return ("", None) for a malformed URL."""
    try:
        components = urlsplit(url)
        return components.hostname or "", components.port
    except ValueError:
        return "", None


def _has_presented_token(expected_token: str) -> bool:
    if not expected_token:
        return False
    # A cookie is not accepted, because a browser sends it to every port of the host, including other users' servers.
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    is_equal = hmac.compare_digest(token.strip().encode(errors="replace"), expected_token.encode())
    return is_equal and scheme.lower() == "bearer"
