"""Outlier removal, ground plane separation, and the objects of a build plate."""

import tracemalloc

import numpy as np
import pytest
import trimesh
from trimesh.creation import box, cylinder, icosphere
from trimesh.transformations import rotation_matrix, translation_matrix

from meshes.mesh_variants import BOX, make_bambu_3mf, make_binary_stl, make_square, make_trimesh
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.ground_plane import separate_from_base
from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.reader import parse_objects

SPHERE = icosphere(3)  # Has 1,280 faces, and a vertex at both ends of each axis.
TAPERED_SOLIDS = {
    "cone": trimesh.creation.cone(1, 4),
    "pyramid": trimesh.creation.cone(1, 1, 4),
    "funnel": trimesh.creation.revolve([(0, -2), (0.1, -2), (0.1, -1), (1, 0), (0, 0)]),
    "lamp": trimesh.creation.revolve([(0, 0), (1, 0), (0.1, 0.3), (0.1, 3), (0.5, 3), (0.3, 4), (0, 4)]),
}


def translate_solid(solid, *offset):
    return solid.copy().apply_translation(offset)


def parse_scene(*solids):
    """Return the result of `parse_objects` for one STL file of all `solids`."""
    scene = trimesh.util.concatenate(solids)
    return parse_objects(MeshFile("stl", make_binary_stl(scene.vertices, scene.faces), {}))


def count_object_faces(*solids):
    _, object_meshes = parse_scene(*solids)
    return [len(mesh.faces) for mesh in object_meshes]


def make_spiked_sphere(*tips):
    vertices = SPHERE.vertices.copy()
    vertices[: len(tips)] = tips
    return make_trimesh(vertices, SPHERE.faces)


@pytest.mark.parametrize(
    "solids",
    [
        [make_spiked_sphere([50, 0, 0])],
        [make_spiked_sphere([50, 0, 0], [0, -70, 9], [1e30, 0, 0])],
        [SPHERE, make_trimesh(np.eye(3) + 100, [[0, 1, 2]])],
        [SPHERE, translate_solid(box(), 1e5, 0, 0)],
    ],
    ids=["spike", "spikes", "isolated face", "extremely distant component"],
)
def test_outliers_are_removed_before_normalization(solids):
    full_mesh, object_meshes = parse_scene(*solids)
    assert full_mesh.extents == pytest.approx([2, 2, 2], abs=0.01)
    assert len(object_meshes) == 1


@pytest.mark.parametrize(
    "part",
    [
        translate_solid(cylinder(0.01, 100, 3), 0, 0, 50),
        translate_solid(box(), 100, 0, 0),
        make_trimesh([[0, 0, 0], [99, 0, 0], [99, 0.1, 0], [0, 0.1, 0]], [[0, 1, 2], [0, 2, 3]]),
    ],
    ids=["rod", "separate component", "ribbon"],
)
def test_long_thin_parts_and_separate_components_are_kept(part):
    assert count_object_faces(SPHERE, part) == [len(SPHERE.faces) + len(part.faces)]


@pytest.mark.parametrize("solid", [icosphere(0), icosphere(1), box().subdivide()], ids=lambda solid: len(solid.faces))
def test_outlier_vertex_of_small_mesh_is_removed(solid):
    vertices = np.vstack([[90, 0, 0], solid.vertices[1:]])
    full_mesh, _ = parse_scene(make_trimesh(vertices, solid.faces))
    assert max(full_mesh.extents) <= 2


@pytest.mark.parametrize("side_count", [3, 4, 8, 12])
def test_apex_of_thin_cone_is_not_outlier(side_count):
    full_mesh, _ = parse_scene(trimesh.creation.cone(1, 100, side_count))
    assert max(full_mesh.extents) == pytest.approx(100)


def test_model_with_short_spike_is_indexed_with_and_without_it():
    full_mesh, (first, second) = parse_scene(make_spiked_sphere([10, 0, 0]))
    assert first is full_mesh
    assert max(full_mesh.extents) == pytest.approx(11)
    assert max(second.extents) == pytest.approx(2)


@pytest.mark.parametrize("down_direction", [*np.eye(3), *-np.eye(3)], ids=str)
def test_ground_plane_is_detected_on_every_side(down_direction):
    plane = make_square(30)
    plane.vertices = np.roll(plane.vertices, abs(down_direction).argmax() - 1, axis=1) + down_direction
    full_mesh, (first, second) = parse_scene(SPHERE, plane)
    assert len(first.faces) == 1280
    assert first.extents == pytest.approx([2, 2, 2], abs=1e-4)
    assert second is full_mesh


@pytest.mark.parametrize(
    "base",
    [
        translate_solid(make_square(1000), 0, -1, 0),
        translate_solid(make_square(20).subdivide().subdivide().subdivide().subdivide().subdivide(), 0, -1, 0),
        translate_solid(make_square(20), 0, -0.9, 0),
        translate_solid(box([8, 6, 0.5]), 1, 0, -1.2),
        translate_solid(cylinder(3, 0.4), 0, 0, -1.2),
    ],
    ids=["large plane", "grid", "intersecting plane", "slab", "disk with a shared vertex"],
)
def test_model_keeps_all_faces_when_separated_from_base(base):
    assert count_object_faces(SPHERE, base) == [1280, 1280 + len(base.faces)]


def test_model_connected_to_base_is_secondary_object():
    dome = [(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, np.pi / 2, 20)]
    hat = trimesh.creation.revolve([(0, -0.2), (3, -0.2), (3, 0), *dome], sections=16)
    full_mesh, (first, second) = parse_scene(hat)
    assert first is full_mesh
    assert second.extents == pytest.approx([2, 2, 1], abs=1e-4)


@pytest.mark.parametrize(
    "solids",
    [
        [box([10, 10, 0.5]), translate_solid(icosphere(2).apply_scale([2, 1, 0.05]), 0, 0, 0.25)],
        [box([10, 10, 0.5]), translate_solid(icosphere(2).apply_scale([5, 0.2, 4]), 0, 4.8, 4)],
        [translate_solid(box([10, 10, 0.5]), 0, 0, 4), icosphere(2).apply_scale([1, 1, 4])],
    ],
    ids=["name plate", "laptop", "table on a pedestal"],
)
def test_flat_part_of_model_is_not_base(solids):
    assert len(count_object_faces(*solids)) == 1


@pytest.mark.parametrize("name", TAPERED_SOLIDS)
def test_flat_end_of_tapered_solid_is_not_base(name):
    assert count_object_faces(TAPERED_SOLIDS[name]) == [len(TAPERED_SOLIDS[name].faces)]


def test_cone_keeps_bottom_when_separated_from_ground():
    cone = TAPERED_SOLIDS["cone"].copy().apply_transform(rotation_matrix(-np.pi / 2, [1, 0, 0]))
    assert count_object_faces(cone, make_square(20)) == [len(cone.faces), len(cone.faces) + 2]


def parse_plate(*solids, rotation_step=0):
    """Return the result of `parse_objects` for a 3MF with one build item for each of `solids`."""
    build_items = [
        (object_id, translation_matrix([9 * object_id, 0, 0]) @ rotation_matrix(rotation_step * object_id, [0, 0, 1]))
        for object_id in range(1, len(solids) + 1)
    ]
    data = make_bambu_3mf([(solid.vertices, solid.faces) for solid in solids], build_items)
    return parse_objects(MeshFile("3mf", data, {}))


def test_plate_omits_small_items_and_rotated_copies():
    pin = cylinder(0.1, 0.3)
    full_mesh, object_meshes = parse_plate(icosphere(1), BOX, pin, BOX, rotation_step=0.5)
    assert object_meshes[0] is full_mesh
    assert [len(mesh.faces) for mesh in object_meshes[1:]] == [12, 80]


def test_plate_gives_at_most_eight_objects():
    _, object_meshes = parse_plate(*(box([1 + index / 4, 1, 1]) for index in range(12)))
    assert len(object_meshes) == 8


def measure_peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_from_arrays_peak_memory_is_near_result_size():
    vertices = np.random.default_rng(0).random((900_000, 3), np.float32)
    faces = np.arange(len(vertices), dtype=np.int32)
    assert measure_peak_bytes(Mesh.from_arrays, vertices, faces) < 1.3 * vertices.nbytes


def test_separate_from_base_peak_memory_is_near_result_size():
    ground = make_square(9).triangles.reshape(-1, 3)
    vertices = np.vstack([np.random.default_rng(0).random((900_000, 3)), ground])
    mesh = Mesh.from_arrays(vertices, np.arange(len(vertices)))
    assert [len(object_mesh.faces) for object_mesh in separate_from_base(mesh)] == [300_000, 300_002]
    assert measure_peak_bytes(separate_from_base, mesh) < 1.8 * (mesh.vertices.nbytes + mesh.faces.nbytes)


def test_from_arrays_does_not_modify_input():
    vertices = SPHERE.vertices.astype(np.float32)
    Mesh.from_arrays(vertices, SPHERE.faces)
    assert np.array_equal(vertices, SPHERE.vertices.astype(np.float32))
