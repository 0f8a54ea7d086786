"""A mesh with everything that distinguishes it from a near copy: exact coordinates, their precision, and colors."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.errors import InputError
from sketchseek.meshes.formats.materials import Appearance, Material
from sketchseek.meshes.formats.polygons import Instance, Scene, merge_instances
from sketchseek.meshes.mesh import MIN_OUTLIER_DISTANCE, compute_bounds, drop_unused_vertices
from sketchseek.meshes.outliers import find_outlier_faces
from sketchseek.meshes.precision import FLOAT32_ERROR, estimate_decimal_step

RGB_CHANNELS = slice(0, 3)
UV_CHANNELS = slice(4, 6)
TEXTURE_CHANNEL = 6
CHANNEL_COUNT = 7


class SurfaceColors(NamedTuple):
    corners: NDArray[np.float32]
    """Shape (F, 3, 7): RGBA, UV and an index into `texture_ids`. The UV of an untextured face is zero."""
    texture_ids: list[str]
    """Sorted. An untextured face has the empty string."""


@dataclass(frozen=True)
class DetailedMesh:
    vertices: NDArray[np.float64]
    """Shape (V, 3), in the file's units. Every vertex is used by a face."""
    faces: NDArray[np.int32]
    rounding_step: float
    """The step to which coordinates were printed or quantized, in the file's units, or 0."""
    float_error: float
    """The largest error of a coordinate from floating-point arithmetic, in the file's units."""
    format_name: str
    unit_millimeters: float | None
    colors: SurfaceColors | None
    attachments: str
    """A digest of `Scene.attachments` and of the outlier faces, which are not in `faces`."""
    settings: str
    """A digest of `Scene.settings` and of the settings of the materials. Empty if there are none."""

    @classmethod
    def from_scene(cls, scene: Scene, format_name: str) -> Self:
        """Merge the instances of `scene`, or raise `InputError` if it has no usable face."""
        merged = merge_instances(scene.instances)
        keep_mask = np.isfinite(merged.vertices).all(axis=1)[merged.faces].all(axis=1)
        if not keep_mask.any():
            raise InputError("the file has no face with finite coordinates")
        vertices, faces = drop_unused_vertices(merged.vertices, merged.faces[keep_mask])
        attachments = scene.attachments
        if (
            outlier_mask := find_outlier_faces(vertices, faces, compute_bounds(vertices), MIN_OUTLIER_DISTANCE)
        ) is not None:
            # Their coordinates would determine `float_error`. A distant face may still be a part of the model.
            attachments += " ".join(f"{value:.5g}" for value in np.unique(vertices[faces[outlier_mask]]))
            keep_mask[keep_mask] = ~outlier_mask
            vertices, faces = drop_unused_vertices(vertices, faces[~outlier_mask])

        appearances = [triangles.appearance or Appearance() for triangles, _ in scene.instances]
        materials = {material for appearance in appearances for material in _list_used_materials(appearance)}
        colors = None
        if materials or any(appearance.corner_colors is not None for appearance in appearances):
            texture_ids = sorted({"", *(material.texture_id for material in materials)})
            corners = [
                _build_corners(appearance, len(triangles.faces), texture_ids)
                for appearance, (triangles, _) in zip(appearances, scene.instances, strict=True)
            ]
            colors = SurfaceColors(np.nan_to_num(np.concatenate(corners)[keep_mask], copy=False), texture_ids)
        return cls(
            vertices,
            faces,
            _estimate_rounding_step(scene.instances),
            FLOAT32_ERROR * float(np.abs(compute_bounds(vertices)).max()),
            format_name,
            scene.unit_millimeters,
            colors,
            _hash_text(attachments),
            _hash_text(scene.settings + "".join(sorted({material.settings for material in materials}))),
        )


def _list_used_materials(appearance: Appearance) -> list[Material]:
    materials = (appearance.materials[index] for index in np.unique(appearance.material_indices))
    return [material for material in materials if material]


def _build_corners(appearance: Appearance, face_count: int, texture_ids: list[str]) -> NDArray[np.float32]:
    """Return `SurfaceColors.corners` for the `face_count` faces of `appearance`."""
    texture_indices = {texture_id: index for index, texture_id in enumerate(texture_ids)}
    materials = [material or Material() for material in appearance.materials]
    rows = np.array([(*material.color, 0, 0, texture_indices.get(material.texture_id, 0)) for material in materials])
    corners = np.empty((face_count, 3, CHANNEL_COUNT), np.float32)
    corners[:] = rows[appearance.material_indices].reshape(-1, 1, CHANNEL_COUNT)
    if appearance.corner_colors is not None:
        corners[..., :4] *= appearance.corner_colors
    if appearance.corner_uvs is not None:
        corners[..., UV_CHANNELS] = appearance.corner_uvs * (corners[..., [TEXTURE_CHANNEL]] > 0)
    return corners


def _estimate_rounding_step(instances: Sequence[Instance]) -> float:
    """Return the largest step of `instances`. Rounding precedes an instance's transform, which scales the step."""
    meshes = {id(triangles): triangles for triangles, _ in instances}
    steps = {key: mesh.quantization_step or estimate_decimal_step(mesh.vertices) for key, mesh in meshes.items()}
    return max(
        steps[id(triangles)] * float(np.linalg.norm(np.nan_to_num(transform[:3, :3]), axis=0).max())
        for triangles, transform in instances
    )


def _hash_text(text: str) -> str:
    return text and hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
