"""Read the JSON of a glTF or GLB file without importing NumPy or trimesh."""

from urllib.parse import unquote

import msgspec


class _Resource(msgspec.Struct):
    uri: str = ""


class _Document(msgspec.Struct):
    buffers: list[_Resource] = []


class _ImageDocument(msgspec.Struct):
    images: list[_Resource] = []


def get_json_chunk(glb_data: bytes) -> bytes:
    """Return the first chunk of a GLB file."""
    chunk_length = int.from_bytes(glb_data[12:16], "little")
    return glb_data[20 : 20 + chunk_length]


def get_binary_chunk(glb_data: bytes) -> bytes:
    """Return the second chunk of a GLB file, with any bytes that follow it."""
    return glb_data[28 + len(get_json_chunk(glb_data)) :]


def decode_json_text(json_data: bytes) -> str:
    """Decode as UTF-8, the only encoding that glTF allows.

    The encoding is not detected, because the buffer URIs in the result determine the content hash.
    """
    return json_data.decode("utf-8-sig", errors="replace")


def find_buffer_uris(json_data: bytes) -> list[str]:
    """Return the URIs of the buffers that are not embedded, in the order of the file."""
    try:
        buffers = msgspec.json.decode(decode_json_text(json_data), type=_Document).buffers
    except msgspec.DecodeError, RecursionError:
        return []  # The parser reports the error.
    return [buffer.uri for buffer in buffers if buffer.uri and not buffer.uri.startswith("data:")]


def find_image_references(json_data: bytes) -> list[str]:
    """Return the paths of the images that are not embedded."""
    try:
        images = msgspec.json.decode(decode_json_text(json_data), type=_ImageDocument).images
    except msgspec.DecodeError, RecursionError:
        return []
    return [unquote(image.uri) for image in images if image.uri and not image.uri.startswith("data:")]
