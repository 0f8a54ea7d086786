"""STEP, tessellated by Open CASCADE."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sketchseek.core.errors import InputError
from sketchseek.meshes.formats.gltf import parse_glb, parse_glb_scene
from sketchseek.meshes.formats.polygons import Scene, Triangles
from sketchseek.meshes.formats.third_party import require_extra

# The long and short name of the entity that makes Open CASCADE open another file. It ignores line breaks in names.
_EXTERNAL_REFERENCE = re.compile(rb"DOCUMENT_FILE|DCMFL\b")
_MILLIMETERS_PER_METER = 1000


def parse_step(data: bytes) -> Triangles:
    """Return the geometry in millimeters, as CAD programs display it."""
    vertices, faces, *_ = parse_glb(_convert_to_glb(data), {})
    return Triangles(_MILLIMETERS_PER_METER * vertices, faces)


def parse_step_scene(data: bytes) -> Scene:
    scaling = np.diag([_MILLIMETERS_PER_METER] * 3 + [1.0])
    instances = parse_glb_scene(_convert_to_glb(data), {}, {}).instances
    return Scene([(triangles, scaling @ transform) for triangles, transform in instances], unit_millimeters=1)


def _convert_to_glb(data: bytes) -> bytes:
    with require_extra("step"):
        import cascadio

    if b"ISO-10303-21" not in data[:4096]:
        raise InputError("the file does not have a valid STEP header")
    if b"END-ISO-10303-21" not in data:
        raise InputError("the file is truncated: `END-ISO-10303-21` is missing")
    if _EXTERNAL_REFERENCE.search(data.upper().translate(None, b"\0\r\n")):
        raise InputError("the file is an assembly whose parts are in other files, which are indexed separately")
    with _suppress_stdout():
        glb_data = cascadio.load(data, tol_linear=0.01, tol_angular=0.3, tol_relative=True, use_parallel=False)
    if not glb_data:
        raise InputError("the file is not a valid STEP file, or has no surfaces")
    return bytes(glb_data)


@contextmanager
def _suppress_stdout() -> Iterator[None]:
    """Discard file descriptor 1. Open CASCADE prints warnings there, which would corrupt `--json` output."""
    with open(os.dup(1), "wb") as original_stdout, open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(original_stdout.fileno(), 1)
