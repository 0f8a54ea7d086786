"""The table of sample model classes, and export of the models under file names that do not reveal their class."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh
from trimesh.exchange.gltf import export_glb
from trimesh.exchange.obj import export_obj
from trimesh.exchange.stl import export_stl

from sketchseek.samples.aircraft import generate_airplane
from sketchseek.samples.animals import generate_quadruped
from sketchseek.samples.files import write_if_changed
from sketchseek.samples.furniture import generate_chair, generate_table
from sketchseek.samples.handheld import generate_guitar, generate_rifle
from sketchseek.samples.ornaments import generate_candelabrum, generate_lamp, generate_vase
from sketchseek.samples.people import generate_human
from sketchseek.samples.rng import create_sample_rng
from sketchseek.samples.solids import Parts, Solid, X, Y, Z, join_solids
from sketchseek.samples.vehicles import generate_bicycle, generate_car

# Each generator returns one mesh per part name, with Y up and a minimum y of 0. The keys are the class names of the
# demo and of the part model, and their order determines the file names.
MODEL_GENERATORS: dict[str, Callable[[np.random.Generator], Parts]] = {
    "airplane": generate_airplane,
    "bicycle": generate_bicycle,
    "candelabrum": generate_candelabrum,
    "car": generate_car,
    "chair": generate_chair,
    "guitar": generate_guitar,
    "human": generate_human,
    "lamp": generate_lamp,
    "quadruped": generate_quadruped,
    "rifle": generate_rifle,
    "table": generate_table,
    "vase": generate_vase,
}


def write_models(directory: Path, models_per_class: int = 4) -> dict[Path, str]:
    """Write `models_per_class` models of every class to `directory`, and return the class name of each file.

    The output is deterministic. The files are numbered in shuffled order, so a search can match only their geometry.
    GLB and OBJ files have Y up and named parts. STL files have Z up and no parts.
    """
    if models_per_class < 1:
        raise ValueError(f"models_per_class must be at least 1, not {models_per_class}")
    samples = [(class_name, index) for class_name in MODEL_GENERATORS for index in range(models_per_class)]
    file_numbers = np.random.default_rng(0).permutation(len(samples))
    formats = (("glb", _encode_glb), ("obj", _encode_obj), ("stl", _encode_stl))
    class_names = {}
    for position, (class_name, index) in enumerate(samples):
        extension, encode_parts = formats[position % len(formats)]
        path = directory / f"part_{file_numbers[position]:03d}.{extension}"
        parts = MODEL_GENERATORS[class_name](create_sample_rng(index))
        write_if_changed(path, encode_parts(parts))
        class_names[path] = class_name
    return dict(sorted(class_names.items()))


def _build_scene(parts: Parts) -> trimesh.Scene:
    scene = trimesh.Scene()
    for name, mesh in parts.items():
        mesh.metadata["name"] = name
        scene.add_geometry(mesh, node_name=name, geom_name=name)
    return scene


def _encode_glb(parts: Parts) -> bytes:
    return bytes(export_glb(_build_scene(parts)))


def _encode_obj(parts: Parts) -> bytes:
    text: str = export_obj(_build_scene(parts), include_normals=False, digits=5, header=None)
    return text.encode()


def _encode_stl(parts: Parts) -> bytes:
    joined = join_solids(Solid(mesh.vertices, mesh.faces) for mesh in parts.values())
    z_up_vertices = joined.vertices[:, [X, Z, Y]] * (1, -1, 1)
    return bytes(export_stl(trimesh.Trimesh(z_up_vertices, joined.faces, process=False)))
