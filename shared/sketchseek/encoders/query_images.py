"""Conversion of sketches and photos to the encoder's input images."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sketchseek.core.images import flatten_image
from sketchseek.core.stage_configs import SKETCH_CONFIG
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.sketches.sketch import Sketch


def render_sketch_image(sketch: Sketch) -> NDArray[np.uint8]:
    return sketch.render_image(ENCODER_PROFILE.image_size, SKETCH_CONFIG.fill, SKETCH_CONFIG.stroke_width)


def resize_photo(photo: Image.Image) -> NDArray[np.uint8]:
    """Resize `photo` to a square without preserving its aspect ratio, as in the encoder's training."""
    size = ENCODER_PROFILE.image_size
    return np.asarray(Image.fromarray(flatten_image(photo)).resize((size, size), Image.Resampling.BILINEAR))
