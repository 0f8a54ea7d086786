"""SVG rasterization in a resource-limited subprocess.

A few lines of SVG can consume unbounded time and memory, in too many ways to check in advance. So `svg_worker` parses
and renders the file in a separate process, under CPU time and memory limits.
"""

import subprocess
import sys
from pathlib import Path

from PIL import Image

from sketchseek.core import limits
from sketchseek.core.errors import InputError
from sketchseek.core.images import decode_image
from sketchseek.sketches.sketch import SKETCH_SIZE

_MAX_CPU_SECONDS = 3
_MAX_MEMORY_BYTES = 1 << 30
# Wall-clock timeout. It is the only limit on Windows. Elsewhere the CPU limit applies, so it allows for a busy machine.
_TIMEOUT_SECONDS = _MAX_CPU_SECONDS * (1.5 if sys.platform == "win32" else 10)
_INVALID_SVG_EXIT_CODE = 1


def rasterize_svg(svg: bytes) -> Image.Image:
    """Render an SVG file, zoomed in on its drawing, or raise `InputError` if it is invalid or exceeds a limit."""
    limits.check_limit(len(svg), limits.MAX_VECTOR_BYTES, "bytes", "the SVG")
    worker_path = Path(__file__).with_name("svg_worker.py")
    command = [sys.executable, "-P", *map(str, (worker_path, SKETCH_SIZE, _MAX_CPU_SECONDS, _MAX_MEMORY_BYTES))]
    limit_message = (
        f"the SVG is too complex: rendering takes more than {_MAX_CPU_SECONDS} seconds or {_MAX_MEMORY_BYTES >> 30} GB"
    )
    try:
        process = subprocess.run(command, input=svg, capture_output=True, timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise InputError(limit_message) from error
    if process.returncode == _INVALID_SVG_EXIT_CODE:
        last_error_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"the file is not a valid SVG file: {last_error_line}")
    if process.returncode:
        raise InputError(limit_message)
    return decode_image(process.stdout)
