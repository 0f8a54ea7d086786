"""Score duplicate detection on The Base Mesh's models, plus transformed copies and near-duplicate negatives.

python benchmarks/duplicates.py DATA WORK
"""

import time
from pathlib import Path

from alterations import generate_variants, score_groups
from galleries import build_parser

from sketchseek import Library
from sketchseek.core.results import Duplicate
from sketchseek.shapes.match import Match
from sketchseek_cli.terminal import show_progress_bars

# A group starts with its shortest path, and transforms are scored only if that is the original. The long name of the
# variants' directory ensures that it is.
VARIANT_DIRECTORY_NAME = "variants-" + "x" * 99


def build_match(duplicate: Duplicate) -> Match:
    return Match(duplicate.scale, *(name in duplicate.kinds for name in ("rotated", "mirrored", "retriangulated")))


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--every", type=int, default=6, help="generate variants of every Nth model, from the second")
    arguments = parser.parse_args()
    source_directory = (arguments.data / "cc0/base-meshes").resolve()
    variant_directory = arguments.work / VARIANT_DIRECTORY_NAME
    source_paths = sorted(source_directory.glob("*.glb"))
    variants = generate_variants(source_paths[1 :: arguments.every], variant_directory, seed=0)
    library = Library(arguments.work / "variants-index")
    with show_progress_bars() as progress:
        library.add(source_directory, variant_directory, progress=progress)
    for run_name in ("first", "second"):
        start = time.perf_counter()
        groups = library.duplicates()
        print(f"The {run_name} run over {library.status().models:,} files takes {time.perf_counter() - start:.1f} s")

    # The data set contains one mesh under these two names. Their grays differ, so they count as false negatives.
    known_duplicates = [[source_directory / "9mm_bullet.glb", source_directory / "762x51mm_bullet.glb"]]
    matches = [[(Path(duplicate.path), build_match(duplicate)) for duplicate in group.matches] for group in groups]
    score = score_groups(matches, variants, known_duplicates)
    print(f"Precision {score.precision:.3f}, recall {score.recall:.3f}; transforms {score.transform_accuracy:.3f}")
    print("False positives:", *score.false_pairs, "False negatives:", *score.missed_pairs, sep="\n")


if __name__ == "__main__":
    main()
