"""One directory with every variety of file, read through the command, the Python API and uploads."""

import io
import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from artifact_cache import copy_artifacts

from meshes import mesh_variants
from meshes.mesh_variants import make_zip
from sketchseek import Library, NotFoundError
from sketchseek.catalog import scan, sync, uploads
from sketchseek.catalog.scan import is_mesh_or_archive
from sketchseek.core.progress import ignore_progress
from sketchseek.meshes.reader import read_mesh

UNSUPPORTED_FILES = ["scene.blend", "old.BLEND", "house.skp", "ar.usdz", "pack.rar"]
IGNORED_FILES = [
    "._a.stl",
    "__MACOSX/a.stl",
    "@eaDir/a.stl",
    ".git/a.stl",
    "$RECYCLE.BIN/a.stl",
    ".Trash-1000/a.stl",
    "notes.txt",
]


@pytest.fixture(scope="module")
def mixed_library(sample_models, indexed_library, tmp_path_factory):
    """A library of one chair in every variant and of the other classes, with its directory and the original chair."""
    root = tmp_path_factory.mktemp("mixed").resolve()
    chair = next(path for path in sample_models if sample_models[path] == "chair" and path.suffix == ".obj")
    mesh = read_mesh(chair)
    valid_files = mesh_variants.make_valid_files(mesh.vertices, mesh.faces)
    files = {f"valid/{name}": data for name, data in valid_files.items()} | mesh_variants.make_flat_sheet_file()
    files |= {f"invalid/{name}": data for name, (data, _) in mesh_variants.make_invalid_files().items()}
    files |= {f"others/{path.name}": path.read_bytes() for path in sample_models if sample_models[path] != "chair"}
    files |= dict.fromkeys(UNSUPPORTED_FILES + IGNORED_FILES, b"x")
    files["nested.zip"] = make_zip({"in.zip": b"x", "a.blend": b"x"})
    for name, data in files.items():
        (root / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "files" / name).write_bytes(data)
    if sys.platform != "win32":
        (root / "files/valid/loop").symlink_to(root / "files")
        (root / "files/invalid/dangling.stl").symlink_to(root / "nowhere")
    copy_artifacts(root / "data", indexed_library)
    library = Library(root / "data")
    library.add(root / "files")
    return library, root / "files", chair


def get_top_level_name(path, directory):
    """Return the name of a model's file in `directory`, or of the archive that contains it."""
    return Path(path).relative_to(directory).parts[0]


@pytest.mark.slow
def test_status_accounts_for_every_file(run_cli, mixed_library):
    library, directory, _ = mixed_library
    status = json.loads(run_cli("status", "--json", "--data", library.settings.data).out)
    reasons = {get_top_level_name(file["path"], directory / "invalid"): file["reason"] for file in status["skipped"]}
    assert reasons.keys() == set(os.listdir(directory / "invalid"))
    for name, (_, expected_message) in mesh_variants.make_invalid_files().items():
        assert expected_message in reasons[name], name
    valid_names = list(filter(is_mesh_or_archive, os.listdir(directory / "valid")))
    assert (status["models"], status["pending"], status["rough"]) == (len(valid_names) + 44 + 1, 0, 0)
    assert status["unread"] == {"blend": 3, "skp": 1, "usdz": 1, "rar": 1, "zip": 1}
    assert "3 .blend" in run_cli("status", "--data", library.settings.data).out


@pytest.mark.slow
def test_every_variant_ranks_like_the_original_model(mixed_library, sample_sketches):
    library, directory, chair = mixed_library
    valid_names = set(filter(is_mesh_or_archive, os.listdir(directory / "valid")))
    scores = {
        get_top_level_name(path, directory / "valid"): result.score
        for result in library.search(like=chair, top=None)
        for path in (result.path, *result.copies)
        if "valid" in Path(path).parts
    }
    assert {name for name, score in scores.items() if score > 0.97} == valid_names
    ranked_paths = [
        path for result in library.search(sample_sketches["chair"], top=None) for path in (result.path, *result.copies)
    ]
    assert {get_top_level_name(path, directory / "valid") for path in ranked_paths[: len(valid_names)]} == valid_names


@pytest.mark.slow
def test_uploads_are_parsed_like_local_files(mixed_library, library):
    local_library, directory, _ = mixed_library
    paths = [path for name in ("valid", "invalid") for path in (directory / name).iterdir() if path.is_file()]
    paths = [path for path in paths if is_mesh_or_archive(path.name) and path.name != "with a buffer.gltf"]
    shutil.copytree(local_library.settings.data / "artefacts", library.settings.data / "artefacts", dirs_exist_ok=True)
    _, rejected = uploads.add_uploads(library.catalog, [(path.name, path.read_bytes()) for path in paths])
    library.add()
    status = library.status()
    reasons = {file.path.split("/")[0]: file.reason for file in rejected}
    reasons |= {file.path.split("/")[2]: file.reason for file in status.skipped}
    assert reasons == {
        get_top_level_name(file.path, directory / "invalid"): file.reason
        for file in local_library.status().skipped
        if "dangling" not in file.path
    }
    assert status.models == len(paths) - len(reasons)


def test_archive_changes_are_tracked_like_directory_changes(
    library, copy_sample_model, model_directory, sample_sketches
):
    paths = {name: copy_sample_model(name, name=f"loose/{name}") for name in ("chair", "lamp", "vase")}
    members = {class_name: f"set/{path.name}" for class_name, path in paths.items()}
    archive_path = model_directory / "packs/kit.zip"
    archive_path.parent.mkdir()

    def write_and_index(*class_names):
        archive_path.write_bytes(make_zip({members[name]: paths[name].read_bytes() for name in class_names}))
        library.add(archive_path.parent)
        return [model.name for model in library.models().models]

    assert write_and_index("chair", "lamp") == [f"kit.zip/{members[name]}" for name in ("chair", "lamp")]
    chair = library.search(sample_sketches["chair"])[0]
    assert Path(chair.path) == archive_path / members["chair"]
    library.label({chair.path: "seat"})
    assert library.read_model_file(chair.id)[1] == paths["chair"].read_bytes()
    assert library.search(like=chair.path)[0].id == chair.id

    assert write_and_index("chair", "vase") == [f"kit.zip/{members[name]}" for name in ("chair", "vase")]
    library.remove(chair.id)
    assert len(write_and_index("chair", "vase")) == 1
    library.add(chair.path)
    assert library.status().models == 2

    with zipfile.ZipFile(io.BytesIO(archive_path.read_bytes())) as archive:
        archive.extractall(archive_path.parent)
    archive_path.unlink()
    library.add(archive_path.parent)
    assert (library.model(chair.id).name, library.model(chair.id).label) == (members["chair"], "seat")
    with pytest.raises(NotFoundError):
        library.model(chair.path)


def test_unchanged_archive_is_not_reopened(catalog, model_directory, monkeypatch):
    monkeypatch.setattr(scan, "TIMESTAMP_RESOLUTION_NS", -(10**18))
    members = {"a.stl": b"a", "b.gltf": b'{"buffers": [{"uri": "x"}]}', "c.skp": b""}
    (model_directory / "a.zip").write_bytes(make_zip(members))
    sync.sync_directories(catalog, {bytes(model_directory)}, ignore_progress)
    assert len(catalog.get_latest_snapshot().records) == 3
    monkeypatch.setattr(scan, "open_archive", lambda _: pytest.fail("the archive was opened"))
    sync.sync_directories(catalog, {bytes(model_directory)}, ignore_progress)
    assert catalog.get_latest_version() == 1


@pytest.fixture
def sync_ids(catalog, model_directory, monkeypatch):
    """Sync `model_directory` with one snapshot per file, and return the usable files' ids by relative path."""
    monkeypatch.setattr(scan, "TIMESTAMP_RESOLUTION_NS", -(10**18))
    monkeypatch.setattr(sync, "PUBLISH_INTERVAL_SECONDS", -1)

    def sync_ids():
        sync.sync_directories(catalog, {bytes(model_directory)}, ignore_progress)
        snapshot = catalog.get_latest_snapshot()
        return {
            snapshot.get_relative_path(record): record.id for record in snapshot.records.values() if record.is_usable
        }

    return sync_ids


def test_members_keep_ids_when_moved_within_or_out_of_archive(sync_ids, model_directory):
    (model_directory / "a.zip").write_bytes(make_zip({"v1/a.stl": b"a", "v1/b.stl": b"b"}))
    before = sync_ids()
    (model_directory / "a.zip").write_bytes(make_zip({"second/a.stl": b"a"}))
    (model_directory / "z.stl").write_bytes(b"b")
    assert sync_ids() == {"a.zip/second/a.stl": before["a.zip/v1/a.stl"], "z.stl": before["a.zip/v1/b.stl"]}


def test_forgotten_archive_subdirectory_returns_at_next_sync(catalog, sync_ids, model_directory):
    (model_directory / "a.zip").write_bytes(make_zip({"a.stl": b"a", "sub/b.stl": b"b"}))
    sync_ids()
    assert sync.forget_directory(catalog, model_directory / "a.zip/sub") == 1
    assert len(sync_ids()) == 2


def test_archive_is_reread_after_transient_error(sync_ids, model_directory):
    def raise_os_error(*_):
        raise OSError("the share is disconnected")

    (model_directory / "a.zip").write_bytes(make_zip({"a.stl": b"a"}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile.ZipFile, "open", raise_os_error)
        assert not sync_ids()
    assert list(sync_ids()) == ["a.zip/a.stl"]


def test_upload_reports_unsupported_members(catalog):
    archive = make_zip({"a.stl": b"a", "b.blend": b"b", "c.zip": b"c", "d.txt": b"d"})
    records, skipped = uploads.add_uploads(catalog, [("kit.zip", archive)])
    assert (len(records), [file.path for file in skipped]) == (1, ["kit.zip/b.blend", "kit.zip/c.zip"])
