"""ZIP archives of models: member names, and the cached central directory."""

import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import psutil
import pytest

from meshes.mesh_variants import make_zip
from sketchseek.core import limits
from sketchseek.meshes.archives import Archive, open_archive

MEMBERS = {f"{index}.stl": b"%d " % index * 100 for index in range(200)}


@pytest.fixture
def archive_path(tmp_path):
    path = tmp_path / "models.zip"
    path.write_bytes(make_zip(MEMBERS))
    return path


def read_model_data(path, name):
    with open_archive(path) as archive:
        return archive.read_model(name).data


@pytest.mark.parametrize(
    ("stored_name", "expected_name"),
    [("椅子 e\u0301.stl".encode(), "椅子 \u00e9.stl"), ("Stühle.stl".encode("cp437"), "Stühle.stl")],
)
def test_member_name_is_decoded_without_utf8_flag(stored_name, expected_name):
    placeholder = "x" * len(stored_name)
    archive = Archive(io.BytesIO(make_zip({placeholder: b"data"}).replace(placeholder.encode(), stored_name)))
    assert archive.list_models() == [expected_name]
    assert archive.read_member(expected_name) == b"data"


def test_nested_archive_is_listed_but_not_opened():
    members = {"in.zip": make_zip(MEMBERS), ".git/a.stl": b"", "directory/": b""}
    archive = Archive(io.BytesIO(make_zip(members)))
    assert archive.list_members() == ["in.zip"]
    assert archive.list_models() == []


def test_central_directory_is_parsed_once_for_all_members(archive_path):
    with mock.patch.object(zipfile, "ZipFile", wraps=zipfile.ZipFile) as constructor:
        assert {name: read_model_data(archive_path, name) for name in MEMBERS} == MEMBERS
    assert constructor.call_count == 1


def test_cached_archive_leaves_no_file_open(archive_path):
    read_model_data(archive_path, "0.stl")
    assert str(archive_path) not in [file.path for file in psutil.Process().open_files()]


def test_modified_archive_is_parsed_again(archive_path):
    read_model_data(archive_path, "0.stl")
    archive_path.write_bytes(make_zip({"0.stl": b"modified"}))
    assert read_model_data(archive_path, "0.stl") == b"modified"


def test_unpacked_byte_limit_applies_to_each_call_separately(archive_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARCHIVE_BYTES", sum(map(len, MEMBERS.values())))
    for name in [*MEMBERS, *MEMBERS]:
        assert read_model_data(archive_path, name) == MEMBERS[name]


def test_threads_share_cached_archive(archive_path):
    with ThreadPoolExecutor(8) as executor:
        assert list(executor.map(lambda name: read_model_data(archive_path, name), MEMBERS)) == list(MEMBERS.values())
