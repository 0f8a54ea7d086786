"""Encodings and degradations of a clean drawing, shared by the tests and benchmarks/sketches.py.

The variant names are data: they seed the random generators, and label the benchmark's rows.

Each image variant takes a drawing, black on white in mode L, and a random generator, and returns a file's bytes.
Each SVG variant takes Quick, Draw! strokes.
"""

import io
from functools import partial

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageOps


def encode_image(image, image_format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **({"compress_level": 1} if image_format == "PNG" else {}), **options)
    return buffer.getvalue()


def crop_drawing(drawing):
    return drawing.crop(drawing.point(lambda value: 255 * (value < 230)).getbbox())


def resize_drawing(drawing, side):
    return ImageOps.contain(crop_drawing(drawing), (side, side), Image.Resampling.LANCZOS)


def encode_colorized(drawing, rng, foreground, background="white"):
    return encode_image(ImageOps.colorize(drawing, foreground, background))


def encode_transparent(drawing, rng, foreground):
    image = Image.new("RGB", drawing.size, foreground)
    image.putalpha(ImageOps.invert(drawing))
    return encode_image(image)


def encode_16_bit(drawing, rng):
    return encode_image(Image.fromarray(np.asarray(drawing).astype(np.uint16) * 240 + 2000))


def encode_16_bit_transparent(drawing, rng):
    """Store the background as level 0, and declare that level transparent."""
    gray = np.asarray(drawing).astype(np.uint16)
    return encode_image(Image.fromarray(np.where(gray == 255, 0, gray * 256 + 1).astype(np.uint16)), transparency=0)


def encode_palette(drawing, rng):
    return encode_image(ImageOps.colorize(drawing, "navy", "ivory").quantize(16))


def encode_palette_transparent(drawing, rng):
    """Use a palette of 16 black entries that differ only in alpha."""
    image = Image.frombytes("P", drawing.size, drawing.point(lambda value: value // 16).tobytes())
    image.putpalette([0] * 48)
    return encode_image(image, transparency=bytes(range(255, -1, -17)))


def encode_with_exif_rotation(drawing, rng):
    orientation, inverse_angle = [(3, 180), (6, 90), (8, 270)][rng.integers(3)]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encode_image(drawing.rotate(inverse_angle, expand=True), "JPEG", exif=exif, quality=90)


def encode_wide_strokes(drawing, rng):
    """Widen the strokes by 2% of the drawing's size, as a 3 mm marker does on a 15 cm drawing."""
    page = np.asarray(ImageOps.expand(resize_drawing(drawing, 600), 40, 255))
    return encode_image(Image.fromarray(cv2.erode(page, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (13, 13)))))


def encode_in_page_corner(drawing, rng):
    page = Image.new("L", (2480, 3508), 255)
    page.paste(resize_drawing(drawing, 400), (60, 90))
    return encode_image(page)


def encode_with_frame(drawing, rng, inset):
    page = ImageOps.expand(drawing, max(drawing.size) // 6, 255)
    margin = round(inset * min(page.size))
    box = (margin, margin, page.width - 1 - margin, page.height - 1 - margin)
    ImageDraw.Draw(page).rectangle(box, outline=int(rng.choice([0, 0, 120, 200])), width=int(rng.integers(1, 8)))
    return encode_image(page)


def encode_screenshot(drawing, rng):
    """Add a toolbar with buttons at the top, and a scroll bar on the right."""
    page = ImageOps.expand(drawing, max(drawing.size) // 5, 255).convert("RGB")
    draw = ImageDraw.Draw(page)
    bar_height = page.height // int(rng.integers(12, 24))
    draw.rectangle((page.width - bar_height // 2, 0, page.width, page.height), "#c8c8c8")
    draw.rectangle((0, 0, page.width, bar_height), str(rng.choice(["#2b579a", "#333333", "#e6e6e6"])))
    for left in range(bar_height, 6 * bar_height, bar_height):
        draw.ellipse(
            (left, bar_height // 4, left + bar_height // 2, 3 * bar_height // 4), str(rng.choice(["white", "black"]))
        )
    return encode_image(page)


def _generate_smooth_noise(rng, shape, grid_shape):
    """Return noise of `shape` with a standard deviation near 1, interpolated from a random grid of `grid_shape`."""
    return cv2.resize(rng.standard_normal(grid_shape, np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)


def _generate_page_reflectance(rng, shape, pixels_per_mm, ruling):
    """Return the RGB reflectance of a page. `ruling` is None, "ruled" or "squared"."""
    reflectance = np.empty((*shape, 3), np.float32)
    reflectance[:] = [(0.95, 0.95, 0.95), (0.96, 0.94, 0.86)][rng.integers(2)]
    if ruling:
        color = np.array([(0.62, 0.76, 0.92), (0.74, 0.74, 0.76)][rng.integers(2)], np.float32)
        color **= rng.uniform(0.7, 1.4)
        pitch = pixels_per_mm * (5 if ruling == "squared" else rng.uniform(6, 9))

        def compute_line_coverage(distances, width):
            return np.clip(width * pixels_per_mm / 2 + 0.5 - abs(distances), 0, 1).astype(np.float32)[:, np.newaxis]

        rows, columns = (
            1 - compute_line_coverage(np.arange(side) % pitch - pitch / 2, 0.25) * (1 - color) for side in shape
        )
        reflectance *= np.minimum(rows[:, np.newaxis], columns) if ruling == "squared" else rows[:, np.newaxis]
        if ruling == "ruled":
            reflectance *= 1 - compute_line_coverage(np.arange(shape[1]) - 30 * pixels_per_mm, 0.35) * np.float32(
                [0.05, 0.5, 0.45]
            )
    return reflectance


def _generate_pencil_absorption(drawing, rng, shape, pixels_per_mm):
    """Return the fraction of light that the pencil absorbs, with varying pressure and paper grain."""
    page = Image.new("L", shape[::-1], 255)
    drawing = resize_drawing(drawing, round(rng.uniform(90, 150) * pixels_per_mm))
    free_space = np.subtract(page.size, drawing.size)
    page.paste(drawing, tuple((free_space / 2 + rng.uniform(-12, 12, 2) * pixels_per_mm).astype(int)))
    coverage = 1 - np.asarray(page, np.float32) / 255
    pressure = rng.uniform(0.35, 0.65) * (1 + 0.15 * _generate_smooth_noise(rng, shape, (24, 18)))
    grain = 1 + 0.25 * _generate_smooth_noise(rng, shape, (shape[0] // 2, shape[1] // 2))
    return np.clip(np.minimum(coverage / np.percentile(coverage[coverage > 0.1], 90), 1) * pressure * grain, 0, 0.85)


def _generate_hand_shadow(rng, shape):
    """Return a soft mask of the shadow of an arm and four fingers, entering from the bottom."""
    height, width = shape
    shadow = np.zeros(shape, np.uint8)
    palm = np.array([rng.uniform(0.2, 0.8) * width, rng.uniform(0.6, 0.9) * height])
    direction = rng.uniform(-0.7, 0.7)

    def draw_limb(angle, length, thickness):
        tip = palm + length * width * np.array([np.sin(angle), -np.cos(angle)])
        cv2.line(shadow, palm.astype(int).tolist(), tip.astype(int).tolist(), 255, round(thickness * width))

    draw_limb(direction, -1.5, 0.3)
    for angle_offset in (-0.45, -0.15, 0.15, 0.45):
        draw_limb(direction + angle_offset, rng.uniform(0.33, 0.45), 0.07)
    return cv2.GaussianBlur(shadow, (0, 0), rng.uniform(0.002, 0.008) * width).astype(np.float32) / 255


def simulate_photo(drawing, rng, ruling=None, has_desk=False, side=1600):
    """Simulate a phone photo of a pencil drawing on A4, or of a blank page if `drawing` is None."""
    pixels_per_mm = side / 297
    page_shape = (side, round(210 * pixels_per_mm))
    shape = (side, side * 3 // 4)
    reflectance = _generate_page_reflectance(rng, page_shape, pixels_per_mm, ruling)
    if drawing is not None:
        reflectance *= 1 - _generate_pencil_absorption(drawing, rng, page_shape, pixels_per_mm)[..., np.newaxis]
    # Warp the page slightly, so that the ruled lines are curved.
    xs, ys = np.meshgrid(*(np.arange(length, dtype=np.float32) for length in page_shape[::-1]))
    warp_maps = (axis + 0.5 * pixels_per_mm * _generate_smooth_noise(rng, page_shape, (3, 3)) for axis in (xs, ys))
    reflectance = cv2.remap(reflectance, *warp_maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    corners = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)]) * np.float32(page_shape[::-1])
    angle = np.radians(rng.uniform(-5, 5))
    zoom = rng.uniform(0.8, 0.92) if has_desk else rng.uniform(1.3, 1.36)
    rotation = zoom * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    projected_corners = (corners - corners.mean(axis=0) + rng.uniform(-0.025, 0.025, (4, 2)) * side) @ rotation
    homography = cv2.getPerspectiveTransform(corners, np.float32(projected_corners + np.array(shape[::-1]) / 2))
    desk_color = np.float32(
        [(0.55, 0.38, 0.22), (0.78, 0.64, 0.45), (0.2, 0.2, 0.22), (0.7, 0.7, 0.7)][rng.integers(4)]
    )
    scene = (1 + 0.07 * _generate_smooth_noise(rng, shape, (side // 8, 8)))[..., np.newaxis] * desk_color
    cv2.warpPerspective(reflectance, homography, shape[::-1], scene, borderMode=cv2.BORDER_TRANSPARENT)

    illumination = np.exp(0.12 * _generate_smooth_noise(rng, shape, (3, 3))) * (
        1 - rng.uniform(0.25, 0.55) * _generate_hand_shadow(rng, shape)
    )
    light_color = np.float32([(1, 1, 1), (1, 0.93, 0.8), (0.92, 0.96, 1)][rng.integers(3)])
    exposure = float(rng.uniform(190, 255) / np.percentile(illumination[::16, ::16], 90))
    scene = cv2.GaussianBlur(
        scene * illumination[..., np.newaxis] * (exposure * light_color), (0, 0), rng.uniform(0.5, 1)
    )
    scene += rng.uniform(2, 5) * rng.standard_normal((*shape, 1), np.float32)
    return encode_image(Image.fromarray(scene.clip(0, 255).astype(np.uint8)), "JPEG", quality=int(rng.integers(70, 93)))


DIGITAL_VARIANTS = {
    "transparent, black strokes": partial(encode_transparent, foreground="black"),
    "transparent, white strokes": partial(encode_transparent, foreground="white"),
    "transparent, orange strokes": partial(encode_transparent, foreground="orange"),
    "16-bit": encode_16_bit,
    "16-bit, transparent": encode_16_bit_transparent,
    "palette": encode_palette,
    "palette, transparent": encode_palette_transparent,
    "CMYK JPEG": lambda drawing, rng: encode_image(drawing.convert("CMYK"), "JPEG"),
    "EXIF rotation": encode_with_exif_rotation,
    "WebP": lambda drawing, rng: encode_image(drawing, "WEBP", method=0),
    "white on black": partial(encode_colorized, foreground="white", background="black"),
    "yellow strokes": partial(encode_colorized, foreground="yellow"),
    "faint strokes": partial(encode_colorized, foreground="#dddddd"),
    "thick marker": encode_wide_strokes,
    "small, in a corner": encode_in_page_corner,
    "frame at the edge": partial(encode_with_frame, inset=0),
    "frame, inset": partial(encode_with_frame, inset=0.05),
    "screenshot": encode_screenshot,
}
PHOTO_VARIANTS = {
    f"photo, {ruling or 'plain'} paper{', on a desk' if has_desk else ''}": partial(
        simulate_photo, ruling=ruling, has_desk=has_desk
    )
    for has_desk in (False, True)
    for ruling in (None, "ruled", "squared")
}


def encode_svg(strokes, root_attributes='viewBox="-20 -20 300 300"', stroke_width="2", transform="", background=""):
    """Encode Quick, Draw! strokes as degenerate quadratic curves, rotated in a group whose transform undoes it."""
    paths = []
    for xs, ys, *_ in strokes:
        points = [f"{y:g} {-x:g}" for x, y in zip(xs, ys, strict=True)]
        curves = "".join(f"Q{start} {end}" for start, end in zip(points[:1] + points, points, strict=False))
        paths.append(f'<path d="M{points[0]}{curves}"/>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {root_attributes}>{background}<g transform="{transform} rotate(90)"'
        f' style="fill:none;stroke:black;stroke-linecap:round;stroke-linejoin:round;stroke-width:{stroke_width}">'
        f"{''.join(paths)}</g></svg>"
    ).encode()


SVG_VARIANTS = {
    "SVG": encode_svg,
    "SVG, no size": partial(encode_svg, root_attributes="", transform="translate(-100 700)"),
    "SVG, hairlines": partial(encode_svg, stroke_width="0.001"),
    "SVG, background": partial(
        encode_svg, background='<rect x="-20" y="-20" width="100%" height="100%" fill="wheat"/>'
    ),
    "SVG, small on A4": partial(
        encode_svg,
        root_attributes='width="210mm" height="297mm" viewBox="0 0 210 297"',
        transform="matrix(.06 0 0 .06 20 30)",
    ),
}
