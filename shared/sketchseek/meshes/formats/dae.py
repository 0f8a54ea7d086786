"""COLLADA, parsed by pycollada."""

import io
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from collada import Collada
from collada.common import DaeUnsupportedError
from lxml import etree
from numpy.typing import NDArray

from sketchseek.meshes.formats.dae_materials import read_dae_materials
from sketchseek.meshes.formats.materials import Appearance, Material, to_rgba
from sketchseek.meshes.formats.polygons import (
    Instance,
    NodeContents,
    Scene,
    Triangles,
    flatten_scene,
    merge_instances,
    triangulate_corners,
    triangulate_polygons,
)
from sketchseek.meshes.material_files import MaterialFiles

_NON_GEOMETRY_TAGS = (
    *(f"library_{name}" for name in ("animations", "cameras", "effects", "images", "lights", "materials")),
    *("asset", "bind_material", "extra", "instance_camera", "instance_light"),
)
_NUMERIC_TAGS = ("bind_shape_matrix", "float_array", "matrix", "rotate", "scale", "translate")
_BINDINGS_ATTRIBUTE = "sketchseek_bindings"  # Carries an index into the bindings through pycollada.

type _Bindings = tuple[tuple[str, Material], ...]
"""The material of each symbol that the primitives of one geometry instance use."""


def parse_dae(data: bytes) -> Triangles:
    return merge_instances(_load_instances(_parse_xml(data), None))


def parse_dae_scene(data: bytes, files: MaterialFiles) -> Scene:
    root = _parse_xml(data)
    unit = root.find("{*}asset/{*}unit")
    unit_meters = 1.0 if unit is None else float(unit.get("meter", "1").replace(",", "."))
    arrays = root.iterfind("{*}library_animations//{*}float_array"), root.iterfind(".//{*}skin//{*}float_array")
    attachments = " ".join(word for array in chain(*arrays) for word in (array.text or "").split())
    instances = _load_instances(root, read_dae_materials(root, files))
    return Scene(instances, 1000 * unit_meters if unit_meters > 0 else None, attachments)


def _parse_xml(data: bytes) -> Any:
    return etree.fromstring(data, etree.XMLParser(huge_tree=True, resolve_entities=False))


def _load_instances(root: Any, materials: dict[str, Material] | None) -> list[Instance]:
    """Return the instances under the XML element `root`, which is modified. With `materials`, they have colors."""
    bindings: list[_Bindings] = [()]
    for element in root.iter("{*}instance_geometry", "{*}instance_controller"):
        targets = {link.get("symbol"): link.get("target") for link in element.iter("{*}instance_material")}
        element.set(_BINDINGS_ATTRIBUTE, str(len(bindings)))
        bindings.append(
            tuple((symbol, materials[url]) for symbol, url in targets.items() if materials and url in materials)
        )
    # pycollada fails on any invalid material or light, so everything but the geometry is removed first.
    etree.strip_elements(root, etree.Entity, *(f"{{*}}{tag}" for tag in _NON_GEOMETRY_TAGS))
    for element in root.iter(*(f"{{*}}{tag}" for tag in _NUMERIC_TAGS)):
        element.text = (element.text or "").replace(",", ".")  # 3ds Max writes numbers in the user's locale.
    document = Collada(io.BytesIO(etree.tostring(root)), [DaeUnsupportedError])

    @cache
    def triangulate_geometry(geometry: Any, geometry_bindings: _Bindings) -> list[Triangles]:
        primitives = [primitive for primitive in geometry.primitives if len(primitive)]
        if materials is None:
            return [triangulate_polygons(*_get_polygons(primitive)) for primitive in primitives]
        return [_build_colored_triangles(item, dict(geometry_bindings).get(item.material)) for item in primitives]

    def expand_node(node: Any) -> NodeContents[Any]:
        # pycollada's geometry, node, skin and morph classes have no common interface.
        if isinstance(node, tuple):
            return triangulate_geometry(*node), []
        owner = getattr(node, "controller", node)
        if geometry := getattr(owner, "geometry", None) or getattr(owner, "source_geometry", None):
            geometry_bindings = bindings[int(node.xmlnode.get(_BINDINGS_ATTRIBUTE, 0))]
            return [], [((geometry, geometry_bindings), getattr(owner, "bind_shape_matrix", np.eye(4)))]
        return [], [(child, node.matrix) for child in getattr(node, "children", ())]

    scene = document.scene or next(iter(document.scenes), None)
    roots = [(node, np.eye(4)) for node in scene.nodes] if scene else []
    return list(chain.from_iterable(flatten_scene(roots, expand_node)))


def _get_polygons(primitive: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the arguments of `triangulate_polygons`."""
    if hasattr(primitive, "vcounts"):
        polygon_sizes = np.asarray(primitive.vcounts)
    else:
        polygon_sizes = np.full(len(primitive), primitive.vertex_index.shape[1])
    return primitive.vertex, primitive.vertex_index.ravel(), polygon_sizes


def _build_colored_triangles(primitive: Any, material: Material | None) -> Triangles:
    triangles, corners, _ = triangulate_corners(*_get_polygons(primitive))

    def read_input(semantic: str) -> NDArray[Any] | None:
        for offset, *_, source in primitive.sources.get(semantic, ()):
            return np.asarray(source.data[primitive.index.reshape(-1, primitive.nindices)[corners, offset]])
        return None

    colors, uvs = read_input("COLOR"), read_input("TEXCOORD")
    appearance = Appearance(
        [material],
        corner_colors=None if colors is None else to_rgba(colors),
        corner_uvs=None if uvs is None else uvs[..., :2],
    )
    return triangles._replace(appearance=appearance)
