"""Time the rasterizer on one core against pyrender on all cores, and GALIF on one core.

python benchmarks/images.py DATA
"""

import argparse
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import trimesh
from threadpoolctl import threadpool_limits

from sketchseek.features.bags import compute_bf_galif
from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.reader import read_mesh
from sketchseek.rendering.buffers import render_buffers
from sketchseek.rendering.classic_views import render_contour_views
from sketchseek.rendering.projection import make_uniform_cameras, project_mesh
from sketchseek.rendering.rasterizer import rasterize_faces

IMAGE_SIZE = 256
FILL_RATIO = 0.85


def measure_milliseconds[T](function: Callable[[T], object], inputs: Sequence[T] | np.ndarray) -> float:
    """Return the mean duration of one call of `function`, in the fastest of three passes over `inputs`."""
    pass_seconds = []
    for _ in range(3):
        start_time = time.perf_counter()
        for item in inputs:
            function(item)
        pass_seconds.append(time.perf_counter() - start_time)
    return 1000 * min(pass_seconds) / len(inputs)


def select_mesh_by_size(meshes: Sequence[Mesh], face_count: int) -> Mesh:
    """Return the mesh closest to `face_count` faces after 0 to 2 subdivisions, preferring fewer subdivisions."""

    def compute_cost(candidate: tuple[Mesh, int]) -> float:
        mesh, subdivision_count = candidate
        return abs(len(mesh.faces) * 4**subdivision_count - face_count) + face_count * subdivision_count / 50

    mesh, subdivision_count = min(((mesh, count) for mesh in meshes for count in range(3)), key=compute_cost)
    vertices, faces = mesh.vertices, mesh.faces
    for _ in range(subdivision_count):
        vertices, faces = trimesh.remesh.subdivide(vertices, faces)
    return Mesh.from_arrays(vertices, faces)


def compare_renderers(mesh: Mesh) -> str:
    """Return a line of timings for `mesh`. pyrender's time excludes the mesh upload, and it renders only depth."""
    os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
    import pyrender  # Reads PYOPENGL_PLATFORM on import.

    renderer = pyrender.OffscreenRenderer(IMAGE_SIZE, IMAGE_SIZE)
    scene = pyrender.Scene()
    scene.add(pyrender.Mesh([pyrender.Primitive(mesh.vertices, indices=mesh.faces)]))
    camera_node = scene.add(pyrender.OrthographicCamera(1, 1, 1, 5))

    def render_with_pyrender(camera: np.ndarray) -> None:
        pose = np.eye(4)
        pose[:3, :3] = camera.T * [1, -1, -1]
        pose[:3, 3] = -3 * camera[2]
        scene.set_pose(camera_node, pose)
        renderer.render(scene, pyrender.RenderFlags.DEPTH_ONLY | pyrender.RenderFlags.SKIP_CULL_FACES)

    def render_depth(camera: np.ndarray) -> None:
        rasterize_faces(project_mesh(mesh, camera, IMAGE_SIZE, FILL_RATIO).points, mesh.faces, IMAGE_SIZE)

    def render_depth_and_normals(camera: np.ndarray) -> None:
        render_buffers(mesh, project_mesh(mesh, camera, IMAGE_SIZE, FILL_RATIO))

    cameras = make_uniform_cameras(42)
    pyrender_ms = measure_milliseconds(render_with_pyrender, cameras)
    renderer.delete()
    depth_ms = measure_milliseconds(render_depth, cameras)
    normals_ms = measure_milliseconds(render_depth_and_normals, cameras)
    return (
        f"{len(mesh.faces):,} faces: pyrender {pyrender_ms:.1f} ms,"
        f" depth {depth_ms:.2f} ms ({pyrender_ms / depth_ms:.1f}x),"
        f" with normals {normals_ms:.2f} ms ({pyrender_ms / normals_ms:.1f}x)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the benchmark data directory")
    model_paths = sorted((parser.parse_args().data / "psb/models").iterdir())
    meshes = [read_mesh(path) for path in model_paths[::6]]
    for face_count in (10_000, 300_000):
        print(compare_renderers(select_mesh_by_size(meshes, face_count)), flush=True)

    images = [next(render_contour_views(mesh)) for mesh in meshes]
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        galif_ms = measure_milliseconds(lambda image: compute_bf_galif([image]), images)
    print(f"GALIF: {galif_ms:.1f} ms to extract and quantize an image's features")


if __name__ == "__main__":
    main()
