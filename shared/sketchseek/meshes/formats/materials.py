"""The colors and textures of a parser's triangles."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sketchseek.core.errors import InputError
from sketchseek.meshes.material_files import MaterialFiles, is_absolute_reference, resolve_reference

type Color = tuple[float, ...]
"""Red, green, blue and alpha, from 0 to 1, in the file's color space."""

WHITE: Color = (1.0, 1.0, 1.0, 1.0)

_MAX_CACHED_IMAGE_DIGESTS = 4096
_image_digests: dict[bytes, str] = {}  # By the SHA-256 of the encoded image, because a kit's models share an atlas.


class Material(NamedTuple):
    color: Color = WHITE
    texture_id: str = ""
    """Identifies the base color texture and its mapping. Empty if there is none."""
    settings: str = ""
    """The other properties, such as roughness and normal maps. They are comparable only within one format."""


class Appearance(NamedTuple):
    """The colors of F faces. A corner is one vertex of one face."""

    materials: Sequence[Material | None] = (None,)
    material_indices: NDArray[np.integer[Any]] | int = 0
    """Shape (F,), or one index for all faces."""
    corner_colors: NDArray[Any] | None = None
    """Shape (F, 3, 4), or broadcastable to it. They multiply the material's color."""
    corner_uvs: NDArray[Any] | None = None
    """Shape (F, 3, 2), with the origin at the bottom left of the texture."""


def to_rgba(channels: ArrayLike) -> NDArray[np.float32]:
    """Convert `channels` (..., 3 or 4) to RGBA from 0 to 1. Floats are taken as bytes if any exceeds 2."""
    values = np.nan_to_num(np.asarray(channels))
    if values.dtype.kind in "iu":
        maximum = np.iinfo(values.dtype).max if values.itemsize == 2 and values.max(initial=0) > 255 else 255
    else:
        maximum = 255 if values.max(initial=0) > 2 else 1
    colors = np.ones((*values.shape[:-1], 4), np.float32)
    colors[..., : values.shape[-1]] = values / maximum
    return colors


def create_diffuse_material(rgb: Sequence[float], alpha: float, texture_id: str, settings: object) -> Material:
    """Return a material of OBJ, DAE or FBX, where a texture replaces a gray diffuse color instead of multiplying it."""
    if texture_id and max(rgb) == min(rgb):
        return Material((1.0, 1.0, 1.0, alpha), texture_id, f"{rgb[0]:.2f} {settings}")
    return Material((*rgb, alpha), texture_id, str(settings))


def identify_texture(files: MaterialFiles, reference: str, directory: str = "") -> str:
    """Return the identity of the image at `reference`: its pixels if it was read, and otherwise its location."""
    path = resolve_reference(reference, directory)
    contents = files.get(path, path)
    if isinstance(contents, bytes):
        return identify_image(contents)
    return reference if is_absolute_reference(reference) else contents


def identify_image(data: bytes) -> str:
    """Return a digest of the pixels of the encoded image `data`, or of its bytes if it cannot be decoded exactly."""
    byte_digest = hashlib.sha256(data).digest()
    if byte_digest not in _image_digests:
        if len(_image_digests) >= _MAX_CACHED_IMAGE_DIGESTS:
            _image_digests.clear()
        _image_digests[byte_digest] = _hash_pixels(data) or byte_digest.hex()
    return _image_digests[byte_digest]


def _hash_pixels(data: bytes) -> str:
    from sketchseek.core.images import decode_image

    try:
        image = decode_image(data)
    except InputError:
        return ""
    # A large JPEG is decoded at a reduced size, and RGBA has only 8 bits per channel.
    if image.format == "JPEG" or image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA"):
        return ""
    return hashlib.sha256(repr(image.size).encode() + image.convert("RGBA").tobytes()).hexdigest()
