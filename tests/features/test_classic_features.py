import cv2
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from sketchseek.core.tables import load_table
from sketchseek.features.bags import compute_bf_dsift, compute_bf_galif
from sketchseek.features.dsift import compute_dense_sift
from sketchseek.features.galif import compute_gabor_gain, compute_gabor_responses, compute_galif, normalize_rotation
from sketchseek.features.outlines import load_outline_projection
from sketchseek.features.vocabularies import ClusteringTree, Codebook, get_stored_arrays, load_vocabularies
from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.reader import read_mesh
from sketchseek.ranking.divergence import Histograms, compute_divergence
from sketchseek.rendering.buffers import render_buffers
from sketchseek.rendering.classic_views import render_contour_views, render_range_views
from sketchseek.rendering.contours import draw_suggestive_contours
from sketchseek.rendering.projection import make_orbit_camera, make_uniform_cameras, project_mesh

SEEDS = st.integers(0, 2**32)


def draw_random_polyline(seed):
    points = np.random.default_rng(seed).integers(20, 236, (6, 2), np.int32)
    return cv2.polylines(np.zeros((256, 256), np.uint8), [points], False, 255, 3)


def compute_reference_galif(image):
    """Filter at full resolution, and sum each tile of each patch separately."""
    v, u = np.meshgrid(*[np.fft.fftfreq(256)] * 2, indexing="ij")
    magnitudes = [abs(np.fft.ifft2(np.fft.fft2(image) * compute_gabor_gain(u, v, k * np.pi / 4))) for k in range(4)]
    padded = np.pad(magnitudes, ((0, 0), (57, 57), (57, 57)))
    edges = np.rint(np.linspace(0, 114, 5)[:-1]).astype(int)
    patches = [padded[:, y : y + 114, x : x + 114] for y in range(4, 256, 8) for x in range(4, 256, 8)]
    tiles = np.array([np.add.reduceat(np.add.reduceat(patch, edges, 1), edges, 2).ravel() for patch in patches])
    return tiles / np.linalg.norm(tiles, axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(3))
def test_galif_matches_reference_implementation(seed):
    image = cv2.rectangle(draw_random_polyline(seed), (40, 40), (216, 216), 255, 3)
    image = cv2.drawMarker(image, (128, 128), 255, markerSize=170, thickness=3)
    descriptors = compute_galif(image)
    assert descriptors.shape == (1024, 64)
    assert (descriptors * compute_reference_galif(image)).sum(axis=1).min() > 0.99


@pytest.mark.parametrize("orientation", range(4))
def test_gabor_filter_is_orientation_selective_and_has_no_dc_response(orientation):
    y, x = np.mgrid[:256, :256]
    angle = orientation * np.pi / 4
    grating = (127 + 100 * np.cos(2 * np.pi * 0.1 * (x * np.cos(angle) + y * np.sin(angle)))).astype(np.uint8)
    energies = compute_gabor_responses(grating).mean(axis=(1, 2))
    *_, second_energy, max_energy = np.sort(energies)
    assert energies.argmax() == orientation
    assert max_energy > 1.8 * second_energy
    assert compute_gabor_responses(np.full((256, 256), 200, np.uint8)).max() < 1e-3


def test_galif_drops_blank_patches():
    image = np.zeros((256, 256), np.uint8)
    assert len(compute_galif(image)) == 0
    image[124:132, 124:132] = 255
    assert len(compute_galif(image)) in (15**2, 16**2)


@given(st.floats(-40, 40))
def test_normalize_rotation_aligns_rotated_bar(angle):
    def draw_bar(degrees):
        vertices = cv2.boxPoints(((128, 128), (150, 40), degrees))
        return cv2.fillPoly(np.zeros((256, 256), np.uint8), [np.rint(vertices).astype(np.int32)], 255, cv2.LINE_AA)

    actual_mask, expected_mask = (normalize_rotation(draw_bar(degrees)) > 127 for degrees in (angle, 0))
    assert (actual_mask & expected_mask).sum() > 0.88 * (actual_mask | expected_mask).sum()


@pytest.mark.parametrize("camera_count", [42, 162])
def test_cameras_are_uniformly_distributed(camera_count):
    directions = np.array([camera[2] for camera in make_uniform_cameras(camera_count)])
    neighbor_distances = np.sort(cdist(directions, directions))[:, 1]
    assert len(directions) == camera_count
    assert neighbor_distances.max() < 1.2 * neighbor_distances.min()


def render_front_contours(source_mesh):
    """Return the contour image of a trimesh mesh, and its foreground mask."""
    mesh = Mesh.from_arrays(source_mesh.vertices, source_mesh.faces)
    buffers = render_buffers(mesh, project_mesh(mesh, make_orbit_camera(0, 0), 256, 0.85))
    return draw_suggestive_contours(buffers), np.isfinite(buffers.depth)


def test_sphere_is_white_on_black_without_interior_contours():
    image, foreground_mask = render_front_contours(trimesh.creation.icosphere(4))
    assert (image[~foreground_mask] == 0).all()
    assert (image[cv2.erode(foreground_mask.view(np.uint8), np.ones((5, 5))) > 0] == 255).all()


@pytest.mark.parametrize(("slope", "has_contour"), [(0.3, False), (3.0, True)])
def test_suggestive_contour_appears_at_near_grazing_angle(slope, has_contour):
    """A plane with a smooth step has no occluding contour from the front, but a steep step has a suggestive one."""
    x = np.linspace(-1, 1, 400)
    z = 0.02 * slope * np.tanh(x / 0.02)
    vertices = np.concatenate([np.c_[x, np.full(400, y), z] for y in (-1, 1)])
    faces = [face for i in range(399) for face in ([i, i + 1, i + 400], [i + 1, i + 401, i + 400])]
    image, _ = render_front_contours(trimesh.Trimesh(vertices, faces, process=False))
    contour_columns = np.flatnonzero(image[128, 30:226] == 0) + 30
    assert (len(contour_columns) > 0) == has_contour
    assert (abs(contour_columns - 127.5) < 4).all()


def test_dense_sift_returns_300_rotation_invariant_descriptors(sample_models):
    first_image, second_image = (next(render_range_views(read_mesh(path))) for path in list(sample_models)[:2])
    original, rotated, unrelated = (
        compute_dense_sift(np.ascontiguousarray(image), np.random.default_rng(0))
        for image in (first_image, np.rot90(first_image), second_image)
    )
    assert original.shape == (300, 128)
    assert cdist(original, rotated).min(axis=1).mean() < 0.75 * cdist(original, unrelated).min(axis=1).mean()


def test_bag_sizes_match_paper_and_bf_dsift_is_pose_invariant(sample_models):
    chair_paths = [path for path, class_name in sample_models.items() if class_name == "chair"]
    first_chair, second_chair = map(read_mesh, chair_paths[:2])
    assert compute_bf_galif(render_contour_views(first_chair)).shape == (162, 2500)
    rotated_chair = Mesh.from_arrays(first_chair.vertices @ make_orbit_camera(70, 50), first_chair.faces)
    bags = [compute_bf_dsift(render_range_views(mesh)) for mesh in (first_chair, rotated_chair, second_chair)]
    assert (bags[0].shape, bags[0].sum()) == ((1, 30_000), 42 * 300)
    self_divergence, rotated_divergence, second_divergence = (
        compute_divergence(Histograms(bags[0], 0.1), Histograms(bag, 0.1)).item() for bag in bags
    )
    assert self_divergence < 1e-3 < rotated_divergence < second_divergence


@given(SEEDS, st.integers(0, 300))
def test_codebook_assigns_nearest_centroid(seed, feature_count):
    codebook, _ = load_vocabularies()
    features = np.random.default_rng(seed).random((feature_count, 64), "f")
    distances = cdist(features, codebook.centroids)
    assigned_distances = distances[np.arange(feature_count), codebook.assign_words(features)]
    assert assigned_distances == pytest.approx(distances.min(axis=1), abs=1e-4)


def test_k_means_converges_to_cluster_means():
    rng = np.random.default_rng(0)
    features = rng.random((300, 2), "f")
    codebook = Codebook.fit(features, 5, rng, iteration_count=60)
    means = [features[codebook.assign_words(features) == word].mean(axis=0) for word in range(5)]
    assert codebook.centroids == pytest.approx(np.array(means), abs=1e-5)


@given(SEEDS, st.integers(2, 40))
def test_clustering_tree_leaves_are_balanced(seed, word_count):
    rng = np.random.default_rng(seed)
    features = rng.integers(0, 256, (2000, 8), np.uint8)
    counts = np.bincount(ClusteringTree.fit(features, word_count, rng).assign_words(features), minlength=word_count)
    assert len(counts) == word_count
    assert counts.min() > 0
    assert counts.max() < 3 * counts.mean()


def test_fitted_tables_keep_their_stored_array_names():
    for file_name, arrays in {
        "vocabularies.npz": get_stored_arrays(*load_vocabularies()),
        "outlines.npz": load_outline_projection().to_stored_arrays(),
    }.items():
        shipped_arrays = load_table(file_name)
        assert list(arrays) == list(shipped_arrays)
        for array_name, array in arrays.items():
            np.testing.assert_array_equal(array, shipped_arrays[array_name], strict=True)
