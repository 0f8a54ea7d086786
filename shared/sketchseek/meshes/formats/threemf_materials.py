"""The colors of a 3MF model part: base materials, color groups and textures."""

import hashlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sketchseek.meshes.formats.materials import WHITE, Appearance, Material, identify_image

type Attributes = dict[str, str]

_GROUP_TAGS = ("basematerials", "colorgroup", "texture2dgroup")
_MIXTURE_TAGS = ("compositematerials", "composite", "multiproperties", "multi")
_SLICER_PAINT_NAMES = ("paint_color", "slic3rpe:mmu_segmentation")


class PropertyCollector:
    """Collects the properties of each object's triangles from XML start tags.

    `read_part` returns the bytes of a part. Content that has no `Appearance` is described in `attachments`: mixtures of
    materials, and a slicer's painting, modifiers and negative volumes.
    """

    def __init__(self, read_part: Callable[[str], bytes], attachments: list[str]) -> None:
        self._attachments = attachments
        self._read_part = read_part
        self._texture_ids: dict[str, str] = {}
        self._group_materials: dict[str, Material] = {}
        self._group_id = ""
        self._property_rows: dict[tuple[str, str], int] = {}  # By group ID and index. Row 0 stands for no property.
        self._properties: list[tuple[float, ...]] = [(*WHITE, 0, 0)]  # RGBA and UV.
        self._group_start = 0
        self._object_attributes: Attributes = {}
        self._triangle_runs: list[tuple[Attributes, int]] = []

    def handle_element(self, tag: str, attributes: Attributes) -> None:
        if tag == "triangle":
            self._triangle_runs.append((attributes, 1))
            if paint := "".join(attributes.get(name, "") for name in _SLICER_PAINT_NAMES):
                self._attachments.append(f"{attributes['v1']} {attributes['v2']} {paint}")
        elif tag == "sketchseek:run" and attributes["of"] == "triangle":
            self._triangle_runs.append(({}, (attributes["numbers"].count(" ") + 1) // 3))
        elif tag == "object":
            self._object_attributes = attributes
            self._triangle_runs = []
        else:
            self._handle_resource(tag.rpartition(":")[2], attributes)

    def finish_object(
        self, vertices: NDArray[np.float64], faces: NDArray[np.float64], keep_mask: NDArray[np.bool_]
    ) -> Appearance | None:
        """Return the appearance of the current object's `faces` in `keep_mask`, or None if they have no property."""
        if not keep_mask.all():
            excluded_triangles = vertices.take(faces[~keep_mask].astype(np.intp), axis=0, mode="clip")
            self._attachments.append(hashlib.sha256(excluded_triangles.tobytes()).hexdigest())
        material_indices: dict[Material | None, int] = {}
        rows = []
        for attributes, _ in self._triangle_runs:
            group_id = attributes.get("pid", self._object_attributes.get("pid", ""))
            first_index = attributes.get("p1", self._object_attributes.get("pindex", "0"))
            indices = [attributes.get(name, first_index) for name in ("p1", "p2", "p3")]
            material_index = material_indices.setdefault(self._group_materials.get(group_id), len(material_indices))
            rows.append([material_index, *(self._property_rows.get((group_id, index), 0) for index in indices)])
        if not material_indices.keys() - {None}:
            return None
        face_rows = np.repeat(rows, [count for _, count in self._triangle_runs], axis=0)[keep_mask]
        corners = np.array(self._properties, np.float32)[face_rows[:, 1:]]
        return Appearance(list(material_indices), face_rows[:, 0], corners[..., :4], corners[..., 4:])

    def _handle_resource(self, name: str, attributes: Attributes) -> None:
        if name == "texture2d":
            self._texture_ids[attributes["id"]] = identify_image(self._read_part(attributes["path"]))
        elif name in _GROUP_TAGS:
            self._group_id = attributes["id"]
            self._group_start = len(self._properties)
            self._group_materials[self._group_id] = Material(
                WHITE, self._texture_ids.get(attributes.get("texid", ""), "")
            )
        elif name in ("base", "color"):
            channels = bytes.fromhex((attributes.get("displaycolor") or attributes.get("color", ""))[1:]) + b"\xff" * 4
            self._add_property((*(channel / 255 for channel in channels[:4]), 0, 0))
        elif name == "tex2coord":
            self._add_property((*WHITE, float(attributes["u"]), float(attributes["v"])))
        elif name in _MIXTURE_TAGS:
            self._attachments.append(f"{attributes} {self._properties[1:] if 'id' in attributes else ''}")

    def _add_property(self, values: tuple[float, ...]) -> None:
        row = len(self._properties)
        self._property_rows[self._group_id, str(row - self._group_start)] = row
        self._properties.append(values)
