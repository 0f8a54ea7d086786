"""Time the mesh parsers against trimesh, the indexing of very large scans, and the rejection of ZIP bombs.

    python benchmarks/meshes.py [parsers] [scans] [grounded] [archives]

Parsers are timed in CPU time from bytes in memory, as the best of three runs, with trimesh's processing disabled.
Scans are indexed by `sketchseek index`, and memory is summed over its processes. Each archive gets a new process.
"""

import argparse
import io
import resource
import struct
import subprocess
import sys
import tempfile
import time
import timeit
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh
from indexing import run_index

from sketchseek import Library
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.reader import parse_mesh, parse_triangles

_READ_ARCHIVE_SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
from sketchseek import InputError
from sketchseek.meshes.archives import Archive
try:
    archive = Archive(open(sys.argv[1], "rb"))
    for name in archive.list_models():
        archive.read_model(name)
except InputError as error:
    print(error)
"""
# Each name starts with the file extension.
_EXPORT_OPTIONS = {
    "stl": {"file_type": "stl"},
    "stl text": {"file_type": "stl_ascii"},
    "obj": {"file_type": "obj"},
    "off": {"file_type": "off"},
    "ply": {"file_type": "ply"},
    "ply text": {"file_type": "ply", "encoding": "ascii"},
    "3mf": {"file_type": "3mf"},
}


def make_scan(triangle_count: int) -> trimesh.Trimesh:
    """Return a bumpy torus with about `triangle_count` faces."""
    grid_size = round((triangle_count / 2) ** 0.5)
    u, v = np.indices((grid_size, grid_size)).reshape(2, -1) * 2 * np.pi / grid_size
    tube_radius = 10 + np.sin(9 * u) * np.cos(7 * v)
    axis_distance = 30 + tube_radius * np.cos(v)
    vertices = np.column_stack([axis_distance * np.cos(u), axis_distance * np.sin(u), tube_radius * np.sin(v)])
    grid = np.arange(grid_size * grid_size, dtype=np.int32).reshape(grid_size, grid_size)
    a, b, c, d = (np.roll(grid, shift, (0, 1)) for shift in ((0, 0), (1, 0), (1, 1), (0, 1)))
    return trimesh.Trimesh(vertices, np.stack([a, b, c, a, c, d], -1).reshape(-1, 3), process=False)


def load_with_trimesh(mesh_file: MeshFile) -> trimesh.Scene:
    return trimesh.load_scene(io.BytesIO(mesh_file.data), mesh_file.extension, process=False)


def measure_cpu_milliseconds(parse_file: Callable[[MeshFile], object], mesh_file: MeshFile) -> float:
    return 1000 * min(timeit.repeat(lambda: parse_file(mesh_file), timer=time.process_time, number=1, repeat=3))


def benchmark_parsers(work_directory: Path) -> None:
    mesh = make_scan(200_000)
    for name, options in _EXPORT_OPTIONS.items():
        data = mesh.export(**options)
        mesh_file = MeshFile(name.split()[0], data.encode() if isinstance(data, str) else data, {})
        trimesh_ms = measure_cpu_milliseconds(load_with_trimesh, mesh_file)
        parser_ms = measure_cpu_milliseconds(parse_triangles, mesh_file)
        validated_ms = measure_cpu_milliseconds(parse_mesh, mesh_file)
        print(
            f"{name:9} trimesh {trimesh_ms:6.1f} ms, sketchseek {parser_ms:6.1f} ms, {trimesh_ms / parser_ms:4.1f}x; "
            f"with validation {validated_ms:6.1f} ms"
        )


def benchmark_scans(work_directory: Path) -> None:
    for triangle_count in (1000, 1_000_000, 3_000_000, 10_000_000):  # The first measures the start-up cost.
        measure_indexing(work_directory, f"{triangle_count:,} triangles", make_scan(triangle_count))


def benchmark_ground_plane(work_directory: Path) -> None:
    mesh = make_scan(10_000_000)
    ground = np.array([[-200, -200, -11], [200, -200, -11], [200, 200, -11], [-200, 200, -11]])
    faces = np.vstack([mesh.faces, np.array([[0, 1, 2], [0, 2, 3]]) + len(mesh.vertices)])
    mesh = trimesh.Trimesh(np.vstack([mesh.vertices, ground]), faces, process=False)
    measure_indexing(work_directory, "10,000,000 triangles on a ground plane", mesh)


def write_binary_stl(path: Path, mesh: trimesh.Trimesh) -> None:
    facets = np.zeros(len(mesh.faces), [("normal", "V12"), ("vertices", "<f4", (3, 3)), ("color", "V2")])
    facets["vertices"] = mesh.vertices.astype(np.float32)[mesh.faces]
    with path.open("wb") as file:
        file.writelines([struct.pack("<80xI", len(facets)), facets])


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_indexing(work_directory: Path, name: str, mesh: trimesh.Trimesh) -> None:
    """Index `mesh` as the only model of a new library, and print the time and peak memory."""
    model_directory = work_directory / name
    data_directory = work_directory / f"{name} data"
    model_directory.mkdir()
    write_binary_stl(model_directory / "scan.stl", mesh)
    start_cpu_seconds = get_child_cpu_seconds()
    _, (_, wall_seconds, peak_gigabytes) = run_index(model_directory, data_directory)
    cpu_seconds = get_child_cpu_seconds() - start_cpu_seconds
    model_count = Library(data_directory).status().models
    print(f"{name}: {wall_seconds:.1f} s, {cpu_seconds:.1f} s of CPU, {peak_gigabytes:.2f} GB, {model_count} indexed")


def make_zip_bomb(member_count: int, member_megabytes: int) -> bytes:
    """Return a ZIP whose members all share one compressed stream of zeros."""
    compressor = zlib.compressobj(wbits=-15)
    megabyte_block = compressor.compress(bytes(1 << 20)) + compressor.flush(zlib.Z_FULL_FLUSH)
    stream = megabyte_block * member_megabytes + compressor.flush()
    fields = struct.pack("<5H3I2H", 20, 0, zipfile.ZIP_DEFLATED, 0, 0, 0, len(stream), member_megabytes << 20, 11, 0)
    body = b"PK\3\4" + fields + b"0000000.stl" + stream
    directory = b"".join(b"PK\1\2\x14\0" + fields + bytes(14) + b"%07d.stl" % index for index in range(member_count))
    declared_count = member_count % 65536
    end_record = struct.pack("<4s4x2H2I2x", b"PK\5\6", declared_count, declared_count, len(directory), len(body))
    return body + directory + end_record


def benchmark_archives(work_directory: Path) -> None:
    path = work_directory / "bomb.zip"
    for member_count, member_megabytes in ((1, 900), (1, 4000), (5000, 1000), (50_001, 1), (65536 * 30, 1)):
        path.write_bytes(make_zip_bomb(member_count, member_megabytes))
        start_time = time.perf_counter()
        message = subprocess.check_output([sys.executable, "-c", _READ_ARCHIVE_SCRIPT, path], text=True).strip()
        elapsed_seconds = time.perf_counter() - start_time
        print(f"{member_count:,} x {member_megabytes:,} MB, within 2 GB: {elapsed_seconds:.2f} s, {message}")


def main() -> None:
    benchmarks = {
        "parsers": benchmark_parsers,
        "scans": benchmark_scans,
        "grounded": benchmark_ground_plane,
        "archives": benchmark_archives,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=benchmarks, help="the benchmarks to run (default: all)")
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as work_directory:
            benchmarks[name](Path(work_directory))


if __name__ == "__main__":
    main()
