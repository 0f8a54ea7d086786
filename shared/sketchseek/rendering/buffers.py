"""Render the depth, normal and face index buffers of a mesh with either backend."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sketchseek.core.settings import Renderer
from sketchseek.meshes.mesh import Mesh
from sketchseek.rendering.projection import Projection
from sketchseek.rendering.rasterizer import rasterize_faces

type RenderBackend = Callable[[Mesh, Projection], tuple[NDArray[np.float32], NDArray[np.int32]]]
"""Returns `Buffers.depth` and `Buffers.face_indices`, sampled at pixel centers."""


class Buffers(NamedTuple):
    """One view, in the image axes of a `Projection`."""

    depth: NDArray[np.float32]
    """Shape (size, size), in pixels. Infinite on the background."""
    normals: NDArray[np.float32]
    """Shape (size, size, 3). Unit vectors that face the viewer regardless of winding; zero on the background."""
    face_indices: NDArray[np.int32]
    """Shape (size, size). The index of the nearest face; -1 on the background."""


@cache
def get_backend(renderer: Renderer) -> RenderBackend:
    if renderer == "pyrender":
        from sketchseek.rendering.opengl import OpenGLBackend  # Requires an optional dependency.

        return OpenGLBackend()
    return lambda mesh, projection: rasterize_faces(projection.points, mesh.faces, projection.size)


def render_buffers(mesh: Mesh, projection: Projection, renderer: Renderer = "numba") -> Buffers:
    depth, face_indices = get_backend(renderer)(mesh, projection)
    return Buffers(depth, _compute_normals(projection.points, mesh.faces, face_indices), face_indices)


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_normals(
    points: NDArray[np.float32], faces: NDArray[np.int32], face_indices: NDArray[np.int32]
) -> NDArray[np.float32]:
    size = len(face_indices)
    normals = np.zeros((size, size, 3), np.float32)
    previous_face = -1
    x = y = z = 0.0
    for row in range(size):
        for column in range(size):
            face = face_indices[row, column]
            if face < 0:
                continue
            if face != previous_face:
                a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
                ux, uy, uz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
                vx, vy, vz = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2]
                x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
                scale = (-1.0 if z > 0 else 1.0) / max(np.sqrt(x * x + y * y + z * z), 1e-30)
                x, y, z = x * scale, y * scale, z * scale
                previous_face = face
            normals[row, column, 0], normals[row, column, 1], normals[row, column, 2] = x, y, z
    return normals
