"""Discovery and loading of the labeled drawings in a training directory."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from sketchseek.catalog.scan import list_files
from sketchseek.core.errors import InputError
from sketchseek.core.files import prefix_errors
from sketchseek.meshes.registry import get_mesh_extension
from sketchseek.segmentation.contours import synthesize_drawing
from sketchseek.segmentation.drawings import LabeledDrawing, read_spg
from sketchseek.segmentation.meshes import get_labels_path, read_segmented_mesh


def load_training_drawings(directory: Path, max_drawings_per_class: int) -> tuple[Iterator[LabeledDrawing], int]:
    """Return a lazy iterator over the drawings in `directory`, and an upper bound on their number.

    A class is either a file of sketches in SPG's format, or a subdirectory of meshes that each have a labels file.
    """
    spg_paths = list_files(directory, lambda name: name.endswith(".ndjson"))
    mesh_paths_by_class: dict[str, list[Path]] = {}
    for path in list_files(directory, get_mesh_extension):
        if get_labels_path(path).exists():
            mesh_paths_by_class.setdefault(path.parent.name, []).append(path)
    if not spg_paths and not mesh_paths_by_class:
        raise InputError(
            f"{directory} has neither CLASS.ndjson with CLASS.txt, nor CLASS/NAME.off with NAME_labels.txt"
        )

    def generate_drawings() -> Iterator[LabeledDrawing]:
        for path in spg_paths:
            yield from islice(read_spg(path), max_drawings_per_class)
        rng = np.random.default_rng(0)
        for class_name, mesh_paths in mesh_paths_by_class.items():
            for mesh_index, path in enumerate(mesh_paths[:max_drawings_per_class]):
                model = read_segmented_mesh(path)
                with prefix_errors(path):
                    # The class's drawings are distributed round-robin over its meshes.
                    for _ in range(mesh_index, max_drawings_per_class, len(mesh_paths)):
                        yield synthesize_drawing(model, class_name, rng)

    return generate_drawings(), max_drawings_per_class * (len(spg_paths) + len(mesh_paths_by_class))
