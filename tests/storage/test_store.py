"""The contract that every `Store` implementation must satisfy."""

import os
import pickle
import random
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace

from sketchseek.catalog.catalog import Catalog
from sketchseek.core.errors import InputError, SetupError, StoreError, UnavailableError
from sketchseek.core.settings import Settings
from sketchseek.storage.arrays import encode_array
from sketchseek.storage.errors import CorruptObjectError, MissingObjectError
from sketchseek.storage.factory import open_store
from sketchseek.storage.mapped_array import MappedRows, map_array
from sketchseek.storage.s3 import S3Store
from sketchseek.storage.store import LocalStore


@pytest.fixture(params=["local", *(pytest.param(server, marks=pytest.mark.slow) for server in ("minio", "weed"))])
def connect_store(request, tmp_path, create_bucket_url):
    """Return a function that opens a new instance of the same store, as another process would."""
    if request.param == "local":
        return lambda: LocalStore(tmp_path / "new")
    url = create_bucket_url(request.param)
    return lambda: S3Store(url, tmp_path / "cache")


def test_exactly_one_concurrent_create_succeeds_atomically(connect_store):
    values = [bytes([index]) * 100_000 for index in range(16)]
    with ThreadPoolExecutor(16) as pool:
        outcomes = list(pool.map(lambda value: connect_store().create_object("a/b", value), values))
    assert outcomes.count(True) == 1
    expected = values[outcomes.index(True)]
    assert connect_store().read_object("a/b") == expected
    assert connect_store().get_local_path("a/b").read_bytes().startswith(expected)


def test_large_object_is_stored_and_never_overwritten(connect_store):
    store = connect_store()
    value = random.Random(0).randbytes(9 << 20)
    assert store.create_object("a/b", value) is True
    assert store.create_object("a/b", value[::-1]) is False
    assert store.has_object("a/b")
    assert pickle.loads(pickle.dumps(store)).read_object("a/b") == value


def test_keys_are_listed_by_prefix_and_deletion_is_idempotent(connect_store):
    store = connect_store()
    for key in ("a/1", "a/deep/2", "ab/3"):
        store.create_object(key, b"")
    assert sorted(store.list_keys("a/")) == ["a/1", "a/deep/2"]
    store.delete_object("a/1")
    store.delete_object("a/1")
    assert list(store.list_keys("a/")) == ["a/deep/2"]
    assert not store.has_object("a/1")
    with pytest.raises(FileNotFoundError):
        store.read_object("a/1")
    assert store.create_object("a/1", b"again")


def test_reading_does_not_initialize_the_store(connect_store, tmp_path):
    assert list(connect_store().list_keys("a/")) == []
    assert not connect_store().has_object("sketchseek.json")
    assert not (tmp_path / "new").exists()


def test_concurrent_publishers_lose_no_update(connect_store):
    def add_directories(writer_index):
        catalog = Catalog(connect_store())
        for step in range(3):
            directory = b"%d-%d" % (writer_index, step)

            def build_manifest(snapshot, directory=directory):
                directories = {*snapshot.manifest.directories, directory}
                return replace(snapshot.manifest, directories=tuple(sorted(directories)))

            catalog.publish_snapshot(build_manifest)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_directories, range(4)))
    assert len(Catalog(connect_store()).get_latest_snapshot().directories) == 12


def test_first_write_creates_format_marker_and_newer_format_is_rejected(connect_store):
    store = connect_store()
    store.create_object("a", b"")
    assert store.backend.read("sketchseek.json") == b'{"format":2}'
    store.backend.replace("sketchseek.json", b'{"format":3}')
    with pytest.raises(StoreError, match="upgrade"):
        Catalog(connect_store()).get_latest_snapshot()


def test_nonempty_location_without_format_marker_is_not_initialized(connect_store):
    backend = connect_store().backend
    backend.create_root()
    backend.create("parts/foreign", b"")
    with pytest.raises(StoreError, match="contains other"):
        connect_store().create_object("a", b"")
    assert not connect_store().has_object("a")


def test_replace_does_not_recreate_a_deleted_object(connect_store):
    store = connect_store()
    store.create_object("a/b", b"value")
    store.delete_object("a/b")
    store.backend.replace("a/b", b"value")
    assert not store.has_object("a/b")


def test_every_flipped_byte_and_truncation_is_detected(tmp_path):
    store = LocalStore(tmp_path)
    store.create_object("a/b", b"value")
    data = store.backend.read("a/b")
    for index in range(len(data)):
        for corrupt_data in (data[:index], data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]):
            (tmp_path / "a/b").write_bytes(corrupt_data)
            with pytest.raises(CorruptObjectError):
                store.read_object("a/b")


def test_object_under_another_key_is_detected(connect_store):
    store = connect_store()
    store.create_object("a/1", b"value")
    store.backend.create("a/2", store.backend.read("a/1"))
    for read in (store.read_object, store.get_local_path):
        with pytest.raises(CorruptObjectError):
            read("a/2")


def test_corrupt_artifact_is_reported_as_missing_and_can_be_created_again(connect_store):
    store = connect_store()
    store.create_object("artefacts/a", b"value")
    store.backend.replace("artefacts/a", b"")
    with pytest.raises(MissingObjectError) as error:
        store.read_object("artefacts/a")
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)
    assert store.create_object("artefacts/a", b"value")


def flip_byte(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.unlink()
    path.write_bytes(data)


@pytest.mark.parametrize("order", ["C", "F"])
def test_mapped_arrays_equal_the_stored_array(tmp_path, order):
    store = LocalStore(tmp_path)
    array = np.random.default_rng(0).normal(size=(50, 7, 41)).copy(order)
    store.create_object("parts/array", encode_array(array))
    rows = np.array([49, 0, 17, 17])
    np.testing.assert_array_equal(map_array(store, "parts/array"), array)
    np.testing.assert_array_equal(MappedRows(store, "parts/array")[rows], array[rows])


def test_mapped_rows_verify_only_the_rows_that_are_read(tmp_path):
    store = LocalStore(tmp_path)
    array = np.random.default_rng(0).integers(-127, 127, (20, 12_288), np.int8)
    data = encode_array(array)
    store.create_object("parts/array", data)
    flip_byte(tmp_path / "parts/array", len(data) - 1)
    mapped_rows = MappedRows(store, "parts/array")
    np.testing.assert_array_equal(mapped_rows[np.arange(19)], array[:19])
    with pytest.raises(CorruptObjectError):
        mapped_rows[np.array([19])]
    with pytest.raises(CorruptObjectError):
        map_array(store, "parts/array")


@pytest.mark.slow
def test_cached_files_are_private_and_a_corrupt_one_is_downloaded_again(create_bucket_url, tmp_path):
    store = S3Store(create_bucket_url(), tmp_path)
    array = np.arange(100_000).reshape(100, -1)
    store.create_object("parts/array", encode_array(array))
    cached_path = store.backend.get_local_path("parts/array")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cached_path, cached_path.parents[1])] == [0o600, 0o700]
    flip_byte(cached_path, 400_000)
    np.testing.assert_array_equal(MappedRows(store, "parts/array")[np.arange(100)], array)
    store.delete_object("parts/array")
    assert not cached_path.exists()


def test_files_are_private_to_the_owner_of_the_directory(tmp_path):
    root = tmp_path / "store"
    root.mkdir(0o755)
    if os.geteuid() == 0:
        os.chown(root, 12345, 12345)
    LocalStore(root).create_object("entries/deep/a", b"")
    attributes = {(path.stat().st_mode & 0o077, path.stat().st_uid) for path in (root, *root.rglob("*"))}
    assert attributes == {(0, root.stat().st_uid)}


def test_file_and_every_directory_entry_are_synchronized_before_create_returns(tmp_path, monkeypatch):
    synced_entries = set()  # The inodes whose directory entry has been synchronized.
    synced_inodes = set()
    fsync = os.fsync

    def record_fsync(descriptor):
        fsync(descriptor)
        file_stat = os.fstat(descriptor)
        synced_inodes.add(file_stat.st_ino)
        if stat.S_ISDIR(file_stat.st_mode):
            synced_entries.update((name, os.stat(name, dir_fd=descriptor).st_ino) for name in os.listdir(descriptor))

    monkeypatch.setattr(os, "fsync", record_fsync)
    LocalStore(tmp_path / "parent/store").create_object("entries/deep/a", b"value")
    paths = [path for path in tmp_path.rglob("*") if not path.name.startswith(".")]
    assert {(path.name, path.stat().st_ino) for path in paths} <= synced_entries
    assert {path.stat().st_ino for path in paths} <= synced_inodes


@pytest.mark.slow
def test_unreachable_or_unauthorized_bucket_raises_instead_of_appearing_empty(create_bucket_url, tmp_path, monkeypatch):
    url = create_bucket_url()
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        unreachable_store = S3Store(f"http://127.0.0.1:{unlistened_socket.getsockname()[1]}/bucket", tmp_path)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        unauthorized_store = S3Store(url, tmp_path)
        for store, error_type in ((unreachable_store, UnavailableError), (unauthorized_store, SetupError)):
            for operation in (
                store.read_object,
                store.has_object,
                store.delete_object,
                lambda key, store=store: list(store.list_keys(key)),
                lambda key, store=store: store.create_object(key, b""),
            ):
                with pytest.raises(error_type):
                    operation("a")


def test_bucket_url_with_another_scheme_is_rejected(tmp_path):
    with pytest.raises(InputError, match="http://HOST/BUCKET"):
        S3Store("s3://bucket", tmp_path)


def test_open_store_prefers_the_bucket_to_the_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "unused")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "unused")
    url = "http://127.0.0.1/bucket"  # Opening a store sends no request.
    assert str(open_store(Settings(data=tmp_path))) == str(tmp_path)
    assert str(open_store(Settings(data=tmp_path, bucket=url))) == url
