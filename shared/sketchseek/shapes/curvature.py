"""The smooth surface that a tessellation approximates, for comparing two different tessellations of one part.

A tessellator puts the vertices on the surface, so the chord error is zero at a vertex and on a flat face. Elsewhere it
is estimated from the dihedral angles of the face's own edges, as a quadratic function that is exact for a cylinder.
"""

import numpy as np
from numpy.typing import NDArray

from sketchseek.shapes.proximity import FloatArray, TriangleTree
from sketchseek.shapes.registration import Constraint
from sketchseek.shapes.surfaces import MAX_SEARCH_DISTANCE, Surface, normalize_directions

_MAX_SMOOTH_ANGLE = np.radians(21)  # A sharper edge is a feature: a prism of 16 sides is not a cylinder.
_MIN_CREASE_ANGLE = 2 * _MAX_SMOOTH_ANGLE  # Such an edge must not be smooth in the other tessellation.
_MAX_WIDTH_RATIO = 3  # A face that is this much wider than its neighbor is a plane next to a fillet.
_MAX_CHORD_ERROR = MAX_SEARCH_DISTANCE / 3  # Two of them must not explain a distance that was clamped.
_MIN_RELATIVE_CHORD_ERROR = 1e-3  # Of the largest. Below it, a face is flat, and bent only by rounding.
_SAFETY_FACTOR = 1.3  # Covers irregular tessellations. A real difference below 0.3 chord errors can go undetected.


class _Edges:
    """A `DistanceField` of the line segments `edges` (N, 2, 3)."""

    def __init__(self, edges: FloatArray) -> None:
        self._tree = TriangleTree(edges[:, [0, 1, 1]])

    def compute_distances(self, points: FloatArray, early_exit_distance: float) -> FloatArray:
        return self._tree.compute_distances(points, MAX_SEARCH_DISTANCE, early_exit_distance)


class _CurvedFaces:
    """A `DistanceField` of the faces of `surface` in `face_mask`, whose distances exclude the local chord error."""

    def __init__(self, surface: Surface, face_mask: NDArray[np.bool_], sagittas: FloatArray) -> None:
        self._surface = surface
        self._face_indices = np.flatnonzero(face_mask)
        self._sagittas = sagittas
        self._tree = TriangleTree(surface.vertices[surface.faces[face_mask]])

    def compute_distances(self, points: FloatArray, early_exit_distance: float) -> FloatArray:
        distances, chord_errors = self.find_nearest(points)
        return (distances - chord_errors).clip(0)

    def find_nearest(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the (N,) distances from `points` to the nearest face, and the (N,) chord errors there."""
        offsets, rows = self._tree.find_nearest(points, MAX_SEARCH_DISTANCE)
        is_found = rows >= 0
        face_indices = self._face_indices[rows[is_found]]
        weights = self._surface.compute_barycentric_coordinates((points + offsets)[is_found], face_indices)
        chord_errors = np.zeros(len(points))
        chord_errors[is_found] = (4 * weights * (1 - weights) * self._sagittas[face_indices]).sum(axis=1)
        return np.where(is_found, np.linalg.norm(offsets, axis=1), MAX_SEARCH_DISTANCE), chord_errors


class CurvedSurface:
    """A `RegistrationTarget` whose distances are those to `surface`, less its local chord error."""

    def __init__(self, surface: Surface) -> None:
        self._surface = surface
        self._edges = surface.vertices[surface.faces[:, [[1, 2], [2, 0], [0, 1]]]]
        self._angles, sagittas = _estimate_curvature(surface, self._edges)
        face_errors = sagittas.sum(axis=1).clip(max=_MAX_CHORD_ERROR)
        self.max_chord_error = float(face_errors.max())
        self._is_curved = face_errors > _MIN_RELATIVE_CHORD_ERROR * self.max_chord_error
        self._curved_faces = _CurvedFaces(surface, self._is_curved, sagittas)
        vertex_errors = np.zeros(len(surface.vertices))
        np.maximum.at(vertex_errors, surface.faces, face_errors[:, np.newaxis])
        self._nearby_errors = vertex_errors[surface.faces].max(axis=1)

    def create_constraints(self, target: CurvedSurface, is_inverse: bool) -> list[Constraint]:
        """Return the constraints under which this surface lies on `target`, starting with the exact points."""
        surface = self._surface
        # A sliver at the rim of a flat face may cover a hole's chord, and is then as inexact as a curved face.
        is_exact = ~self._is_curved & (surface.inradii > self._nearby_errors)
        # The rim of a wider bore lies on the end face of a narrower one, but not on its wall.
        curved_vertices = surface.vertices[np.unique(surface.faces[self._is_curved])]
        # A step that is smaller than the chord error still has creases.
        is_crease = self._angles > _MIN_CREASE_ANGLE
        crease_errors = self._nearby_errors[np.nonzero(is_crease)[0]] + target.max_chord_error
        target_creases = _Edges(target._edges[target._angles > _MAX_SMOOTH_ANGLE])
        return [
            Constraint(np.concatenate([surface.centroids[is_exact], surface.vertices]), target, is_inverse),
            Constraint(curved_vertices, target._curved_faces, is_inverse),
            Constraint(surface.centroids[~is_exact], target, is_inverse, self._nearby_errors[~is_exact]),
            Constraint(self._edges[is_crease].mean(axis=1), target_creases, is_inverse, crease_errors),
        ]

    def compute_distances(self, points: FloatArray, early_exit_distance: float) -> FloatArray:
        distances = self._surface.compute_distances(points, early_exit_distance)
        is_distant = distances > early_exit_distance
        curved_distances = self._curved_faces.compute_distances(points[is_distant], early_exit_distance)
        distances[is_distant] = np.minimum(distances[is_distant], curved_distances)
        return distances

    def compute_plane_constraints(self, points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """A point's weight falls with the chord error, so that flat faces and shared vertices align exactly."""
        points, directions, residuals = self._surface.compute_plane_constraints(points)
        distances, chord_errors = self._curved_faces.find_nearest(points)
        chord_errors *= distances <= 1.01 * residuals + 1e-9  # Otherwise a flat face is nearer.
        weights = 1 / (1 + chord_errors / (_MIN_RELATIVE_CHORD_ERROR * self.max_chord_error + 1e-300))
        return points, directions * weights[:, np.newaxis], (residuals - chord_errors / _SAFETY_FACTOR) * weights


def _estimate_curvature(surface: Surface, edges: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the (F, 3) dihedral angles at `edges` (F, 3, 2, 3), and the sagitta of each face across each of them.

    Edge i of a face is the one opposite its vertex i.
    """
    directions = normalize_directions(edges[:, :, 1] - edges[:, :, 0])
    altitudes = surface.vertices[surface.faces] - edges[:, :, 0]
    altitudes -= directions * (altitudes * directions).sum(axis=2, keepdims=True)
    widths = np.linalg.norm(altitudes, axis=2)
    altitudes = normalize_directions(altitudes)
    opposite_edges = surface.opposite_edges
    opposite_widths = widths.ravel()[opposite_edges]
    cosines = -(altitudes * altitudes.reshape(-1, 3)[opposite_edges]).sum(axis=2)
    angles = np.where(opposite_edges < 0, np.pi, np.arccos(cosines.clip(-1, 1)))

    is_smooth = angles < _MAX_SMOOTH_ANGLE
    curvatures = 2 * angles / (widths + opposite_widths + 1e-300)
    sagittas = np.where(is_smooth & (widths <= _MAX_WIDTH_RATIO * opposite_widths), curvatures * widths**2 / 8, 0)
    # The curvature across a crease is unknown, so it is taken from the face's smooth neighbors.
    neighbor_sagittas = np.where(is_smooth, sagittas.max(axis=1)[opposite_edges // 3], 0).max(axis=1, keepdims=True)
    crease_sagittas = np.minimum(neighbor_sagittas, _MAX_SMOOTH_ANGLE * widths / 8)
    return angles, _SAFETY_FACTOR * np.where(is_smooth, sagittas, crease_sagittas)
