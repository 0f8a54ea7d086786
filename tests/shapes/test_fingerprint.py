import subprocess
import sys

import msgspec
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from sketchseek.meshes.mesh import Mesh
from sketchseek.samples import MODEL_GENERATORS
from sketchseek.samples.rng import create_sample_rng
from sketchseek.shapes.fingerprint import (
    Fingerprint,
    compute_fingerprint,
)
from sketchseek.shapes.moments import compute_moments


def make_sample_shape(class_name, seed):
    return trimesh.util.concatenate(list(MODEL_GENERATORS[class_name](create_sample_rng(seed)).values()))


SAMPLE_SHAPES = st.builds(make_sample_shape, st.sampled_from(sorted(MODEL_GENERATORS)), st.integers(0, 99))
limit_examples = settings(max_examples=15)


def fingerprint_shape(shape, matrix=None):
    """Return the fingerprint of a trimesh shape, transformed by `matrix`."""
    matrix = np.eye(3) if matrix is None else matrix
    return compute_fingerprint(Mesh.from_arrays(shape.vertices @ matrix.T, shape.faces))


def test_mesh_radius_and_extents_are_in_file_units():
    box = trimesh.creation.box([2, 3, 6])
    mesh = Mesh.from_arrays(box.vertices + 9, box.faces)
    assert (mesh.radius, *mesh.extents) == pytest.approx([3.5, 2, 3, 6])


def test_cube_moments_equal_their_analytic_values():
    cube = trimesh.creation.box([2, 2, 2])
    moments = compute_moments(Mesh(cube.vertices.astype(np.float32) + 1, cube.faces.astype(np.int32)))
    assert moments.area == pytest.approx(24)
    assert moments.centroid == pytest.approx([1, 1, 1])
    assert moments.covariance == pytest.approx(np.eye(3) * 5 / 9)
    assert moments.fourth_moment == pytest.approx(133 / 45)
    assert moments.max_distance == pytest.approx(3**0.5)


@limit_examples
@given(SAMPLE_SHAPES, st.floats(1e-3, 1e3), st.sampled_from([1, -1]), st.tuples(*[st.floats(-3, 3)] * 3))
def test_invariants_ignore_similarity_transforms_and_subdivision(shape, scale, sign, rotation_vector):
    matrix = Rotation.from_rotvec(rotation_vector).as_matrix() * scale * sign
    expected = fingerprint_shape(shape).invariants
    assert fingerprint_shape(shape.subdivide(), matrix).invariants == pytest.approx(expected, abs=1e-4)


def test_fingerprint_is_compact_and_decodes_without_numba_or_trimesh():
    fingerprint = fingerprint_shape(trimesh.creation.icosphere())
    data = msgspec.msgpack.encode(fingerprint)
    assert len(data) < 100
    assert msgspec.msgpack.decode(data, type=Fingerprint) == fingerprint
    script = "import sys, sketchseek.shapes.fingerprint; print(*sys.modules)"
    imported_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "trimesh"} & set(imported_modules)


def test_degenerate_faces_have_finite_invariants():
    for faces in [[0, 1, 2]], [[0, 0, 0], [2, 2, 2]]:
        mesh = Mesh.from_arrays([[0, 0, 0], [1, 0, 0], [3, 0, 0]], faces)
        assert np.isfinite(compute_fingerprint(mesh).invariants).all()
