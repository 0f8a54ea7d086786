"""The MTL files and textures that a model references. This module imports no NumPy."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

type MaterialFiles = Mapping[str, bytes | str]
"""By `resolve_reference` path: a file's bytes or, if it is not read, a string that identifies the reference."""
type MaterialReader = Callable[[str], bytes | str]
"""Takes a path from `resolve_reference`, and returns a value of `MaterialFiles`."""
type MtlStatements = dict[str, str]
"""The arguments of each statement of one MTL material, by lowercase keyword."""

_ABSOLUTE_PATH = re.compile(r"/|[A-Za-z][\w+.-]*:")
# Options precede the file name, which may contain spaces.
_MTL_TEXTURE_OPTIONS = re.compile(r"(?:-(?:imfchan|type)\s+\S+\s+|-[a-z]+\s+(?:(?:on|off|[-+.\d]+)\s+)+)*")
_MTL_TEXTURE_KEYWORDS = ("map_", "bump", "decal", "disp", "norm", "refl")
_DAE_IMAGE = re.compile(rb"<(?:init_from|ref)>\s*([^<>]+?\.\w{2,4})\s*</")
_FBX_TEXTURE = re.compile(rb'(?s)RelativeFilename(?:S(..)\0\0|: *"([^"]*)")')
_PLY_TEXTURE = re.compile(rb"(?i)[\r\n]comment[ \t]+TextureFile[ \t]+([^\r\n]+)")
_MAX_PLY_HEADER_BYTES = 1 << 16


class MtlTexture(NamedTuple):
    options: str
    reference: str


def is_absolute_reference(reference: str) -> bool:
    return bool(_ABSOLUTE_PATH.match(reference.replace("\\", "/")))


def resolve_reference(reference: str, directory: str = "") -> str:
    """Return the POSIX path, relative to the model's directory, of a `reference` in a file of `directory`.

    An absolute path belongs to the author's machine, so only its file name is used, as importers do.
    """
    path = reference.strip().strip('"').replace("\\", "/")
    return posixpath.normpath(
        posixpath.join(directory, posixpath.basename(path) if is_absolute_reference(path) else path)
    )


def decode_name(data: bytes) -> str:
    """Decode a name in a format that declares no encoding. Bytes that are not UTF-8 are preserved as surrogates."""
    return data.decode(errors="surrogateescape").strip()


def find_statements(obj_data: bytes, keyword: bytes) -> Iterator[re.Match[bytes]]:
    """Yield each statement of an OBJ file that starts with `keyword`. Group 1 has its arguments."""
    for match in re.finditer(keyword + rb"[ \t]+([^\r\n]*)", obj_data):
        if not obj_data[max(match.start() - 80, 0) : match.end()].splitlines()[-1].partition(keyword)[0].strip():
            yield match


def read_material_libraries(obj_data: bytes, read_file: MaterialReader) -> dict[str, bytes | str]:
    """Return the MTL files of an OBJ file. A statement names one file with spaces in its name, or several files."""
    libraries = {}
    for match in find_statements(obj_data, b"mtllib"):
        arguments = decode_name(match[1])
        for reference in re.split(r"(?i)(?<=\.mtl)\s+", arguments):
            path = resolve_reference(reference)
            libraries[path] = read_file(path)
    return libraries


def parse_mtl(data: bytes) -> dict[str, MtlStatements]:
    """Return the materials of an MTL file by name."""
    materials: dict[str, MtlStatements] = {}
    statements: MtlStatements = {}
    for line in decode_name(data).removeprefix("\ufeff").splitlines():
        keyword, _, arguments = line.replace("\t", " ").strip().partition(" ")
        if keyword.lower() == "newmtl":
            statements = materials[arguments.strip()] = {}
        elif keyword and not keyword.startswith("#"):
            statements[keyword.lower()] = arguments.strip()
    return materials


def get_mtl_textures(statements: MtlStatements) -> dict[str, MtlTexture]:
    """Return the textures of a material by keyword."""
    textures = {}
    for keyword, arguments in statements.items():
        if keyword.startswith(_MTL_TEXTURE_KEYWORDS) and arguments:
            reference = _MTL_TEXTURE_OPTIONS.sub("", arguments, count=1)
            textures[keyword] = MtlTexture(arguments.removesuffix(reference).strip(), reference)
    return textures


def find_obj_material_paths(data: bytes, read_file: MaterialReader) -> Iterator[str]:
    for path, contents in read_material_libraries(data, read_file).items():
        yield path
        for statements in parse_mtl(contents).values() if isinstance(contents, bytes) else ():
            for texture in get_mtl_textures(statements).values():
                yield resolve_reference(texture.reference, posixpath.dirname(path))


def find_dae_references(data: bytes) -> list[str]:
    return [unquote(decode_name(reference).replace("&amp;", "&")) for reference in _DAE_IMAGE.findall(data)]


def find_fbx_references(data: bytes) -> list[str]:
    """In a binary file, a string is the byte `S`, a 32-bit length and the characters."""
    references = [
        data[match.end() : match.end() + int.from_bytes(match[1], "little")] if match[1] else match[2]
        for match in _FBX_TEXTURE.finditer(data)
    ]
    return [decode_name(reference) for reference in references if reference]


def find_ply_references(data: bytes) -> list[str]:
    header, _, _ = data[:_MAX_PLY_HEADER_BYTES].partition(b"end_header")
    return list(map(decode_name, _PLY_TEXTURE.findall(header)))
