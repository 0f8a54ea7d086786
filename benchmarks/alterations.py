"""Synthetic duplicates and decoys of models, and the precision and recall of duplicate detection among them.

The ground truth of a duplicate is computed from its source's vertices alone, with none of the code under test.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from sketchseek.shapes.match import Match

FORMATS = ("glb", "stl", "obj", "ply")
SINGLE_ALTERATIONS = (
    "renamed",
    "format",
    "scale",
    "quarter turn",
    "rotation",
    "mirror",
    "subdivision",
    "flips",
    "reordering",
)
ALTERATION_GROUPS = (["scale"], ["quarter turn", "rotation"], ["mirror"], ["subdivision", "flips", "reordering"])
"""A duplicate with several alterations takes at most one from each group."""
DECOY_ALTERATIONS = ("stretched", "part removed", "part added")
SYMMETRY_TOLERANCE = 5e-4
"""The distance, in radii, within which two vertices coincide in the test of a source's symmetries."""


class Variant(NamedTuple):
    source: Path
    alterations: tuple[str, ...]
    match: Match | None
    """The transform that was applied to the source, or None for a decoy."""
    simplest_match: Match | None = None
    """`match` without any rotation or reflection that is a symmetry of the source."""


class DuplicateScore(NamedTuple):
    precision: float
    recall: float
    transform_accuracy: float
    """The fraction with a correct `Match`, among the duplicates in a group whose first member is their source."""
    false_pairs: list[tuple[Path, Path]]
    missed_pairs: list[tuple[Path, Path]]
    wrong_transforms: list[Path]
    source_pairs: list[tuple[Path, Path]]
    """The `false_pairs` of two sources, which may be true duplicates that `known_duplicates` does not list."""


def generate_variants(sources: list[Path], output_directory: Path, seed: int) -> dict[Path, Variant]:
    """Write three files per source: a duplicate with one alteration, a duplicate with several, and a decoy."""
    output_directory.mkdir(parents=True, exist_ok=True)
    variants = {}
    for source_index, source in enumerate(sources):
        rng = np.random.default_rng([seed, source_index])
        mesh = trimesh.load_mesh(source, process=False, skip_materials=True)
        mesh = trimesh.Trimesh(mesh.vertices, mesh.faces)
        group_indices = rng.permutation(len(ALTERATION_GROUPS))[: rng.integers(2, 5)]
        alteration_sets = [
            (SINGLE_ALTERATIONS[source_index % len(SINGLE_ALTERATIONS)],),
            tuple(str(rng.choice(ALTERATION_GROUPS[index])) for index in group_indices),
            (DECOY_ALTERATIONS[source_index % len(DECOY_ALTERATIONS)],),
        ]
        for variant_index, alterations in enumerate(alteration_sets):
            # The first variant may have no alteration other than its format, which must then differ from the source's.
            extension = rng.choice([name for name in FORMATS if variant_index > 0 or f".{name}" != source.suffix])
            path = output_directory / f"{source_index:04}-{variant_index}.{extension}"
            if alterations == ("renamed",):
                path = path.with_suffix(source.suffix)
                path.write_bytes(source.read_bytes())
                variants[path] = Variant(source, alterations, Match(), Match())
            elif alterations[0] in DECOY_ALTERATIONS:
                _write_mesh(_make_decoy(mesh, alterations[0], rng), path)
                variants[path] = Variant(source, alterations, None)
            else:
                duplicate, match, transform = _alter_mesh(mesh, alterations, rng)
                _write_mesh(duplicate, path)
                variants[path] = Variant(source, alterations, match, _simplify_match(mesh, match, transform))
    return variants


def score_groups(
    groups: Sequence[Sequence[tuple[Path, Match]]],
    variants: Mapping[Path, Variant],
    known_duplicates: Collection[Collection[Path]] = (),
) -> DuplicateScore:
    """Score `groups` of paths, each with its match to the group's first member. Sources should precede variants.

    Precision and recall are over pairs of files. `known_duplicates` are sets of sources that have the same shape. Any
    other two sources in one group are a false pair, and so is every pair of their duplicates.
    """
    representatives = {source: min(sources) for sources in known_duplicates for source in sources}
    sources_by_path = {variant.source: variant.source for variant in variants.values()}
    sources_by_path |= {source: source for source in representatives}
    sources_by_path |= {path: variant.source for path, variant in variants.items() if variant.match is not None}
    expected_groups: dict[Path, list[Path]] = {}
    for path, source in sources_by_path.items():
        expected_groups.setdefault(representatives.get(source, source), []).append(path)
    expected_pairs = {pair for paths in expected_groups.values() for pair in combinations(sorted(paths), 2)}
    detected_pairs = {pair for members in groups for pair in combinations(sorted(path for path, _ in members), 2)}
    is_correct_by_path = {
        path: _is_correct_match(match, variants[path])
        for (first_path, _), *other_members in groups
        for path, match in other_members
        if path in variants and sources_by_path.get(path) == first_path
    }
    true_pair_count = len(detected_pairs & expected_pairs)
    false_pairs = sorted(detected_pairs - expected_pairs)
    return DuplicateScore(
        precision=true_pair_count / len(detected_pairs),
        recall=true_pair_count / len(expected_pairs),
        transform_accuracy=sum(is_correct_by_path.values()) / len(is_correct_by_path),
        false_pairs=false_pairs,
        missed_pairs=sorted(expected_pairs - detected_pairs),
        wrong_transforms=[path for path, is_correct in is_correct_by_path.items() if not is_correct],
        source_pairs=[pair for pair in false_pairs if not any(path in variants for path in pair)],
    )


def _is_correct_match(match: Match, variant: Variant) -> bool:
    applied, simplest = variant.match, variant.simplest_match
    assert applied is not None
    assert simplest is not None
    if (match.scale == 1) != (applied.scale == 1) or abs(match.scale / applied.scale - 1) > 1e-3:
        return False
    if (match.rotated, match.mirrored) == (applied.rotated, applied.mirrored) == (simplest.rotated, simplest.mirrored):
        return match.retriangulated == applied.retriangulated
    # A symmetry of the shape need not be one of its triangulation, so either value of `retriangulated` can be true.
    return (match.rotated, match.mirrored) == (simplest.rotated, simplest.mirrored)


def _alter_mesh(
    mesh: trimesh.Trimesh, alterations: tuple[str, ...], rng: np.random.Generator
) -> tuple[trimesh.Trimesh, Match, NDArray[np.float64]]:
    """Return the altered mesh, its true match to `mesh`, and the (3, 3) orthogonal transform that was applied."""
    vertices, faces = np.array(mesh.vertices), np.array(mesh.faces)
    transform = np.eye(3)
    scale = 1.0
    if "subdivision" in alterations:
        vertices, faces = trimesh.remesh.subdivide(vertices, faces)
    if "flips" in alterations:
        faces = _flip_diagonals(mesh, rng)
    is_retriangulated = not np.array_equal(faces, mesh.faces)
    if "reordering" in alterations:
        order = rng.permutation(len(vertices))
        vertices = vertices[order]
        faces = np.roll(rng.permutation(order.argsort()[faces]), 1, axis=1)
    is_mirrored = "mirror" in alterations
    if is_mirrored:
        transform[rng.integers(3)] *= -1
        faces = faces[:, ::-1]
    if "quarter turn" in alterations:
        rotation_vector = np.eye(3)[rng.integers(3)] * rng.integers(1, 4) * np.pi / 2
        transform = Rotation.from_rotvec(rotation_vector).as_matrix() @ transform
    if "rotation" in alterations:
        transform = Rotation.from_quat(rng.normal(size=4)).as_matrix() @ transform
    if "scale" in alterations:
        scale = float(rng.choice([0.5, 1.02, 2.54, 25.4, 1000]))
    vertices = (vertices @ transform.T + rng.uniform(-0.5, 0.5, 3) * mesh.scale) * scale
    is_diagonal = np.allclose(transform, np.diag(transform.diagonal()))
    is_rotated = not (is_diagonal and np.isclose(transform.trace(), 1 if is_mirrored else 3))
    match = Match(scale, is_rotated, is_mirrored, is_retriangulated)
    return trimesh.Trimesh(vertices, faces, process=False), match, transform


def _flip_diagonals(mesh: trimesh.Trimesh, rng: np.random.Generator) -> NDArray[np.int64]:
    """Return the faces with the diagonal flipped in a maximal set of convex quads that bend by under 10 degrees."""
    faces, face_pairs = np.array(mesh.faces), mesh.face_adjacency
    (a, b), (c, d) = mesh.face_adjacency_edges.T, mesh.face_adjacency_unshared.T
    flipped_faces = np.stack([np.column_stack([a, d, c]), np.column_stack([b, c, d])], axis=1)
    triangle_vertices = mesh.vertices[flipped_faces]
    normals = trimesh.util.unitize(trimesh.triangles.cross(triangle_vertices.reshape(-1, 3, 3))).reshape(-1, 2, 3)
    max_angle = np.radians(10)
    flipped_cosines = (normals[:, 0] * normals[:, 1]).sum(axis=1)
    is_planar = (mesh.face_adjacency_angles < max_angle) & (flipped_cosines > np.cos(max_angle))
    is_flipped = np.zeros(len(faces), bool)
    for row in rng.permutation(np.flatnonzero(is_planar & (c >= 0) & (d >= 0))):
        if not is_flipped[face_pairs[row]].any():
            is_flipped[face_pairs[row]] = True
            has_same_winding = normals[row, 0] @ mesh.face_normals[face_pairs[row, 0]] > 0
            faces[face_pairs[row]] = flipped_faces[row] if has_same_winding else flipped_faces[row, :, ::-1]
    return faces


def _make_decoy(mesh: trimesh.Trimesh, alteration: str, rng: np.random.Generator) -> trimesh.Trimesh:
    if alteration == "stretched":
        # Stretching a planar mesh along its normal would change nothing.
        axis = rng.choice(np.flatnonzero(mesh.extents > 0.01 * mesh.scale))
        factors = 1 + np.eye(3)[axis] * rng.uniform(0.03, 0.1)
        return trimesh.Trimesh(mesh.vertices * factors, mesh.faces, process=False)
    point = mesh.triangles_center[rng.choice(len(mesh.faces), p=mesh.area_faces / mesh.area)]
    if alteration == "part added":
        cube = trimesh.creation.box(np.full(3, rng.uniform(0.01, 0.05) * mesh.scale)).apply_translation(point)
        return mesh + cube
    nearest_faces = np.linalg.norm(mesh.triangles_center - point, axis=1).argsort()
    removed_count = mesh.area_faces[nearest_faces].cumsum().searchsorted(rng.uniform(0.005, 0.05) * mesh.area) + 1
    return trimesh.Trimesh(mesh.vertices, mesh.faces[nearest_faces[removed_count:]])


def _simplify_match(mesh: trimesh.Trimesh, match: Match, transform: NDArray[np.float64]) -> Match:
    """Remove from `match` the rotation or reflection that a symmetry of `mesh` makes undetectable.

    The candidate normals of mirror planes are the coordinate axes, their diagonals, and the vertices' principal axes.
    """
    points = mesh.vertices[mesh.referenced_vertices]
    points = (points - points.mean(axis=0)) / (mesh.scale / 2)
    tree = KDTree(points)

    def is_symmetry(matrix: NDArray[np.float64]) -> bool:
        distances, _ = tree.query(points @ matrix.T, distance_upper_bound=SYMMETRY_TOLERANCE)
        return bool(distances.max() < SYMMETRY_TOLERANCE)

    if is_symmetry(transform):
        return Match(match.scale, False, False, match.retriangulated)
    if not match.mirrored:
        return match
    normals = [*trimesh.util.unitize([normal for normal in product((1, 0, -1), repeat=3) if normal > (0, 0, 0)])]
    normals += [*np.linalg.eigh(points.T @ points)[1].T]
    if is_symmetry(-np.eye(3)) or any(is_symmetry(np.eye(3) - 2 * np.outer(normal, normal)) for normal in normals):
        return Match(match.scale, True, False, match.retriangulated)
    is_rotated = not any(is_symmetry(np.diag(signs) @ transform) for signs in 1 - 2 * np.eye(3))
    return Match(match.scale, is_rotated, True, match.retriangulated)


def _write_mesh(mesh: trimesh.Trimesh, path: Path) -> None:
    """Export `mesh`. OBJ gets six decimal places, as most modeling tools write it."""
    mesh.export(path, **({"digits": 6, "include_normals": False} if path.suffix == ".obj" else {}))
