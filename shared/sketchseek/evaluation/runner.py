"""Ranking a benchmark's gallery for its queries, with the methods and the tie-breaking that a search uses."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sketchseek.api.library import Library
from sketchseek.catalog.annotations import normalize_label
from sketchseek.catalog.path_resolver import canonicalize_path
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.errors import InputError
from sketchseek.core.files import prefix_errors
from sketchseek.core.hashing import compute_short_hash
from sketchseek.core.method_configs import MethodConfig
from sketchseek.core.progress import ProgressCallback, ignore_progress
from sketchseek.core.results import Skipped
from sketchseek.core.settings import Settings
from sketchseek.evaluation.datasets import Benchmark, ClassesByPath
from sketchseek.evaluation.protocols import EvaluationProtocol, Fold, SketchSplits
from sketchseek.evaluation.report import EvaluationRun
from sketchseek.indexing.runtime import Runtime
from sketchseek.meshes.files import MeshFile
from sketchseek.ranking.distances import use_local_threads
from sketchseek.ranking.labels import Labels
from sketchseek.search.methods.base import FeatureBatch, Scores, SearchMethod, StoredSketch, argsort_scores
from sketchseek.search.methods.registry import create_method, get_method_spec
from sketchseek.search.query import Query
from sketchseek.search.snapshot_reader import SnapshotReader
from sketchseek.sketches.reader import read_sketches
from sketchseek.storage.store import LocalStore


class _BenchmarkSketch(NamedTuple):
    name: str
    class_name: str
    sketch: StoredSketch


def create_evaluation_runtime(settings: Settings | None = None) -> Runtime:
    """Return a runtime with one encoder stream per core, because an evaluation encodes its queries in bulk."""
    settings = settings or Settings.load()
    return Runtime(settings, settings.worker_count)


class Evaluation:
    """A benchmark whose gallery is indexed for `method_configs`.

    The gallery is a separate library in the cache directory of `runtime.settings`, so the user's library is not opened.
    No method receives the models' file names. A model that cannot be indexed is ranked last, and a sketch that cannot
    be used is excluded. Both are listed in `skipped`.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        method_configs: Collection[MethodConfig],
        runtime: Runtime,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        self._runtime = runtime
        self._progress = progress
        self.skipped: list[Skipped] = []

        ground_truth = {
            os.fsdecode(canonicalize_path(path)): normalize_label(class_name)
            for path, class_name in benchmark.models.items()
        }
        # Identical files are one search result but several gallery models. Ordering them by a hash of the path keeps
        # their order independent of their classes.
        self.model_paths = sorted(ground_truth, key=lambda path: hashlib.sha256(os.fsencode(path)).digest())
        self._model_classes = np.array([ground_truth[path] for path in self.model_paths])

        snapshot = self._index_gallery(list(ground_truth), method_configs)
        self._reader = SnapshotReader(snapshot, ignore_filenames=True)
        index_by_path = {path: index for index, path in enumerate(self.model_paths)}
        self._model_indices_by_hash = {
            content_hash: sorted(index_by_path[record.path] for record in records)
            for content_hash, records in snapshot.records_by_hash.items()
        }
        if not self._model_indices_by_hash:
            raise InputError(f"none of the {len(self.model_paths):,} models of the benchmark can be indexed")

        self._sketches: list[_BenchmarkSketch] = []
        self._splits: SketchSplits | None = None  # None if the models are the queries.
        if benchmark.queries is not None:
            self._sketches, self._splits = self._read_splits(benchmark.queries, benchmark.training, benchmark.unlabeled)
        self._features_by_method_type: dict[type[SearchMethod[Any]], FeatureBatch] = {}

    def run_method(self, method_config: MethodConfig, protocol: EvaluationProtocol) -> list[EvaluationRun]:
        """Return one run or, if `protocol.labels` is "some", one for the labeled classes and one for the others."""
        method = create_method(method_config, self._reader, self._runtime)
        with use_local_threads(self._runtime.settings.worker_count):
            if self._splits is None:
                return [self._run_model_queries(str(method_config), method)]
            return self._run_sketch_queries(str(method_config), method, protocol, self._splits)

    def _index_gallery(self, model_paths: Sequence[str], method_configs: Collection[MethodConfig]) -> Snapshot:
        settings = self._runtime.settings
        gallery_name = compute_short_hash(os.fsencode("\0".join(sorted(model_paths))), 16)
        gallery_settings = replace(settings, data=settings.cache / "galleries" / gallery_name, bucket="")
        library = Library.from_settings(gallery_settings, self._runtime)
        uses_encoder = [get_method_spec(config).uses_encoder for config in method_configs]
        # classic=None keeps the classic features of an earlier run, which False would delete.
        classic = None if all(uses_encoder) else True
        self.skipped += library.add(
            *model_paths, classic=classic, encoder=any(uses_encoder), progress=self._progress
        ).skipped
        return library.catalog.get_latest_snapshot()

    def _read_splits(
        self, query_classes: ClassesByPath, training_classes: ClassesByPath, unlabeled_paths: list[Path]
    ) -> tuple[list[_BenchmarkSketch], SketchSplits]:
        queries = list(self._read_sketches(query_classes, allowed_classes=set(self._model_classes.tolist())))
        training = list(self._read_sketches(training_classes))
        sketches = [*queries, *training, *self._read_sketches(dict.fromkeys(unlabeled_paths, ""))]
        if not queries:
            raise InputError(f"none of the {len(query_classes):,} query files has a usable sketch of a gallery class")
        ids = [entry.sketch.id for entry in sketches]
        return sketches, SketchSplits(ids, [entry.class_name for entry in sketches], len(queries), len(training))

    def _read_sketches(
        self, classes_by_path: Mapping[Path, str], allowed_classes: set[str] | None = None
    ) -> Iterator[_BenchmarkSketch]:
        """Yield the sketches in the files. Add to `skipped` those that are invalid or not of `allowed_classes`."""
        with ThreadPoolExecutor(self._runtime.settings.worker_count) as executor:
            files = zip(classes_by_path.values(), executor.map(_read_compressed_sketches, classes_by_path), strict=True)
            for completed_count, (label, sketches) in enumerate(files, 1):
                class_name = normalize_label(label)
                for name, sketch in sketches:
                    if isinstance(sketch, InputError):
                        self.skipped.append(Skipped(name, str(sketch)))
                    elif allowed_classes is not None and class_name not in allowed_classes:
                        self.skipped.append(Skipped(name, f"no model has the sketch's class, {class_name}"))
                    else:
                        yield _BenchmarkSketch(name, class_name, sketch)
                self._progress("Reading sketches", completed_count, len(classes_by_path))

    def _run_sketch_queries(
        self, method_name: str, method: SearchMethod[Any], protocol: EvaluationProtocol, splits: SketchSplits
    ) -> list[EvaluationRun]:
        features = self._get_sketch_features(method)
        rankings_by_group: dict[str, dict[int, NDArray[np.intp]]] = defaultdict(dict)
        for fold in protocol.generate_folds(splits):
            fold_scores = self._score_fold(method, features, splits, fold)
            for query_index, scores in zip(fold.query_indices.tolist(), fold_scores, strict=True):
                group = ""
                if protocol.labels == "some":
                    is_labeled = splits.class_names[query_index] in (fold.labeled_classes or ())
                    group = "labelled" if is_labeled else "unlabelled"  # The spelling of `eval --json`.
                rankings_by_group[group][query_index] = self._rank_models(scores, method)

        runs = []
        for group, rankings_by_query in sorted(rankings_by_group.items()):
            query_indices = sorted(rankings_by_query)
            query_names = [self._sketches[index].name for index in query_indices]
            query_classes = np.array([splits.class_names[index] for index in query_indices])
            rankings = np.stack([rankings_by_query[index] for index in query_indices])
            runs.append(self._build_run(method_name, group, query_names, query_classes, rankings))
        return runs

    def _get_sketch_features(self, method: SearchMethod[Any]) -> FeatureBatch:
        """Return the features of all sketches. They do not depend on the method's parameters."""
        method_type = type(method)
        if method_type not in self._features_by_method_type:
            settings = self._runtime.settings
            feature_cache = LocalStore(settings.cache / "queries" / settings.precision)
            sketches = [entry.sketch for entry in self._sketches]
            features = method.extract_sketch_features(sketches, feature_cache, self._progress)
            self._features_by_method_type[method_type] = features
        return self._features_by_method_type[method_type]

    def _score_fold(
        self, method: SearchMethod[Any], features: FeatureBatch, splits: SketchSplits, fold: Fold
    ) -> Scores:
        """Return the scores of the fold's queries, with a column for each of `method.content_hashes`."""
        example_labels = [
            splits.class_names[index] if is_labeled else ""
            for index, is_labeled in zip(fold.example_indices, fold.labeled_mask, strict=True)
        ]
        model_labels = [
            self._model_classes[self._model_indices_by_hash[content_hash][0]] for content_hash in method.content_hashes
        ]
        if fold.labeled_classes is not None:
            model_labels = [label if label in fold.labeled_classes else "" for label in model_labels]
        example_features = features.select_rows(fold.example_indices) if len(fold.example_indices) else None
        ranker = method.build_ranker(example_features, Labels.from_texts(example_labels, model_labels))

        # A query that is also an example is excluded from the examples of its own ranking.
        example_row_by_id = {splits.ids[index]: row for row, index in enumerate(fold.example_indices)}
        excluded_examples = np.array([example_row_by_id.get(splits.ids[index], -1) for index in fold.query_indices])
        return ranker.score(features.select_rows(fold.query_indices), excluded_examples)

    def _run_model_queries(self, method_name: str, method: SearchMethod[Any]) -> EvaluationRun:
        """Use each model whose class has another member as a query, and exclude it from its own ranking."""
        ranker = method.build_ranker(None, Labels.create_empty(len(method.content_hashes)))
        query_indices = sorted(
            index
            for content_hash in method.content_hashes
            for index in self._model_indices_by_hash[content_hash]
            if (self._model_classes == self._model_classes[index]).sum() > 1
        )
        if not query_indices:
            raise InputError("no class has two models, so no model can be a query")
        query_paths = [self.model_paths[index] for index in query_indices]
        rankings = []
        for query_index, path in zip(query_indices, query_paths, strict=True):
            with prefix_errors(path):
                query = Query(mesh=MeshFile.from_path(Path(path)))
            (scores,) = ranker.score(method.extract_features(query), np.array([-1]))
            ranking = self._rank_models(scores, method)
            rankings.append(ranking[ranking != query_index])
            self._progress("Ranking", len(rankings), len(query_indices))
        return self._build_run(method_name, "", query_paths, self._model_classes[query_indices], np.stack(rankings))

    def _rank_models(self, scores: Scores, method: SearchMethod[Any]) -> NDArray[np.intp]:
        """Return all indices into `model_paths` by descending score. Models that are not indexed come last."""
        ranked_hashes = (method.content_hashes[row] for row in argsort_scores(scores, method.content_hashes).tolist())
        ranking = np.array(
            [index for content_hash in ranked_hashes for index in self._model_indices_by_hash[content_hash]]
        )
        return np.concatenate([ranking, np.setdiff1d(np.arange(len(self.model_paths)), ranking)])

    def _build_run(
        self,
        method_name: str,
        group: str,
        query_names: list[str],
        query_classes: NDArray[np.str_],
        rankings: NDArray[np.intp],
    ) -> EvaluationRun:
        relevant = np.take_along_axis(query_classes[:, np.newaxis] == self._model_classes, rankings, axis=1)
        splits = self._splits
        all_query_classes = query_classes if splits is None else splits.class_names[: splits.query_count]
        tuning_mask = np.isin(query_classes, np.unique(all_query_classes)[::2])
        return EvaluationRun(method_name, group, query_names, query_classes, rankings, relevant, tuning_mask)


def _read_compressed_sketches(path: Path) -> list[tuple[str, StoredSketch | InputError]]:
    """Return the name and PNG of each sketch in a file. An evaluation keeps thousands of sketches in memory."""
    return [
        (name, sketch if isinstance(sketch, InputError) else StoredSketch(sketch.id, partial(bytes, sketch.to_png())))
        for name, sketch in read_sketches(path)
    ]
