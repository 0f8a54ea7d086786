"""The meshes and sketches that the shipped tables are fitted to.

The meshes are The Base Mesh (CC0) and the project's sample models, all Y up. The sketches are from Quick, Draw!
(Google) and TU-Berlin (Eitz, Hays and Alexa), both CC BY 4.0, and exclude every class that the benchmarks query.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import trimesh

from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.reader import read_mesh
from sketchseek.samples import MODEL_GENERATORS
from sketchseek.samples.rng import create_sample_rng
from sketchseek.sketches.reader import read_sketches
from sketchseek.sketches.sketch import Sketch

# The classes that equal, are hyponyms of, or are near synonyms of one of SHREC'13's 90 classes.
EXCLUDED_CLASSES = {
    *("aircraft carrier", "alarm clock", "ambulance", "animal migration", "arm", "armchair", "binoculars", "blimp"),
    *("bookshelf", "bulldozer", "bus", "cactus", "canoe", "chandelier", "clock", "coffee cup", "computer", "cup"),
    *("eyeglasses", "finger", "firetruck", "flamingo", "flip flops", "flying bird", "flying saucer", "helmet"),
    *("hospital", "lantern", "lighthouse", "mosquito", "mug", "owl", "parachute", "parrot", "penguin", "police car"),
    *("rollerskates", "school bus", "smiley face", "speedboat", "streetlight", "swan", "tractor", "van", "whale"),
    *("cello", "garden", "jail", "keyboard", "person sitting", "person walking", "violin"),
}
# Classes that are only related to one of those. They are also excluded wherever class labels are used.
RELATED_CLASSES = {"The Mona Lisa", "beard", "crown", "goatee", "popsicle", "zebra"}
# The number of sketches per class that `sample_sketches` takes from each collection.
SAMPLE_COUNTS = {"quickdraw/other": 3, "tuberlin-other": 12}


def _list_class_directories(collection_directory: Path) -> list[Path]:
    return [path for path in sorted(collection_directory.iterdir()) if path.name not in EXCLUDED_CLASSES]


def _iterate_class_sketches(class_directory: Path) -> Iterator[Sketch]:
    return (sketch for path in sorted(class_directory.iterdir()) for _, sketch in read_sketches(path))


def sample_sketches(data_directory: Path) -> Iterator[Sketch]:
    """Yield the first few sketches of each class."""
    for collection, sample_count in SAMPLE_COUNTS.items():
        for class_directory in _list_class_directories(data_directory / collection):
            yield from islice(_iterate_class_sketches(class_directory), sample_count)


def iterate_labeled_sketches(data_directory: Path) -> Iterator[tuple[Sketch, str]]:
    """Yield every sketch, with a label that consists of its collection and class name."""
    for collection in SAMPLE_COUNTS:
        for class_directory in _list_class_directories(data_directory / collection):
            if class_directory.name not in RELATED_CLASSES:
                label = str(class_directory.relative_to(data_directory))
                yield from ((sketch, label) for sketch in _iterate_class_sketches(class_directory))


def iterate_meshes(data_directory: Path) -> Iterator[Mesh]:
    yield from map(read_mesh, sorted((data_directory / "cc0/base-meshes").glob("*.glb")))
    for generate_parts in MODEL_GENERATORS.values():
        for seed in range(4, 12):  # The demo uses seeds 0 to 3.
            full_mesh = trimesh.util.concatenate(list(generate_parts(create_sample_rng(seed)).values()))
            yield Mesh.from_arrays(full_mesh.vertices, full_mesh.faces)
