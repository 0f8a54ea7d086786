import os
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace
from polling import wait_until

from sketchseek.catalog import scan, sync
from sketchseek.catalog.mounts import MountTable
from sketchseek.catalog.path_resolver import PathResolver
from sketchseek.catalog.records import FileRecord
from sketchseek.core.errors import InputError
from sketchseek.core.progress import ignore_progress


@pytest.fixture
def sync_paths(catalog, model_directory, monkeypatch):
    """Return a function that synchronizes paths, by default `model_directory`, and returns the listed records.

    The records are keyed by relative path, and the function's `unreachable` attribute holds the last call's
    unreachable directories. Every file counts as just modified, so each call hashes it regardless of timing.
    """
    monkeypatch.setattr(scan, "TIMESTAMP_RESOLUTION_NS", 10**18)

    def sync_paths(*paths, progress=ignore_progress):
        resolver = PathResolver(catalog.get_latest_snapshot())
        locations = {resolver.resolve_path(path) for path in paths or [model_directory]}
        sync_paths.unreachable = sync.sync_directories(catalog, locations, progress).unreachable
        return {
            os.path.relpath(record.path, model_directory).replace(os.sep, "/"): record
            for record in catalog.get_latest_snapshot().records.values()
            if record.is_listed
        }

    return sync_paths


@pytest.fixture
def trust_timestamps(sync_paths, monkeypatch):
    """Give every file a stat signature, however recently it was modified."""
    monkeypatch.setattr(scan, "TIMESTAMP_RESOLUTION_NS", -(10**18))


def write_files(directory, *names):
    """Create files whose content is their name."""
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(os.fsencode(name))


def test_scan_finds_meshes_once_and_ignores_other_files(model_directory, sync_paths):
    write_files(model_directory, "a.stl", "b/c.OBJ", "dir.stl/d.ply")
    write_files(model_directory, "notes.txt", "stl", "._a.stl", "__MACOSX/a.stl", ".git/e.off")
    (model_directory / "b/loop").symlink_to(model_directory)
    (model_directory / "alias").symlink_to(model_directory / "b")
    assert sorted(sync_paths()) == ["a.stl", "b/c.OBJ", "dir.stl/d.ply"]


@pytest.mark.usefixtures("trust_timestamps")
def test_unchanged_file_is_not_read_and_no_snapshot_is_published(model_directory, sync_paths, catalog, monkeypatch):
    write_files(model_directory, "a.stl")
    sync_paths()
    version = catalog.get_latest_snapshot().version
    monkeypatch.setattr(sync, "scan_file", lambda location: pytest.fail(f"{location} was read"))
    sync_paths()
    assert catalog.get_latest_snapshot().version == version


def test_unsupported_file_is_rescanned_once_its_format_is_registered():
    assert scan.is_unchanged([FileRecord("a", b"/a.blend", unsupported_extension="blend")])
    assert not scan.is_unchanged([FileRecord("a", b"/a.stl", unsupported_extension="stl")])


def test_recent_edit_with_same_size_and_mtime_is_detected(model_directory, sync_paths):
    write_files(model_directory, "a.stl")
    path = model_directory / "a.stl"
    stat = path.stat()
    before = sync_paths()["a.stl"]
    path.write_text("A.STL")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = sync_paths()["a.stl"]
    assert after.content_hash != before.content_hash


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no inode change time")
@pytest.mark.usefixtures("trust_timestamps")
def test_edit_with_same_size_and_mtime_is_detected_by_ctime(model_directory, sync_paths):
    write_files(model_directory, "a.stl")
    path = model_directory / "a.stl"
    stat = path.stat()
    before = sync_paths()["a.stl"]

    def rewrite_and_check_ctime():
        path.write_text("A.STL")
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        return path.stat().st_ctime_ns != stat.st_ctime_ns

    wait_until(rewrite_and_check_ctime)
    assert before.stat_signature
    assert sync_paths()["a.stl"].content_hash != before.content_hash


@pytest.mark.usefixtures("trust_timestamps")
def test_modified_external_resource_changes_the_content_hash(model_directory, sync_paths):
    (model_directory / "a.gltf").write_text('{"buffers": [{"uri": "a.bin"}]}')
    assert "a.bin cannot be read" in sync_paths()["a.gltf"].error
    write_files(model_directory, "a.bin")
    before = sync_paths()["a.gltf"]
    (model_directory / "a.bin").write_text("something longer")
    assert before.error == ""
    assert sync_paths()["a.gltf"].content_hash != before.content_hash


def test_deleted_files_and_subdirectories_are_unlisted(model_directory, sync_paths):
    write_files(model_directory, "a.stl", "b.stl", "c/d.stl", "e/f.stl")
    sync_paths()
    (model_directory / "a.stl").unlink()
    (model_directory / "e/f.stl").unlink()
    shutil.rmtree(model_directory / "c")
    assert list(sync_paths()) == ["b.stl"]


@pytest.fixture
def unmount_shares(monkeypatch):
    """Return a function after which every directory is on another file system than before."""
    return lambda: monkeypatch.setattr(MountTable, "get_mount_id", lambda *_: "another file system")


@pytest.mark.parametrize("remaining_names", [None, [], ["a.blend", "notes.txt"]])
def test_directory_whose_meshes_were_all_deleted_loses_its_records(model_directory, sync_paths, remaining_names):
    write_files(model_directory, "a.stl", "b/c.stl")
    before = sync_paths()
    shutil.rmtree(model_directory)
    if remaining_names is not None:
        model_directory.mkdir()
        write_files(model_directory, *remaining_names)
    assert (sync_paths(), sync_paths.unreachable) == ({}, {})
    write_files(model_directory, "a.stl", "b/c.stl")
    assert sync_paths() == before


@pytest.mark.parametrize("has_mount_point", [False, True])
def test_unmounted_share_keeps_its_records(model_directory, sync_paths, unmount_shares, has_mount_point):
    write_files(model_directory, "a.stl", "b/c.stl")
    before = sync_paths()
    shutil.rmtree(model_directory)
    unmount_shares()
    if has_mount_point:
        write_files(model_directory, "not-mounted.txt")
    for _ in range(2):
        assert sync_paths() == before
        assert list(sync_paths.unreachable) == [str(model_directory)]


def test_directory_without_a_recorded_mount_id_is_judged_by_its_entries(model_directory, sync_paths, catalog):
    write_files(model_directory, "a.stl", ".DS_Store")
    before = sync_paths()
    catalog.publish_snapshot(lambda snapshot: replace(snapshot.manifest, mount_ids=()))
    (model_directory / "a.stl").unlink()
    assert sync_paths() == before
    write_files(model_directory, "notes.txt")
    assert sync_paths() == {}


_MOUNT_SCRIPT = """
import subprocess, sys
from pathlib import Path
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.sync import sync_directories
from sketchseek.storage.store import LocalStore

catalog, root = Catalog(LocalStore(Path("store"))), Path(sys.argv[1]).resolve()
for command in ["MOUNT; echo a > models/share/a.stl", "umount models/share", "true", "MOUNT; rm -f models/share/a.stl"]:
    subprocess.run(["sh", "-ec", command.replace("MOUNT", sys.argv[2] + " models/share")], check=True)
    unreachable = sync_directories(catalog, {bytes(root)}, lambda *_: None).unreachable
    print(len(catalog.get_latest_snapshot().present_records), len(unreachable))
"""


@pytest.mark.long  # Not for its duration: it needs the permission to create a mount namespace, which CI may lack.
@pytest.mark.parametrize("root", ["models", "models/share"])
@pytest.mark.parametrize("mount_command", ["mount -t tmpfs tmpfs", "mount --bind source"])
def test_real_unmount_keeps_records_and_real_deletion_does_not(tmp_path, root, mount_command):
    unshare = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot create a mount namespace")
    for name in ("models/share", "source"):
        (tmp_path / name).mkdir(parents=True)
    command = [*unshare, sys.executable, "-c", _MOUNT_SCRIPT, root, mount_command]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).splitlines() == ["1 0", "1 1", "1 1", "0 0"]


def test_unmounted_share_keeps_its_records_while_its_symlink_exists(
    model_directory, sync_paths, unmount_shares, tmp_path
):
    write_files(model_directory, "a.stl")
    write_files(tmp_path / "share", "b.stl")
    (model_directory / "nas").symlink_to(tmp_path / "share")
    sync_paths()
    shutil.rmtree(tmp_path / "share")
    unmount_shares()
    assert sorted(sync_paths()) == ["a.stl", "nas/b.stl"]
    (model_directory / "nas").unlink()
    assert list(sync_paths()) == ["a.stl"]


def test_share_that_is_unmounted_during_a_scan_keeps_its_records(model_directory, sync_paths):
    write_files(model_directory, "a.stl", "b.stl", "c.stl")
    before = sync_paths()
    assert sync_paths(progress=lambda *_: shutil.rmtree(model_directory, ignore_errors=True)) == before


def test_temporarily_unreadable_file_keeps_its_content_hash(model_directory, sync_paths):
    write_files(model_directory, "a.stl")
    path = model_directory / "a.stl"
    before = sync_paths()["a.stl"]
    backup_path = path.rename(model_directory / "backup")
    path.symlink_to(model_directory / "missing")
    unreadable = sync_paths()["a.stl"]
    assert unreadable.content_hash == before.content_hash
    assert not unreadable.is_usable
    backup_path.replace(path)
    assert sync_paths()["a.stl"] == before


def test_directory_replaced_by_a_symlink_keeps_its_recorded_path(model_directory, sync_paths, catalog):
    write_files(model_directory, "old/a.stl", "old/b.stl")
    old_directory, new_directory = model_directory / "old", model_directory / "new"
    sync_paths(old_directory)
    old_directory.rename(new_directory)
    old_directory.symlink_to(new_directory)
    (new_directory / "b.stl").unlink()
    assert list(sync_paths(old_directory)) == ["old/a.stl"]
    assert list(sync_paths(old_directory, new_directory)) == ["new/a.stl"]
    assert not sync_paths.unreachable
    sync.forget_directory(catalog, old_directory)
    assert catalog.get_latest_snapshot().directories == [new_directory]


def test_stale_scan_does_not_revert_a_concurrently_recorded_move(model_directory, sync_paths):
    write_files(model_directory, "x/a.stl", "x/b.stl", "y/c.stl")
    sync_paths(model_directory / "x")
    (model_directory / "x/a.stl").rename(model_directory / "y/a.stl")
    records = sync_paths(model_directory / "x", progress=lambda *_: sync_paths(model_directory / "y"))
    assert sorted(records) == ["x/b.stl", "y/a.stl", "y/c.stl"]


def test_individually_added_file_is_a_scan_root_unless_its_share_is_unmounted(
    model_directory, sync_paths, catalog, unmount_shares
):
    paths = [model_directory / "local/a.stl", model_directory / "share/b.stl"]
    write_files(model_directory, "local/a.stl", "share/b.stl")
    sync_paths(*paths)
    paths[1].unlink()
    assert PathResolver(catalog.get_latest_snapshot()).get_scan_roots() == set(map(bytes, paths))
    unmount_shares()
    assert PathResolver(catalog.get_latest_snapshot()).get_scan_roots() == {bytes(paths[0])}


def test_renamed_directory_keeps_its_model_ids(model_directory, sync_paths):
    write_files(model_directory, "old/a.stl")
    before = sync_paths(model_directory / "old")
    (model_directory / "old").rename(model_directory / "new")
    after = sync_paths(model_directory / "new")
    assert {name: record.id for name, record in after.items()} == {"new/a.stl": before["old/a.stl"].id}


def test_directories_with_a_common_prefix_are_independent(model_directory, sync_paths, catalog):
    write_files(model_directory, "cat/a.stl", "cats/b.stl")
    sync_paths(model_directory / "cat", model_directory / "cats")
    assert sorted(sync_paths(model_directory / "cat")) == ["cat/a.stl", "cats/b.stl"]
    assert sync.forget_directory(catalog, model_directory / "cat") == 1
    assert list(sync_paths(model_directory / "cats")) == ["cats/b.stl"]
    assert catalog.get_latest_snapshot().directories == [model_directory / "cats"]


def test_invalid_path_raises_input_error_and_publishes_nothing(model_directory, sync_paths, catalog):
    write_files(model_directory, "notes.txt")
    for name, message in (("typo", "does not exist"), ("notes.txt", "not a directory, a ZIP archive or a mesh")):
        with pytest.raises(InputError, match=message):
            sync_paths(model_directory, model_directory / name)
    with pytest.raises(InputError, match="nothing in"):
        sync.forget_directory(catalog, model_directory)
    assert catalog.get_latest_snapshot().version == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require file names to be valid Unicode")
def test_file_name_that_is_not_valid_unicode_is_preserved(model_directory, sync_paths):
    name = os.fsdecode(b"caf\xe9.stl")
    write_files(model_directory, name)
    assert list(sync_paths()) == [name]


def test_running_scan_does_not_restore_a_forgotten_directory(catalog, sync_paths, model_directory):
    write_files(model_directory, "a.stl")
    sync_paths()
    write_files(model_directory, "b.stl")

    def forget_after_last_file(phase, done_count, total_count):
        if done_count == total_count:
            sync.forget_directory(catalog, model_directory)

    sync_paths(progress=forget_after_last_file)
    snapshot = catalog.get_latest_snapshot()
    assert (snapshot.directories, snapshot.records) == ([], {})
