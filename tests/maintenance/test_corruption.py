"""Corruption of each object in turn: no result is silently wrong, and `check` restores or names every loss."""

import random
import re
import shutil
import threading
import time

import msgspec
import numpy as np
import pytest
from format_fixtures import extract_fixture, read_files, write_files

from sketchseek import Library, NotFoundError, SketchseekError, StoreError
from sketchseek.api.jobs import JOB_RETENTION_SECONDS
from sketchseek.api.requests import SearchRequest, UploadedFile
from sketchseek.catalog.artifacts import get_input_id
from sketchseek.catalog.editing import update_annotations
from sketchseek.catalog.uploads import add_uploads
from sketchseek.core.progress import ignore_progress
from sketchseek.core.results import Answer
from sketchseek.indexing.bags import read_manifold
from sketchseek.indexing.segments import read_segment
from sketchseek.maintenance.integrity import check_integrity
from sketchseek.storage.layout import get_manifest_key

CORRUPTION_TYPES = ("flip", "empty", "zero", "delete")


@pytest.fixture(scope="module")
def intact_files(tmp_path_factory):
    """The files of a store that has every kind of object, and whose latest change is a label."""
    library = Library(extract_fixture(tmp_path_factory.mktemp("fixture")))
    library.label({library.models().models[0].id: "latest label"})
    return read_files(library.settings.data)


@pytest.fixture
def intact_library(intact_files, tmp_path):
    return Library(write_files(tmp_path / "intact", intact_files))


def corrupt_file(path, corruption_type):
    data = bytearray(path.read_bytes())
    path.unlink()
    if corruption_type == "flip":
        rng = random.Random(len(data))
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    if corruption_type != "delete":
        path.write_bytes({"flip": data, "empty": b"", "zero": bytes(len(data))}[corruption_type])


def read_segments(library):
    snapshot = library.catalog.get_latest_snapshot()
    (part,) = snapshot.manifest.segments
    columns, neighbors, projection = read_segment(snapshot, part)
    edges = read_manifold(snapshot.store, snapshot.manifest.classic_part)
    arrays = (*(column[np.arange(part.size)] for column in columns), *neighbors, *projection, *edges)
    return [array.tobytes() for array in arrays]


def build_user_data_readers(library):
    """Return a function that reads each item of user data from a library, by the name that `check` would give it."""
    snapshot = library.catalog.get_latest_snapshot()
    readers = {
        "annotations": lambda library: library.catalog.get_latest_snapshot().annotations,
        "records": lambda library: library.catalog.get_latest_snapshot().records,
        "directories": lambda library: library.status().folders,
    }
    for example in snapshot.annotations.examples.values():
        readers[f"example {example.id}"] = lambda library, key=example.key: library.catalog.store.read_object(key)
    for record in snapshot.present_records:
        if record.upload_key:
            readers[record.path] = lambda library, model_id=record.id: library.read_model_file(model_id)
    return readers


def build_result_readers(library):
    """Return functions that read results which need no encoder."""
    model_ids = [model.id for model in library.models().models]
    return {
        "status": lambda library: msgspec.structs.replace(library.status(), data=""),
        "segments": read_segments,
        "details": lambda library: [library.model(model_id) for model_id in model_ids],
        "thumbnails": lambda library: [library.read_thumbnail(model_id) for model_id in model_ids],
        "dsift": lambda library: library.search(like=model_ids[0], method="dsift"),
    }


def read_or_get_error(read, directory):
    try:
        return read(Library(directory))
    except SketchseekError as error:
        return error


def select_one_key_per_kind(keys):
    """Return the last key of each kind, so the latest manifest and annotations are among them."""
    return {re.sub(r"[0-9a-f]{12,}|\d+-|/\w\w/", "", key): key for key in sorted(keys)}.values()


@pytest.mark.parametrize("is_exhaustive", [False, pytest.param(True, marks=pytest.mark.long)])
def test_no_corrupt_object_gives_a_wrong_result_or_an_unnamed_loss(
    intact_files, intact_library, tmp_path, is_exhaustive
):
    user_data_readers = build_user_data_readers(intact_library)
    readers = user_data_readers | build_result_readers(intact_library)
    expected = {name: read(intact_library) for name, read in readers.items()}
    usable_hashes = intact_library.catalog.get_latest_snapshot().records_by_hash
    cases = [(key, corruption_type) for key in intact_files for corruption_type in CORRUPTION_TYPES]
    if not is_exhaustive:
        keys = select_one_key_per_kind(intact_files)
        cases = [(key, CORRUPTION_TYPES[index % len(CORRUPTION_TYPES)]) for index, key in enumerate(keys)]

    for key, corruption_type in cases:
        directory = write_files(tmp_path / "corrupt", intact_files)
        corrupt_file(directory / key, corruption_type)
        for name, read in readers.items():
            outcome = read_or_get_error(read, directory)
            if isinstance(outcome, SketchseekError):
                assert "sketchseek check" in str(outcome), (key, corruption_type, name)
            else:
                assert outcome == expected[name], (key, corruption_type, name)

        if corruption_type != "delete":  # A read may have deleted the corrupt object.
            corrupt_file(write_files(directory, {key: intact_files[key]}) / key, corruption_type)
        if "delete sketchseek.json" in str(read_or_get_error(Library.is_initialized, directory)):
            (directory / key).unlink()  # A flipped bit has turned the marker into that of a later format.
        library = Library(directory)
        findings = check_integrity(library.catalog, ignore_progress) + library.jobs.check_jobs()
        is_unneeded_artifact = key.startswith("artefacts/") and get_input_id(key) not in usable_hashes
        is_optional = is_unneeded_artifact or key.startswith("jobs/")
        assert findings or (is_optional and corruption_type == "delete"), (key, corruption_type)
        lost_names = {finding.subject for finding in findings if not finding.repaired}
        assert not lost_names or key.startswith(("uploads/", "jobs/")), (key, corruption_type)
        for name in user_data_readers.keys() - lost_names:
            assert user_data_readers[name](library) == expected[name], (key, corruption_type, name)
        if not key.startswith(("uploads/", "artefacts/")):
            assert check_integrity(library.catalog, ignore_progress) == [], (key, corruption_type)
        shutil.rmtree(directory)


def test_lost_upload_keeps_its_label_when_it_is_removed_and_uploaded_again(tmp_path):
    library = Library(tmp_path)
    files = [("tent.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")]
    (record,), _ = add_uploads(library.catalog, files)
    library.label({record.id: "shelter"})
    corrupt_file(tmp_path / record.upload_key, "zero")
    assert [finding.subject for finding in check_integrity(library.catalog, ignore_progress)] == [record.path]
    library.remove(record.id)
    add_uploads(library.catalog, files)
    assert library.labels() == {record.path: "shelter"}
    assert check_integrity(library.catalog, ignore_progress) == []


@pytest.mark.parametrize("directory_name", ["manifests", "replicas", "entries"])
def test_missing_directory_is_restored(intact_library, intact_files, directory_name):
    directory = intact_library.settings.data
    expected_labels = intact_library.labels()
    shutil.rmtree(directory / directory_name)
    assert Library(directory).labels() == expected_labels
    assert all(finding.repaired for finding in Library(directory).check())
    assert read_files(directory).items() >= intact_files.items()


def test_open_catalog_notices_a_latest_manifest_that_was_lost_before_it_polled(intact_library):
    model_id = intact_library.models().models[0].id
    other_catalog = Library(intact_library.settings.data).catalog
    update_annotations(other_catalog, labels={model_id: "stool"})
    other_catalog.store.backend.delete(get_manifest_key(other_catalog.get_latest_version()))
    assert intact_library.model(model_id).label == "stool"


def test_library_without_any_manifest_is_rebuilt_instead_of_replaced(intact_library, model_directory):
    directory = intact_library.settings.data
    expected_labels = intact_library.labels()
    for name in ("manifests", "replicas/manifests"):
        shutil.rmtree(directory / name)
    library = Library(directory)
    with pytest.raises(StoreError, match="manifests/ is missing"):
        library.add(model_directory)
    (finding,) = check_integrity(library.catalog, ignore_progress)
    assert "the manifest is lost" in finding.problem
    assert library.catalog.get_latest_snapshot().annotations == intact_library.catalog.get_latest_snapshot().annotations
    assert library.labels() == expected_labels


def test_annotations_without_a_readable_copy_are_named_and_quarantined(intact_library):
    directory = intact_library.settings.data
    snapshot = intact_library.catalog.get_latest_snapshot()
    key = snapshot.manifest.annotations_part.get_key("entries")
    for path in (directory / key, directory / "replicas" / key):
        corrupt_file(path, "flip")
    corrupt_data = (directory / key).read_bytes()
    library = Library(directory)
    (finding,) = check_integrity(library.catalog, ignore_progress)
    assert (finding.subject, finding.repaired) == (key, False)
    assert f"its {snapshot.annotations.entry_count} labels" in finding.problem
    assert (directory / "corrupt" / key).read_bytes() == corrupt_data
    assert library.catalog.get_latest_snapshot().records == snapshot.records


@pytest.mark.parametrize("file_name", ["manifest", "records", "entries"])
def test_unknown_field_is_refused_and_not_treated_as_corruption(intact_library, file_name):
    directory, store = intact_library.settings.data, intact_library.catalog.store
    snapshot = intact_library.catalog.get_latest_snapshot()
    manifest = snapshot.manifest
    key = {
        "manifest": get_manifest_key(snapshot.version),
        "records": manifest.record_parts[0].get_key("records"),
        "entries": manifest.annotations_part.get_key("entries"),
    }[file_name]
    value = msgspec.msgpack.decode(store.read_object(key))
    (value[0] if file_name == "records" else value)["future_field"] = 1
    for copy_key in (key, f"replicas/{key}"):
        store.write_copy(copy_key, msgspec.msgpack.encode(value))
    initial_files = read_files(directory)
    for operation in (Library.status, Library.check):
        with pytest.raises(StoreError, match="upgrade sketchseek"):
            operation(Library(directory))
    assert read_files(directory) == initial_files


@pytest.mark.parametrize("corruption_type", CORRUPTION_TYPES)
@pytest.mark.parametrize("key_pattern", ["heads/{}", "work/{}/batch", "work/{}/0"])
def test_corrupt_job_stalls_no_other(tmp_path, key_pattern, corruption_type):
    jobs = Library(tmp_path).jobs
    sketches = [UploadedFile(f"{index}.png", b"") for index in range(3)]
    corrupt_job, later_job = (jobs.submit_search(SearchRequest(), sketches) for _ in range(2))
    stop_event = threading.Event()
    jobs.run_search_job(corrupt_job.id, lambda _: stop_event.set() or Answer([], 7), stop_event)
    corrupt_file(tmp_path / "jobs" / key_pattern.format(corrupt_job.id), corruption_type)

    for job in jobs.iterate_open_jobs():
        jobs.run_search_job(job.id, lambda _: Answer([], 7))
    assert [response.total for response in jobs.get_results(later_job.id, 0, 10)] == [7, 7, 7]
    if key_pattern.startswith("heads"):
        with pytest.raises((StoreError, NotFoundError)):
            jobs.get_job(corrupt_job.id)
    else:
        assert jobs.get_job(corrupt_job.id).state == "done"
        assert all(response.total == 7 or response.error for response in jobs.get_results(corrupt_job.id, 0, 10))
    jobs.expire_jobs(time.time() + JOB_RETENTION_SECONDS + 1)
    assert not any(path.is_file() for path in (tmp_path / "jobs").rglob("*"))
