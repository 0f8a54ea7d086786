"""Surface integrals of a mesh, compiled with numba so that they allocate no per-face arrays."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sketchseek.meshes.mesh import Mesh

_compile_kernel = njit(cache=True, nogil=True, error_model="numpy")

# Dunavant's six-point rule, exact to degree 4. A row is (t, weight), for the permutations of the point (t, t, 1 - 2t).
_QUADRATURE_RULE = np.array([(0.445948490915965, 0.223381589678011), (0.091576213509771, 0.109951743655322)])
_MIN_FACE_AREA = 1e-30  # Added to every face's area, so that a mesh of degenerate faces has finite moments.


class Moments(NamedTuple):
    """Integrals over a surface. They are exact, and therefore independent of its triangulation."""

    area: float
    centroid: NDArray[np.float64]
    """The (3,) area-weighted mean point."""
    covariance: NDArray[np.float64]
    """Of shape (3, 3)."""
    fourth_moment: float
    """The mean fourth power of the distance from the centroid."""
    max_distance: float
    """The distance from the centroid to the farthest vertex."""


def compute_moments(mesh: Mesh) -> Moments:
    """Return the moments of `mesh`, in the units of `mesh.vertices`."""
    return Moments(*_integrate_moments(mesh.vertices, mesh.faces))


@_compile_kernel
def _integrate_moments(
    vertices: NDArray[np.float32], faces: NDArray[np.int32]
) -> tuple[float, NDArray[np.float64], NDArray[np.float64], float, float]:
    """Return the fields of `Moments`."""
    total_area = 0.0
    centroid = np.zeros(3)
    for face in faces:
        area = _compute_face_area(vertices, face)
        face_centroid = _combine_vertices(vertices, face, 1 / 3, 1 / 3, 1 / 3)
        total_area += area
        for axis in range(3):
            centroid[axis] += area * face_centroid[axis]
    centroid /= total_area
    cx, cy, cz = centroid

    xx = yy = zz = xy = xz = yz = fourth_moment = 0.0
    for face in faces:
        area_fraction = _compute_face_area(vertices, face) / total_area
        for row in range(2):
            t = _QUADRATURE_RULE[row, 0]
            weight = _QUADRATURE_RULE[row, 1] * area_fraction
            for a, b, c in ((t, t, 1 - 2 * t), (t, 1 - 2 * t, t), (1 - 2 * t, t, t)):
                x, y, z = _combine_vertices(vertices, face, a, b, c)
                x, y, z = x - cx, y - cy, z - cz
                xx, yy, zz = xx + weight * x * x, yy + weight * y * y, zz + weight * z * z
                xy, xz, yz = xy + weight * x * y, xz + weight * x * z, yz + weight * y * z
                fourth_moment += weight * (x * x + y * y + z * z) ** 2
    covariance = np.array(((xx, xy, xz), (xy, yy, yz), (xz, yz, zz)))

    max_squared_distance = 0.0
    for vertex in vertices:
        squared_distance = (vertex[0] - cx) ** 2 + (vertex[1] - cy) ** 2 + (vertex[2] - cz) ** 2
        max_squared_distance = max(max_squared_distance, squared_distance)
    return total_area, centroid, covariance, fourth_moment, np.sqrt(max_squared_distance)


@njit(inline="always")
def _combine_vertices(
    vertices: NDArray[np.float32], face: NDArray[np.int32], a: float, b: float, c: float
) -> tuple[float, float, float]:
    """Return the linear combination of the three vertices of `face` with the coefficients `a`, `b` and `c`."""
    i, j, k = np.uint32(face[0]), np.uint32(face[1]), np.uint32(face[2])
    return (
        a * vertices[i, 0] + b * vertices[j, 0] + c * vertices[k, 0],
        a * vertices[i, 1] + b * vertices[j, 1] + c * vertices[k, 1],
        a * vertices[i, 2] + b * vertices[j, 2] + c * vertices[k, 2],
    )


@njit(inline="always")
def _compute_face_area(vertices: NDArray[np.float32], face: NDArray[np.int32]) -> float:
    ux, uy, uz = _combine_vertices(vertices, face, -1.0, 1.0, 0.0)
    vx, vy, vz = _combine_vertices(vertices, face, -1.0, 0.0, 1.0)
    squared_cross_norm = (uy * vz - uz * vy) ** 2 + (uz * vx - ux * vz) ** 2 + (ux * vy - uy * vx) ** 2
    return float(np.sqrt(squared_cross_norm)) / 2 + _MIN_FACE_AREA
