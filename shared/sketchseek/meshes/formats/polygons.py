"""Convert polygons and scene graphs to triangles."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from mapbox_earcut import triangulate_float64
from numpy.typing import NDArray

from sketchseek.core import limits
from sketchseek.core.errors import InputError
from sketchseek.meshes.formats.materials import Appearance
from sketchseek.meshes.mesh import check_vertex_indices

MAX_NODES_PER_INSTANCE = 8  # The limit on a scene's groups and meshes, as a multiple of the limit on its instances.
_MAX_VERTICES = 3 * limits.MAX_TRIANGLES
_BLOCK_INDEX_COUNT = 1_000_000  # Vertex indices triangulated at once, which bounds the temporary arrays.


class Triangles(NamedTuple):
    """A parser's output, before `Mesh.from_arrays` validates it."""

    vertices: NDArray[np.floating[Any]]
    """Shape (V, 3), in the file's units."""
    faces: NDArray[Any]
    """Shape (F, 3). The indices may be out of range."""
    appearance: Appearance | None = None
    """Only the triangles of a `Scene` have one."""
    quantization_step: float = 0.0
    """The spacing of the grid on which the format stores `vertices`, or 0 if it stores floats."""


type Transform = NDArray[np.float64]
"""A (4, 4) matrix that multiplies column vectors."""
type Instance = tuple[Triangles, Transform]
type NodeContents[Node] = tuple[list[Triangles], list[tuple[Node, Transform]]]
"""A scene node's meshes, and its children with their transforms relative to it."""


class Scene(NamedTuple):
    """A parser's detailed output, for deciding whether two files are copies."""

    instances: list[Instance]
    unit_millimeters: float | None = None
    """The length of the file's unit, or None if its format has none."""
    attachments: str = ""
    """A description of content that is not a colored surface, such as animations. A copy has the same."""
    settings: str = ""
    """A description of content that only this format can store, such as a slicer's configuration."""

    @classmethod
    def from_triangles(cls, *items: Triangles) -> Self:
        return cls([(triangles, np.eye(4)) for triangles in items])


def triangulate_corners(
    vertices: NDArray[Any], vertex_indices: NDArray[Any], polygon_sizes: NDArray[np.integer[Any]]
) -> tuple[Triangles, NDArray[np.int32], NDArray[np.intp]]:
    """Like `triangulate_polygons`, but also return the sources of the faces, with which their colors are indexed.

    They are the (F, 3) indices into `vertex_indices`, and the (F,) indices into `polygon_sizes`.
    """
    check_vertex_indices(vertex_indices, len(vertices))
    vertex_indices = vertex_indices.ravel().astype(np.int32)
    corners = triangulate_polygons(vertices[vertex_indices], np.arange(len(vertex_indices)), polygon_sizes).faces
    polygon_indices = np.cumsum(polygon_sizes).searchsorted(corners[:, 0], side="right")
    return Triangles(vertices, vertex_indices[corners]), corners, polygon_indices


def triangulate_polygons(
    vertices: NDArray[Any], vertex_indices: NDArray[Any], polygon_sizes: NDArray[np.integer[Any]]
) -> Triangles:
    """Triangulate polygons, and drop lines and points.

    `vertex_indices` is the concatenation of all polygons, and `polygon_sizes` has the vertex count of each.
    """
    check_vertex_indices(vertex_indices, len(vertices))
    limits.check_limit(len(vertex_indices) - 2 * len(polygon_sizes), limits.MAX_TRIANGLES, "triangles")
    vertex_indices = vertex_indices.astype(np.int32, copy=False)
    if (polygon_sizes == 3).all():
        return Triangles(vertices, vertex_indices.reshape(-1, 3))
    faces = [np.empty((0, 3), np.int32)]
    offsets = np.cumsum(polygon_sizes) - polygon_sizes
    for size in np.unique(polygon_sizes[polygon_sizes >= 3]).tolist():
        polygons = vertex_indices[offsets[polygon_sizes == size, np.newaxis] + np.arange(size)]
        for block in np.array_split(polygons, polygons.size // _BLOCK_INDEX_COUNT + 1):
            faces += _split_polygons(vertices, block) if size > 3 else [block]
    return Triangles(vertices, np.concatenate(faces))


def _split_polygons(vertices: NDArray[Any], polygons: NDArray[np.int32]) -> list[NDArray[np.int32]]:
    """Split `polygons` (P, K) into fans from the first vertex, or by ear clipping if a fan would flip a triangle."""
    fan_edges = (vertices[polygons[:, 1:]] - vertices[polygons[:, :1]]).astype(np.float64)
    area_vectors = np.cross(fan_edges[:, :-1], fan_edges[:, 1:])
    normals = area_vectors.sum(axis=1)
    concave_mask = (np.einsum("pkx,px->pk", area_vectors, normals) < 0).any(axis=1) & np.isfinite(normals).all(axis=1)
    fans = polygons[~concave_mask]
    faces = [np.stack(np.broadcast_arrays(fans[:, :1], fans[:, 1:-1], fans[:, 2:]), axis=-1).reshape(-1, 3)]
    for polygon, normal in zip(polygons[concave_mask], normals[concave_mask], strict=True):
        points_2d = np.delete(vertices[polygon] - vertices[polygon[0]], abs(normal).argmax(), axis=1)
        ear_indices = triangulate_float64(points_2d.astype(np.float64, order="C"), np.array([len(polygon)], np.uint32))
        faces.append(polygon[ear_indices].reshape(-1, 3))
    return faces


def flatten_scene[Node](
    roots: Iterable[tuple[Node, Transform]], expand_node: Callable[[Node], NodeContents[Node]]
) -> list[list[Instance]]:
    """Traverse a scene graph depth first, and return the mesh instances under each of `roots`.

    A few nested instances can expand to billions of triangles, so the limits are checked before any mesh is copied.
    """
    instances_by_root: list[list[Instance]] = []
    node_count = instance_count = triangle_count = vertex_count = 0
    for root in roots:
        instances: list[Instance] = []
        stack = [root]
        while stack:
            node, transform = stack.pop()
            meshes, children = expand_node(node)
            node_count += max(len(children) + len(meshes), 1)
            if meshes:
                instance_count += 1
            if instance_count > limits.MAX_INSTANCES or node_count > MAX_NODES_PER_INSTANCE * limits.MAX_INSTANCES:
                raise InputError(f"the file's scene has a cycle, or more than {limits.MAX_INSTANCES:,} instances")
            triangle_count += sum(len(mesh.faces) for mesh in meshes)
            limits.check_limit(triangle_count, limits.MAX_TRIANGLES, "triangles")
            vertex_count += sum(len(mesh.vertices) for mesh in meshes)
            limits.check_limit(vertex_count, _MAX_VERTICES, "vertices")
            instances += [(mesh, transform) for mesh in meshes]
            stack += [(child, transform @ local_transform) for child, local_transform in reversed(children)]
        instances_by_root.append(instances)
    return instances_by_root


def merge_instances(instances: Iterable[Instance]) -> Triangles:
    """Apply each instance's transform, and concatenate the results."""
    vertices = [np.empty((0, 3))]
    faces = [np.empty((0, 3), np.int32)]
    vertex_count = 0
    for mesh, transform in instances:
        check_vertex_indices(mesh.faces, len(mesh.vertices))
        vertices.append(mesh.vertices @ transform[:3, :3].T + transform[:3, 3])
        faces.append(mesh.faces.astype(np.int32) + vertex_count)
        vertex_count += len(mesh.vertices)
    return Triangles(np.concatenate(vertices), np.concatenate(faces))
