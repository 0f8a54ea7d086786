import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from shapes.mesh_builders import build_mesh, to_mesh
from trimesh import creation

from sketchseek.samples import MODEL_GENERATORS
from sketchseek.samples.rng import create_sample_rng
from sketchseek.shapes.congruence import compare_meshes
from sketchseek.shapes.match import Match
from sketchseek.shapes.proximity import TriangleTree

REFLECTION = np.diag([-1.0, 1, 1])
SEEDS = st.integers(0, 999)
CLASS_NAMES = st.sampled_from(sorted(MODEL_GENERATORS))


def make_rotation(seed):
    return Rotation.from_quat(np.random.default_rng(seed).normal(size=4)).as_matrix()


def make_sample_shape(class_name, seed=0):
    return trimesh.util.concatenate(list(MODEL_GENERATORS[class_name](create_sample_rng(seed)).values()))


def make_cube(size, position):
    return creation.box([size] * 3).apply_translation(position)


def make_gear(tooth_count):
    cylinder = creation.cylinder(1, 0.2, sections=4 * tooth_count)
    vertices = np.array(cylinder.vertices)
    section_indices = np.rint(np.arctan2(vertices[:, 1], vertices[:, 0]) / np.pi * 2 * tooth_count)
    vertices[section_indices % 4 < 2, :2] *= 0.9
    return trimesh.Trimesh(vertices, cylinder.faces)


def make_sheet(grid_lines, bend=0.0, flip_diagonals=False):
    """Return a grid of quads, with `grid_lines` along both x and y, on the surface z = bend * (x y + x^3)."""
    x, y = (axis.ravel() for axis in np.meshgrid(grid_lines, grid_lines))
    stride = len(grid_lines)
    origins = np.arange(len(x)).reshape(stride, -1)[:-1, :-1].ravel()
    quads = np.column_stack([origins, origins + 1, origins + 1 + stride, origins + stride])
    faces = np.roll(quads, flip_diagonals, axis=1)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return trimesh.Trimesh(np.column_stack([x, y, bend * (x * y + x**3)]), faces, process=False)


def make_sheet_with_hole():
    sheet = make_sheet([0, 0.4, 0.404, 1])
    return trimesh.Trimesh(sheet.vertices, np.delete(sheet.faces, [8, 9], axis=0))


def make_dimpled_ball():
    ball = creation.icosphere(3, 25)
    ball.vertices[100] *= 0.999
    return ball


def make_turned_part(section_count, radius=4, length=300, groove_depth=0.0):
    """Return a tube with a shoulder and, with `groove_depth`, a groove."""
    groove = (
        [(radius, 9), (radius - groove_depth, 9), (radius - groove_depth, 10), (radius, 10)] if groove_depth else []
    )
    profile = [(2, 0), (6, 0), (6, 5), (radius, 5), *groove, (radius, length), (2, length), (2, 0)]
    return creation.revolve(profile, sections=section_count)


CHIRAL_SHAPE = creation.box([1, 2, 3]) + make_cube(0.4, [0.5, 0.7, 1.1])
SYMMETRIC_SHAPES = {
    "cube": creation.box(),
    "cylinder": creation.cylinder(1, 3, sections=48),
    "cone": creation.cone(1, 2),
    "icosphere": creation.icosphere(2),
    "uv_sphere": creation.uv_sphere(count=[12, 12]),
    "torus": creation.torus(1, 0.3, 24, 12),
    "gear": make_gear(37),
    "sheet": make_sheet([0, 1]),
    "needle": creation.cylinder(0.002, 1, sections=6),
}
PLATE = creation.box([100, 60, 4])
NEAR_DUPLICATE_PAIRS = {
    "longer": (creation.cylinder(1, 20), creation.cylinder(1, 21)),
    "thicker": (creation.box([100, 60, 0.5]), creation.box([100, 60, 0.53])),
    "drilled": (creation.cylinder(50, 2), creation.annulus(0.5, 50, 2)),
    "hole_in_sheet": (make_sheet([0, 1]), make_sheet_with_hole()),
    "embossed": (PLATE + make_cube(2, [10, 5, 1.1]), PLATE + make_cube(2, [13, 5, 1.1])),
    "hollow": (PLATE, PLATE + make_cube(1, [0, 0, 0])),
    "missing_face": (creation.box(), trimesh.Trimesh(creation.box().vertices, creation.box().faces[1:])),
    "shaft": (creation.cylinder(3.95, 300), creation.cylinder(4, 300)),
    "long_shaft": (creation.cylinder(3.995, 3000), creation.cylinder(4, 3000)),
    "subdivided_shaft": (creation.cylinder(3.99, 300, sections=20).subdivide(), creation.cylinder(4, 300, sections=20)),
    "tube": (creation.annulus(9, 10, 1000), creation.annulus(8.8, 10, 1000)),
    "finer_bore": (creation.annulus(4, 10, 300, sections=20), creation.annulus(3.99, 10, 300, sections=100)),
    "rail": (creation.box([2000, 20, 10]), creation.box([2020, 20, 10])),
    "barely_longer_rail": (creation.box([2000, 20, 10]), creation.box([2000.1, 20, 10])),
    "rail_in_meters": (creation.box([2, 0.0079, 0.01]), creation.box([2, 0.008, 0.01])),
    "dimple": (creation.icosphere(3, 25), make_dimpled_ball()),
    "prism": (creation.cylinder(5, 20, sections=12), creation.cylinder(5, 20, sections=96)),
    "hole_in_curved_face": (
        creation.cylinder(5, 20),
        trimesh.Trimesh(creation.cylinder(5, 20).vertices, np.delete(creation.cylinder(5, 20).faces, 1, axis=0)),
    ),
    "tooth_count": (make_gear(36), make_gear(37)),
}


@settings(max_examples=25)
@given(CLASS_NAMES, SEEDS, st.sampled_from([1, 0.001, 1.01, 25.4]), st.booleans(), st.booleans(), st.booleans())
def test_match_reports_each_applied_transformation(class_name, seed, scale, is_rotated, is_mirrored, is_subdivided):
    shape = make_sample_shape(class_name, seed)
    shape += make_cube(0.1 * shape.scale, shape.bounds[1])
    shape += make_cube(0.05 * shape.scale, shape.centroid + shape.scale * np.array([0.1, 0.2, -0.5]))
    matrix = (make_rotation(seed) if is_rotated else np.eye(3)) @ (REFLECTION if is_mirrored else np.eye(3))
    match = compare_meshes(to_mesh(shape), to_mesh(shape.subdivide() if is_subdivided else shape, matrix, scale))
    expected_scale = 1.0 if scale == 1 else pytest.approx(scale, rel=1e-4)
    assert match == Match(expected_scale, is_rotated, is_mirrored, is_subdivided)


@pytest.mark.parametrize("name", SYMMETRIC_SHAPES)
def test_shape_without_unique_principal_axes_is_matched(name):
    shape = SYMMETRIC_SHAPES[name]
    assert compare_meshes(to_mesh(shape), to_mesh(shape, make_rotation(1))) == Match(rotated=True)
    match = compare_meshes(to_mesh(shape.subdivide()), to_mesh(shape, make_rotation(2)))
    assert match == Match(rotated=True, retriangulated=True)
    match = compare_meshes(to_mesh(shape), to_mesh(shape, make_rotation(3) @ REFLECTION))
    assert (match.rotated, match.mirrored) == (True, False)


@pytest.mark.parametrize("shape", [make_gear(100), creation.icosphere(3)], ids=["gear", "sphere"])
def test_small_feature_on_a_symmetric_shape_determines_the_rotation(shape):
    marked_shape = shape + make_cube(0.01, [0.5, 0.2, 0.1])
    mesh = to_mesh(marked_shape)
    assert compare_meshes(mesh, to_mesh(marked_shape, make_rotation(4))) == Match(rotated=True)
    match = compare_meshes(mesh, to_mesh(marked_shape.subdivide(), make_rotation(5)))
    assert match == Match(rotated=True, retriangulated=True)
    assert compare_meshes(mesh, to_mesh(shape + make_cube(0.01, [0.52, 0.2, 0.1]), make_rotation(4))) is None


def test_symmetry_of_the_shape_is_not_reported_as_a_transformation():
    match = compare_meshes(to_mesh(creation.box()), to_mesh(creation.box(), np.eye(3)[[1, 2, 0]] @ REFLECTION))
    assert (match.rotated, match.mirrored) == (False, False)


@pytest.mark.parametrize(("number_format", "scale"), [(".5g", 40), (".5f", 1), (".5f", 0.003), (".6f", 0.001)])
def test_shuffled_triangle_soup_with_rounded_coordinates_is_matched(number_format, scale):
    shape = make_sample_shape("chair")
    triangles = np.random.default_rng(0).permutation(shape.triangles)[:, ::-1] @ make_rotation(6).T * scale
    coordinates = [float(format(value, number_format)) for value in triangles.ravel()]
    rounded_mesh = build_mesh(coordinates, np.arange(triangles.size // 3))
    assert compare_meshes(to_mesh(shape, scale=scale), rounded_mesh) == Match(rotated=True)


@pytest.mark.parametrize("bend", [0, 0.01, 0.4])
def test_quads_with_flipped_diagonals_match_as_retriangulated(bend):
    grid_lines = np.linspace(0, 1, 7) ** 1.2
    mesh = to_mesh(make_sheet(grid_lines, bend))
    flipped_sheet = make_sheet(grid_lines, bend, flip_diagonals=True)
    assert compare_meshes(mesh, to_mesh(flipped_sheet)) == Match(retriangulated=True)
    assert compare_meshes(mesh, to_mesh(flipped_sheet, make_rotation(7))) == Match(rotated=True, retriangulated=True)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (make_turned_part(24), make_turned_part(96)),
        (make_turned_part(33), make_turned_part(50)),
        (creation.cylinder(10, 3, sections=36), creation.cylinder(10, 3, sections=64)),
        (creation.icosphere(3), creation.icosphere(4)),
        (creation.torus(3, 1, 48, 24), creation.torus(3, 1, 60, 40)),
    ],
    ids=["nested", "coprime", "disk", "sphere", "torus"],
)
def test_tessellations_of_one_solid_match_within_their_chord_error(first, second):
    assert compare_meshes(to_mesh(first), to_mesh(second)) == Match(retriangulated=True)
    assert compare_meshes(to_mesh(second), to_mesh(first, make_rotation(8))).scale == 1


@pytest.mark.parametrize("section_counts", [(18, 20), (96, 24)])
@pytest.mark.parametrize("change", [{"radius": 3.95}, {"length": 300.01}, {"groove_depth": 0.01}], ids=str)
def test_chord_error_does_not_hide_a_change_of_dimension(section_counts, change):
    first_count, second_count = section_counts
    first, second = make_turned_part(first_count), make_turned_part(second_count, **change)
    assert compare_meshes(to_mesh(first), to_mesh(second)) is None


@settings(max_examples=20)
@given(CLASS_NAMES, SEEDS, st.integers(0, 2), st.floats(1.03, 1.1))
def test_stretched_copy_does_not_match(class_name, seed, axis, factor):
    shape = make_sample_shape(class_name, seed)
    matrix = make_rotation(seed) @ np.diag(np.roll([factor, 1, 1], axis))
    assert compare_meshes(to_mesh(shape), to_mesh(shape, matrix)) is None


@pytest.mark.parametrize("name", NEAR_DUPLICATE_PAIRS)
@pytest.mark.parametrize("matrix", [None, make_rotation(9)], ids=["aligned", "rotated"])
def test_near_duplicates_do_not_match(name, matrix):
    first, second = NEAR_DUPLICATE_PAIRS[name]
    assert compare_meshes(to_mesh(first), to_mesh(second, matrix)) is None
    assert compare_meshes(to_mesh(second, matrix), to_mesh(first)) is None


def test_copies_on_one_coarse_grid_must_have_the_same_coordinates():
    first, second = (creation.cylinder(radius, 0.3, sections=256) for radius in (0.0395, 0.03955))
    first, second = (build_mesh(shape.vertices.round(4), shape.faces) for shape in (first, second))
    assert first.rounding_step == pytest.approx(1e-4)
    assert compare_meshes(first, second) is None
    assert compare_meshes(first, first) == Match()


def test_distant_faces_are_compared_but_do_not_widen_the_tolerance():
    def add_distant_face(shape, distance):
        return to_mesh(shape + trimesh.Trimesh(np.eye(3) + distance, [[0, 1, 2]]))

    ball = creation.icosphere(3, 25)
    assert compare_meshes(add_distant_face(ball, 1e7), add_distant_face(ball, 1e7)) == Match()
    assert compare_meshes(add_distant_face(ball, 1e7), add_distant_face(make_dimpled_ball(), 1e7)) is None
    assert compare_meshes(add_distant_face(ball, 1e7), to_mesh(ball)) is None


def test_exports_have_the_same_size_orientation_and_vertices():
    mesh = to_mesh(CHIRAL_SHAPE)
    moved = build_mesh(CHIRAL_SHAPE.vertices + 7, CHIRAL_SHAPE.faces[::-1])
    assert compare_meshes(mesh, moved, only_exports=True) == Match()
    for other in to_mesh(CHIRAL_SHAPE, scale=2), to_mesh(CHIRAL_SHAPE, REFLECTION), to_mesh(CHIRAL_SHAPE.subdivide()):
        assert compare_meshes(mesh, other)
        assert compare_meshes(mesh, other, only_exports=True) is None
    sheets = (to_mesh(make_sheet(np.linspace(0, 1, 7), 0.4, flip_diagonals)) for flip_diagonals in (False, True))
    assert compare_meshes(*sheets, only_exports=True) == Match(retriangulated=True)


def test_mesh_of_degenerate_faces_matches_only_itself():
    line = build_mesh([[0, 0, 0], [1, 1, 1], [3, 3, 3]], [[0, 1, 2]])
    assert compare_meshes(line, line) == Match()
    assert compare_meshes(line, to_mesh(CHIRAL_SHAPE)) is None
    assert compare_meshes(to_mesh(CHIRAL_SHAPE), line) is None


@settings(max_examples=20)
@given(SEEDS, st.integers(1, 70))
def test_triangle_tree_agrees_with_brute_force_search(seed, face_count):
    rng = np.random.default_rng(seed)
    triangles = rng.normal(size=(face_count, 1, 3)) + 0.4 * rng.normal(size=(face_count, 3, 3))
    points = rng.normal(size=(10, 3))
    offsets, face_indices = TriangleTree(triangles).find_nearest(points, 1.0)
    for point, offset, face_index in zip(points, offsets, face_indices, strict=True):
        closest_points = trimesh.triangles.closest_point(triangles, np.tile(point, (face_count, 1)))
        distances = np.linalg.norm(closest_points - point, axis=1)
        expected = (distances.argmin(), pytest.approx(distances.min())) if distances.min() < 1 else (-1, 0)
        assert (face_index, np.linalg.norm(offset)) == expected
