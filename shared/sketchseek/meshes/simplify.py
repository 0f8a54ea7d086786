"""Mesh simplification by vertex clustering on a uniform grid (Rossignac and Borrel 1993).

The method needs no connectivity, so it works on a polygon soup.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sketchseek.meshes.mesh import Mesh


def simplify_mesh(mesh: Mesh, grid_size: int) -> Mesh:
    """Merge the vertices in each cell of a grid with `grid_size` cells per axis. Parts thinner than a cell vanish."""
    return Mesh(*_cluster_vertices(mesh.vertices, mesh.faces, grid_size), mesh.radius)


@njit(cache=True, nogil=True)
def _cluster_vertices(
    vertices: NDArray[np.float32], faces: NDArray[np.int32], grid_size: int
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    cell_clusters = np.zeros((grid_size, grid_size, grid_size), np.int32)  # One-based; zero marks an empty cell.
    vertex_clusters = np.empty(len(vertices), np.int32)
    cluster_count = 0
    for vertex in range(len(vertices)):
        x = _get_cell_index(vertices[vertex, 0], grid_size)
        y = _get_cell_index(vertices[vertex, 1], grid_size)
        z = _get_cell_index(vertices[vertex, 2], grid_size)
        if not cell_clusters[x, y, z]:
            cluster_count += 1
            cell_clusters[x, y, z] = cluster_count
        vertex_clusters[vertex] = cell_clusters[x, y, z] - 1

    coordinate_sums = np.zeros((cluster_count, 3))
    cluster_sizes = np.zeros((cluster_count, 1))
    for vertex in range(len(vertices)):
        cluster_sizes[vertex_clusters[vertex], 0] += 1
        for axis in range(3):
            coordinate_sums[vertex_clusters[vertex], axis] += vertices[vertex, axis]

    new_faces = np.empty_like(faces)
    face_count = 0
    for face in range(len(faces)):
        a, b, c = vertex_clusters[faces[face, 0]], vertex_clusters[faces[face, 1]], vertex_clusters[faces[face, 2]]
        new_faces[face_count, 0], new_faces[face_count, 1], new_faces[face_count, 2] = a, b, c
        face_count += a != b and b != c and c != a  # Branchless: the next face overwrites a degenerate one.
    return (coordinate_sums / cluster_sizes).astype(np.float32), new_faces[:face_count].copy()


@njit(cache=True, nogil=True)
def _get_cell_index(coordinate: float, grid_size: int) -> int:
    return min(max(int((coordinate + 1) * grid_size / 2), 0), grid_size - 1)
