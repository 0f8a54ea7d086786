"""Rendering of a segmented sketch, with one color per part."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from sketchseek.core.results import Segmentation
from sketchseek.sketches.sketch import SKETCH_SIZE, Sketch

# Six colors from Okabe and Ito's palette, which are distinguishable under common color blindness, and three more.
PART_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c6d31", "#444444")
_UNCLASSIFIED_COLOR = "#999999"
_MARGIN = 24  # Pixels.
_LEGEND_HEIGHT = 96  # Pixels.


def render_segmentation(sketch: Sketch, segmentation: Segmentation) -> Image.Image:
    """Draw each part in its own color, above a legend. A sketch of no known class is drawn in gray."""
    canvas_size = SKETCH_SIZE + 2 * _MARGIN
    image = Image.new("RGB", (canvas_size, canvas_size + _LEGEND_HEIGHT), "white")
    origin = (canvas_size - np.array(sketch.lines.shape[::-1])) // 2
    layers = [(name, np.array(pixels)) for name, pixels in segmentation.ink.items()]
    if not layers:
        layers = [("", sketch.pixel_coordinates)]
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))

    draw = ImageDraw.Draw(image)
    draw.text((_MARGIN, canvas_size - 10), segmentation.kind or "none of the known classes", "black", font_size=32)
    legend_x = _MARGIN
    legend_y = canvas_size + 28
    for part_index, (name, pixels) in enumerate(layers):
        if not len(pixels):  # An absent part keeps its index, so each part has the same color in every sketch.
            continue
        color = PART_COLORS[part_index % len(PART_COLORS)] if name else _UNCLASSIFIED_COLOR
        mask = np.zeros((canvas_size, canvas_size), np.uint8)
        x, y = (pixels + origin).T
        mask[y, x] = 255
        image.paste(color, (0, 0), Image.fromarray(cv2.blur(cv2.dilate(mask, kernel), (2, 2))))

        text_width = round(draw.textlength(name, font_size=28))
        if legend_x + text_width > canvas_size:
            legend_x = _MARGIN
            legend_y += 32
        draw.text((legend_x, legend_y), name, color, font_size=28)
        legend_x += text_width + 16
    return image
