"""The materials and animations of a glTF document, as decoded JSON."""

import base64
import hashlib
import json
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import unquote

from sketchseek.meshes.formats.materials import WHITE, Material, identify_image, identify_texture
from sketchseek.meshes.material_files import MaterialFiles

type Json = dict[str, Any]

_DEFAULT_SETTINGS = {"metallicFactor": 1, "roughnessFactor": 1, "emissiveFactor": [0, 0, 0], "alphaMode": "OPAQUE"}
_IGNORED_KEYS = ("name", "extras", "doubleSided")
_IDENTITY_TEXTURE_TRANSFORM = {"offset": [0, 0], "rotation": 0, "scale": [1, 1]}


class GltfContents:
    """`resources` maps the URI of each external buffer to its bytes."""

    def __init__(self, document: Json, resources: Mapping[str, bytes], files: MaterialFiles) -> None:
        self._document = document
        self._resources = resources
        self._files = files
        self._read_uri = cache(self._decode_uri)

    def read_material(self, index: int) -> tuple[Material, int]:
        """Return a material, and the index of the `TEXCOORD` set of its base color texture."""
        properties = _DEFAULT_SETTINGS | self._document["materials"][index]
        properties |= properties.pop("pbrMetallicRoughness", {})
        *rgb, alpha = properties.pop("baseColorFactor", WHITE)
        color = (*rgb, 1.0 if properties["alphaMode"] == "OPAQUE" else alpha)
        texture = properties.pop("baseColorTexture", None)
        settings = json.dumps(self._normalize_value(properties), sort_keys=True)
        if texture is None:
            return Material(color, "", settings), 0
        transform = _IDENTITY_TEXTURE_TRANSFORM | texture.get("extensions", {}).get("KHR_texture_transform", {})
        uv_set = transform.pop("texCoord", texture.get("texCoord", 0))
        mapping = "" if transform == _IDENTITY_TEXTURE_TRANSFORM else str(transform)
        return Material(color, self._identify_texture(texture["index"]) + mapping, settings), uv_set

    def describe_attachments(self) -> str:
        """Describe the animations, skins, morph targets and material variants. Return "" if there are none."""
        document = self._document
        primitives = [primitive for mesh in document.get("meshes", []) for primitive in mesh["primitives"]]
        samplers = [sampler for animation in document.get("animations", []) for sampler in animation["samplers"]]
        accessor_indices = [
            *(sampler[name] for sampler in samplers for name in ("input", "output")),
            *(
                index
                for primitive in primitives
                for target in primitive.get("targets", [])
                for index in target.values()
            ),
        ]
        descriptions = [
            *map(self._hash_accessor, accessor_indices),
            *(f"skin of {len(skin['joints'])} joints" for skin in document.get("skins", [])),
            *(str(mesh["weights"]) for mesh in document.get("meshes", []) if "weights" in mesh),
        ]
        if "KHR_materials_variants" in document.get("extensions", {}):
            descriptions += [str(self.read_material(index)) for index in range(len(document["materials"]))]
        return " ".join(descriptions)

    def _normalize_value(self, value: Any, key: str = "") -> Any:
        """Return the JSON `value` without names, with rounded numbers, and with texture identities for indices."""
        if isinstance(value, dict):
            normalized = {name: self._normalize_value(item, name) for name, item in value.items()}
            if key.endswith("Texture"):
                normalized["index"] = self._identify_texture(value["index"])
            return {name: item for name, item in normalized.items() if name not in _IGNORED_KEYS}
        if isinstance(value, list):
            return list(map(self._normalize_value, value))
        return round(float(value), 2) if isinstance(value, int | float) else value

    def _identify_texture(self, index: int) -> str:
        texture = self._document["textures"][index]
        # An extension such as EXT_texture_webp has the image if there is no fallback.
        owner = next((item for item in (texture, *texture.get("extensions", {}).values()) if "source" in item), None)
        if owner is None:
            return "no image"
        image = self._document["images"][owner["source"]]
        if "bufferView" in image:
            return identify_image(self._read_view(image["bufferView"]))
        if image["uri"].startswith("data:"):
            return identify_image(self._read_uri(image["uri"]))
        return identify_texture(self._files, unquote(image["uri"]))

    def _hash_accessor(self, index: int) -> str:
        """Hash an accessor's elements and the rest of its buffer view, which may have other accessors."""
        accessor = self._document["accessors"][index]
        owner = accessor["sparse"]["values"] if "sparse" in accessor else accessor
        data = self._read_view(owner["bufferView"]) if "bufferView" in owner else b""
        max_byte_count = 16 * accessor["count"]  # The largest element has four floats.
        return hashlib.sha256(data[owner.get("byteOffset", 0) :][:max_byte_count]).hexdigest()

    def _read_view(self, index: int) -> bytes:
        view = self._document["bufferViews"][index]
        start = view.get("byteOffset", 0)
        return self._read_uri(self._document["buffers"][view["buffer"]]["uri"])[start : start + view["byteLength"]]

    def _decode_uri(self, uri: str) -> bytes:
        return base64.b64decode(uri.partition(",")[2]) if uri.startswith("data:") else self._resources[uri]
