"""Geometry for the browser's 3D preview."""

import numpy as np
import pytest
from trimesh.creation import icosphere

from sketchseek.meshes import preview
from sketchseek.meshes.mesh import Mesh


@pytest.mark.parametrize("layer_count", [1, 50])
def test_preview_simplifies_to_face_limit_and_keeps_shape(monkeypatch, layer_count):
    monkeypatch.setattr(preview, "MAX_PREVIEW_FACES", 2000)
    sphere = icosphere(4)
    mesh = Mesh.from_arrays(sphere.vertices, np.tile(sphere.faces, (layer_count, 1)))
    data = preview.encode_preview(mesh, np.eye(3))
    vertex_count, face_count = np.frombuffer(data, "<u4", 2).tolist()
    vertices = np.frombuffer(data, "<f4", 3 * vertex_count, 8).reshape(-1, 3)
    faces = np.frombuffer(data, "<u4", offset=8 + 12 * vertex_count).reshape(-1, 3)
    assert 1000 < len(faces) == face_count <= 2000
    assert np.linalg.norm(vertices[faces], axis=-1) == pytest.approx(3**-0.5, rel=0.02)
