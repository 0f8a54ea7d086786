"""Detailed meshes from arrays and from trimesh shapes."""

import numpy as np

from sketchseek.meshes.detailed_mesh import DetailedMesh
from sketchseek.meshes.formats.polygons import Scene, Triangles


def build_mesh(vertices, faces, appearance=None):
    triangles = Triangles(np.reshape(vertices, (-1, 3)).astype(float), np.reshape(faces, (-1, 3)), appearance)
    return DetailedMesh.from_scene(Scene.from_triangles(triangles), "test")


def to_mesh(shape, matrix=None, scale=1.0, appearance=None):
    """Convert a trimesh shape, transformed by `matrix`, scaled and moved away from the origin."""
    matrix = np.eye(3) if matrix is None else matrix
    return build_mesh(shape.vertices @ matrix.T * scale + 0.3 * scale, shape.faces, appearance)
