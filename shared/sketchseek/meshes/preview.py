"""Geometry for the browser's interactive 3D preview."""

import numpy as np
from numpy.typing import NDArray

from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.simplify import simplify_mesh

MAX_PREVIEW_FACES = 300_000
_MAX_GRID_SIZE = 256  # Cells per axis of the first simplification grid, which takes 64 MiB.


def encode_preview(mesh: Mesh, rotation: NDArray[np.float64]) -> bytes:
    """Simplify `mesh` to at most `MAX_PREVIEW_FACES` faces, apply the (3, 3) `rotation`, and serialize the result.

    The layout is little-endian: the vertex count and the face count as uint32, each vertex as three float32 within
    the unit ball, and each face as three uint32.
    """
    vertices, faces = mesh.vertices, mesh.faces
    grid_size = _MAX_GRID_SIZE
    while len(faces) > MAX_PREVIEW_FACES:
        simplified = simplify_mesh(Mesh(vertices, faces), grid_size)
        grid_size = grid_size * 3 // 4
        vertices = simplified.vertices
        # Closely spaced layers merge into duplicate faces, which a coarser grid would not remove.
        faces = np.unique(np.sort(simplified.faces, axis=1), axis=0)
    arrays = (np.array([len(vertices), len(faces)], "<u4"), (vertices @ rotation.T).astype("<f4"), faces.astype("<u4"))
    return b"".join(array.tobytes() for array in arrays)
