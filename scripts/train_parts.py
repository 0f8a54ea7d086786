"""Train the shipped part model on drawings of the generated sample meshes, for the ten classes of Li (2015).

python scripts/train_parts.py
"""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from sketchseek.core.settings import Settings
from sketchseek.indexing.runtime import Runtime
from sketchseek.samples import MODEL_GENERATORS
from sketchseek.samples.rng import create_sample_rng
from sketchseek.segmentation.contours import synthesize_drawing
from sketchseek.segmentation.drawings import LabeledDrawing
from sketchseek.segmentation.meshes import join_part_meshes
from sketchseek.segmentation.training import train_part_model
from sketchseek_cli.terminal import show_progress_bars

OUTPUT_PATH = Path(__file__).parents[1] / "shared/sketchseek/tables/part_model.npz"
CLASS_NAMES = [class_name for class_name in MODEL_GENERATORS if class_name not in ("car", "guitar")]
SAMPLE_INDICES = range(4, 604)  # Indices 0 to 3 are the demo's models, and are held out.
EPOCH_COUNT = 5


def generate_drawings() -> Iterator[LabeledDrawing]:
    rng = np.random.default_rng(0)
    for index in SAMPLE_INDICES:
        for class_name in CLASS_NAMES:
            model = join_part_meshes(MODEL_GENERATORS[class_name](create_sample_rng(index)))
            yield synthesize_drawing(model, class_name, rng)


def main() -> None:
    settings = Settings.load()
    drawing_count = len(SAMPLE_INDICES) * len(CLASS_NAMES)
    with closing(Runtime(settings, settings.worker_count)) as runtime, show_progress_bars() as progress:
        model = train_part_model(generate_drawings(), drawing_count, runtime.encoder, EPOCH_COUNT, progress)
    OUTPUT_PATH.write_bytes(model.to_bytes())


if __name__ == "__main__":
    main()
