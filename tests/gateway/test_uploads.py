"""Replacing uploads, and downloading and deleting the members of uploaded archives."""

import io
import json
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import trimesh
from msgspec.structs import replace

from sketchseek.catalog import editing, upload_archives
from sketchseek.catalog.artifacts import ARTIFACTS_PREFIX
from sketchseek.catalog.garbage_collection import collect_garbage
from sketchseek.catalog.uploads import add_uploads, delete_upload, open_model, read_original_file
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.indexing.edits import resolve_edits
from sketchseek.indexing.geometry import render_and_store_views

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
KIT = {
    "kit/models/a.obj": f"mtllib a.mtl\nmtllib b.obj\n{TRIANGLE}".encode(),
    "kit/models/a.mtl": b"newmtl a\nmap_Kd ../textures/a.png\nmap_Bump ..\\textures\\shared.png\n",
    "kit/models/b.obj": f"mtllib b.mtl\n{TRIANGLE}".encode(),
    "kit/models/b.mtl": b"newmtl b\nmap_Kd ../textures/b.png\nmap_Bump ../textures/shared.png\n",
    "kit/textures/a.png": b"texture a",
    "kit/textures/b.png": b"texture b",
    "kit/textures/shared.png": b"shared texture",
    "kit/c.gltf": json.dumps({"asset": {"version": "2.0"}, "images": [{"uri": "textures/b.png"}]}).encode(),
    "kit/d.obj": TRIANGLE.encode(),
    "kit/invoice.txt": b"unrelated",
}


def make_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


def read_zip(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def get_records(catalog):
    """Return the present records by base name."""
    return {record.path.rpartition("/")[2]: record for record in catalog.get_latest_snapshot().present_records}


def list_stored_members(catalog):
    store = catalog.store
    return sorted(name for key in store.list_keys("uploads/") for name in read_zip(store.read_object(key)))


def upload_file(catalog, name, data, source):
    records, _ = add_uploads(catalog, [(name, data)], sources=[source])
    return records


def test_download_has_only_the_model_and_its_references(catalog):
    upload_file(catalog, "kit.zip", make_zip(KIT), "")

    def download_model(name):
        return read_original_file(catalog.store, get_records(catalog)[name])

    expected_names = ("models/a.obj", "models/a.mtl", "textures/a.png", "textures/shared.png")
    file_name, data = download_model("a.obj")
    assert (file_name, read_zip(data)) == ("a.zip", {name: KIT[f"kit/{name}"] for name in expected_names})
    assert read_zip(download_model("c.gltf")[1]).keys() == {"c.gltf", "textures/b.png"}
    assert download_model("d.obj") == ("d.obj", KIT["kit/d.obj"])

    delete_upload(catalog, get_records(catalog)["b.obj"])
    assert download_model("a.obj") == (file_name, data)


@pytest.mark.parametrize("archive_bytes", [1, 1 << 20])
def test_deleting_member_removes_its_bytes_and_stores_shared_files_once(catalog, monkeypatch, archive_bytes):
    monkeypatch.setattr(upload_archives, "REPACKED_ARCHIVE_BYTES", archive_bytes)
    upload_file(catalog, "kit.zip", make_zip(KIT), "")
    expected_names = KIT.keys() - {"kit/invoice.txt"}
    removed_names_by_model = {
        "d.obj": {"d.obj"},
        "b.obj": {"models/b.obj", "models/b.mtl"},
        "c.gltf": {"c.gltf", "textures/b.png"},
    }
    for model_name, removed_names in removed_names_by_model.items():
        delete_upload(catalog, get_records(catalog)[model_name])
        expected_names -= {f"kit/{name}" for name in removed_names}
        assert list_stored_members(catalog) == sorted(expected_names)


def test_texture_that_is_referenced_in_another_case_survives_repacking(catalog):
    upload_file(catalog, "kit.zip", make_zip(KIT | {"kit/models/a.mtl": b"newmtl a\nmap_Kd ../Textures/A.PNG"}), "")
    delete_upload(catalog, get_records(catalog)["d.obj"])
    _, data = read_original_file(catalog.store, get_records(catalog)["a.obj"])
    assert read_zip(data)["Textures/A.PNG"] == b"texture a"


def test_texture_that_is_referenced_by_the_authors_path_survives_repacking(catalog):
    own_members = {
        "a/source/a.obj": f"mtllib a.mtl\n{TRIANGLE}".encode(),
        "a/source/a.mtl": b"newmtl a\nmap_Kd C:\\work\\Wood.png\n",
        "a/textures/wood.png": b"texture a",
    }
    other_members = {"b/b.obj": TRIANGLE.encode(), "b/wood.png": b"texture b"}
    add_uploads(catalog, [("kit.zip", make_zip(other_members | own_members))])
    delete_upload(catalog, get_records(catalog)["b.obj"])
    assert list_stored_members(catalog) == sorted(own_members)
    _, download = read_original_file(catalog.store, get_records(catalog)["a.obj"])
    assert sorted(read_zip(download).values()) == sorted(own_members.values())


def test_member_deleted_under_format_1_is_purged(catalog):
    upload_file(catalog, "kit.zip", make_zip(KIT), "")
    deleted_record = replace(get_records(catalog)["d.obj"], is_missing=True, content_hash="", upload_key="")
    catalog.publish_snapshot(lambda snapshot: SnapshotWriter(snapshot).build_updated_manifest([deleted_record]))
    upload_archives.purge_deleted_members(catalog)
    assert "kit/d.obj" not in list_stored_members(catalog)
    assert upload_archives.find_unpurged_keys(catalog.get_latest_snapshot()) == set()


def test_concurrent_deletions_keep_other_members_readable(catalog):
    members = {f"{index}.obj": f"# {index}\n{TRIANGLE}".encode() for index in range(12)}
    members["zeros.stl"] = bytes(9 << 20)  # Deflating it would exceed the limit on the compression ratio.
    records = upload_file(catalog, "kit.zip", make_zip(members), "")
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda record: delete_upload(catalog, record), records[:8]))
    remaining_records = get_records(catalog)
    assert len(remaining_records) == 5
    assert list_stored_members(catalog) == sorted(remaining_records)
    assert all(open_model(catalog.store, record).data == members[name] for name, record in remaining_records.items())


def test_edited_archive_keeps_ids_and_loses_only_removed_members(catalog):
    upload_file(catalog, "kit.zip", make_zip(KIT), "source")
    ids = {name: record.id for name, record in get_records(catalog).items()}
    editing.set_labels(catalog, {ids["d.obj"]: "renamed", ids["c.gltf"]: "unreadable"})
    members = {
        "kit/models/a.obj": f"# edited\n{TRIANGLE}".encode(),
        "kit/c.gltf": b'{"buffers": [{"uri": "missing.bin"}]}',
        "kit/e.obj": KIT["kit/d.obj"],
    }
    upload_file(catalog, "kit.zip", make_zip(members), "source")
    upload_file(catalog, "kit.zip", b"a truncated archive", "source")

    new_ids = {name: record.id for name, record in get_records(catalog).items()}
    assert new_ids == {"a.obj": ids["a.obj"], "c.gltf": ids["c.gltf"], "e.obj": ids["d.obj"]}
    labels = catalog.get_latest_snapshot().annotations.labels
    assert (labels[new_ids["e.obj"]], labels[new_ids["c.gltf"]]) == ("renamed", "unreadable")
    assert list_stored_members(catalog) == sorted([*members, "kit/c.gltf", "kit/textures/b.png"])


def test_upload_without_source_is_neither_replaced_nor_doubled(catalog):
    (original,) = upload_file(catalog, "a.stl", b"first", "")
    upload_file(catalog, "a.stl", b"second", "source")
    upload_file(catalog, "a.stl", b"third", "source")
    assert [record.id for record in upload_file(catalog, "a.stl", b"first", "other")] == [original.id]
    records = catalog.get_latest_snapshot().present_records
    assert sorted(open_model(catalog.store, record).data for record in records) == [b"first", b"third"]


@pytest.mark.parametrize("seed", range(4))
def test_library_has_exactly_the_latest_upload_of_each_source(catalog, seed):
    rng = random.Random(seed)
    latest_files = {}
    for _ in range(25):
        sources = rng.choices("pqrs", k=rng.randint(1, 3))
        files = [(rng.choice(["a.stl", "b.stl"]), bytes([rng.randrange(4)])) for _ in sources]
        add_uploads(catalog, files, sources=sources)
        latest_files |= zip(sources, files, strict=True)

        records = catalog.get_latest_snapshot().present_records
        assert sorted(read_original_file(catalog.store, record) for record in records) == sorted(
            {*latest_files.values()}
        )
        assert set(catalog.store.list_keys("uploads/")) == {record.upload_key for record in records}


def test_replacement_keeps_label_only_for_an_edit_and_frees_old_artifacts(catalog):
    def upload_mesh(mesh):
        (record,) = upload_file(catalog, "part.stl", mesh.export(file_type="stl"), "source")
        collect_garbage(catalog)  # In a cluster, it can run before the new bytes are rendered.
        render_and_store_views(catalog.store, open_model(catalog.store, record), "numba", is_coarse=False)
        resolve_edits(catalog)
        return record.id, catalog.get_latest_snapshot().annotations.labels.get(record.id)

    model_id, _ = upload_mesh(trimesh.creation.cone(1, 3))
    original_hash = get_records(catalog)["part.stl"].content_hash
    editing.set_labels(catalog, {model_id: "cone"})
    upload_file(catalog, "part.stl", b"a truncated file", "source")
    assert upload_mesh(trimesh.creation.cone(1, 3.1)) == (model_id, "cone")

    assert original_hash in catalog.get_latest_snapshot().manifest.deleted_hashes
    assert upload_mesh(trimesh.creation.torus(3, 0.5)) == (model_id, None)
    assert not [key for key in catalog.store.list_keys(ARTIFACTS_PREFIX) if original_hash in key]
    assert upload_mesh(trimesh.creation.cone(1, 3)) == (model_id, "cone")
