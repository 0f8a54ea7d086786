"""Meshes with a part label for every face."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from trimesh import Trimesh

from sketchseek.core.errors import InputError
from sketchseek.core.files import prefix_errors
from sketchseek.core.text import read_text
from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.reader import read_mesh
from sketchseek.segmentation.drawings import MAX_PARTS


class SegmentedMesh(NamedTuple):
    mesh: Mesh
    part_names: list[str]
    part_indices: NDArray[np.uint8]
    """An index into `part_names` for each face."""


def join_part_meshes(meshes_by_part: Mapping[str, Trimesh]) -> SegmentedMesh:
    """Concatenate one mesh per part name into a segmented mesh."""
    triangles = np.concatenate([mesh.triangles for mesh in meshes_by_part.values()])
    face_counts = [len(mesh.faces) for mesh in meshes_by_part.values()]
    part_indices = np.repeat(np.arange(len(meshes_by_part), dtype=np.uint8), face_counts)
    return SegmentedMesh(Mesh.from_arrays(triangles, np.arange(3 * len(triangles))), list(meshes_by_part), part_indices)


def get_labels_path(mesh_path: Path) -> Path:
    return mesh_path.with_name(f"{mesh_path.stem}_labels.txt")


def read_segmented_mesh(mesh_path: Path) -> SegmentedMesh:
    """Read a triangle mesh and its ``NAME_labels.txt``.

    The lines of the labels file alternate between a part name and the one-based numbers of that part's faces.
    """
    with prefix_errors(mesh_path):
        mesh = read_mesh(mesh_path)
    labels_path = get_labels_path(mesh_path)
    with prefix_errors(labels_path):
        part_names, part_indices = _parse_face_labels(read_text(labels_path), len(mesh.faces))
    return SegmentedMesh(mesh, part_names, part_indices)


def _parse_face_labels(text: str, face_count: int) -> tuple[list[str], NDArray[np.uint8]]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    part_names = list(dict.fromkeys(lines[::2]))
    part_indices = np.full(face_count, -1)
    try:
        for name, face_numbers in zip(lines[::2], lines[1::2], strict=True):
            face_indices = np.array(face_numbers.split(), np.intp) - 1
            # A negative index would wrap around, so replace it with one that raises IndexError.
            part_indices[np.where(face_indices < 0, face_count, face_indices)] = part_names.index(name)
    except (ValueError, IndexError, OverflowError) as error:
        raise InputError(f"each name needs a line of face numbers, from 1 to {face_count:,}") from error
    if unlabeled_count := np.count_nonzero(part_indices < 0):
        raise InputError(f"every face needs a part, but {unlabeled_count:,} of {face_count:,} faces have none")
    if len(part_names) > MAX_PARTS:
        raise InputError(f"the file has {len(part_names):,} parts, and the limit is {MAX_PARTS}")
    return part_names, part_indices.astype(np.uint8)
