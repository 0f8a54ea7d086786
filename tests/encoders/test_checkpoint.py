"""Download and verification of the encoder's files, with small fake weights."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from sketchseek import SetupError
from sketchseek.core.stage_configs import CHECKPOINT_CONFIG
from sketchseek.encoders import checkpoint
from sketchseek.encoders.checkpoint import TOKENIZER_FILE_NAME, WEIGHTS_FILE_NAME, Checkpoint

FAKE_FILES = {TOKENIZER_FILE_NAME: b"fake tokenizer", WEIGHTS_FILE_NAME: b"fake weights"}


class FakeHubHandler(BaseHTTPRequestHandler):
    """Serves `FAKE_FILES` at the checkpoint's download URLs."""

    def do_HEAD(self):
        self.send_file_headers()

    def do_GET(self):
        self.wfile.write(self.send_file_headers())

    def send_file_headers(self):
        prefix = f"/{CHECKPOINT_CONFIG.repository}/resolve/{CHECKPOINT_CONFIG.commit}/"
        data = FAKE_FILES.get(self.path.removeprefix(prefix), b"")
        self.send_response(200 if data else 404)
        self.send_header("X-Repo-Commit", CHECKPOINT_CONFIG.commit)
        self.send_header("ETag", f'"{hashlib.sha256(data).hexdigest()}"')
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return data


@pytest.fixture
def hub_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHubHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("variable_name", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_export_downloads_and_verifies_despite_huge_timeout(hub_url, tmp_path, variable_name):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("HF_", "HUGGINGFACE_")) and not name.lower().endswith("_proxy")
    }
    environment |= {"HF_ENDPOINT": hub_url, "HF_HOME": str(tmp_path / "hub"), variable_name: "1500000000"}
    command = [sys.executable, "-m", "sketchseek.encoders.checkpoint", tmp_path]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "could not be downloaded" not in process.stderr
    assert {name: (tmp_path / name).read_bytes() for name in FAKE_FILES} == FAKE_FILES
    assert process.returncode == 1
    assert "is corrupt, or is not from" in process.stderr


@pytest.fixture
def weights_path(tmp_path, monkeypatch):
    """A small file that `Checkpoint` accepts as the weights."""
    path = tmp_path / WEIGHTS_FILE_NAME
    path.write_bytes(FAKE_FILES[WEIGHTS_FILE_NAME])
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    monkeypatch.setattr(checkpoint, "CHECKPOINT_CONFIG", replace(CHECKPOINT_CONFIG, sha256=sha256))
    return path


def test_unchanged_weights_are_hashed_once(weights_path, tmp_path, monkeypatch):
    file_digest = Mock(wraps=hashlib.file_digest)
    monkeypatch.setattr(hashlib, "file_digest", file_digest)
    for _ in range(3):
        Checkpoint(weights_path.parent, tmp_path / "cache").verify_weights()
    assert file_digest.call_count == 1


@pytest.mark.parametrize("changed_attribute", ["path", "size", "mtime"])
def test_wrong_weights_are_refused_after_successful_verification(weights_path, tmp_path, changed_attribute):
    Checkpoint(weights_path.parent, tmp_path / "cache").verify_weights()
    stat = weights_path.stat()
    if changed_attribute == "path":
        weights_path = tmp_path / "other" / WEIGHTS_FILE_NAME
        weights_path.parent.mkdir()
    weights_path.write_bytes(bytes(stat.st_size + 1 if changed_attribute == "size" else stat.st_size))
    mtime_ns = stat.st_mtime_ns + 10**10 if changed_attribute == "mtime" else stat.st_mtime_ns
    os.utime(weights_path, ns=(stat.st_atime_ns, mtime_ns))
    for _ in range(2):  # A failed verification must not be recorded.
        with pytest.raises(SetupError, match="is corrupt, or is not from"):
            Checkpoint(weights_path.parent, tmp_path / "cache").open_tensors()


def test_verification_succeeds_with_unwritable_cache(weights_path, tmp_path):
    (tmp_path / "file").touch()
    Checkpoint(weights_path.parent, tmp_path / "file" / "cache").verify_weights()
