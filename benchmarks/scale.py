"""Time libraries of 10,000 and 100,000 models, or search a library of a million.

    python benchmarks/scale.py DATA WORK [--million]

The features are synthetic: each is a gallery model's, moved a third of the way to one of its neighbors, plus a third
of the difference between two random gallery models. The files are one-triangle placeholders, and two in five are named
after their class. The library of a million has records but no files, and is compacted from ten segments that differ
only in their visual descriptors.
"""

import shutil
import struct
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from galleries import build_parser, index_gallery, measure_seconds, prepare_gallery, print_heading, print_row
from gateway import GatewayClient, load_stroke_sketches, run_gateway, time_encoder_pass
from msgspec.structs import replace
from numpy.typing import NDArray

from sketchseek import Filter, Library, Remote
from sketchseek.catalog.manifest import Manifest, RowIndex
from sketchseek.catalog.model_features import read_model_features
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.sync import sync_directories
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.core.progress import ignore_progress
from sketchseek.core.stage_configs import get_descriptor_config
from sketchseek.core.vectors import Vectors, normalize_vectors, quantize_vectors, shrink_directions
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.indexing.publishing import compact_segments
from sketchseek.indexing.segments import read_segment, write_segment
from sketchseek.ranking.descriptors import compute_model_descriptors
from sketchseek.ranking.distances import find_nearest_neighbors, use_local_threads
from sketchseek.ranking.feature_table import FeatureColumns, PcaProjection, Segment
from sketchseek.search.filters import NO_FILTER
from sketchseek.search.methods.registry import create_method
from sketchseek.search.query import Query, load_sketch
from sketchseek.search.search_index import SearchIndex
from sketchseek.search.searcher import Searcher
from sketchseek.search.snapshot_reader import SnapshotReader

BLOCK_SIZE = 2000  # Rows generated at a time. The row count of every segment must be a multiple of it.
NEIGHBOR_COUNT = 8
RECALL_SAMPLE_SIZE = 500  # Rows whose exact neighbors are computed.
WARM_UP_SEARCH_COUNT = 40  # The first search on each of the gateway's threads takes about 20% longer.
PAGE_SIZE = 48

type Measurements = dict[str, float]  # By row label.
type SegmentContents = tuple[list[str], Segment]  # The content hash of each row, and the rows.


class FeatureGenerator:
    """Generates the features of any number of models by perturbing those of the gallery."""

    def __init__(self, data_directory: Path, work_directory: Path) -> None:
        library = index_gallery(data_directory, work_directory)
        classes_by_path = prepare_gallery(data_directory, work_directory)
        store = library.catalog.store
        features = [read_model_features(store, library.get_record(path).content_hash) for path in classes_by_path]
        self._class_names = list(classes_by_path.values())
        self._embeddings = np.stack([model.embeddings[0] for model in features])
        self._outlines = np.stack([model.outlines[0] for model in features])
        visual_descriptors = quantize_vectors(compute_model_descriptors(self._embeddings).visual)
        self._neighbor_indices = find_nearest_neighbors(visual_descriptors, [], NEIGHBOR_COUNT).indices

    def get_relative_path(self, model_index: int) -> str:
        is_named = model_index % 5 < 2
        stem = self._class_names[model_index % len(self._class_names)] if is_named else "part"
        return f"{model_index // 500}/{stem}_{model_index}.stl"

    def generate_block(self, start_index: int) -> tuple[Vectors, NDArray[np.int8]]:
        """Return the embeddings and outline descriptors of the `BLOCK_SIZE` models from `start_index`, the seed."""
        rng = np.random.default_rng(start_index)
        embeddings = self._embeddings
        sources = np.arange(start_index, start_index + BLOCK_SIZE) % len(embeddings)
        neighbors = self._neighbor_indices[sources, rng.integers(NEIGHBOR_COUNT, size=BLOCK_SIZE)]
        first, second = rng.integers(len(embeddings), size=(2, BLOCK_SIZE))
        offsets = (embeddings[neighbors] - embeddings[sources] + embeddings[first] - embeddings[second]) / 3
        outlines = self._outlines[sources] // 3 * 2 + self._outlines[neighbors] // 3
        return normalize_vectors(embeddings[sources] + offsets), outlines

    def generate_columns(self, row_count: int) -> FeatureColumns:
        blocks = (
            FeatureColumns.from_descriptors(compute_model_descriptors(embeddings), outlines)
            for embeddings, outlines in map(self.generate_block, range(0, row_count, BLOCK_SIZE))
        )
        return FeatureColumns._make(np.concatenate(arrays) for arrays in zip(*blocks, strict=True))

    def generate_visual_descriptors(self, start_index: int, row_count: int) -> NDArray[Any]:
        """Return that column alone, which avoids the cost of the concept descriptors."""
        calibration = ENCODER_PROFILE.calibration
        blocks = []
        for block_start in range(start_index, start_index + row_count, BLOCK_SIZE):
            embeddings, _ = self.generate_block(block_start)
            descriptors = shrink_directions(embeddings - calibration.view_mean, calibration.pose_directions)
            blocks.append(quantize_vectors(descriptors))
        return np.concatenate(blocks)


def write_placeholder_files(paths: Iterable[Path]) -> None:
    """Write a different one-triangle binary STL to each of `paths`."""
    for index, path in enumerate(paths):
        normal = (0, 0, 1)
        vertex_coordinates = (0, 0, 0, index + 1, 0, 0, 0, 1, 0)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(struct.pack("<80xL12f2x", 1, *normal, *vertex_coordinates))


def publish_segments(library: Library, segments: Iterable[SegmentContents]) -> None:
    def build_manifest(snapshot: Snapshot) -> Manifest:
        parts = tuple(write_segment(snapshot, RowIndex(hashes), segment) for hashes, segment in segments)
        return replace(snapshot.manifest, descriptor_digest=get_descriptor_config().digest, segments=parts)

    library.catalog.publish_snapshot(build_manifest)


def force_compaction(library: Library) -> None:
    """Compact the segments, even if the indexing plan does not require it."""
    with use_local_threads(library.settings.worker_count):
        compact_segments(library.catalog)


def build_hybrid_index(library: Library) -> SearchIndex[Any]:
    return Searcher(library.catalog, library.runtime).get_index("hybrid")


def measure_http_latency(library: Library, address: str, sketches: Sequence[bytes]) -> Measurements:
    with closing(GatewayClient(address)) as client:
        # Interleaving the two measurements exposes them to the same drift in the machine's speed.
        times_ms = [(time_encoder_pass(library, sketch), client.time_search(sketch)) for sketch in sketches]
    encoder_times_ms, search_times_ms = np.array(times_ms[WARM_UP_SEARCH_COUNT:]).T
    encoder_ms = float(np.median(encoder_times_ms))
    median_ms, p95_ms = np.percentile(search_times_ms, [50, 95])
    return {
        "Encoder pass, ms": encoder_ms,
        "HTTP search, median, ms": median_ms,
        "HTTP search, p95, ms": p95_ms,
        "p95 / encoder pass": p95_ms / encoder_ms,
    }


def measure_recall(library: Library, sketches: Sequence[bytes]) -> Measurements:
    """Compare searches with full-dimension scoring of every row on the same graph, and the graph with the exact one."""
    snapshot = library.catalog.get_latest_snapshot()
    method = build_hybrid_index(library).method
    queries = [method.extract_features(Query(sketch=load_sketch(sketch))) for sketch in sketches]

    def search_top_ids(is_exact: bool) -> list[set[str]]:
        reader = SnapshotReader(snapshot)
        if is_exact:
            # The table is built lazily from this list, so the projections must be removed before its first use.
            segments = reader.embedding_index.segments
            segments[:] = [segment._replace(projection=PcaProjection.create_empty()) for segment in segments]
            reader.embedding_index.table.is_exact = True
        index = SearchIndex(reader, create_method("hybrid", reader, library.runtime))
        return [{result.id for result in index.rank_query(query, NO_FILTER, 0, 10).results} for query in queries]

    id_pairs = zip(search_top_ids(is_exact=False), search_top_ids(is_exact=True), strict=True)
    search_recall = np.mean([len(approximate_ids & exact_ids) / 10 for approximate_ids, exact_ids in id_pairs])

    base_segment = read_segment(snapshot, snapshot.manifest.segments[0])
    sample, remainder = np.split(base_segment.columns.visual_descriptors, [RECALL_SAMPLE_SIZE])
    exact_distances = find_nearest_neighbors(sample, [remainder], NEIGHBOR_COUNT).distances
    graph_recall = np.mean(base_segment.neighbors.distances[:RECALL_SAMPLE_SIZE] <= exact_distances[:, -1:] + 1e-5)
    return {"Recall@10 of a search": float(search_recall), "Recall@8 of the graph": float(graph_recall)}


def measure_new_file_latency(
    library: Library, remote: Remote, source_path: Path, model_directory: Path, sketch: bytes
) -> float:
    """Copy `source_path` into the watched `model_directory`, and return the seconds until a search returns it."""
    initial_version = library.catalog.get_latest_version()
    start_time = time.perf_counter()
    new_path = str(shutil.copy(source_path, model_directory))
    # Searches have priority over indexing, so none is sent until the file's record and its features are published.
    while library.catalog.get_latest_version() < initial_version + 2:
        time.sleep(0.05)
    format_filter = Filter(format=source_path.suffix.removeprefix("."))
    while new_path not in [result.path for result in remote.search(sketch, only=format_filter)]:
        time.sleep(0.25)
    return time.perf_counter() - start_time


def measure_gateway(
    library: Library, model_directory: Path, data_directory: Path, sketches: Sequence[bytes]
) -> Measurements:
    with run_gateway("serve", "--data", library.settings.data) as (server, address), closing(Remote(address)) as remote:
        measurements = measure_http_latency(library, address, sketches)
        measurements["Gateway memory, GB"] = server.memory_info().rss / 1e9
        processes = [server, *server.children(recursive=True)]
        total_bytes = sum(process.memory_full_info().pss for process in processes)
        measurements["Gateway and indexer memory, GB"] = total_bytes / 1e9

        latencies_seconds = []
        for path in sorted(data_directory.glob("cc0/by-class/teapot/*"))[:2]:
            latencies_seconds.append(measure_new_file_latency(library, remote, path, model_directory, sketches[0]))
            time.sleep(3)
        measurements["Until a new file is searchable, s"] = max(latencies_seconds)
        measurements["Listing a page, first call, s"] = measure_seconds(lambda: remote.models(top=PAGE_SIZE))
        measurements["Semantic tree, first call, s"] = measure_seconds(remote.tree)
    return measurements


def measure_library(
    generator: FeatureGenerator, model_count: int, data_directory: Path, work_directory: Path
) -> Measurements:
    """Build a library of `model_count` placeholder files in `work_directory`, which is cleared, and measure it."""
    shutil.rmtree(work_directory, ignore_errors=True)
    model_directory = work_directory / "models"
    library_directory = work_directory / "index"
    paths = [model_directory / generator.get_relative_path(index) for index in range(model_count)]
    write_placeholder_files(paths)
    time.sleep(2.1)  # A scan does not rely on the timestamps of a file that was modified in the last 2 s.

    library = Library(library_directory)
    sketches = load_stroke_sketches(data_directory)
    measurements: Measurements = {}
    measurements["Hashing the files, s"] = measure_seconds(
        lambda: sync_directories(library.catalog, {bytes(model_directory)}, ignore_progress)
    )
    content_hashes = [library.get_record(path).content_hash for path in paths]
    publish_segments(library, [(content_hashes, Segment.build_base(generator.generate_columns(model_count)))])
    measurements["Compacting, s"] = measure_seconds(partial(force_compaction, library))
    measurements["Rescanning with a new `Library`, s"] = measure_seconds(lambda: Library(library_directory).add())
    load_seconds = [measure_seconds(lambda: build_hybrid_index(Library(library_directory))) for _ in range(3)]
    measurements["Loading the search index, s"] = float(np.median(load_seconds))
    measurements |= measure_recall(library, sketches[::2])
    return measurements | measure_gateway(library, model_directory, data_directory, sketches)


def measure_million(
    generator: FeatureGenerator, data_directory: Path, library_directory: Path, model_count: int = 1_000_000
) -> Measurements:
    """Build a library of ten segments and no files in `library_directory`, which is cleared, and measure it."""
    shutil.rmtree(library_directory, ignore_errors=True)
    library = Library(library_directory)
    content_hashes = [f"{index:032x}" for index in range(model_count)]
    records = [
        FileRecord(
            id=content_hash[16:],
            location=f"upload:/0/{generator.get_relative_path(index)}".encode(),
            content_hash=content_hash,
            upload_key="none",
        )
        for index, content_hash in enumerate(content_hashes)
    ]
    library.catalog.publish_snapshot(lambda snapshot: SnapshotWriter(snapshot).build_updated_manifest(records))

    segment_size = model_count // 10
    shared_columns = generator.generate_columns(segment_size)
    placeholder_neighbors = Segment.build_base(shared_columns).neighbors  # Compaction recomputes the neighbors.

    def generate_segment(start_index: int) -> SegmentContents:
        visual_descriptors = generator.generate_visual_descriptors(start_index, segment_size)
        columns = shared_columns._replace(visual_descriptors=visual_descriptors)
        segment = Segment(columns, placeholder_neighbors, PcaProjection.fit_columns(columns))
        return content_hashes[start_index : start_index + segment_size], segment

    publish_segments(library, map(generate_segment, range(0, model_count, segment_size)))

    measurements: Measurements = {}
    for measure_step in (
        partial(measure_compaction, library_directory),
        partial(measure_python_search, library_directory, load_stroke_sketches(data_directory)),
    ):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # A new process has only that step's memory.
            measurements |= pool.submit(measure_step).result()
    return measurements


def measure_compaction(library_directory: Path) -> Measurements:
    library = Library(library_directory)
    peak_bytes = 0
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(measure_seconds, partial(force_compaction, library))
        while not wait([future], 0.1).done:
            peak_bytes = max(peak_bytes, psutil.Process().memory_info().rss)
    return {"Compacting, s": future.result(), "Peak memory of compaction, GB": peak_bytes / 1e9}


def measure_python_search(library_directory: Path, sketches: Sequence[bytes]) -> Measurements:
    library = Library(library_directory)
    warm_up_seconds = measure_seconds(library.warm_up)
    times_ms = [
        (time_encoder_pass(library, sketch), 1000 * measure_seconds(partial(library.search, sketch, top=PAGE_SIZE)))
        for sketch in sketches
    ]
    (encoder_ms, median_ms), (_, p95_ms) = np.percentile(times_ms, [50, 95], axis=0)
    return {
        "Loading the encoder and the search index, s": warm_up_seconds,
        "Encoder pass, ms": encoder_ms,
        "Python search, median, ms": median_ms,
        "Python search, p95, ms": p95_ms,
        "Memory after the searches, GB": psutil.Process().memory_info().rss / 1e9,
    }


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument(
        "--million", action="store_true", help="measure a million models; requires 12 GB of memory and 30 GB of disk"
    )
    arguments = parser.parse_args()
    generator = FeatureGenerator(arguments.data, arguments.work)
    scale_directory = arguments.work / "scale"
    if arguments.million:
        print_heading("", "1,000,000")
        for label, value in measure_million(generator, arguments.data, scale_directory).items():
            print_row(label, value)
    else:
        small = measure_library(generator, 10_000, arguments.data, scale_directory)
        large = measure_library(generator, 100_000, arguments.data, scale_directory)
        print_heading("", "10,000", "100,000", "Growth")
        for label in small:
            print_row(label, small[label], large[label], f"{large[label] / small[label]:.1f}")
    shutil.rmtree(scale_directory)


if __name__ == "__main__":
    main()
