"""HTTP requests to a gateway, with retries and with problem documents translated to exceptions."""

import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from typing import TypedDict, Unpack, override

import httpx

from sketchseek.api.user_state import find_local_token
from sketchseek.core.errors import ERROR_TYPES, BusyError, InputError, SetupError, UnavailableError
from sketchseek.core.serialization import decode_json

RETRY_TIMEOUT_SECONDS = 300

# The statuses that a reverse proxy returns instead of a problem document.
_PROXY_ERRORS = {429: BusyError, 502: UnavailableError, 503: UnavailableError, 504: UnavailableError}
# These bypass HTTP_PROXY, so that the proxy receives no token for this machine.
_LOOPBACK_MOUNTS = dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]"))


class RequestContent(TypedDict, total=False):
    params: Mapping[str, str | int]
    data: Mapping[str, object]
    files: Sequence[tuple[str, tuple[str, bytes]]]
    json: object


class LocalTokenAuth(httpx.Auth):
    """Sends the token that a gateway on this machine generated. A restart changes it, so each request reads it."""

    @override
    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response]:
        url = request.url
        port = url.port or (443 if url.scheme == "https" else 80)
        local_token = find_local_token(url.host, port)
        for _ in range(2):
            if local_token:
                request.url = url.copy_with(host=local_token.address)
                request.headers["Authorization"] = f"Bearer {local_token.token}"
            response = yield request
            # A starting gateway accepts connections before it has written its token.
            if response.status_code != 401 or local_token == (local_token := find_local_token(url.host, port)):
                return


class GatewayClient:
    def __init__(self, url: str, token: str | None) -> None:
        self._url = url
        try:
            headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
            self._client = httpx.Client(
                base_url=f"{url}/api/v1",
                headers=headers,
                auth=None if token or httpx.URL(url).userinfo else LocalTokenAuth(),
                timeout=httpx.Timeout(900, connect=10),
                mounts=_LOOPBACK_MOUNTS,
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise InputError(f"the server's address or token is malformed: {error}") from error

    def close(self) -> None:
        self._client.close()

    def request_json[T](
        self,
        result_type: type[T],
        method: str,
        path: str,
        retry_on: tuple[type[Exception], ...] = (BusyError,),
        **content: Unpack[RequestContent],
    ) -> T:
        try:
            return decode_json(self.send_with_retries(method, path, retry_on, **content), result_type)
        except ValueError as error:
            raise SetupError(f"the response of {self._url} is not that of a sketchseek gateway: {error}") from error

    def send_with_retries(
        self,
        method: str,
        path: str,
        retry_on: tuple[type[Exception], ...] = (BusyError,),
        **content: Unpack[RequestContent],
    ) -> bytes:
        """Return the response's body, retrying once per second after the errors in `retry_on`."""
        deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(*retry_on):
                return self._send_once(method, path, **content)
            time.sleep(1)
        return self._send_once(method, path, **content)

    def _send_once(self, method: str, path: str, **content: Unpack[RequestContent]) -> bytes:
        try:
            response = self._client.request(method, path, **content)
        except httpx.HTTPError as error:
            raise UnavailableError(f"{self._url} cannot be reached: {error}") from error
        if response.is_success:
            return response.content
        if response.headers.get("Content-Type") != "application/problem+json":
            error_class = _PROXY_ERRORS.get(response.status_code, SetupError)
            raise error_class(f"{self._url} responded {response.status_code} {response.reason_phrase}")
        problem = response.json()
        default_class = InputError if response.is_client_error else SetupError
        raise ERROR_TYPES.get(problem["type"], default_class)(problem["detail"])
