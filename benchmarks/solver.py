"""Time the sparse CDMR solver against the dense inverse at the paper's size, 8,458 nodes.

    python benchmarks/solver.py DATA WORK

The sketches are SHREC'13's 1,297, which are the queries, TU-Berlin's others, and doodles up to the node count. Each
solver starts from scaled distances: the sparse one from each node's nearest neighbors, the dense one from all pairs.
"""

import time
from functools import partial
from itertools import islice

import numpy as np
from galleries import build_parser, list_file_classes, measure_seconds, prepare_gallery, read_stored_sketches
from scipy.sparse import csr_array

from sketchseek import Cdmr, Library
from sketchseek.catalog.scan import list_files
from sketchseek.evaluation.measures import compute_average_precision
from sketchseek.indexing.bags import read_histogram_blocks, read_manifold
from sketchseek.ranking import cdmr
from sketchseek.ranking.distances import use_local_threads
from sketchseek.search.methods.classic import (
    ClassicMethod,
    build_sketch_blocks,
    compute_scaled_distances,
    find_sketch_neighbors,
)
from sketchseek.sketches.reader import is_sketch_file
from sketchseek.storage.store import LocalStore
from sketchseek_cli.terminal import show_progress_bars

NODE_COUNT = 8458
SKETCH_DIRECTORIES = ("shrec13/sketches", "tuberlin-other", "quickdraw/other")


def main() -> None:
    arguments = build_parser(__doc__).parse_args()
    paths_by_directory = [list_files(arguments.data / directory, is_sketch_file) for directory in SKETCH_DIRECTORIES]
    all_sketches = (sketch for paths in paths_by_directory for path in paths for sketch in read_stored_sketches(path))

    classes_by_path = prepare_gallery(arguments.data, arguments.work)
    library = Library(arguments.work / "classic")
    config = Cdmr(variant="F")
    with show_progress_bars() as progress:
        library.add(*classes_by_path, classic=True, encoder=False, progress=progress)
        snapshot = library.catalog.get_latest_snapshot()
        assert snapshot.manifest.classic_part is not None
        content_hashes = snapshot.classic_hashes
        sketches = list(islice(all_sketches, NODE_COUNT - len(content_hashes)))
        with use_local_threads(library.settings.worker_count):
            method = ClassicMethod(snapshot, library.runtime, config)
            features = method.extract_sketch_features(sketches, LocalStore(arguments.work / "sketches"), progress)
            assert features.word_counts is not None
            sketch_blocks = build_sketch_blocks(features.word_counts)
            model_blocks = read_histogram_blocks(snapshot.store, content_hashes, "dsift")
            ss_neighbors, sm_neighbors = find_sketch_neighbors(sketch_blocks, features.model_distances)
            mm_neighbors = read_manifold(snapshot.store, snapshot.manifest.classic_part)
            sketch_indices = np.arange(len(sketches))
            ss = compute_scaled_distances(sketch_blocks, sketch_blocks, sketch_indices, cdmr.SKETCH_DISTANCE_RANGE)
            mm = compute_scaled_distances(model_blocks, model_blocks, np.arange(len(content_hashes)))
    sm = cdmr.scale_across_domains(features.model_distances)
    label_links = csr_array((len(ss), len(mm)))

    def solve_sparse(query_indices: np.ndarray) -> np.ndarray:
        manifold = cdmr.CrossDomainManifold(ss_neighbors, sm_neighbors, mm_neighbors, label_links, config)
        return manifold.score_sketch_queries(ss[query_indices], sm[query_indices], query_indices)

    start = time.perf_counter()
    dense_relevance = cdmr.compute_dense_relevance(ss, sm, mm, label_links, config)
    dense_seconds = time.perf_counter() - start
    sparse_seconds = np.median([measure_seconds(partial(solve_sparse, np.array([index]))) for index in range(9)])
    print(
        f"{len(ss) + len(mm):,} nodes: dense {dense_seconds:.1f} s, sparse {1000 * sparse_seconds:.0f} ms, "
        f"{dense_seconds / sparse_seconds:.0f}x"
    )

    query_classes = np.array([path.parent.name for path in paths_by_directory[0]])
    query_indices = np.arange(len(query_classes))
    columns, file_classes = list_file_classes(snapshot, content_hashes, classes_by_path)
    for name, relevance in (("dense", dense_relevance[query_indices]), ("sparse", solve_sparse(query_indices))):
        ranked_classes = file_classes[np.argsort(-relevance[:, columns], kind="stable")]
        print(f"{name} mAP {compute_average_precision(ranked_classes == query_classes[:, np.newaxis]).mean():.4f}")


if __name__ == "__main__":
    main()
