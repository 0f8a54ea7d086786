"""The migration from format 1, on a directory and on a bucket."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pytest
from format_fixtures import extract_fixture, read_files, write_files

from sketchseek import Library, StoreError
from sketchseek.catalog.manifest import Manifest
from sketchseek.core.progress import ignore_progress
from sketchseek.maintenance.integrity import check_integrity
from sketchseek.storage.layout import is_replicated

NOBODY_UID = 65534

# Opens a library, and kills itself before the write or deletion whose index is the second argument.
OPEN_AND_KILL_SCRIPT = """
import itertools, os, signal, sys
from sketchseek import Library

counter = itertools.count()

def kill_at_step(event, arguments):
    is_request = event == "http.client.send" and bytes(arguments[1][:7]).startswith((b"PUT /", b"DELETE "))
    is_file_change = event in ("os.rename", "os.remove") and os.path.exists(arguments[0])
    if (is_request or is_file_change) and next(counter) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

sys.dont_write_bytecode = True
sys.addaudithook(kill_at_step)
Library().open_with_same_settings(sys.argv[1]).status()
"""


@pytest.fixture(scope="module")
def format_1_files(tmp_path_factory):
    return read_files(extract_fixture(tmp_path_factory.mktemp("format_1")))


@pytest.fixture(scope="module")
def expected_catalog(format_1_files, tmp_path_factory):
    return read_catalog(Library(write_files(tmp_path_factory.mktemp("migrated"), format_1_files)))


@pytest.fixture(
    params=["local", pytest.param("minio", marks=pytest.mark.slow), pytest.param("weed", marks=pytest.mark.long)]
)
def create_format_1_store(request, format_1_files, tmp_path_factory, create_bucket_url):
    """Return a function that creates a store of format 1, and returns its path or URL."""

    def create_store():
        if request.param == "local":
            return str(write_files(tmp_path_factory.mktemp("store"), format_1_files))
        backend = open_library(create_bucket_url(request.param)).catalog.store.backend
        backend.create_root()
        with ThreadPoolExecutor(4) as executor:
            assert all(executor.map(backend.create, format_1_files, format_1_files.values()))
        return str(backend)

    return create_store


def open_library(location):
    return Library().open_with_same_settings(location)


def read_catalog(library):
    snapshot = library.catalog.get_latest_snapshot()
    return snapshot.directories, snapshot.records, snapshot.annotations, snapshot.row_hashes, snapshot.classic_hashes


def start_opener(location, kill_step=-1):
    return subprocess.Popen([sys.executable, "-c", OPEN_AND_KILL_SCRIPT, location, str(kill_step)])


def assert_migrated(location, format_1_files, expected_catalog):
    """Open the store, and compare every value with that of format 1."""
    library = open_library(location)
    store = library.catalog.store
    assert read_catalog(library) == expected_catalog
    assert store.backend.read("sketchseek.json") == store.backend.read("replicas/sketchseek.json") == b'{"format":2}'
    for key, value in format_1_files.items():
        if key.startswith("entries/") or not (is_replicated(key) or key == "sketchseek.json"):
            assert store.read_copy(key) == value
    manifest = library.catalog.get_latest_snapshot().manifest
    for key in (*(part.get_key("records") for part in manifest.record_parts), *store.list_keys("entries/")):
        assert store.read_copy(key) == store.read_copy(f"replicas/{key}")


def test_concurrent_openers_migrate_every_object(create_format_1_store, format_1_files, expected_catalog):
    location = create_format_1_store()
    openers = [start_opener(location) for _ in range(3)]
    assert [opener.wait() for opener in openers] == [0, 0, 0]
    assert_migrated(location, format_1_files, expected_catalog)


@pytest.mark.parametrize("stride", [41, pytest.param(1, marks=pytest.mark.long)])
def test_kill_at_any_step_loses_nothing(create_format_1_store, format_1_files, expected_catalog, stride):
    for kill_step in count(stride // 2, stride):
        location = create_format_1_store()
        exit_code = start_opener(location, kill_step).wait()
        assert_migrated(location, format_1_files, expected_catalog)
        if exit_code != -signal.SIGKILL:
            break
    assert exit_code == 0
    assert kill_step > len(format_1_files)


def test_migration_makes_every_file_private(format_1_files, tmp_path):
    root = write_files(tmp_path / "store", format_1_files | {".lock": b""})
    Library(root).status()
    assert not [path for path in (root, *root.rglob("*")) if path.stat().st_mode & 0o077]


def test_running_process_of_format_1_cannot_decode_the_next_manifest(format_1_files, tmp_path):
    """It has cached the latest snapshot, and would otherwise publish objects without checksums."""
    store = Library(write_files(tmp_path, format_1_files)).catalog.store
    latest_key = max(store.list_keys("manifests/"))
    assert latest_key not in format_1_files
    with pytest.raises(msgspec.DecodeError):
        msgspec.msgpack.decode(store.backend.read(latest_key), type=Manifest)


@contextmanager
def drop_root_privileges():
    user_id = os.geteuid()
    os.seteuid(user_id or NOBODY_UID)
    try:
        yield
    finally:
        os.seteuid(user_id)


def test_read_only_store_opens_for_reading(format_1_files, expected_catalog):
    with TemporaryDirectory() as directory:  # Unlike `tmp_path`, its parents are accessible to every user.
        root = write_files(Path(directory), format_1_files)
        for path in (root, *root.rglob("*")):
            path.chmod(0o555)
        with drop_root_privileges():
            library = Library(root)
            model_id = library.catalog.get_latest_snapshot().present_records[0].id
            assert library.catalog.get_latest_snapshot().row_hashes == expected_catalog[3]
            assert library.status().labelled
            with pytest.raises(StoreError, match="read-only, so it cannot be migrated"):
                library.label({model_id: "stool"})
        assert library.models().total
        assert library.read_thumbnail(model_id)
        assert read_files(root) == format_1_files


def test_import_leaves_a_backup_of_format_1_unchanged(format_1_files, expected_catalog, tmp_path):
    target = Library(tmp_path / "target")
    assert Library(write_files(tmp_path / "backup", format_1_files)).export(target) == []
    assert read_files(tmp_path / "backup") == format_1_files
    assert read_catalog(target) == expected_catalog


@pytest.mark.parametrize("corruption", ["empty_manifest", "no_manifests", "empty_marker", "no_marker"])
def test_corrupt_store_of_format_1_keeps_its_user_data(format_1_files, expected_catalog, tmp_path, corruption):
    latest_key = max(key for key in format_1_files if key.startswith("manifests/"))
    files = {
        "empty_manifest": format_1_files | {latest_key: b""},
        "no_manifests": {key: data for key, data in format_1_files.items() if not key.startswith("manifests/")},
        "empty_marker": format_1_files | {"sketchseek.json": b""},
        "no_marker": {key: data for key, data in format_1_files.items() if key != "sketchseek.json"},
    }[corruption]
    library = Library(write_files(tmp_path, files))
    if "manifest" in corruption:
        with pytest.raises(StoreError, match="sketchseek check"):
            library.add()
        (finding,) = check_integrity(library.catalog, ignore_progress)
        assert "the manifest is lost" in finding.problem
    assert read_catalog(library)[1:3] == expected_catalog[1:3]
    assert check_integrity(library.catalog, ignore_progress) == []
