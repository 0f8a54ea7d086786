"""Size limits, corrupt files, and files that reference other files or URLs."""

import io
import json
import os
import random
import re
import select
import socket
import struct
import threading
import tracemalloc
import zipfile
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import trimesh

from meshes.mesh_variants import (
    BOX,
    make_bambu_3mf,
    make_binary_stl,
    make_concave_polygons,
    make_dae,
    make_fbx,
    make_glb,
    make_gltf,
    make_obj,
    make_off,
    make_ply,
    make_square,
    make_step,
    make_text_stl,
    make_zip,
    read_zip_members,
)
from sketchseek import InputError
from sketchseek.core import limits
from sketchseek.core.files import read_file
from sketchseek.meshes.archives import Archive, unpack_model
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.reader import parse_mesh, parse_objects

VERTICES = np.array(BOX.vertices)
FACES = np.array(BOX.faces)
THREEMF_PARTS = read_zip_members(make_bambu_3mf([(VERTICES, FACES)], [(1, np.eye(4))]))
SAMPLE_FILES = {
    "binary.stl": make_binary_stl(VERTICES, FACES),
    "text.stl": make_text_stl(VERTICES, FACES),
    "a.obj": make_obj(*make_concave_polygons(VERTICES, FACES), "{}/1"),
    "a.off": make_off(*make_concave_polygons(VERTICES, FACES)),
    "text.ply": make_ply(VERTICES, FACES, ""),
    "binary.ply": make_ply(*make_concave_polygons(VERTICES, FACES), ">"),
    "a.3mf": make_zip(THREEMF_PARTS),
    "a.zip": make_zip({"a.obj": make_obj(VERTICES, FACES)}, zipfile.ZIP_STORED),
    "a.glb": make_glb(VERTICES, FACES),
    "a.dae": make_dae(VERTICES, FACES),
}


@contextmanager
def raises_before_allocating(expected_error):
    """Expect an `InputError` that matches `expected_error`, with peak memory under 30 MiB."""
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=expected_error):
            yield
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


def test_oversized_file_is_rejected_without_being_read(tmp_path):
    with (tmp_path / "a.stl").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with raises_before_allocating("4,294,967,297 bytes, and the limit is 4,294,967,296"):
        MeshFile.from_path(tmp_path / "a.stl")
    with raises_before_allocating("the photo has .* the limit is 5$"):
        read_file(tmp_path / "a.stl", "the photo", 5)


@pytest.mark.parametrize("name", SAMPLE_FILES)
def test_every_format_enforces_triangle_limit(monkeypatch, name):
    mesh_file = unpack_model(name, SAMPLE_FILES[name])
    assert len(parse_mesh(mesh_file).faces) >= 12
    monkeypatch.setattr(limits, "MAX_TRIANGLES", 11)
    with pytest.raises(InputError, match="the limit is"):
        parse_mesh(mesh_file)


def make_zip_with_false_sizes(files, size, compressed_size):
    """Return a ZIP whose central directory declares these sizes for every member."""
    data = bytearray(make_zip(files, zipfile.ZIP_STORED))
    for entry in re.finditer(b"PK\1\2", bytes(data)):
        struct.pack_into("<II", data, entry.start() + 20, compressed_size, size)
    return bytes(data)


@pytest.mark.parametrize(
    ("make_archive", "expected_error"),
    [
        (lambda: make_zip(dict.fromkeys(map(str, range(50_001)), b""), zipfile.ZIP_STORED), "50,001 files"),
        (
            lambda: make_zip_with_false_sizes({f"{index}.stl": b"x" for index in range(17)}, 1 << 30, 1 << 30),
            "limit is 17,179,869,184",
        ),
        (
            lambda: make_zip_with_false_sizes({"a.stl": bytes(6 << 20)}, (1 << 30) + 1, 6 << 20),
            "limit is 1,073,741,824",
        ),
        (lambda: make_zip_with_false_sizes({"a.stl": b"x"}, 1 << 29, 1 << 29), "times as many bytes"),
        (
            lambda: make_zip_with_false_sizes({"a.gltf": b"x", "padding": bytes(6 << 20)}, 1 << 29, 1),
            "times as many bytes",
        ),
        (lambda: make_zip({"a.stl": b"x"}, zipfile.ZIP_BZIP2), "unsupported compression method 12"),
    ],
    ids=["member count", "total size", "member size", "total ratio", "member ratio", "bzip2"],
)
def test_archive_is_rejected_from_central_directory(monkeypatch, make_archive, expected_error):
    data = make_archive()
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with raises_before_allocating(expected_error):
        unpack_model("a.zip", data)


def test_member_is_not_inflated_beyond_declared_size():
    data = bytearray(make_zip({"a.stl": bytes(40 << 20)}))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 100)
    with raises_before_allocating("cannot be unpacked"):
        Archive(io.BytesIO(data)).read_member("a.stl")


@pytest.mark.parametrize(
    ("limit_name", "expected_error"),
    [("MAX_FILE_BYTES", "including external resources"), ("MAX_ARCHIVE_BYTES", "the archive has")],
)
def test_aliased_buffer_counts_toward_limits_once_per_uri(monkeypatch, limit_name, expected_error):
    buffers = [{"uri": "./" * index + "a.bin"} for index in range(20)]
    data = make_zip({"a.gltf": json.dumps({"buffers": buffers}), "a.bin": bytes(1000)})
    monkeypatch.setattr(limits, limit_name, 10_000)
    with pytest.raises(InputError, match=expected_error):
        unpack_model("a.zip", data)


def make_nested_3mf(get_child_id):
    """Return a 3MF of 40 objects, each with two components that reference the object `get_child_id(object_id)`."""
    objects = "".join(
        f'<object id="{object_id}"><components>'
        + 2 * f'<component objectid="{get_child_id(object_id)}"/>'
        + "</components></object>"
        for object_id in range(40)
    )
    return make_zip({"3D/3dmodel.model": f'<model>{objects}<object id="40"/><item objectid="0"/></model>'})


@pytest.mark.parametrize(
    ("extension", "data", "expected_error"),
    [
        ("3mf", make_nested_3mf(lambda object_id: object_id + 1), "instances"),
        ("3mf", make_nested_3mf(lambda object_id: object_id), "has a cycle"),
        ("off", b"OFF\n999999999999 1 0\n0 0 0\n", "truncated"),
        ("ply", SAMPLE_FILES["binary.ply"].replace(b"vertex 20", b"vertex 99999999999"), "truncated"),
        ("gltf", make_gltf(accessors=[{"count": 10**10, "componentType": 5126, "type": "VEC3"}]), "the limit is"),
    ],
    ids=["doubling", "cycle", "off", "ply", "gltf"],
)
def test_small_file_with_huge_declared_size_is_rejected(monkeypatch, extension, data, expected_error):
    monkeypatch.setattr(limits, "MAX_INSTANCES", 1000)
    with suppress(InputError):
        parse_mesh(MeshFile(extension, data, {}))  # Imports and compiles the parser before memory is measured.
    with raises_before_allocating(expected_error):
        parse_mesh(MeshFile(extension, data, {}))


@pytest.mark.parametrize("extension", ["3mf", "dae", "gltf"])
def test_nested_instances_are_parsed_up_to_limit(monkeypatch, extension):
    instance_count = 20
    groups = [{"children": [instance_count + index]} for index in range(instance_count)]
    data = {
        "3mf": make_bambu_3mf([(VERTICES, FACES)], [(1, np.eye(4))] * instance_count),
        "dae": re.sub(rb"<node>.*?</node>", lambda match: match[0] * instance_count, SAMPLE_FILES["a.dae"]),
        "gltf": make_gltf(
            nodes=groups + [{"mesh": 0}] * instance_count, scenes=[{"nodes": list(range(instance_count))}]
        ),
    }[extension]
    faces_per_instance = len(FACES) * (3 if extension == "dae" else 1)
    monkeypatch.setattr(limits, "MAX_INSTANCES", instance_count)
    assert len(parse_mesh(MeshFile(extension, data, {})).faces) == instance_count * faces_per_instance
    monkeypatch.setattr(limits, "MAX_INSTANCES", instance_count - 1)
    with pytest.raises(InputError, match="more than 19 instances"):
        parse_mesh(MeshFile(extension, data, {}))


def is_valid_mesh(mesh):
    return np.linalg.norm(mesh.vertices[mesh.faces], axis=-1).max() <= 1.0001 and 0 < max(mesh.extents) < np.inf


def mutate_bytes(data, rng):
    numbers = [b"-1", b"0", b"nan", b"1e308", b"99999999999", b"\xff\xff\xff\x7f"]
    tokens = [b"", b"\n", b" ", *numbers, b"\0", b"#", b"\\\n"]
    for _ in range(rng.randint(1, 3)):
        offset = rng.randrange(len(data) + 1)
        source_offset = rng.randrange(len(data) + 1)
        excerpt = data[source_offset : source_offset + 30]
        patch = rng.choice([rng.choice(tokens), rng.randbytes(rng.randint(1, 4)), excerpt])
        data = data[:offset] + patch + data[offset + rng.choice([0, 1, len(patch), len(patch), 40]) :]
    return data


@pytest.mark.parametrize("name", [*SAMPLE_FILES, *THREEMF_PARTS])
def test_corrupt_file_gives_valid_mesh_or_input_error(name):
    rng = random.Random(name)
    error_messages = set()
    for _ in range(150):
        data = mutate_bytes((SAMPLE_FILES | THREEMF_PARTS)[name], rng)
        try:
            if name in THREEMF_PARTS:
                mesh_file = MeshFile("3mf", make_zip(THREEMF_PARTS | {name: data}), {})
            else:
                mesh_file = unpack_model(name, data)
            _, object_meshes = parse_objects(mesh_file)
        except InputError as error:
            error_messages.add(str(error))
            continue
        assert all(map(is_valid_mesh, object_meshes))
    assert len(error_messages) > 1


def test_extreme_coordinates_give_valid_mesh_or_input_error():
    rng = np.random.default_rng(0)
    sphere = trimesh.creation.icosphere(1)
    ground = make_square(9)
    vertices = np.vstack([sphere.vertices, ground.vertices - [0, 1, 0]])
    faces = np.vstack([sphere.faces, ground.faces + len(sphere.vertices)])
    extremes = [0, 1e-320, 1e-40, 1e-7, 1, 30, 1e7, 3e38, 1.7e308, np.inf, np.nan]
    writers = {"obj": make_obj, "stl": make_binary_stl}
    parsed_count = 0
    for _ in range(300):
        with np.errstate(all="ignore"):
            points = vertices * rng.choice([*extremes, *[1] * 30], 3)
            extreme_mask = rng.random(points.shape) < rng.choice([0, 0.01, 0.1, 0.9])
            points[extreme_mask] = rng.choice(extremes, extreme_mask.sum()) * rng.choice([-1, 1], extreme_mask.sum())
            extension = rng.choice(list(writers))
            data = writers[extension](points, faces)
        with suppress(InputError):
            assert all(map(is_valid_mesh, parse_objects(MeshFile(extension, data, {}))[1]))
            parsed_count += 1
    assert parsed_count > 200


def iter_files_referencing(target):
    """Yield (extension, data) of files that reference the path or URL `target` wherever their format allows it."""
    doctype = (
        f'<!DOCTYPE x SYSTEM "{target}" [<!ENTITY e SYSTEM "{target}"><!ENTITY % p SYSTEM "{target}">%p;]>'.encode()
    )
    root_part = THREEMF_PARTS["3D/3dmodel.model"]
    step_reference = (
        f"#901=DOCUMENT_TYPE('');\n#902=DOCUMENT_FILE('{target}','','',#901,'',$);\n"
        f"#903=APPLIED_DOCUMENT_REFERENCE(#902,'',(#7));\n"
    )
    yield "obj", f"mtllib {target}\ncall {target}\nusemtl a\n".encode() + SAMPLE_FILES["a.obj"]
    yield "ply", SAMPLE_FILES["text.ply"].replace(b"scanned", f"TextureFile {target}".encode())
    yield "gltf", make_gltf(buffers=[{"uri": target, "byteLength": 240}])
    materials = [{"normalTexture": {"index": 0}}]
    yield "gltf", make_gltf(images=[{"uri": target}], textures=[{"source": 0}], materials=materials)
    yield "dae", make_dae(VERTICES, FACES, target)
    yield "dae", SAMPLE_FILES["a.dae"].replace(b'url="#part"', f'url="{target}#part"'.encode())
    yield "dae", SAMPLE_FILES["a.dae"].replace(b"<COLLADA", doctype + b"<COLLADA").replace(b"<p>", b"<p>&e;")
    root_with_path = root_part.replace(b"/3D/Objects/object_1.model", target.encode())
    yield "3mf", make_zip(THREEMF_PARTS | {"3D/3dmodel.model": root_with_path})
    root_with_entity = root_part.replace(b"<model", doctype + b"<model").replace(b"<build>", b"<build>&e;")
    yield "3mf", make_zip(THREEMF_PARTS | {"3D/3dmodel.model": root_with_entity})
    for spelling in ("DOCUMENT_FILE", "document_file", "DOCUMENT\n_FILE", "DCMFL"):
        yield "step", make_step(VERTICES, FACES, step_reference.replace("DOCUMENT_FILE", spelling))
    yield "fbx", make_fbx(VERTICES, FACES, target)
    yield "fbx", f"# FBXHeaderExtension\nmtllib {target}\n".encode() + SAMPLE_FILES["a.obj"]


def parse_files_referencing(target):
    for extension, data in iter_files_referencing(target):
        with suppress(InputError):
            parse_mesh(MeshFile.from_bytes(f"a.{extension}", data))


def test_parsers_never_fetch_urls():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a"
        parser_thread = threading.Thread(target=parse_files_referencing, args=[url], daemon=True)
        parser_thread.start()
        parser_thread.join(60)  # A parser that had connected would still be waiting for a response.
        assert not parser_thread.is_alive()
        assert select.select([server], [], [], 0)[0] == []


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="requires named pipes")
def test_parsers_never_open_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pipe_path = tmp_path / "secret"
    os.mkfifo(pipe_path)
    opened_while_parsing = []
    parsing_done = threading.Event()

    def record_pipe_readers():
        """Opening a pipe for writing blocks until there is a reader, including one in a C library."""
        while not parsing_done.is_set():
            with pipe_path.open("wb"):
                opened_while_parsing.append(not parsing_done.is_set())

    recorder_thread = threading.Thread(target=record_pipe_readers, daemon=True)
    recorder_thread.start()
    for target in (str(pipe_path), pipe_path.name, pipe_path.as_uri()):
        parse_files_referencing(target)
    parsing_done.set()
    with open(os.open(pipe_path, os.O_RDONLY | os.O_NONBLOCK)):
        recorder_thread.join()
    assert opened_while_parsing == [False]
