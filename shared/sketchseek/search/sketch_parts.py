"""Segmentation of one sketch into parts, which needs a runtime but no library."""

from sketchseek.core.blas import limit_blas_threads
from sketchseek.core.results import Segmentation
from sketchseek.encoders.query_images import render_sketch_image
from sketchseek.indexing.runtime import Runtime
from sketchseek.segmentation.model import load_part_model
from sketchseek.sketches.sketch import Sketch


def find_sketch_parts(sketch: Sketch, class_name: str | None, runtime: Runtime) -> Segmentation:
    """Segment `sketch` with the configured part model. Its class is predicted if `class_name` is None."""
    part_model = load_part_model(runtime.settings.part_model)
    with limit_blas_threads():
        encoder_output = runtime.encoder.encode_image(render_sketch_image(sketch))
        return part_model.segment_sketch(sketch, encoder_output, class_name)
