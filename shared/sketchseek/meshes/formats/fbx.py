"""FBX, parsed by Assimp."""

import hashlib
import re
import tempfile
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sketchseek.core.errors import InputError
from sketchseek.meshes.formats.materials import (
    Appearance,
    Material,
    create_diffuse_material,
    identify_image,
    identify_texture,
)
from sketchseek.meshes.formats.polygons import Instance, NodeContents, Scene, Triangles, flatten_scene, merge_instances
from sketchseek.meshes.formats.third_party import require_extra
from sketchseek.meshes.material_files import MaterialFiles

_MILLIMETERS_PER_UNIT = 10  # Assimp converts the scene to centimeters.
_DIFFUSE_TEXTURE_TYPE = 1
_DEFAULT_MATERIAL_NAME = "DefaultMaterial"  # Assimp assigns it to a mesh that has none.
# An embedded image: in a binary file its length and bytes, and in a text file Base64 strings.
_EMBEDDED_IMAGE = re.compile(rb'(?s)\x07ContentR(....)|Content: *,((?:[\s,]*"[^"]*")+)')


def parse_fbx(data: bytes) -> Triangles:
    scene = _import_scene(data)
    return merge_instances(_list_instances(scene, list(map(_get_triangles, scene.meshes))))


def parse_fbx_scene(data: bytes, files: MaterialFiles) -> Scene:
    scene = _import_scene(data)
    embedded_ids = _identify_embedded_images(data)
    materials = [_build_material(properties, files, embedded_ids) for properties in scene.materials]
    meshes = []
    for mesh in scene.meshes:
        triangles = _get_triangles(mesh)
        colors = np.reshape(mesh.colors[0], (mesh.num_vertices, 4))[triangles.faces] if mesh.colors else None
        uvs = np.reshape(mesh.texcoords[0], (mesh.num_vertices, -1))[triangles.faces, :2] if mesh.texcoords else None
        meshes.append(triangles._replace(appearance=Appearance(materials, mesh.material_index, colors, uvs)))
    return Scene(_list_instances(scene, meshes), _MILLIMETERS_PER_UNIT, _describe_attachments(scene, data))


def _identify_embedded_images(data: bytes) -> str:
    """assimp-py does not expose embedded images, so a texture is identified by all of them together."""
    images = [
        data[match.end() : match.end() + int.from_bytes(match[1], "little")] if match[1] else match[2]
        for match in _EMBEDDED_IMAGE.finditer(data)
    ]
    return " ".join(dict.fromkeys(identify_image(image) for image in images if image))


def _build_material(properties: dict[str, Any], files: MaterialFiles, embedded_ids: str) -> Material | None:
    if properties.get("NAME") == _DEFAULT_MATERIAL_NAME:
        return None

    def identify_reference(reference: str) -> str:
        if not embedded_ids:
            return identify_texture(files, reference)
        return f"{reference} among {embedded_ids}" if " " in embedded_ids else embedded_ids

    textures = {
        texture_type: " ".join(map(identify_reference, references))
        for texture_type, references in properties.get("TEXTURES", {}).items()
    }
    texture_id = textures.pop(_DIFFUSE_TEXTURE_TYPE, "")
    settings = [properties.get(name) for name in ("COLOR_EMISSIVE", "COLOR_SPECULAR", "SHININESS")]
    rgb = properties.get("COLOR_DIFFUSE", (1, 1, 1))[:3]
    return create_diffuse_material(rgb, properties.get("OPACITY", 1), texture_id, [settings, textures])


def _describe_attachments(scene: Any, data: bytes) -> str:
    """Return a description of the skins, blend shapes and animations, or "" if there are none."""
    descriptions = [f"skin of {mesh.num_bones} bones" for mesh in scene.meshes if mesh.num_bones]
    if channel_count := data.count(b"BlendShapeChannel"):  # assimp-py does not expose them.
        descriptions.append(f"{channel_count} blend shapes")
    for animation in scene.animations or ():
        for channel in animation.channels or ():
            keys = (channel.position_key_values, channel.rotation_key_values, channel.scaling_key_values)
            digest = hashlib.sha256(b"".join(bytes(values) for values in keys if values)).hexdigest()
            descriptions.append(f"{animation.duration} {digest}")
    return " ".join(descriptions)


def _import_scene(data: bytes) -> Any:
    with require_extra("fbx"):
        import assimp_py

    # Assimp detects dozens of formats, and some of them would make it open other files.
    if not data.startswith(b"Kaydara FBX Binary") and b"FBXHeaderExtension" not in data[:4096]:
        raise InputError("the file does not have a valid FBX header")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.fbx"
        path.write_bytes(data)
        try:
            return assimp_py.import_file(str(path), assimp_py.Process_Triangulate | assimp_py.Process_SortByPType)
        except (RuntimeError, ValueError) as error:
            reason = str(error).replace(str(path), path.name)
            raise InputError(f"the file is not a valid FBX file of version 2011 or later ({reason})") from error


def _get_triangles(mesh: Any) -> Triangles:
    return Triangles(np.reshape(mesh.vertices, (-1, 3)), np.reshape(mesh.indices, (-1, 3)))


def _list_instances(scene: Any, meshes: list[Triangles]) -> list[Instance]:
    def expand_node(node: Any) -> NodeContents[Any]:
        children = [(child, np.array(child.transformation)) for child in node.children]
        return [meshes[index] for index in node.mesh_indices], children

    root = (scene.root_node, np.array(scene.root_node.transformation))
    return list(chain.from_iterable(flatten_scene([root], expand_node)))
