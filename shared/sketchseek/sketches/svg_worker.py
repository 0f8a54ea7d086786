"""Convert the SVG on standard input to a PNG on standard output, zoomed in on the drawing and with hairlines widened.

python svg_worker.py MIN_DRAWING_SIZE MAX_CPU_SECONDS MAX_MEMORY_BYTES

MIN_DRAWING_SIZE is in pixels. The exit code is 1 for an invalid SVG, with the reason on standard error, and 2 when out
of memory. This module imports nothing from sketchseek, to minimize start-up time.
"""

import io
import math
import re
import sys
from contextlib import suppress
from typing import Any, NamedTuple

import resvg_py
from lxml import etree
from PIL import Image, ImageChops

_IMAGE_SIZE = 1280  # Longer side of the output, in pixels.
_MAX_RENDER_PASSES = 3
_NUMBER_PATTERN = r"[-+]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][-+]?\d{1,3})?"
_UNIT_SCALES = {"": 1, "px": 1, "pt": 96 / 72, "pc": 16, "mm": 96 / 25.4, "cm": 96 / 2.54, "in": 96, "em": 16}
_RASTER_DATA_URI = re.compile(r"data:image/(png|jpe?g|webp|gif);base64,")
_SHAPE_TAGS = [f"{{*}}{name}" for name in ("path", "line", "polyline", "polygon", "rect", "circle", "ellipse", "use")]
_GEOMETRY_ATTRIBUTES = {
    *("d", "points", "transform", "width", "height"),
    *("x", "y", "x1", "y1", "x2", "y2", "cx", "cy", "r", "rx"),
}


class _ViewBox(NamedTuple):
    """A rectangle in SVG user units."""

    left: float
    top: float
    width: float
    height: float

    @property
    def pixel_size(self) -> float:
        """The side of one output pixel, in user units."""
        return max(self.width, self.height) / _IMAGE_SIZE


def main() -> None:
    min_drawing_size, max_cpu_seconds, max_memory_bytes = map(int, sys.argv[1:])
    _set_resource_limits(max_cpu_seconds, max_memory_bytes)
    try:
        sys.stdout.buffer.write(_render_drawing(_parse_svg(sys.stdin.buffer.read()), min_drawing_size))
    except (etree.XMLSyntaxError, ValueError) as error:
        sys.exit(" ".join(str(error).split())[:200])
    except MemoryError:
        sys.exit(2)


def _set_resource_limits(max_cpu_seconds: int, max_memory_bytes: int) -> None:
    if sys.platform != "win32":
        import resource  # POSIX only.

        limits = {resource.RLIMIT_CPU: max_cpu_seconds, resource.RLIMIT_AS: max_memory_bytes, resource.RLIMIT_CORE: 0}
        for resource_id, limit in limits.items():
            # The inherited limit may be lower already, and macOS does not support a memory limit.
            with suppress(ValueError, OSError):
                resource.setrlimit(resource_id, (limit, limit))


def _render_drawing(root: Any, min_drawing_size: int) -> bytes:
    """Render the page as PNG, then zoom in and render again while the drawing is under `min_drawing_size` pixels."""
    page_box = _get_declared_view_box(root) or _estimate_view_box(root)
    # `_render_png` nests the root in another <svg>. With these attributes its user units equal its parent's, and
    # percentages still refer to the page.
    root.attrib.update(dict(zip(("x", "y", "width", "height"), map(repr, page_box), strict=True)))
    root.attrib.update({"viewBox": " ".join(map(repr, page_box)), "stroke-width": root.get("stroke-width", "1")})
    markup = etree.tostring(root, encoding="unicode")
    max_scale = _compute_max_scale(root)
    view_box = page_box
    for _ in range(_MAX_RENDER_PASSES):
        png = _render_png(_widen_strokes(markup, view_box.pixel_size / max_scale), view_box)
        bounds = _find_foreground_bounds(png)
        if bounds is None or max(bounds[2] - bounds[0], bounds[3] - bounds[1]) >= min_drawing_size:
            break
        view_box = _zoom_view_box(view_box, bounds)
    return png


def _parse_svg(data: bytes) -> Any:
    """Return the root element, with every link removed except fragment references and embedded raster images."""
    root = etree.fromstring(data, etree.XMLParser(resolve_entities="internal", no_network=True))
    if (tag := root.tag.rpartition("}")[2]) != "svg":
        raise ValueError(f"the root element is <{tag}>, not <svg>")
    # resvg would read any local file that an image element references.
    for element in root.iter(etree.Element):
        is_image = element.tag.lower().endswith("image")
        for name, value in element.items():
            if name.endswith("href") and not (_RASTER_DATA_URI.match(value) if is_image else value.startswith("#")):
                del element.attrib[name]
    return root


def _parse_numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(_NUMBER_PATTERN, text)]


def _parse_length(text: str) -> float:
    """Return a CSS length in user units, or 0 if `text` is a relative length or not a length."""
    match = re.fullmatch(rf"({_NUMBER_PATTERN})([a-z]*)", text.strip())
    return float(match[1]) * _UNIT_SCALES.get(match[2], 0) if match else 0


def _get_declared_view_box(root: Any) -> _ViewBox | None:
    """Return the page from the root's `viewBox`, or else from its `width` and `height`, or None if neither is valid."""
    from_view_box = _parse_numbers(root.get("viewBox", ""))
    from_size = [0, 0, _parse_length(root.get("width", "")), _parse_length(root.get("height", ""))]
    for values in (from_view_box, from_size):
        if len(values) == 4 and min(values[2:]) > 1e-9 and max(map(abs, values)) < 1e12:
            return _ViewBox(*values)
    return None


def _estimate_view_box(root: Any) -> _ViewBox:
    """Return a view box with a wide margin around the largest number in any geometry attribute."""
    attribute_values = (
        value for element in root.iter(etree.Element) for name, value in element.items() if name in _GEOMETRY_ATTRIBUTES
    )
    max_coordinate = max((abs(number) for value in attribute_values for number in _parse_numbers(value)), default=1)
    half_size = min(max(16 * max_coordinate * max(_compute_max_scale(root), 1), 1e-6), 1e12)
    return _ViewBox(-half_size, -half_size, 2 * half_size, 2 * half_size)


def _compute_max_scale(root: Any) -> float:
    """Return the largest cumulative scale factor that `transform` attributes apply to any shape."""
    scales = {root.getparent(): 1.0}
    for element in root.iter(etree.Element):
        scale = scales[element.getparent()]
        for function_name, arguments in re.findall(r"(scale|matrix)\s*\(([^()]*)\)", element.get("transform", "")):
            match function_name, _parse_numbers(arguments):
                case "matrix", [a, b, c, d, _, _]:
                    scale *= math.sqrt(abs(a * d - b * c))
                case "scale", factors if factors:
                    scale *= math.sqrt(abs(factors[0] * factors[-1]))
        scales[element] = scale
    return max((scales[shape] for shape in root.iter(*_SHAPE_TAGS) if 0 < scales[shape] < math.inf), default=1)


def _widen_strokes(markup: str, min_width: float) -> str:
    """Raise each positive `stroke-width` to `min_width` user units. Plotter and laser cutter files use hairlines."""

    def replace_width(match: re.Match[str]) -> str:
        return f"{match[1]}{min_width!r}" if 0 < _parse_length(match[2]) < min_width else match[0]

    return re.sub(rf"""(stroke-width\s*(?::|=")\s*)({_NUMBER_PATTERN}[a-z%]*)""", replace_width, markup)


def _render_png(markup: str, view_box: _ViewBox) -> bytes:
    width, height = (max(round(side / view_box.pixel_size), 1) for side in (view_box.width, view_box.height))
    document = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" preserveAspectRatio="none"'
        f' viewBox="{" ".join(map(repr, view_box))}">{markup}</svg>'
    )
    # Physical units need `dpi`, which resvg_py defaults to 0. Filters are disabled: blurs and shadows are not strokes.
    return resvg_py.svg_to_bytes(document, dpi=96, skip_system_fonts=True, style_sheet="* {filter: none !important}")


def _find_foreground_bounds(png: bytes) -> tuple[int, int, int, int] | None:
    """Return (left, top, right, bottom) of the pixels that differ from the most frequent color, or None."""
    image = Image.open(io.BytesIO(png), formats=["PNG"])
    color_counts: Any = image.resize((16, 16), Image.Resampling.NEAREST).getcolors()
    _, background_color = max(color_counts)
    difference = ImageChops.difference(image, Image.new(image.mode, image.size, background_color))
    return difference.point(lambda value: value // 8).getbbox(alpha_only=False)


def _zoom_view_box(view_box: _ViewBox, pixel_bounds: tuple[int, int, int, int]) -> _ViewBox:
    """Crop `view_box` to `pixel_bounds`, with a margin so wide that a drawn rectangle is not detected as a frame."""
    left, top, right, bottom = (edge * view_box.pixel_size for edge in pixel_bounds)
    margin = 0.4 * max(right - left, bottom - top) + 2 * view_box.pixel_size
    left = max(left - margin, 0)
    top = max(top - margin, 0)
    right = min(right + margin, view_box.width)
    bottom = min(bottom + margin, view_box.height)
    return _ViewBox(view_box.left + left, view_box.top + top, right - left, bottom - top)


if __name__ == "__main__":
    main()
