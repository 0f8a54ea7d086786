"""A mesh prepared for registration: normalized, with its sample points and spatial indexes."""

from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from sketchseek.meshes.detailed_mesh import DetailedMesh
from sketchseek.meshes.mesh import Mesh, compute_bounds
from sketchseek.shapes.moments import compute_moments
from sketchseek.shapes.proximity import FloatArray, TriangleTree

MAX_SEARCH_DISTANCE = 0.06  # In radii. Larger distances are clamped to this, which keeps nearest-point searches short.
_AREA_SAMPLE_COUNT = 2000  # Points distributed by area, which cover the interiors of large faces.


class DistanceField(Protocol):
    """The geometry that a set of points is verified against."""

    def compute_distances(self, points: FloatArray, early_exit_distance: float) -> FloatArray:
        """Return the (N,) distances from `points` to the target, clamped to `MAX_SEARCH_DISTANCE`.

        A distance below `early_exit_distance` may be overestimated, up to that value.
        """


@runtime_checkable
class RegistrationTarget(DistanceField, Protocol):
    """The geometry that a set of points can also be aligned with."""

    def compute_plane_constraints(self, points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return points (M, 3), unit directions (M, 3), and the distances (M,) along them to the target."""


class PointCloud:
    """A `RegistrationTarget` that consists of `points` (N, 3)."""

    def __init__(self, points: FloatArray) -> None:
        self.points = points
        self._tree = KDTree(points, balanced_tree=False)

    def compute_distances(self, points: FloatArray, early_exit_distance: float) -> FloatArray:
        distances, _ = self._tree.query(points, distance_upper_bound=MAX_SEARCH_DISTANCE)
        return np.asarray(distances.clip(max=MAX_SEARCH_DISTANCE))

    def compute_plane_constraints(self, points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Express each point-to-point correspondence as three constraints, one per axis."""
        distances, nearest_indices = self._tree.query(points, distance_upper_bound=MAX_SEARCH_DISTANCE)
        is_matched = distances < MAX_SEARCH_DISTANCE
        matched_points = points[is_matched]
        offsets = self.points[nearest_indices[is_matched]] - matched_points
        return matched_points.repeat(3, axis=0), np.tile(np.eye(3), (len(matched_points), 1)), offsets.ravel()


class Surface:
    """A `RegistrationTarget` of triangles, with the centroid at the origin and the farthest vertex at distance 1."""

    def __init__(self, mesh: DetailedMesh) -> None:
        vertices, faces = _weld_vertices(mesh.vertices, mesh.faces)
        bounds = compute_bounds(vertices)
        half_diagonal = float(np.linalg.norm(bounds[1] - bounds[0])) / 2
        vertices = (vertices - bounds.mean(axis=0)) / half_diagonal
        moments = compute_moments(Mesh(vertices.astype(np.float32), faces.astype(np.int32)))
        self.vertices: FloatArray = (vertices - moments.centroid) / moments.max_distance
        self.faces = faces
        self.radius = moments.max_distance * half_diagonal
        """The unit of length, in the file's units."""
        self.area = moments.area / moments.max_distance**2
        variances, axes = np.linalg.eigh(moments.covariance / moments.max_distance**2)
        self.principal_variances: FloatArray = variances
        self.principal_axes: FloatArray = axes
        """Of shape (3, 3), with one axis per column."""

    @cached_property
    def centroids(self) -> FloatArray:
        """The (F, 3) face centroids."""
        return np.asarray(sum(self.vertices[vertex_indices] for vertex_indices in self.faces.T) / 3)

    @cached_property
    def vertex_cloud(self) -> PointCloud:
        return PointCloud(self.vertices)

    @cached_property
    def centroid_cloud(self) -> PointCloud:
        return PointCloud(self.centroids)

    @cached_property
    def perimeters(self) -> FloatArray:
        triangles = self.vertices[self.faces]
        return np.asarray(np.linalg.norm(triangles - np.roll(triangles, 1, axis=1), axis=2).sum(axis=1))

    @cached_property
    def inradii(self) -> FloatArray:
        """The (F,) face inradii: about the distance from each centroid to the surface if its face were removed."""
        return np.asarray(np.linalg.norm(self._face_normals, axis=1) / (self.perimeters + 1e-30))

    @cached_property
    def sample_points(self) -> FloatArray:
        """(N, 3) points: one in every face regardless of its size, and more in the large faces."""
        rng = np.random.default_rng(0)
        cumulative_areas = np.linalg.norm(self._face_normals, axis=1).cumsum()
        area_quantiles = np.linspace(0, cumulative_areas[-1], _AREA_SAMPLE_COUNT, endpoint=False)
        sampled_faces = self.faces[cumulative_areas.searchsorted(area_quantiles)]
        barycentric_coordinates = rng.dirichlet(np.ones(3), _AREA_SAMPLE_COUNT)
        area_samples = np.einsum("nc,ncx->nx", barycentric_coordinates, self.vertices[sampled_faces])
        return np.concatenate([self.centroids, area_samples])

    @cached_property
    def opposite_edges(self) -> NDArray[np.int64]:
        """For each of the (F, 3) edges, the flat index of the same edge in the neighboring face.

        It is -1 unless the edge has exactly two faces. Edge i of a face is the one opposite its vertex i.
        """
        edge_ids, face_counts = self._edge_ids
        index_sums = np.bincount(edge_ids, np.arange(len(edge_ids))).astype(np.int64)
        opposites = np.where(face_counts[edge_ids] == 2, index_sums[edge_ids] - np.arange(len(edge_ids)), -1)
        return opposites.reshape(-1, 3)

    @cached_property
    def euler_characteristic(self) -> int | None:
        """V - E + F, which any hole or additional component changes. None if the surface is not closed."""
        _, face_counts = self._edge_ids
        return None if (face_counts % 2).any() else len(self.vertices) - len(face_counts) + len(self.faces)

    @cached_property
    def boundary_probes(self) -> FloatArray:
        """(N, 3) points, one just outside each boundary edge, in the plane of the edge's face."""
        edge_ids, face_counts = self._edge_ids
        face_indices, edge_indices = np.divmod(np.flatnonzero(face_counts[edge_ids] == 1), 3)
        starts, ends = (self.vertices[self.faces[face_indices, edge_indices - shift]] for shift in (2, 1))
        probe_distances = np.linalg.norm(ends - starts, axis=1, keepdims=True).clip(max=MAX_SEARCH_DISTANCE) / 3
        outward_directions = normalize_directions(np.cross(ends - starts, self._face_normals[face_indices]))
        return np.asarray((starts + ends) / 2 + probe_distances * outward_directions)

    def find_closest_points(self, points: FloatArray) -> tuple[FloatArray, NDArray[np.int64]]:
        """Return the closest surface point to each of `points`, and its face, or -1 beyond `MAX_SEARCH_DISTANCE`."""
        offsets, face_indices = self._tree.find_nearest(points, MAX_SEARCH_DISTANCE)
        return points + offsets, face_indices

    def compute_barycentric_coordinates(self, points: FloatArray, face_indices: NDArray[np.int64]) -> FloatArray:
        """Return the (N, 3) weights of the vertices of each face at its point. They are equal in a degenerate face."""
        offsets = self.vertices[self.faces[face_indices]] - points[:, np.newaxis]
        areas = np.linalg.norm(np.cross(offsets[:, [1, 2, 0]], offsets[:, [2, 0, 1]]), axis=2) + 1e-300
        return np.asarray(areas / areas.sum(axis=1, keepdims=True))

    def compute_distances(self, points: FloatArray, early_exit_distance: float) -> FloatArray:
        return self._tree.compute_distances(points, MAX_SEARCH_DISTANCE, early_exit_distance)

    def compute_plane_constraints(self, points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        offsets, face_indices = self._tree.find_nearest(points, MAX_SEARCH_DISTANCE)
        is_matched = face_indices >= 0
        offsets = offsets[is_matched]
        # A point on the surface has a zero offset, so its direction is the face normal.
        has_offset = np.abs(offsets).max(axis=1, keepdims=True) > 1e-12
        directions = normalize_directions(np.where(has_offset, offsets, self._face_normals[face_indices[is_matched]]))
        return points[is_matched], directions, (offsets * directions).sum(axis=1)

    @cached_property
    def _edge_ids(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The id of each of the 3F face edges, and the number of faces of each id."""
        starts, ends = self.faces[:, [1, 2, 0]], self.faces[:, [2, 0, 1]]
        edge_keys = np.minimum(starts, ends) * len(self.vertices) + np.maximum(starts, ends)
        _, edge_ids, face_counts = np.unique(edge_keys.ravel(), return_inverse=True, return_counts=True)
        return edge_ids, face_counts

    @cached_property
    def _face_normals(self) -> FloatArray:
        """(F, 3) normals, whose lengths are twice the face areas."""
        a, b, c = (self.vertices[vertex_indices] for vertex_indices in self.faces.T)
        return np.asarray(np.cross(b - a, c - a))

    @cached_property
    def _tree(self) -> TriangleTree:
        return TriangleTree(self.vertices[self.faces])


def normalize_directions(vectors: FloatArray) -> FloatArray:
    """Scale `vectors` (..., 3) to unit length, in double precision. Zero vectors stay zero."""
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-300))


def _weld_vertices(vertices: FloatArray, faces: NDArray[np.int32]) -> tuple[FloatArray, NDArray[np.int64]]:
    """Merge equal vertices, which makes a triangle soup as cheap to compare as an indexed mesh."""
    order = np.lexsort(vertices.T)
    sorted_vertices = vertices[order]
    is_first = np.append(True, (sorted_vertices[1:] != sorted_vertices[:-1]).any(axis=1))
    welded_indices = np.empty(len(vertices), np.int64)
    welded_indices[order] = np.cumsum(is_first) - 1
    return sorted_vertices[is_first], welded_indices[faces]
