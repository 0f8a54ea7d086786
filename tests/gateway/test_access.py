"""Generated tokens and early rejection, on a real server that has no indexer or encoder."""

import http.client
import json
import os
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from textwrap import dedent

import httpx
import pytest
from polling import TIMEOUT_SECONDS, wait_until

from sketchseek import InputError, Remote
from sketchseek.api.user_state import find_local_token, get_token_path
from sketchseek_cli.serve import announce_gateway
from sketchseek_gateway.sign_in import get_redirect_path

pytestmark = pytest.mark.slow

HOST = "127.0.0.1"
READ_TOKEN = "read-0123456789abcdef"
WRITE_TOKEN = "write-0123456789abcdef"
SERVER_SCRIPT = dedent("""
    import sys
    from sketchseek import Library
    from sketchseek_gateway import access, channel, gateway, server, sign_in
    channel.LINGER_TIMEOUT_SECONDS = 2
    tokens = access.Tokens.load()
    with server.create_listener("127.0.0.1", int(sys.argv[2]), tokens) as listener:
        with sign_in.publish_token(tokens, listener):
            print(listener.getsockname()[1], flush=True)
            server.run_server(gateway.Gateway(Library(sys.argv[1]), tokens, max_upload_bytes=64 << 20), listener)
""")


@contextmanager
def run_server(data_directory, port=0, **environment):
    """Yield the server's process and port."""
    command = [sys.executable, "-c", SERVER_SCRIPT, str(data_directory), str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def configured_server(tmp_path_factory):
    tokens = {"SKETCHSEEK_READ_TOKEN": READ_TOKEN, "SKETCHSEEK_WRITE_TOKEN": WRITE_TOKEN}
    with run_server(tmp_path_factory.mktemp("access"), **tokens) as server:
        yield server


def test_generated_token_is_private_found_by_clients_and_valid_for_one_process(tmp_path, run_cli, capsys, monkeypatch):
    with run_server(tmp_path) as (process, port), closing(Remote(f"localhost:{port}")) as remote:
        url = f"http://{HOST}:{port}"
        token = run_cli("token", "--server", url).out.strip()
        assert run_cli("token", "--url", "--server", url).out == f"{url}/#token={token}\n"
        assert run_cli("token", "--header", "--server", url).out == f"Authorization: Bearer {token}\n"
        assert httpx.get(f"{url}/api/v1/status").status_code == 401
        assert remote.status().models == 0
        private_paths = [get_token_path(HOST, port), get_redirect_path(HOST, port)]
        assert sys.platform == "win32" or [path.stat().st_mode & 0o777 for path in private_paths] == [0o600, 0o600]

        browser_url = announce_gateway(HOST, port, token)
        assert token not in browser_url + capsys.readouterr().out  # Neither in a command line nor in a log.
        with monkeypatch.context() as patch:
            patch.setattr(sys.stdout, "isatty", lambda: True)
            announce_gateway(HOST, port, token)
        assert capsys.readouterr().out == f"Serving at {url}/ until Ctrl-C.\nSign in at {url}/#token={token}\n"

        process.kill()
        process.wait()
        with run_server(tmp_path, port):
            assert remote.status().models == 0
            with closing(Remote(url, token)) as stale_remote, pytest.raises(InputError, match="no valid token"):
                stale_remote.status()
    assert sys.platform == "win32" or not any(path.exists() for path in private_paths)


def test_local_token_is_sent_only_to_its_address_and_bypasses_proxy(tmp_path, monkeypatch):
    with run_server(tmp_path) as (_, port), socket.create_server((HOST, 0)) as proxy:
        assert find_local_token("localhost", port).address == HOST  # Another user could listen on [::1].
        assert [find_local_token(host, port) for host in ("::1", "127.0.0.2", "example.org")] == [None] * 3
        assert find_local_token(HOST, proxy.getsockname()[1]) is None

        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://{HOST}:{proxy.getsockname()[1]}")
        proxy.close()
        with closing(Remote(f"localhost:{port}")) as remote:
            assert remote.status().models == 0


@pytest.mark.parametrize("framing", ["Content-Length: 60000000", "Transfer-Encoding: chunked"])
@pytest.mark.parametrize(
    ("path", "header", "expected_status"),
    [
        ("/api/v1/models", "Accept: */*", 401),
        ("/api/v1/search", "Expect: 100-continue", 401),
        ("/api/v1/models", f"Authorization: Bearer {READ_TOKEN}", 403),
        ("/api/v1/models", f"Authorization: Bearer {WRITE_TOKEN}\r\nSec-Fetch-Site: cross-site", 403),
        ("/healthz", "Accept: */*", 405),
        ("/unknown", "Accept: */*", 404),
    ],
)
def test_request_is_rejected_before_its_body_is_sent(configured_server, framing, path, header, expected_status):
    with socket.create_connection((HOST, configured_server[1]), TIMEOUT_SECONDS) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\n{header}\r\n{framing}\r\n\r\n".encode())
        with connection.makefile("rb") as stream:
            response = stream.read()
    assert response.startswith(f"HTTP/1.1 {expected_status} ".encode())
    assert json.loads(response.partition(b"\r\n\r\n")[2])["status"] == expected_status


@pytest.mark.parametrize(("token", "megabytes", "expected_status"), [("", 32, 401), (WRITE_TOKEN, 65, 413)])
def test_client_that_sends_whole_body_receives_rejection(configured_server, token, megabytes, expected_status):
    _, port = configured_server
    with closing(http.client.HTTPConnection(HOST, port, TIMEOUT_SECONDS)) as connection:
        headers = {"Authorization": f"Bearer {token}"}
        connection.request("POST", "/api/v1/models", bytes(megabytes << 20), headers)
        response = connection.getresponse()
        assert (response.status, response.headers["Content-Type"]) == (expected_status, "application/problem+json")
        assert ("64 MB" if token else "no valid token") in json.load(response)["detail"]


def test_rejected_body_is_not_parsed_as_request_and_connection_times_out(configured_server):
    body = f"GET /healthz HTTP/1.1\r\nHost: {HOST}\r\n\r\n"
    with socket.create_connection((HOST, configured_server[1]), TIMEOUT_SECONDS) as connection:
        connection.sendall(f"POST /session HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: 9999\r\n\r\n{body}".encode())
        with connection.makefile("rb") as stream:
            assert stream.read().count(b"HTTP/1.1 ") == 1

        def is_closed():
            try:
                connection.sendall(b"x")
            except OSError:
                return True
            return False

        wait_until(is_closed)


def test_authorized_chunked_body_is_accepted(configured_server):
    headers = {"Authorization": f"Bearer {WRITE_TOKEN}", "Content-Type": "application/json"}
    url = f"http://{HOST}:{configured_server[1]}/api/v1/labels"
    assert httpx.patch(url, content=iter([b"{", b"}"]), headers=headers).status_code == 200
