"""The rasterizer, the cameras, the shaded views and the pyrender backend."""

from ctypes.util import find_library

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from sketchseek import InputError
from sketchseek.core.stage_configs import VIEW_CONFIG
from sketchseek.indexing.tasks import render_views
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.reader import read_mesh
from sketchseek.meshes.simplify import simplify_mesh
from sketchseek.rendering.buffers import render_buffers
from sketchseek.rendering.projection import make_orbit_camera, project_mesh
from sketchseek.rendering.rasterizer import rasterize_faces
from sketchseek.rendering.views import UPRIGHT_ROTATIONS, render_view, shade_view


def convert_trimesh(solid):
    return Mesh.from_arrays(solid.vertices, solid.faces)


def render_shaded_view(mesh, up_axis="y"):
    return shade_view(render_view(mesh, up_axis, VIEW_CONFIG.cameras[0])).astype(int)


def cast_rays(points, faces, size):
    """The reference implementation: compute every pixel's barycentric coordinates in every face."""
    y, x = np.mgrid[:size, :size] + 0.5
    depths = []
    for triangle in points[faces].astype(float):
        weights = np.stack([x, y, np.ones_like(x)], -1) @ np.linalg.inv(np.c_[triangle[:, :2], np.ones(3)])
        depths.append(np.where((weights >= 0).all(-1), weights @ triangle[:, 2], np.inf))
    return np.min(depths, 0), np.where(np.isinf(depths).all(0), -1, np.argmin(depths, 0))


@given(st.integers(0, 2**32), st.sampled_from([1, 4, 30]))
def test_rasterizer_matches_ray_casting(seed, triangle_size):
    rng = np.random.default_rng(seed)
    triangles = rng.uniform(-4, 36, (20, 1, 3)) + rng.normal(0, triangle_size, (20, 3, 3))
    points = triangles.astype(np.float32).reshape(-1, 3)
    faces = np.arange(60, dtype=np.int32).reshape(-1, 3)
    depth, face_indices = rasterize_faces(points, faces, 32)
    expected_depth, expected_face_indices = cast_rays(points, faces, 32)
    match_mask = face_indices == expected_face_indices
    assert (~match_mask).sum() <= 1
    assert depth[match_mask] == pytest.approx(expected_depth[match_mask], abs=0.05)


def test_sphere_has_analytic_depth_and_normals_without_cracks():
    mesh = convert_trimesh(trimesh.creation.icosphere(6))
    depth, normals, _ = render_buffers(mesh, project_mesh(mesh, make_orbit_camera(17, 31), 200, 0.9))
    y, x = (np.mgrid[:200, :200] + 0.5 - 100) / 90
    inside_mask = x**2 + y**2 < 0.95
    z = -np.sqrt(1 - (x**2 + y**2)[inside_mask])
    assert depth[inside_mask] == pytest.approx(90 * z, abs=0.1)
    assert normals[inside_mask] == pytest.approx(np.c_[x[inside_mask], y[inside_mask], z], abs=0.02)
    assert np.isinf(depth[x**2 + y**2 > 1.01]).all()


def test_front_camera_has_y_up_and_x_right():
    mesh = Mesh.from_arrays([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], [[0, 1, 2], [0, 1, 3]])
    origin, *axes = project_mesh(mesh, make_orbit_camera(0, 0), 100, 1).points
    assert axes - origin == pytest.approx(np.diag([100, -100, -100]), abs=1e-3)


def test_shading_is_independent_of_winding_and_connectivity(sample_models):
    mesh = read_mesh(next(iter(sample_models)))
    vertex_indices = np.random.default_rng(0).permuted(mesh.faces, axis=1)
    soup = Mesh.from_arrays(mesh.vertices[vertex_indices], np.arange(vertex_indices.size))
    assert abs(render_shaded_view(soup) - render_shaded_view(mesh)).mean() < 0.02


@pytest.mark.parametrize("up_axis", VIEW_CONFIG.up_axes)
def test_upright_rotation_maps_up_axis_to_y_without_mirroring(sample_models, up_axis):
    mesh = read_mesh(next(iter(sample_models)))
    rotation = UPRIGHT_ROTATIONS[up_axis]
    sign = -1 if up_axis.startswith("-") else 1
    assert np.linalg.det(rotation) == pytest.approx(1)
    assert rotation[1].tolist() == [sign if axis == up_axis[-1] else 0 for axis in "xyz"]
    rotated_mesh = Mesh.from_arrays(mesh.vertices @ rotation, mesh.faces)
    assert abs(render_shaded_view(rotated_mesh, up_axis) - render_shaded_view(mesh)).mean() < 0.02


def test_mesh_with_zero_area_is_rejected(catalog):
    with pytest.raises(InputError, match="no visible surface"):
        render_views(catalog.store, MeshFile.from_bytes("line.obj", b"v 0 0 0\nv 1 1 1\nf 1 2 2\n"), "numba")


def test_simplified_mesh_renders_like_original():
    mesh = convert_trimesh(trimesh.creation.torus(2, 0.7, 500, 300))
    simplified_mesh = simplify_mesh(mesh, 128)
    assert len(simplified_mesh.faces) < len(mesh.faces) / 4
    assert abs(render_shaded_view(simplified_mesh) - render_shaded_view(mesh)).mean() < 1.5


@pytest.mark.skipif(not find_library("EGL"), reason="EGL is not installed")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pyrender_buffers_match_numba_buffers(sample_models):
    for path, size in zip(sample_models, [256, 320, 97, 256], strict=False):
        mesh = read_mesh(path)
        for camera in (make_orbit_camera(40, 20), make_orbit_camera(200, -50)):
            projection = project_mesh(mesh, camera, size, 0.9)
            expected = render_buffers(mesh, projection)
            actual = render_buffers(mesh, projection, "pyrender")
            intersection = np.isfinite(expected.depth) & np.isfinite(actual.depth)
            union = np.isfinite(expected.depth) | np.isfinite(actual.depth)
            assert intersection.sum() > 0.99 * union.sum()
            assert np.percentile(abs(expected.depth[intersection] - actual.depth[intersection]), 98) < 0.05
            normal_matches = np.isclose(expected.normals[intersection], actual.normals[intersection], atol=1e-3)
            assert normal_matches.all(axis=1).mean() > 0.98
