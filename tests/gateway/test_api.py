"""The HTTP API, through Flask's test client."""

import io
import json
import sys
import threading
import time
import zipfile

import numpy as np
import pytest
import trimesh
from msgspec import to_builtins
from PIL import Image

from sketchseek.api import jobs
from sketchseek.catalog.uploads import add_uploads
from sketchseek.meshes.registry import get_supported_extensions
from sketchseek_gateway import concurrency
from sketchseek_gateway.access import Tokens
from sketchseek_gateway.app import create_app
from sketchseek_gateway.concurrency import RequestClass
from sketchseek_gateway.gateway import Gateway
from sketchseek_gateway.views import API_ROUTES

API = "/api/v1"
READ_TOKEN = "read-0123456789abcdef"
WRITE_TOKEN = "write-0123456789abcdef"
TABLE_STROKES = json.dumps([[[0, 100, 100, 0, 0], [0, 0, 8, 8, 0]], [[8, 8], [8, 70]], [[92, 92], [8, 70]]])


def make_file_field(source, name=None):
    """Return the test client's value for a file field. `source` is bytes or a path."""
    if isinstance(source, bytes):
        return io.BytesIO(source), name
    return io.BytesIO(source.read_bytes()), name or source.name


def make_zip(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def make_auth_header(token):
    return {"Authorization": f"Bearer {token}"}


def assert_problem(response, expected_status):
    """Assert that `response` is a problem with `expected_status`, and return its detail."""
    assert (response.status_code, response.content_type) == (expected_status, "application/problem+json")
    assert response.json["status"] == expected_status
    return response.json["detail"]


def list_store_keys(library, prefix):
    return sorted(library.catalog.store.list_keys(prefix))


@pytest.fixture
def three_models(library, sample_models, copy_sample_model, model_directory):
    """An indexed chair, table and vase, by class name. The vase is an STL file, so it has Z up."""
    vase_suffixes = [path.suffix for path, class_name in sample_models.items() if class_name == "vase"]
    paths = {
        "chair": copy_sample_model("chair", name="seats/a"),
        "table": copy_sample_model("table", 1, "b"),
        "vase": copy_sample_model("vase", vase_suffixes.index(".stl"), "c"),
    }
    library.add(model_directory)
    return {class_name: library.model(path) for class_name, path in paths.items()}


def test_search_matches_library_for_every_query_type(client, library, three_models, sample_sketches):
    response = client.post(f"{API}/search", data={"sketch": make_file_field(sample_sketches["chair"]), "top": 2}).json
    assert response["query"] == "chair.png"
    assert response["results"] == to_builtins(library.search(sample_sketches["chair"], top=2))

    def search_ids(**form):
        return [result["id"] for result in client.post(f"{API}/search", data=form).json["results"]]

    chair_id, table_id, vase_id = (model.id for model in three_models.values())
    chair_path = three_models["chair"].path
    chair_stl = trimesh.load_mesh(chair_path).export(file_type="stl")
    assert search_ids(sketch=TABLE_STROKES)[0] == table_id
    assert search_ids(text="a vase")[0] == vase_id
    assert search_ids(like=vase_id)[0] == vase_id
    assert search_ids(photo=make_file_field(library.read_thumbnail(vase_id), "v.webp"))[0] == vase_id
    assert search_ids(mesh=make_file_field(chair_stl, "new.STL"))[0] == chair_id
    assert search_ids(sketch=TABLE_STROKES, folder="seats") == [chair_id]
    assert search_ids(sketch=TABLE_STROKES, concept="chair", format=chair_path[-3:]) == [chair_id]
    assert search_ids(sketch=TABLE_STROKES, offset=1) == search_ids(sketch=TABLE_STROKES)[1:]


@pytest.mark.parametrize(
    ("form", "expected_status", "expected_detail"),
    [
        ({"top": 1}, 400, "the query is empty"),
        ({"text": "a", "top": "many"}, 400, "Expected `int`, got `str` - at `top`"),
        ({"text": "a", "tpo": 3}, 400, "unknown field `tpo`"),
        ({"text": "a", "limit": 3}, 400, "unknown field `limit`"),
        ({"text": ["a", "b"]}, 400, "`text` occurs 2 times"),
        ({"sketch": "[]"}, 400, "blank"),
        ({"sketch": "GIF89a"}, 400, "image"),
        ({"mesh": (b"solid", "a.stl")}, 400, "no faces"),
        ({"mesh": (b"solid", "a.stl"), "like": "0"}, 400, "not both"),
        ({"like": "/etc/hostname"}, 404, "no model has the id"),
        ({"text": "a", "format": "exe"}, 400, "format must be one of"),
        ({"sketch": TABLE_STROKES, "method": "cdmr", "parameters": '{"alpha": 7}'}, 400, "alpha must be"),
        ({"sketch": TABLE_STROKES, "method": "galif"}, 409, "index --classic"),
    ],
)
def test_search_error_names_its_cause(client, three_models, form, expected_status, expected_detail):
    form = {name: make_file_field(*value) if isinstance(value, tuple) else value for name, value in form.items()}
    response = client.post(f"{API}/search", data=form, buffered=True)
    assert expected_detail in assert_problem(response, expected_status)


def test_oversized_body_is_rejected(client):
    response = client.post(f"{API}/models", data=bytes(3 << 20), content_type="multipart/form-data; boundary=x")
    assert "2 MB in total" in assert_problem(response, 413)


def test_search_job_is_durable_and_expires(client, library, three_models, sample_sketches):
    ndjson = f'{{"drawing": {TABLE_STROKES}}}\n\n{{"drawing": []}}\n'.encode()
    sketch_files = [make_file_field(sample_sketches["vase"]), make_file_field(ndjson, "two.ndjson")]
    response = client.post(f"{API}/jobs", data={"sketch": sketch_files, "top": 1})
    job_url = response.headers["Location"]
    assert (response.status_code, response.json["url"]) == (202, job_url)
    assert client.get(job_url).json["state"] == "open"

    reopened_library = library.open_with_same_settings(library.settings.data)
    (job_id,) = reopened_library.jobs.list_open_ids()
    reopened_library.jobs.run_search_job(job_id, library.execute_search)
    job = client.get(job_url).json
    assert (job["state"], job["done"], job["total"]) == ("done", 3, 3)
    vase_response, table_response, blank_response = client.get(f"{job_url}/results").json
    assert vase_response["results"][0]["id"] == three_models["vase"].id
    assert table_response["results"][0]["id"] == three_models["table"].id
    assert blank_response["query"] == "two.ndjson:3"
    assert blank_response["error"] == "the sketch is blank"
    assert not library.catalog.store.has_object(f"jobs/work/{job_id}/batch")

    library.jobs.expire_jobs(time.time() + jobs.JOB_RETENTION_SECONDS - 60)
    assert client.get(job_url).status_code == 200
    library.jobs.expire_jobs(time.time() + jobs.JOB_RETENTION_SECONDS + 60)
    assert "expires" in assert_problem(client.get(job_url), 404)
    assert list_store_keys(library, "jobs/") == []


def test_canceled_job_keeps_completed_responses(client, library, three_models):
    job = client.post(f"{API}/jobs", data={"sketch": [TABLE_STROKES] * 5}).json
    executed_requests = []

    def cancel_during_third_search(request):
        if len(executed_requests) == 2:
            assert client.post(f"{job['url']}/cancel").json["state"] == "cancelled"
        executed_requests.append(request)
        return library.execute_search(request)

    library.jobs.run_search_job(job["id"], cancel_during_third_search)
    assert len(executed_requests) == 3
    assert len(client.get(f"{job['url']}/results").json) == 2
    assert library.jobs.list_open_ids() == []


def test_uploads_are_indexed_deduplicated_downloaded_and_deleted(client, library, copy_sample_model):
    chair_path = copy_sample_model("chair")
    chair_name = f"seats/é{chair_path.suffix}"
    gltf_files = trimesh.creation.annulus(1, 2, 3).export(file_type="gltf")
    ring_members = {f"ring/{name}": data for name, data in gltf_files.items()}
    archive = make_zip(ring_members | {"../../up.stl": b"", "__MACOSX/._a.stl": b"x"})

    def upload_files():
        files = [
            make_file_field(chair_path, f"../{chair_name}"),
            make_file_field(archive, "pack.zip"),
            make_file_field(gltf_files["model.gltf"], "bare.gltf"),
            make_file_field(b"x", "a.txt"),
        ]
        response = client.post(f"{API}/models", data={"file": files})
        assert response.status_code == 202
        return response.json

    job = upload_files()
    assert job["state"] == "open"
    library.add()
    outcomes = {outcome["name"]: outcome for outcome in client.get(job["url"]).json["files"]}
    extensions = ", ".join(get_supported_extensions())
    assert {name: (outcome["state"], outcome.get("reason", "")) for name, outcome in outcomes.items()} == {
        chair_name: ("indexed", ""),
        "pack.zip/ring/model.gltf": ("indexed", ""),
        "pack.zip/up.stl": ("skipped", "the file is empty"),
        "bare.gltf": (
            "skipped",
            "the external resource gltf_buffer_0.bin is missing: send it with the model in a ZIP archive",
        ),
        "a.txt": ("skipped", f"the file is neither a ZIP archive nor a mesh file ({extensions})"),
    }

    upload_keys = list_store_keys(library, "uploads/")
    assert upload_files()["done"] == 4
    assert library.status().models == 2
    assert list_store_keys(library, "uploads/") == upload_keys

    chair_url, ring_url, empty_url = (
        f"{API}/models/{outcomes[name]['id']}" for name in (chair_name, "pack.zip/ring/model.gltf", "pack.zip/up.stl")
    )
    assert client.get(f"{chair_url}/file").data == chair_path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(client.get(f"{ring_url}/file").data)) as download:
        assert {name: download.read(name) for name in download.namelist()} == gltf_files
    assert client.get(ring_url).json["extents"] == pytest.approx([4, 4, 3])

    assert [client.delete(url).status_code for url in (chair_url, ring_url, chair_url)] == [204, 204, 404]
    assert len(list_store_keys(library, "uploads/")) == 1  # The archive still has one record.
    client.delete(empty_url)
    assert library.status().models == 0
    assert list_store_keys(library, "uploads/") == []


def test_new_upload_is_reported_pending_even_if_indexed_before_response(
    client, library, copy_sample_model, monkeypatch
):
    def add_and_index_uploads(*arguments):
        result = add_uploads(*arguments)
        library.add()
        return result

    monkeypatch.setattr(jobs, "add_uploads", add_and_index_uploads)
    chair_path = copy_sample_model("chair")
    first_job = client.post(f"{API}/models", data={"file": make_file_field(chair_path)}).json
    assert library.status().models == 1
    second_job = client.post(f"{API}/models", data={"file": make_file_field(chair_path)}).json
    assert (first_job["state"], first_job["files"][0]["state"]) == ("open", "pending")
    assert (second_job["state"], second_job["files"][0]["state"]) == ("done", "indexed")
    assert client.get(first_job["url"]).json["files"] == second_job["files"]


def test_upload_survives_forgetting_directory_with_same_file(client, library, copy_sample_model, model_directory):
    (outcome,) = client.post(f"{API}/models", data={"file": make_file_field(copy_sample_model("chair"))}).json["files"]
    library.add(model_directory)
    assert library.search(text="chair")[0].copies
    library.forget(model_directory)
    library.add()
    assert [result.id for result in library.search(text="chair")] == [outcome["id"]]


def test_archive_over_uncompressed_size_limit_is_skipped(client, monkeypatch):
    monkeypatch.setattr("sketchseek.core.limits.MAX_ARCHIVE_BYTES", 1 << 20)
    archive = make_zip({"a.stl": bytes(2 << 20)})
    (outcome,) = client.post(f"{API}/models", data={"file": make_file_field(archive, "a.zip")}).json["files"]
    assert outcome["reason"] == "the file has 2,097,152 bytes when unpacked, and the limit is 1,048,576"


def test_model_can_be_previewed_labeled_and_hidden(client, three_models):
    vase = three_models["vase"]
    vase_url = f"{API}/models/{vase.id}"
    thumbnail = client.get(f"{vase_url}/thumbnail")
    alpha = np.asarray(Image.open(io.BytesIO(thumbnail.data)))[..., 3]
    assert (alpha.shape, alpha[0, 0], alpha[160, 160]) == ((320, 320), 0, 255)
    assert client.get(f"{vase_url}/thumbnail", headers={"If-None-Match": thumbnail.headers["ETag"]}).status_code == 304

    geometry = client.get(f"{vase_url}/geometry").data
    vertex_count, face_count = np.frombuffer(geometry, "<u4", 2)
    assert face_count == vase.triangles
    assert len(geometry) == 8 + 12 * (vertex_count + face_count)
    vertices = np.frombuffer(geometry, "<f4", 3 * vertex_count, 8).reshape(-1, 3)
    assert vase.path.endswith("stl")  # The file has Z up, and the preview must have Y up.
    assert np.ptp(vertices, axis=0).argmax() == 1

    client.patch(f"{API}/labels", json={vase.id: "<b>urn</b>"})
    assert [model["id"] for model in client.get(f"{API}/models?label=<B>Urn</b>").json["models"]] == [vase.id]
    assert client.delete(vase_url).status_code == 204
    assert client.get(f"{API}/models?top=1").json["total"] == 2
    assert trimesh.load_mesh(vase.path).faces.size


def test_example_image_is_served_until_example_is_removed(client):
    (example_id,) = client.post(f"{API}/examples", data={"sketch": TABLE_STROKES, "label": "table"}).json["ids"]
    example_url = f"{API}/examples/{example_id}"
    image = Image.open(io.BytesIO(client.get(f"{example_url}/image").data))
    assert (image.format, image.size) == ("PNG", (160, 160))
    assert client.delete(example_url).status_code == 204
    assert example_id in assert_problem(client.get(f"{example_url}/image"), 404)


# The test is left undefined on Windows, where symlinks need privileges, because CI treats a skip as a failure.
if sys.platform != "win32":

    def test_requests_cannot_read_outside_indexed_directories(client, library, three_models, model_directory, tmp_path):
        secret_path = tmp_path / "secret"
        secret_path.write_text("the secret")
        (model_directory / "link.stl").symlink_to(secret_path)
        library.add(model_directory)
        replaced_path = model_directory / three_models["table"].name
        replaced_path.unlink()
        replaced_path.symlink_to(secret_path)
        for model_id in (library.model(model_directory / "link.stl").id, three_models["table"].id, "..%2F..%2Fsecret"):
            for resource in ("file", "geometry"):
                response = client.get(f"{API}/models/{model_id}/{resource}")
                assert response.status_code in (400, 404)
                assert b"the secret" not in response.data

        gltf = json.loads(trimesh.creation.box().export(file_type="gltf", embed_buffers=True)["model.gltf"])
        gltf["buffers"].append({"uri": "x.bin", "byteLength": 10})
        (model_directory / "box.gltf").write_text(json.dumps(gltf))
        (model_directory / "x.bin").symlink_to(secret_path)
        library.add(model_directory)
        box_id = library.model(model_directory / "box.gltf").id
        assert "outside the model's directory" in assert_problem(client.get(f"{API}/models/{box_id}/file"), 400)
        assert_problem(client.get(f"{API}/jobs/..%2F..%2Fsketchseek.json"), 404)
        assert_problem(client.get("/static/../app.py"), 404)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_every_route_rejects_cross_origin_requests(client, headers):
    assert client.get(f"{API}/status", headers={"Origin": "http://localhost"}).status_code == 200
    for route in API_ROUTES:
        response = client.open(API + route.path.format(id="0"), method=route.method, headers=headers)
        assert_problem(response, 403)
        assert "Access-Control-Allow-Origin" not in response.headers


def test_every_route_enforces_read_and_write_tokens(library):
    client = create_app(Gateway(library, Tokens(READ_TOKEN, WRITE_TOKEN))).test_client()

    def get_status_code(route, token):
        url = API + route.path.format(id="0")
        return client.open(url, method=route.method, headers=make_auth_header(token)).status_code

    for route in API_ROUTES:
        assert get_status_code(route, "") == 401
        assert get_status_code(route, "wrong") == 401
        assert (get_status_code(route, READ_TOKEN) == 403) == route.requires_write
        assert get_status_code(route, WRITE_TOKEN) not in (401, 403)
    assert {route.method for route in API_ROUTES if not route.requires_write} == {"GET", "POST"}
    assert [client.get(path).status_code for path in ("/metrics", "/healthz", "/readyz")] == [401, 200, 200]

    response = client.post("/session", headers=make_auth_header(READ_TOKEN))
    assert not response.json["writable"]
    assert "Set-Cookie" not in response.headers  # A browser would send it to every port of the host.
    metrics = client.get("/metrics", headers=make_auth_header(READ_TOKEN)).text
    assert 'sketchseek_request_seconds_count{operation="status",status="401"} 2' in metrics


def test_readiness_reason_requires_token(library):
    client = create_app(Gateway(library, Tokens(READ_TOKEN), lambda: "bucket secret-project is down")).test_client()
    assert "secret-project" not in client.get("/readyz").text
    assert "secret-project" in client.get("/readyz", headers=make_auth_header(READ_TOKEN)).text


def test_read_token_cannot_see_hidden_model_or_cancel_writers_job(library, three_models):
    app = create_app(Gateway(library, Tokens(READ_TOKEN, WRITE_TOKEN)))
    reader, writer = app.test_client(), app.test_client()
    reader.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {READ_TOKEN}"
    writer.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {WRITE_TOKEN}"
    vase = three_models["vase"]
    earlier_job = writer.post(f"{API}/jobs", data={"text": "a vase"}).json
    library.jobs.run_search_job(earlier_job["id"], library.execute_search)
    assert vase.id in reader.get(f"{earlier_job['url']}/results").text
    library.remove(vase.id)

    def get_details(model_id):
        responses = [
            reader.get(API + route.path.format(id=model_id))
            for route in API_ROUTES
            if route.method == "GET" and route.path.startswith("/models/{id}")
        ]
        responses.append(reader.get(f"{API}/model", query_string={"named": model_id}))
        responses += [reader.post(f"{API}/{route}", data={"like": model_id}) for route in ("search", "jobs")]
        return [assert_problem(response, 404).replace(model_id, "ID") for response in responses]

    assert get_details(vase.id) == get_details("0" * 16)
    assert_problem(reader.get(f"{API}/model", query_string={"named": vase.path}), 404)
    assert_problem(reader.post(f"{API}/search", data={"like": vase.path}), 404)
    assert len(reader.get(f"{earlier_job['url']}/results").json[0]["results"]) == 2
    assert writer.get(f"{API}/models/{vase.id}/file").status_code == 200

    writers_job, readers_job = (client.post(f"{API}/jobs", data={"text": "a"}).json for client in (writer, reader))
    assert_problem(reader.post(f"{writers_job['url']}/cancel"), 403)
    assert reader.get(writers_job["url"]).json["state"] == "open"
    assert reader.post(f"{readers_job['url']}/cancel").json["state"] == "cancelled"
    assert writer.post(f"{writers_job['url']}/cancel").json["state"] == "cancelled"


def test_upload_requires_one_source_per_file(client):
    form = {"file": make_file_field(b"x", "a.stl"), "source": ["a", "b"]}
    assert "`source` occurs 2 times" in assert_problem(client.post(f"{API}/models", data=form), 400)


def test_full_queue_responds_429_and_recovers(library, monkeypatch):
    monkeypatch.setattr(concurrency, "MAX_ADMITTED_REQUESTS", 2)
    monkeypatch.setattr(jobs, "MAX_OPEN_JOBS", 1)
    gateway = Gateway(library, Tokens())
    client = create_app(gateway).test_client()
    slots_acquired_barrier = threading.Barrier(3)
    release_event = threading.Event()

    def occupy_slot():
        with gateway.limiters[RequestClass.QUERY].acquire_slot():
            slots_acquired_barrier.wait()
            release_event.wait()

    threads = [threading.Thread(target=occupy_slot) for _ in range(2)]
    for thread in threads:
        thread.start()
    slots_acquired_barrier.wait()
    response = client.post(f"{API}/search", data={"sketch": TABLE_STROKES})
    release_event.set()
    for thread in threads:
        thread.join()

    assert assert_problem(response, 429) == "2 query requests are already running or waiting"
    assert response.headers["Retry-After"] == "1"
    assert client.post(f"{API}/search", data={"sketch": TABLE_STROKES}).status_code == 200
    assert [client.post(f"{API}/jobs", data={"text": "a"}).status_code for _ in range(2)] == [202, 429]


def test_unexpected_exception_in_query_does_not_block_job_queue(client, library):
    job = client.post(f"{API}/jobs", data={"text": "a"}).json
    library.jobs.run_search_job(job["id"], lambda _: 1 / 0)
    assert library.jobs.list_open_ids() == []
    assert "internal error" in client.get(f"{job['url']}/results").json[0]["error"]


def test_malformed_files_fail_individually(client, copy_sample_model):
    deeply_nested_json = b'{"a":' * 50_000
    files = [
        make_file_field(deeply_nested_json, "deep.gltf"),
        make_file_field(make_zip({"a.stl": b"solid"}, zipfile.ZIP_LZMA), "lzma.zip"),
        make_file_field(copy_sample_model("table")),
    ]
    outcomes = client.post(f"{API}/models", data={"file": files}).json["files"]
    assert [outcome["state"] for outcome in outcomes] == ["pending", "pending", "skipped"]

    response = client.post(f"{API}/parts", data={"sketch": deeply_nested_json.decode()})
    assert "not a Quick, Draw! drawing" in assert_problem(response, 400)
    response = client.post(f"{API}/jobs", data={"sketch": make_file_field(b"[]\n" * 1001, "a.ndjson")})
    assert "1,000 sketches" in assert_problem(response, 400)
