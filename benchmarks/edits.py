"""Measure how often a file's new bytes are taken for an edit: for edits, real revisions and other models.

python benchmarks/edits.py DATA WORK
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import trimesh
from galleries import build_parser, print_heading, print_row
from scipy.spatial.transform import Rotation

from sketchseek.catalog.artifacts import is_rendered
from sketchseek.catalog.model_features import RenderedViews, read_views
from sketchseek.indexing.edit_rule import is_plausible_edit
from sketchseek.indexing.geometry import render_and_store_views
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.reader import read_mesh
from sketchseek.samples import write_models
from sketchseek.storage.store import LocalStore, Store

type Edit = Callable[[trimesh.Trimesh, np.random.Generator], trimesh.Trimesh]
type Pair = tuple[RenderedViews, RenderedViews]


def scale_and_move_mesh(mesh: trimesh.Trimesh, rng: np.random.Generator) -> trimesh.Trimesh:
    return mesh.apply_translation(rng.normal(size=3) * mesh.scale).apply_scale(rng.choice([0.5, 1.1, 25.4, 1000]))


def rotate_mesh(mesh: trimesh.Trimesh, rng: np.random.Generator) -> trimesh.Trimesh:
    return trimesh.Trimesh(Rotation.random(rng=rng).apply(np.array(mesh.vertices)), mesh.faces, process=False)


def stretch_mesh(mesh: trimesh.Trimesh, rng: np.random.Generator) -> trimesh.Trimesh:
    """Lengthen one axis by 5 to 30%."""
    return mesh.apply_scale(1 + np.eye(3)[rng.integers(3)] * rng.uniform(0.05, 0.3))


def add_part(mesh: trimesh.Trimesh, rng: np.random.Generator) -> trimesh.Trimesh:
    """Add a box whose sides are 3 to 15% of the diagonal."""
    center = mesh.triangles_center[rng.choice(len(mesh.faces), p=mesh.area_faces / mesh.area)]
    return mesh + trimesh.creation.box(rng.uniform(0.03, 0.15, 3) * mesh.scale).apply_translation(center)


def remove_part(mesh: trimesh.Trimesh, rng: np.random.Generator) -> trimesh.Trimesh:
    """Remove the 2 to 15% of the surface that is nearest to a random point of it."""
    center = mesh.triangles_center[rng.choice(len(mesh.faces), p=mesh.area_faces / mesh.area)]
    order = np.linalg.norm(mesh.triangles_center - center, axis=1).argsort()
    removed_count = mesh.area_faces[order].cumsum().searchsorted(rng.uniform(0.02, 0.15) * mesh.area) + 1
    return trimesh.Trimesh(mesh.vertices, mesh.faces[order[removed_count:]], process=False)


def remesh_mesh(mesh: trimesh.Trimesh, rng: np.random.Generator) -> trimesh.Trimesh:
    """Subdivide, and then cluster the vertices on a grid of 40 to 100 cells along the diagonal."""
    mesh = mesh.subdivide()
    cell_size = mesh.scale / rng.uniform(40, 100)
    _, clusters = np.unique(np.floor(mesh.vertices / cell_size), axis=0, return_inverse=True)
    sums = np.stack([np.bincount(clusters, coordinates) for coordinates in mesh.vertices.T], axis=1)
    return trimesh.Trimesh(sums / np.bincount(clusters)[:, np.newaxis], clusters[mesh.faces], process=False)


EDITS: dict[str, list[Edit]] = {
    "Scaled and moved": [scale_and_move_mesh],
    "Rotated": [rotate_mesh],
    "Stretched": [stretch_mesh],
    "Part added": [add_part],
    "Part removed": [remove_part],
    "Remeshed": [remesh_mesh],
    "Part removed, part added and scaled": [remove_part, add_part, scale_and_move_mesh],
    "Part added and rotated": [add_part, rotate_mesh],
}


def render_file(store: Store, mesh_file: MeshFile) -> RenderedViews:
    if not is_rendered(store, mesh_file.content_hash):
        render_and_store_views(store, mesh_file, "numba", is_coarse=False)
    return read_views(store, mesh_file.content_hash, is_coarse=False)


def generate_pairs(data_directory: Path, work_directory: Path) -> Iterator[tuple[str, Pair]]:
    """Yield the name of a row of the table, and an old and a new model."""
    store = LocalStore(work_directory / "edit-views")
    data_sets = {
        "CC0": {path: path.parent.name for path in sorted(data_directory.glob("cc0/by-class/*/*.*"))},
        "samples": write_models(work_directory / "edit-samples"),
        "FabWave": {path: path.parent.name for path in sorted(data_directory.glob("fabwave/*/*.stl"))[::3]},
    }
    rng = np.random.default_rng(0)
    for data_set_name, class_names in data_sets.items():
        views = {path: render_file(store, MeshFile.from_path(path)) for path in class_names}
        for first, second in combinations(views, 2):
            is_same_class = class_names[first] == class_names[second]
            name = f"Another model of the same class, {data_set_name}" if is_same_class else "A model of another class"
            yield name, (views[first], views[second])
        for path in list(views)[::3]:
            mesh = read_mesh(path)
            for edit_name, edits in EDITS.items():
                edited = trimesh.Trimesh(mesh.vertices * mesh.radius, mesh.faces, process=False)
                for edit in edits:
                    edited = edit(edited, rng)
                edited_file = MeshFile.from_bytes("edited.stl", edited.export(file_type="stl"))
                yield edit_name, (views[path], render_file(store, edited_file))

    revisions = defaultdict(list)
    for path in sorted(data_directory.glob("printer-parts/*/*.stl")):
        revisions[path.name.lower()].append(MeshFile.from_path(path))
    parts = [[render_file(store, file) for file in files] for files in revisions.values() if len(files) > 1]
    for pair in (pair for part in parts for pair in pairwise(part) if pair[0].fingerprint != pair[1].fingerprint):
        yield "The next generation of a printer part", pair
    for first, second in combinations(parts, 2):
        yield "Another printer part", (first[0], second[0])


def main() -> None:
    arguments = build_parser(__doc__).parse_args()
    verdicts = defaultdict(list)
    for name, (old_views, new_views) in generate_pairs(arguments.data, arguments.work):
        verdicts[name].append(is_plausible_edit(old_views, new_views))
    print_heading("New content", "Pairs", "Taken for an edit")
    for name in [*EDITS, *sorted(verdicts.keys() - EDITS.keys(), reverse=True)]:
        print_row(name, len(verdicts[name]), f"{np.mean(verdicts[name]):.1%}")


if __name__ == "__main__":
    main()
