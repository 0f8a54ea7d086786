"""Score part labeling by the shipped model and by a model trained on SPG.

    python benchmarks/parts.py DATA [--picture FILE]

A score is the mean fraction of a sketch's pixels that have the correct part.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from numpy.typing import NDArray
from PIL import Image

from sketchseek.core.settings import Settings
from sketchseek.encoders.base import Encoder
from sketchseek.encoders.query_images import render_sketch_image
from sketchseek.indexing.runtime import Runtime
from sketchseek.meshes.mesh import Mesh
from sketchseek.segmentation.contours import synthesize_drawing
from sketchseek.segmentation.drawings import LabeledDrawing, read_spg
from sketchseek.segmentation.meshes import SegmentedMesh, read_segmented_mesh
from sketchseek.segmentation.model import PartModel, load_part_model
from sketchseek.segmentation.training import train_part_model
from sketchseek.segmentation.training_data import load_training_drawings
from sketchseek.segmentation.visualization import render_segmentation
from sketchseek.sketches.reader import read_sketches
from sketchseek.sketches.sketch import Sketch
from sketchseek_cli.terminal import show_progress_bars

type ScoresByClass = dict[str, NDArray[np.float64]]

TRAINING_DRAWINGS_PER_CLASS = 200
TEST_SLICE = slice(750, 800)


class ClassMapping(NamedTuple):
    """The correspondence between a class of the labeled PSB meshes and a class of the shipped model."""

    class_name: str
    part_aliases: dict[str, str]
    """The shipped model's name for each part that the dataset names differently."""
    upper_part: str
    """A part that is above `lower_part` when the mesh is upright."""
    lower_part: str


MAPPING_BY_DIRECTORY = {
    "Airplane": ClassMapping("airplane", {"rudder": "stabilizer"}, "rudder", "stabilizer"),
    "Chair": ClassMapping("chair", {"arm": "back", "backsupport": "back", "support": "seat"}, "support", "leg"),
    "FourLeg": ClassMapping("quadruped", {"earhorn": "ear", "neck": "body", "torso": "body"}, "torso", "leg"),
    "Human": ClassMapping(
        "human",
        {"torso": "body", "upperarm": "arm", "lowerarm": "arm", "upperleg": "leg", "lowerleg": "leg"},
        "head",
        "foot",
    ),
    "Table": ClassMapping("table", {"support": "top"}, "support", "leg"),
    "Vase": ClassMapping("vase", {"base": "body", "top": "lip", "spout": "handle"}, "top", "body"),
}
# The ground truth does not distinguish stiles from the back, or stretchers from the legs.
PREDICTED_PART_ALIASES = {"stile": "back", "stretcher": "leg"}
SPG_AIRPLANE_ALIASES = {"front wings": "wing", "windows": "body", "tail wings": "stabilizer"}
SKETCH_DIRECTORY_BY_CLASS = {
    "airplane": "shrec13/sketches/airplane",
    "bicycle": "shrec13/sketches/bicycle",
    "candelabrum": "quickdraw/other/chandelier",
    "chair": "quickdraw/shrec13/chair",
    "human": "tuberlin-other/person walking",
    "lamp": "quickdraw/shrec13/floor_lamp",
    "quadruped": "shrec13/sketches/horse",
    "rifle": "quickdraw/other/rifle",
    "table": "quickdraw/shrec13/table",
    "vase": "quickdraw/shrec13/vase",
}


def rename_parts(part_names: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
    return [aliases.get(name, name) for name in part_names]


def score_drawings(model: PartModel, encoder: Encoder, drawings: Iterable[LabeledDrawing]) -> ScoresByClass:
    """Return (drawing_count, 4) accuracies per class: class provided, class predicted, and both without strokes."""

    def score_drawing(drawing: LabeledDrawing) -> tuple[str, list[float]]:
        encoder_output = encoder.encode_image(render_sketch_image(drawing.sketch))
        predicted_class, confidence = model.classify_embedding(encoder_output.embedding)
        is_class_correct = predicted_class == drawing.class_name and confidence >= 0.5
        part_names = np.array(rename_parts(model.header.parts_by_class[drawing.class_name], PREDICTED_PART_ALIASES))
        expected_names = np.array(drawing.part_names)[drawing.part_indices]
        scores = []
        for sketch in (drawing.sketch, replace(drawing.sketch, strokes=())):
            predicted_names = part_names[model.label_pixels(sketch, encoder_output, drawing.class_name)]
            accuracy = np.mean(predicted_names == expected_names)
            scores += [accuracy, accuracy if is_class_correct else 0.0]
        return drawing.class_name, scores

    rows_by_class = defaultdict(list)
    with ThreadPoolExecutor(encoder.stream_count) as pool:
        for class_name, scores in pool.map(score_drawing, drawings):
            rows_by_class[class_name].append(scores)
    return {class_name: np.array(rows) for class_name, rows in sorted(rows_by_class.items())}


def print_mean_scores(title: str, score_arrays: Iterable[NDArray[np.float64]]) -> None:
    scores = np.concatenate(list(score_arrays))
    print(f"| {title} | {len(scores)} | {' | '.join(f'{mean:.3f}' for mean in scores.mean(axis=0))} |", flush=True)


def print_split_scores(title: str, scores_by_class: ScoresByClass) -> None:
    score_arrays = list(scores_by_class.values())
    print_mean_scores(f"{title}, all", score_arrays)
    print_mean_scores(f"{title}, tuning", score_arrays[::2])
    print_mean_scores(f"{title}, held out", score_arrays[1::2])


def orient_upright(model: SegmentedMesh, upper_part: str, lower_part: str) -> SegmentedMesh:
    """Rotate `model` to Y-up. The labeled meshes have arbitrary up axes, but people draw objects upright."""
    if not {upper_part, lower_part} <= set(model.part_names):
        return model
    surface = trimesh.Trimesh(model.mesh.vertices, model.mesh.faces, process=False)

    def compute_centroid(part_name: str) -> NDArray[np.float64]:
        face_mask = model.part_indices == model.part_names.index(part_name)
        return np.asarray(np.average(surface.triangles_center[face_mask], 0, surface.area_faces[face_mask]))

    offset = compute_centroid(upper_part) - compute_centroid(lower_part)
    up_axis = surface.extents.argmin() if upper_part == "rudder" else abs(offset).argmax()
    rotation = trimesh.geometry.align_vectors(np.eye(3)[up_axis] * np.sign(offset)[up_axis], [0, 1, 0])[:3, :3]
    return model._replace(mesh=Mesh.from_arrays(model.mesh.vertices @ rotation.T, model.mesh.faces))


def generate_contour_drawings(data_directory: Path) -> Iterator[LabeledDrawing]:
    rng = np.random.default_rng(0)
    for directory_name, mapping in MAPPING_BY_DIRECTORY.items():
        for path in sorted((data_directory / "labeled-psb" / directory_name).glob("*.off")):
            model = orient_upright(read_segmented_mesh(path), mapping.upper_part, mapping.lower_part)
            model = model._replace(part_names=rename_parts(model.part_names, mapping.part_aliases))
            for _ in range(3):
                yield synthesize_drawing(model, mapping.class_name, rng, augmentation_strength=0)


def render_example_grid(
    model: PartModel, encoder: Encoder, data_directory: Path, column_count: int = 8, cell_width: int = 140
) -> Image.Image:
    """Segment the first `column_count` sketches of each class, without selection and without providing the class."""
    cell_height = cell_width * 656 // 560  # The aspect ratio of `render_segmentation`.
    grid = Image.new("RGB", (column_count * cell_width, len(SKETCH_DIRECTORY_BY_CLASS) * cell_height), "white")
    for row, directory_name in enumerate(SKETCH_DIRECTORY_BY_CLASS.values()):
        paths = sorted((data_directory / directory_name).iterdir())
        sketches = (sketch for path in paths for _, sketch in read_sketches(path) if isinstance(sketch, Sketch))
        for column, sketch in enumerate(islice(sketches, column_count)):
            segmentation = model.segment_sketch(sketch, encoder.encode_image(render_sketch_image(sketch)))
            cell = render_segmentation(sketch, segmentation).resize((cell_width, cell_height), Image.Resampling.LANCZOS)
            grid.paste(cell, (column * cell_width, row * cell_height))
    return grid.quantize(64)


def report_shipped_model(model: PartModel, encoder: Encoder, data_directory: Path) -> None:
    scores_by_class = score_drawings(model, encoder, generate_contour_drawings(data_directory))
    print_split_scores("Shipped, labeled meshes", scores_by_class)
    for class_name, scores in scores_by_class.items():
        print_mean_scores(f"Shipped, {class_name}", [scores])
    airplanes = (
        drawing._replace(part_names=rename_parts(drawing.part_names, SPG_AIRPLANE_ALIASES))
        for drawing in islice(read_spg(data_directory / "spg/airplane.ndjson"), 400, None)
    )
    print_mean_scores("Shipped, SPG's airplanes", score_drawings(model, encoder, airplanes).values())


def report_spg_model(encoder: Encoder, spg_directory: Path) -> None:
    drawings, drawing_count = load_training_drawings(spg_directory, TRAINING_DRAWINGS_PER_CLASS)
    with show_progress_bars() as progress:
        model = train_part_model(drawings, drawing_count, encoder, progress=progress)
    paths = sorted(spg_directory.glob("*.ndjson"))
    test_drawings = (drawing for path in paths for drawing in list(read_spg(path))[TEST_SLICE])
    print_split_scores("Trained on SPG", score_drawings(model, encoder, test_drawings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the benchmark data directory")
    parser.add_argument("--picture", type=Path, help="write the shipped model's segmentations of real sketches here")
    arguments = parser.parse_args()
    settings = Settings.load()
    shipped_model = load_part_model(None)
    with closing(Runtime(settings, settings.worker_count)) as runtime:
        if arguments.picture:
            render_example_grid(shipped_model, runtime.encoder, arguments.data).save(arguments.picture, optimize=True)
        print("| Test | Sketches | Class given | Not given | As an image: given | Not given |")
        print("|---|---|---|---|---|---|")
        report_shipped_model(shipped_model, runtime.encoder, arguments.data)
        report_spg_model(runtime.encoder, arguments.data / "spg")


if __name__ == "__main__":
    main()
