import base64
import socket

import numpy as np
import pytest
from PIL import Image

from sketchseek import InputError
from sketchseek.samples.sketches import SKETCH_STROKES
from sketchseek.sketches.reader import parse_sketch
from sketchseek.sketches.sketch import Sketch

from .similarity import compute_sketch_distance
from .variants import SVG_VARIANTS, encode_image

STROKES = [2.5 * stroke.T for stroke in SKETCH_STROKES["airplane"]]
FLAG = Sketch.from_strokes([[[0, 0], [0, 100]], [[0, 70, 70, 0], [0, 10, 45, 40]]])
FLAG_PATH = 'd="M0 0V100M0 0L70 10V45L0 40"'
STROKE_STYLE = 'fill="none" stroke="navy"'


def make_svg(body, root_attributes='viewBox="-20 -20 140 140"'):
    namespaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    return f"<svg {namespaces} {root_attributes}>{body}</svg>"


@pytest.mark.parametrize("name", SVG_VARIANTS)
def test_svg_variant_matches_source_strokes(name):
    assert compute_sketch_distance(parse_sketch(SVG_VARIANTS[name](STROKES)), Sketch.from_strokes(STROKES)) < 0.01


FLAG_PNG_BASE64 = base64.b64encode(encode_image(Image.fromarray(FLAG.render_image(300, 0.8, 0.01)))).decode()
FLAG_SVGS = {
    "shapes": make_svg(
        f'<g transform="translate(100 50) scale(3)" {STROKE_STYLE}>'
        '<line y2="100"/><polyline points="0,0 35,10 35,45 0,40" transform="scale(2 1)"/></g>',
        'width="210mm" height="297mm" viewBox="0 0 420 594"',
    ),
    "no namespace": f'<svg width="100%" height="100%"><path {FLAG_PATH} {STROKE_STYLE}/></svg>',
    "hairline class": make_svg(
        f"<style>.a {{fill:none;stroke:red;stroke-width: 1e-3in}}</style>"
        f'<path class="a" {FLAG_PATH} transform="scale(.1)"/>'
    ),
    "blurred": make_svg(
        f'<filter id="f"><feGaussianBlur stdDeviation="1e4"/></filter>'
        f'<path {FLAG_PATH} {STROKE_STYLE} filter="url(#f)"/>'
    ),
    "used": make_svg(f'<defs><path id="a" {FLAG_PATH}/></defs><use xlink:href="#a" {STROKE_STYLE}/>'),
    "on black": make_svg(
        f'<rect x="-20" y="-20" width="140" height="140"/><path {FLAG_PATH} fill="none" stroke="white"/>'
    ),
    "embedded": make_svg(f'<image width="100" height="100" href="data:image/png;base64,{FLAG_PNG_BASE64}"/>'),
}


@pytest.mark.parametrize("name", FLAG_SVGS)
def test_equivalent_markup_gives_same_sketch(name):
    assert compute_sketch_distance(parse_sketch(FLAG_SVGS[name].encode()), FLAG) < 0.02


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("has_declaration", [False, True])
def test_svg_with_bom_is_decoded(encoding, has_declaration):
    declaration = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>' if has_declaration else ""
    markup = declaration + make_svg(f"<path {FLAG_PATH} {STROKE_STYLE}/>")
    assert compute_sketch_distance(parse_sketch(markup.encode(encoding)), FLAG) < 0.02


def test_circle_and_rect_elements_are_traced():
    angles = np.linspace(0, 2 * np.pi, 60)
    strokes = [[[0, 90, 90, 0, 0], [0, 0, 40, 40, 0]], [30 + 20 * np.cos(angles), 60 + 20 * np.sin(angles)]]
    drawing = make_svg(f'<g {STROKE_STYLE}><rect width="90" height="40"/><circle cx="30" cy="60" r="20"/></g>')
    assert compute_sketch_distance(parse_sketch(drawing.encode()), Sketch.from_strokes(strokes)) < 0.01


def test_html_is_rejected():
    with pytest.raises(InputError, match="<html>"):
        parse_sketch(b"<html><body/></html>")


def test_svg_does_not_load_external_files_or_urls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "#").mkdir()
    (tmp_path / "data:image/png").mkdir(parents=True)
    (tmp_path / "a.png").write_bytes(encode_image(Image.fromarray(FLAG.render_image(200, 0.8, 0.02))))
    (tmp_path / "a.svg").write_text(make_svg(f'<path id="a" {FLAG_PATH} {STROKE_STYLE}/>'))
    (tmp_path / "a.css").write_text("path {stroke: black !important}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        directories = [tmp_path, tmp_path.as_uri(), ".", "#/..", "data:image/png/../.."]
        directories.append(f"http://127.0.0.1:{server.getsockname()[1]}")
        size = 'width="100" height="100"'
        nested_svg_base64 = base64.b64encode(make_svg(f'<image href="{tmp_path}/a.png" {size}/>').encode()).decode()
        links = "".join(
            f'<image href="{directory}/a.png" {size}/><image xlink:href="{directory}/a.svg" {size}/>'
            f'<use href="{directory}/a.svg#a"/><style>@import url({directory}/a.css);</style>'
            f'<path {FLAG_PATH} fill="none"/>'
            f'<filter id="f{index}"><feImage href="{directory}/a.png"/></filter>'
            f'<rect {size} fill="white" fill-opacity="0" style="filter: url(#f{index}) !important"/>'
            for index, directory in enumerate(directories)
        )
        links += "".join(
            f'<image href="data:image/{subtype};base64,{nested_svg_base64}" {size}/>' for subtype in ("svg+xml", "png")
        )
        with pytest.raises(InputError, match="blank"):
            parse_sketch(make_svg(links).encode())
        for directory in (directories[1], directories[-1]):
            doctype = f'<!DOCTYPE svg SYSTEM "{directory}/a.dtd" [<!ENTITY a SYSTEM "{directory}/a.svg">]>'
            with pytest.raises(InputError, match="not a valid SVG"):
                parse_sketch((doctype + make_svg("&a;")).encode())
        with pytest.raises(BlockingIOError):
            server.accept()
