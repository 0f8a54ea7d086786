"""glTF and GLB, parsed by trimesh. From version 5.3 it converts normalized integer positions to floats."""

import io
import re
from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import trimesh

from sketchseek.core import limits
from sketchseek.core.errors import InputError
from sketchseek.meshes.formats.gltf_json import decode_json_text, get_binary_chunk, get_json_chunk
from sketchseek.meshes.formats.gltf_materials import GltfContents, Json
from sketchseek.meshes.formats.materials import Appearance, Material, to_rgba
from sketchseek.meshes.formats.polygons import (
    MAX_NODES_PER_INSTANCE,
    Instance,
    NodeContents,
    Scene,
    Triangles,
    flatten_scene,
    merge_instances,
)
from sketchseek.meshes.material_files import MaterialFiles
from sketchseek.meshes.precision import estimate_draco_step

_UNSUPPORTED_COMPRESSION_EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_INSTANCING_EXTENSION = "EXT_mesh_gpu_instancing"
_DRACO_EXTENSION = "KHR_draco_mesh_compression"
_TRIANGLES_MODE = 4
_TRIANGLE_FAN_MODE = 6
_MAX_COMPONENT_VALUES = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}  # int8, uint8, int16 and uint16.
_MILLIMETERS_PER_UNIT = 1000
_BINARY_CHUNK_URI = "binary chunk"
_NO_FACES = np.empty((0, 3), np.int32)


class _Accessor(msgspec.Struct, rename="camel"):
    count: int = 0
    component_type: int = 0
    normalized: bool = False


class _BufferView(msgspec.Struct, rename="camel"):
    byte_length: int = 0


class _Primitive(msgspec.Struct):
    mode: int = _TRIANGLES_MODE
    attributes: dict[str, int] = {}
    extensions: dict[str, msgspec.Raw] = {}


class _Mesh(msgspec.Struct):
    primitives: list[_Primitive] = []


class _Node(msgspec.Struct):
    extensions: dict[str, msgspec.Raw] = {}


class _Document(msgspec.Struct, rename="camel"):
    extensions_required: list[str] = []
    accessors: list[_Accessor] = []
    buffer_views: list[_BufferView] = []
    nodes: list[_Node] = []
    meshes: list[_Mesh] = []


def parse_gltf(data: bytes, resources: Mapping[str, bytes]) -> Triangles:
    """`resources` maps the URI of each external buffer to its bytes."""
    return merge_instances(_load_instances(data, "gltf", data, resources))


def parse_glb(data: bytes, resources: Mapping[str, bytes]) -> Triangles:
    """`resources` maps the URI of each external buffer to its bytes."""
    return merge_instances(_load_instances(data, "glb", get_json_chunk(data), resources))


def parse_glb_scene(data: bytes, resources: Mapping[str, bytes], files: MaterialFiles) -> Scene:
    return parse_gltf_scene(get_json_chunk(data), {**resources, _BINARY_CHUNK_URI: get_binary_chunk(data)}, files)


def parse_gltf_scene(json_data: bytes, resources: Mapping[str, bytes], files: MaterialFiles) -> Scene:
    """trimesh rounds colors and decodes every image, so each primitive gets an empty material, named by its index."""
    document = msgspec.json.decode(decode_json_text(json_data))
    for buffer in document.get("buffers", []):
        buffer.setdefault("uri", _BINARY_CHUNK_URI)
    contents = GltfContents(document, resources, files)
    primitives = [primitive for mesh in document.get("meshes", []) for primitive in mesh["primitives"]]
    read_material = cache(contents.read_material)
    materials: list[Material | None] = []
    for index, primitive in enumerate(primitives):
        material, uv_set = read_material(primitive["material"]) if "material" in primitive else (None, 0)
        materials.append(material)
        primitive["material"] = index
        if uv_set and f"TEXCOORD_{uv_set}" in primitive["attributes"]:
            primitive["attributes"]["TEXCOORD_0"] = primitive["attributes"][f"TEXCOORD_{uv_set}"]

    def add_details(triangles: Triangles, visual: Any) -> Triangles:
        index = int(visual.material.name)
        colors, uvs = visual.vertex_attributes.get("color"), visual.uv
        appearance = Appearance(
            [materials[index]],
            corner_colors=None if colors is None else to_rgba(colors)[triangles.faces],
            corner_uvs=None if uvs is None else np.asarray(uvs)[triangles.faces],
        )
        step = _get_quantization_step(document, primitives[index], triangles)
        return triangles._replace(appearance=appearance, quantization_step=step)

    placeholders = [{"name": str(index)} for index in range(len(primitives))]
    data = msgspec.json.encode(document | {"materials": placeholders, "images": []})
    instances = _load_instances(data, "gltf", data, resources, add_details)
    return Scene(instances, _MILLIMETERS_PER_UNIT, contents.describe_attachments())


def _get_quantization_step(document: Json, primitive: Json, triangles: Triangles) -> float:
    accessor = document["accessors"][primitive["attributes"]["POSITION"]]
    if max_value := _MAX_COMPONENT_VALUES.get(accessor["componentType"]):
        return 1 / max_value if accessor.get("normalized") else 1.0
    return estimate_draco_step(triangles.vertices) if _DRACO_EXTENSION in primitive.get("extensions", {}) else 0.0


def _load_instances(
    data: bytes,
    file_type: str,
    json_data: bytes,
    resources: Mapping[str, bytes],
    add_details: Callable[[Triangles, Any], Triangles] | None = None,
) -> list[Instance]:
    """Materials are loaded only for `add_details`, which is called with each primitive and its trimesh visual."""
    json_text = decode_json_text(json_data)
    if re.search(r'"accessors"\s*:\s*\{', json_text):
        raise InputError("the file is glTF 1, which is not supported: export it as glTF 2")
    declared_length = int.from_bytes(data[8:12], "little")
    if data.startswith(b"glTF") and declared_length > len(data):
        raise InputError(f"the file is truncated: it has {len(data):,} of the {declared_length:,} bytes it declares")
    document = msgspec.json.decode(json_text, type=_Document)
    _check_features(document)
    _check_limits(document)
    # With a mapping as its resolver, trimesh cannot open any other file.
    scene = trimesh.load_scene(
        io.BytesIO(data), file_type, resolver=resources, process=False, skip_materials=not add_details
    )

    @cache
    def expand_node(geometry_name: Any) -> NodeContents[Any]:
        geometry = scene.geometry[geometry_name]
        vertices = np.asarray(geometry.vertices)
        faces = geometry.faces if isinstance(geometry, trimesh.Trimesh) else _NO_FACES
        # If Draco decoding fails, trimesh leaves the vertices zero and raises no exception.
        if len(faces) and not vertices.any() and _DRACO_EXTENSION in document.extensions_required:
            raise InputError("the file's Draco data is corrupt")
        triangles = Triangles(vertices, np.asarray(faces))
        return [add_details(triangles, geometry.visual) if add_details and len(faces) else triangles], []

    placements = (scene.graph[node] for node in scene.graph.nodes_geometry)
    roots = ((geometry_name, transform) for transform, geometry_name in placements)
    return list(chain.from_iterable(flatten_scene(roots, expand_node)))


def _check_features(document: _Document) -> None:
    """Reject the features that are not supported, so that none is silently misread."""
    for extension in _UNSUPPORTED_COMPRESSION_EXTENSIONS:
        if extension in document.extensions_required:
            raise InputError(f"the file is compressed with {extension}, which is not supported: export it uncompressed")
    if any(_INSTANCING_EXTENSION in node.extensions for node in document.nodes):
        raise InputError(
            f"the file uses {_INSTANCING_EXTENSION}, which is not supported: export it without that extension"
        )
    primitives = [primitive for mesh in document.meshes for primitive in mesh.primitives]
    if any(primitive.mode == _TRIANGLE_FAN_MODE for primitive in primitives):
        raise InputError("the file has triangle fans, which are not supported: export it with plain triangles")
    for primitive in primitives:
        if _DRACO_EXTENSION in primitive.extensions:
            positions = document.accessors[primitive.attributes["POSITION"]]
            if positions.normalized and positions.component_type in _MAX_COMPONENT_VALUES:
                raise InputError(
                    "the file combines KHR_mesh_quantization with Draco, which is not supported: "
                    "export it with only one of them"
                )


def _check_limits(document: _Document) -> None:
    """trimesh allocates an array for every accessor and buffer view, even if the file lacks the bytes."""
    element_count = sum(abs(accessor.count) for accessor in document.accessors)
    limits.check_limit(element_count, 12 * limits.MAX_TRIANGLES, "elements in its accessors")
    byte_count = sum(abs(view.byte_length) for view in document.buffer_views)
    limits.check_limit(byte_count, limits.MAX_FILE_BYTES, "bytes in its buffer views")
    limits.check_limit(len(document.nodes), MAX_NODES_PER_INSTANCE * limits.MAX_INSTANCES, "nodes")
