"""Compatibility with every store format. A failure here means that existing libraries would break or be indexed again.

The expected names are written out, so that renaming a Python attribute cannot change them unnoticed.
`fixtures/format_1.tar.xz` is a library that commit d62d843 wrote: see `scripts/generate_format_fixture.py`.
"""

import json
import re
import shutil
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest
from format_fixtures import extract_fixture, write_files

from sketchseek import Library
from sketchseek.api.jobs import Job, SearchBatch, UploadStatus
from sketchseek.api.requests import SearchRequest, SearchResponse, UploadedFile
from sketchseek.catalog import artifacts
from sketchseek.catalog.annotations import Annotations, Example
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.manifest import Manifest, PartRef, RowIndex
from sketchseek.catalog.model_features import (
    ModelFeatures,
    RenderedViews,
    read_model_features,
    read_views,
    write_model_features,
    write_views,
)
from sketchseek.catalog.records import FileRecord, Predecessor
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.uploads import read_original_file
from sketchseek.core import stage_configs
from sketchseek.core.images import encode_png
from sketchseek.core.results import Answer, Concept, Evidence, Part, Result
from sketchseek.core.serialization import decode_json, encode_json
from sketchseek.core.tables import load_table
from sketchseek.indexing.bags import read_bag, write_bag, write_manifold
from sketchseek.indexing.plan import plan_indexing
from sketchseek.indexing.segments import read_segment, write_segment
from sketchseek.search.filters import Filter
from sketchseek.segmentation.model import PartModelHeader, load_part_model
from sketchseek.shapes.fingerprint import Fingerprint
from sketchseek.storage.arrays import decode_arrays
from sketchseek.storage.checksums import append_trailer
from sketchseek.storage.marker import Marker
from sketchseek.storage.store import LocalStore

ARCHIVED_CHAIR_PATH = "/srv/library/models/pack.zip/copies/chair.stl"
MIGRATION_VERSION_COUNT = 2  # One manifest stops running writers of format 1, and one has the migrated records.
SCORE_TOLERANCE = 0.05  # The encoder's precision, and so its rounding, depends on the CPU.
PART_SHARE_TOLERANCE = 0.1

# The stored name of each field, in order. Append a new field, with a default; never change an existing name.
STORED_FIELD_NAMES = {
    Manifest: "folders mounts ledger recipe segments classic_recipe classic entries condemned deleted mount_ids format",
    Marker: "format migrating",
    PartRef: "name size",
    RowIndex: "contents rough",
    FileRecord: (
        "id location content companions stamp fault verdict absent hidden upload member unread"
        " sources predecessors former_hashes retry_time failure_count"
    ),
    Predecessor: "id location hidden overwritten",
    Annotations: "labels examples synsets tags up_axes",
    Example: "id name key label",
    RenderedViews: "subjects thumbnails outlines fingerprint",
    ModelFeatures: "embeddings outlines up thumbnail fingerprint glances",
    PartModelHeader: "format recipe parts by_stroke",
    Job: "id url kind state done total files ended submitter",
    UploadStatus: "name state id path reason",
    SearchBatch: "common sketches",
    SearchRequest: "sketch text photo mesh like parts method parameters only offset top",
    UploadedFile: "name data",
    Filter: "folder format label under concept",
    SearchResponse: "results total concepts parts close query error",
    Result: "id path score copies label synset because",
    Evidence: "part sense added",
    Concept: "word belief models",
    Part: "name components share",
}
STAGE_NAMES = (
    *("views-34ce0eda130e", "portraits-71f965134867", "galif-6d99ef3e494f", "dsift-61cd5a8c343b"),
    "sketch-embeddings-1832258dd23d-34ce0eda130e",
)
SEGMENT_FILE_NAMES = {
    *("contents", "appearance", "meaning", "guesses", "beliefs", "outlines-0", "nodes", "distances"),
    *("appearance_axes", "brief_appearance", "meaning_axes", "brief_meaning"),
}
_LAYER_NAMES = ["in", "out", *(f"{name}{block}" for name in ("ask", "up", "down") for block in range(3))]
TABLE_ARRAY_NAMES = {
    "calibration.npz": {"view", "tumbles", "sketch", "styles", "neat"},
    "upright.npz": {"upright", "level", "shifts"},
    "outlines.npz": {"mean", "axes"},
    "vocabularies.npz": {"centres", "dimensions", "thresholds", "children"},
    "concepts.npz": {"vectors", "mean"},
    "part_model.npz": {
        *("header", "kinds", "projection", "centre", "mean", "styles", "appearances", "meanings"),
        *(name + suffix for name in _LAYER_NAMES for suffix in ("", "+")),
    },
}


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    """The extracted fixture, which no test may modify."""
    directory = tmp_path_factory.mktemp("format_1")
    extract_fixture(directory)
    return directory


@pytest.fixture(scope="module")
def fixture_snapshot(tmp_path_factory):
    return Catalog(LocalStore(extract_fixture(tmp_path_factory.mktemp("migrated")))).get_latest_snapshot()


@pytest.fixture(scope="module")
def expected_answers(fixture_directory):
    """The answers that commit d62d843 gave, except that the archived copy of the labeled chair has its label."""
    answers = json.loads((fixture_directory / "expected.json").read_bytes())
    answers["labels"][ARCHIVED_CHAIR_PATH] = "chair"
    answers["status"]["labelled"] += 1
    answers["status"]["version"] += MIGRATION_VERSION_COUNT
    for model in answers["models"]:
        for entry in (model, *model.get("copies", ())):
            if entry["path"] == ARCHIVED_CHAIR_PATH:
                entry["label"] = "chair"
    for name in ("ingest", "search"):
        answers["jobs"][name]["submitter"] = "writer"
    return answers


@pytest.fixture
def fixture_library(fixture_directory, tmp_path):
    """A writable copy of the fixture's library. Its model directory does not exist, so nothing can be recomputed."""
    data_directory = shutil.copytree(fixture_directory / "store", tmp_path / "store")
    library = Library(data_directory, part_model=fixture_directory / "part_model.npz")
    yield library
    library.runtime.close()


def to_json_value(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def read_objects(store, *prefixes):
    return {key: store.read_object(key) for prefix in prefixes for key in store.list_keys(prefix)}


def read_part_files(store, part):
    file_names = part.get_file_names(store.list_keys("parts/"))
    return {file_name: store.read_object(part.get_key(file_name)) for file_name in file_names}


def assert_has_same_fields(actual, expected):
    """Compare two decoded objects, of which `actual` may have additional top-level fields."""
    assert ({name: actual[name] for name in expected} if isinstance(expected, dict) else actual) == expected


def assert_same_results(actual_results, expected_results):
    """Compare two rankings, allowing rounding errors in the scores and a different order among near ties."""
    expected_by_id = {result["id"]: result for result in expected_results}
    assert sorted(result["id"] for result in actual_results) == sorted(expected_by_id)
    min_top_score = expected_results[0]["score"] - SCORE_TOLERANCE
    assert expected_by_id[actual_results[0]["id"]]["score"] >= min_top_score
    for result in actual_results:
        expected_result = expected_by_id[result["id"]]
        assert result["score"] == pytest.approx(expected_result["score"], abs=SCORE_TOLERANCE)
        for field_name in ("path", "copies", "label", "synset"):
            assert result.get(field_name) == expected_result.get(field_name)


@pytest.mark.parametrize("struct_type", STORED_FIELD_NAMES, ids=lambda struct_type: struct_type.__name__)
def test_stored_field_names_are_unchanged(struct_type):
    stored_names = [field.encode_name for field in msgspec.structs.fields(struct_type)]
    assert stored_names == STORED_FIELD_NAMES[struct_type].split()


def test_checksum_trailer_is_unchanged():
    def encode_checksum(data):
        return zlib.crc32(data).to_bytes(4)

    value = bytes(range(250)) * 20
    footer = (5000).to_bytes(8) + (4096).to_bytes(4) + encode_checksum(b"parts/a") + b"\x89SK2"
    expected = value + encode_checksum(value[:4096]) + encode_checksum(value[4096:]) + footer
    assert append_trailer("parts/a", value) == expected
    assert append_trailer("uploads/a", b"")[:12] == bytes(8) + (1 << 20).to_bytes(4)


def test_replica_keys_are_unchanged(fixture_snapshot):
    keys = fixture_snapshot.store.list_keys("replicas/")
    assert {re.sub(r"[0-9a-f-]{12,}", "*", key) for key in keys} == {
        "replicas/sketchseek.json",
        "replicas/manifests/*",
        "replicas/parts/*.records",
        "replicas/parts/*.entries",
        "replicas/entries/*.png",
    }


def test_fingerprint_is_stored_as_an_array_in_field_order():
    fingerprint = Fingerprint(invariants=(0.5,), face_count=4, extents=(1.0, 2.0, 3.0))
    assert msgspec.msgpack.encode(fingerprint) == msgspec.msgpack.encode([[0.5], 4, [1.0, 2.0, 3.0]])


@pytest.mark.parametrize("file_name", TABLE_ARRAY_NAMES)
def test_table_array_names_are_unchanged(file_name):
    assert load_table(file_name).keys() == TABLE_ARRAY_NAMES[file_name]


def test_stage_config_digests_are_unchanged():
    assert stage_configs.CHECKPOINT_CONFIG.digest == "47b429e30eb4"
    assert stage_configs.SKETCH_CONFIG.digest == "1832258dd23d"
    assert stage_configs.get_render_config().digest == "34ce0eda130e"
    assert stage_configs.get_embedding_config().digest == "71f965134867"
    assert stage_configs.get_descriptor_config().digest == "042f13b1ef57"
    assert stage_configs.get_classic_config().digest == "8d2b2e592bba"


def test_artifact_keys_are_unchanged():
    assert [
        *artifacts.get_model_artifact_keys("abc"),
        *artifacts.get_model_artifact_keys("abc", is_coarse=True),
        *artifacts.get_bag_keys("abc"),
        artifacts.get_sketch_embedding_key("abc"),
        artifacts.get_sketch_parts_key("abc", "digest"),
        artifacts.get_sketch_matches_key("abc", artifacts.compute_gallery_digest(["a", "bc"])),
    ] == [
        "artefacts/views-34ce0eda130e/ab/abc.msgpack",
        "artefacts/portraits-71f965134867/ab/abc.msgpack",
        "artefacts/rough-views-34ce0eda130e/ab/abc.msgpack",
        "artefacts/rough-portraits-71f965134867/ab/abc.msgpack",
        "artefacts/galif-6d99ef3e494f/ab/abc.npz",
        "artefacts/dsift-61cd5a8c343b/ab/abc.npz",
        "artefacts/sketch-embeddings-1832258dd23d-34ce0eda130e/ab/abc.npz",
        "artefacts/sketch-parts-1832258dd23d-34ce0eda130e-digest/ab/abc.npz",
        "artefacts/sketch-matches-8d2b2e592bba-ba7816bf8f01/ab/abc.npz",
    ]


@pytest.mark.parametrize(
    ("pattern", "value_type"),
    [
        ("manifests/*", Manifest),
        ("parts/*.records", list[FileRecord]),
        ("parts/*.entries", Annotations),
        ("parts/*.contents", RowIndex),
    ],
)
def test_fixture_msgpack_objects_round_trip_without_loss(fixture_directory, pattern, value_type):
    stored_values = [path.read_bytes() for path in (fixture_directory / "store").glob(pattern)]
    assert stored_values
    for data in stored_values:
        encoded = msgspec.msgpack.encode(msgspec.msgpack.decode(data, type=value_type))
        assert_has_same_fields(msgspec.msgpack.decode(encoded), msgspec.msgpack.decode(data))


@pytest.mark.parametrize(
    ("pattern", "value_type"),
    [("heads/*", Job), ("ends/*", Job), ("work/*/batch", SearchBatch), ("work/*/[0-9]", SearchResponse)],
)
def test_fixture_job_objects_round_trip_without_loss(fixture_directory, pattern, value_type):
    stored_values = [path.read_bytes() for path in (fixture_directory / "store/jobs").glob(pattern)]
    assert stored_values
    for data in stored_values:
        assert_has_same_fields(json.loads(encode_json(decode_json(data, value_type))), json.loads(data))


def test_fixture_records_decode_into_the_corresponding_attributes(fixture_snapshot):
    """A round trip cannot detect two stored names that are swapped."""
    records = {Path(record.path).name: record for record in fixture_snapshot.records.values()}
    assert "cannot be read" in records["dangling.stl"].read_error
    assert "does not exist" in records["corrupt.obj"].processing_error
    assert records["deleted.stl"].is_missing
    assert records["hidden.stl"].is_hidden
    assert records["scene.blend"].unsupported_extension == "blend"
    assert records["guitar.stl"].upload_key.startswith("uploads/")
    assert records["large.gltf"].external_resources == (b"gltf_buffer_0.bin", b"gltf_buffer_1.bin")
    assert records["table.stl"].stat_signature.startswith("80884:")
    archived_records = fixture_snapshot.records_by_disk_location[b"/srv/library/models/pack.zip"]
    assert [record.archive_member for record in archived_records] == ["copies/chair.stl"]
    assert fixture_snapshot.manifest.mount_points == (b"/srv/library/models/linked",)


def test_fixture_model_artifacts_round_trip(fixture_snapshot, tmp_path):
    source, target = fixture_snapshot.store, LocalStore(tmp_path)
    content_hash = fixture_snapshot.row_hashes[0]
    write_views(target, content_hash, read_views(source, content_hash, is_coarse=False), is_coarse=False)
    write_model_features(target, content_hash, read_model_features(source, content_hash))
    for key in artifacts.get_model_artifact_keys(content_hash):
        expected = msgspec.msgpack.decode(source.read_object(key))
        del expected["fingerprint"][3]  # Format 1's layout signature is not used.
        assert msgspec.msgpack.decode(target.read_object(key)) == expected
    for bag_type in ("galif", "dsift"):
        write_bag(target, content_hash, bag_type, read_bag(source, content_hash, bag_type))
        key = artifacts.get_bag_key(content_hash, bag_type)
        arrays = decode_arrays(target.read_object(key))
        assert arrays.keys() == {"counts", "words", "rows", "shape"}
        np.testing.assert_equal(arrays, decode_arrays(source.read_object(key)))


def test_fixture_segment_round_trips_to_the_same_files(fixture_snapshot, tmp_path):
    (part,) = fixture_snapshot.manifest.segments
    target = LocalStore(tmp_path)
    row_index = fixture_snapshot.get_row_index([part])
    new_part = write_segment(Snapshot(target, 0, Manifest()), row_index, read_segment(fixture_snapshot, part))
    files = read_part_files(target, new_part)
    assert files.keys() == SEGMENT_FILE_NAMES
    assert files == read_part_files(fixture_snapshot.store, part)


def test_fixture_classic_part_is_rebuilt_with_the_same_files(fixture_library):
    snapshot = fixture_library.catalog.get_latest_snapshot()
    stored_files = read_part_files(snapshot.store, snapshot.manifest.classic_part)
    files = read_part_files(snapshot.store, write_manifold(snapshot, snapshot.classic_hashes))
    assert files.keys() == stored_files.keys() == {"contents", "edges"}
    assert files["contents"] == stored_files["contents"]
    assert decode_arrays(files["edges"]).keys() == {"nodes", "distances"}


def test_fixture_needs_no_indexing_and_passes_the_integrity_check(fixture_library, expected_answers):
    store = fixture_library.catalog.store
    prefixes = (
        "manifests/",
        "parts/",
        "entries/",
        "uploads/",
        "jobs/",
        *(f"artefacts/{stage}/" for stage in STAGE_NAMES),
    )
    plan = plan_indexing(fixture_library.catalog.get_latest_snapshot())
    initial_objects = read_objects(store, *prefixes)
    assert not plan.indexable_models
    assert not plan.is_classic_stale
    assert not plan.needs_maintenance

    report = fixture_library.add()
    assert report.indexed == 0
    assert [directory.path for directory in report.unreachable] == ["/srv/library/models"]
    assert fixture_library.check() == []
    fixture_library.indexer.run_maintenance(force_collection=True)
    assert read_objects(store, *prefixes) == initial_objects
    assert to_json_value(fixture_library.status()) == expected_answers["status"] | {"data": str(store)}


def test_fixture_models_and_annotations_are_unchanged(fixture_library, expected_answers):
    models = [fixture_library.model(model.id) for model in fixture_library.models().models]
    assert to_json_value(models) == expected_answers["models"]
    assert fixture_library.labels() == expected_answers["labels"]
    examples = [{"id": e.id, "name": e.name, "label": e.label} for e in fixture_library.examples()]
    assert examples == expected_answers["examples"]
    assert fixture_library.duplicates() == []  # The files no longer exist.
    upload = fixture_library.get_record(expected_answers["jobs"]["ingest"]["files"][0]["id"])
    file_name, data = read_original_file(fixture_library.catalog.store, upload)
    assert (file_name, len(data)) == ("guitar.stl", 84 + 50 * fixture_library.model(upload.id).triangles)


def test_fixture_finished_jobs_are_readable(fixture_library, expected_answers):
    jobs = expected_answers["jobs"]
    for name in ("ingest", "search"):
        assert to_json_value(fixture_library.jobs.get_job(jobs[name]["id"])) == jobs[name]
    assert to_json_value(fixture_library.jobs.get_results(jobs["search"]["id"], 0, 10)) == jobs["search_results"]


def test_fixture_open_job_resumes_with_its_stored_request(fixture_library, expected_answers):
    job_id = expected_answers["jobs"]["open"]["id"]
    assert fixture_library.jobs.list_open_ids() == [job_id]
    requests = []

    def record_request(request):
        requests.append(request)
        return Answer([], 0)

    fixture_library.jobs.run_search_job(job_id, record_request)
    assert fixture_library.jobs.get_job(job_id).state == "done"
    assert [request.sketch.name for request in requests] == [f"batch.ndjson:{line}" for line in range(2, 41)]
    assert msgspec.structs.replace(requests[0], sketch=None) == SearchRequest(
        text="oak",
        model_id=expected_answers["models"][0]["id"],
        filter=Filter(folder="linked", format="gltf", label="table", under="furniture"),
        offset=1,
        limit=3,
    )


def test_fixture_part_model_loads_with_the_same_digest(fixture_directory):
    part_model = load_part_model(fixture_directory / "part_model.npz")
    assert part_model.header.parts_by_class == {"chair": ["back", "leg", "seat"], "table": ["leg", "top"]}
    assert part_model.digest == "e1d22bcdb057"


@pytest.mark.slow
@pytest.mark.usefixtures("wordnet_lexicon")
def test_fixture_gives_the_same_answers_without_writing_artifacts(fixture_library, expected_answers):
    store = fixture_library.catalog.store
    initial_keys = set(store.list_keys("artefacts/"))
    for search in expected_answers["searches"]:
        assert_same_results(to_json_value(fixture_library.search(**search["query"])), search["results"])
    assert set(store.list_keys("artefacts/")) == initial_keys
    assert fixture_library.status().version == expected_answers["status"]["version"]

    correction = expected_answers["corrected_synset"]
    assert to_json_value(fixture_library.synset(correction["id"])) == correction["placement"]
    segmentation = fixture_library.parts(expected_answers["parts"]["sketch"])
    assert segmentation.kind == expected_answers["parts"]["kind"]
    expected_shares = {part["name"]: part["share"] for part in expected_answers["parts"]["parts"]}
    shares = {part.name: part.share for part in segmentation.parts}
    assert shares == pytest.approx(expected_shares, abs=PART_SHARE_TOLERANCE)


TETRAHEDRON = b"v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n"
CONTENT_HASH = "89c00bbfe2ab02c84416ea2400040535"
SKETCH_ID = "e0fba138081f5bd5"
JOB_ID = f"{1_800_000_000_000:012x}{7:032x}"
PART_NAME = f"1-{9:032x}"


def build_handwritten_store():
    """Return a store's objects by key, built without sketchseek's structs.

    It has an upload with its open job, a hidden file, a label, a synset, an example and a segment of another config.
    """
    upload_key = f"uploads/{JOB_ID}.0"
    upload = {"id": "a", "location": b"upload:/0123/tent.obj", "content": CONTENT_HASH, "upload": upload_key}
    hidden = {"id": "b", "location": b"/models/old.stl", "content": "0" * 32, "hidden": True}
    example = {"id": SKETCH_ID, "name": "cross.png", "key": f"entries/{JOB_ID}.png", "label": "shelter"}
    annotations = {"labels": {"a": "shelter"}, "synsets": {"a": "tent%1:06:00::"}, "examples": {SKETCH_ID: example}}
    manifest = {
        "folders": [b"/models"],
        "ledger": [{"name": PART_NAME, "size": 2}],
        "entries": {"name": PART_NAME, "size": 3},
        "recipe": "another",
        "segments": [{"name": PART_NAME, "size": 1}],
    }
    job = {"id": JOB_ID, "url": f"/api/v1/jobs/{JOB_ID}", "kind": "ingest", "state": "open", "done": 0, "total": 1}
    job["files"] = [{"name": "tent.obj", "state": "pending", "id": "a"}]
    diagonal = 255 * np.eye(512, dtype=np.uint8)
    return {
        "sketchseek.json": b'{"format":1}',
        "manifests/000000000001": msgspec.msgpack.encode(manifest),
        f"parts/{PART_NAME}.records": msgspec.msgpack.encode([upload, hidden]),
        f"parts/{PART_NAME}.entries": msgspec.msgpack.encode(annotations),
        f"parts/{PART_NAME}.contents": msgspec.msgpack.encode({"contents": [CONTENT_HASH]}),
        upload_key: TETRAHEDRON,
        example["key"]: encode_png(diagonal | diagonal[::-1]),
        f"jobs/heads/{JOB_ID}": json.dumps(job).encode(),
    }


@pytest.mark.usefixtures("wordnet_lexicon")
def test_handwritten_store_with_outdated_features_keeps_all_user_data(indexed_library, tmp_path):
    library = Library(write_files(tmp_path, build_handwritten_store()), runtime=indexed_library.runtime)
    assert library.add().indexed == 1
    assert [(result.id, result.label) for result in library.search([[[0, 1, 2], [1, 0, 1]]])] == [("a", "shelter")]
    assert read_original_file(library.catalog.store, library.get_record("a")) == ("tent.obj", TETRAHEDRON)
    assert (library.synset("a").synset, library.synset("a").source) == ("tent#n#1", "corrected")
    assert [(example.name, example.label) for example in library.examples()] == [("cross.png", "shelter")]
    assert library.status().hidden == 1
    assert library.jobs.get_job(JOB_ID).state == "done"
    assert library.check() == []
