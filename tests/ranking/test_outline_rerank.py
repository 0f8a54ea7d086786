import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchseek.core.vectors import normalize_vectors, quantize_vectors
from sketchseek.features.outlines import (
    ROTATION_COUNT,
    compute_interpolated_similarities,
    compute_max_similarities,
    quantize_descriptors,
)
from sketchseek.ranking.descriptors import DescriptorPair
from sketchseek.ranking.feature_table import FeatureColumns, FeatureTable, Segment
from sketchseek.ranking.hybrid import HybridRanker
from sketchseek.ranking.labels import Labels
from sketchseek.ranking.model_graph import ModelGraph
from sketchseek.ranking.outline_rerank import compute_outline_bonuses
from sketchseek.ranking.query_features import OutlineQuery, QueryFeatures
from sketchseek.ranking.retrieval import Retriever
from sketchseek.semantics.filenames import extract_mentions


def make_unit_vectors(seed, *shape):
    return normalize_vectors(np.random.default_rng(seed).normal(size=(*shape, 96)))


def build_table(outlines):
    descriptors = quantize_vectors(make_unit_vectors(0, len(outlines)))
    columns = FeatureColumns(*[descriptors] * 4, quantize_descriptors(outlines))
    return FeatureTable([Segment.build_base(columns)], np.arange(len(outlines)))


def make_rotated_descriptors(outline, similarity):
    """Return random descriptors for every rotation, one of which has about the cosine `similarity` with `outline`."""
    descriptors = make_unit_vectors(99, ROTATION_COUNT)
    orthogonal = normalize_vectors(descriptors[5] - outline * (descriptors[5] @ outline))
    descriptors[5] = normalize_vectors(similarity * outline + (1 - similarity**2) ** 0.5 * orthogonal)
    return descriptors


@given(st.integers(0, 2**32), st.integers(1, 5))
def test_outline_similarity_is_maximum_over_rotations_and_views(seed, model_count):
    rotations = make_unit_vectors(seed, ROTATION_COUNT)
    models = make_unit_vectors(seed + 1, model_count, 16)
    expected = [max(view @ rotation for view in model for rotation in rotations) for model in models]
    assert compute_max_similarities(rotations, quantize_descriptors(models)) == pytest.approx(expected, abs=0.01)


def test_interpolation_matches_outline_between_two_views():
    model = make_unit_vectors(0, 1, 16)
    rotations = make_rotated_descriptors(normalize_vectors(model[0, 3] + model[0, 4]), 1)
    assert compute_max_similarities(rotations, quantize_descriptors(model)) < 0.8
    assert compute_interpolated_similarities(rotations, quantize_descriptors(model)) > 0.98


@pytest.mark.parametrize(
    ("similarity", "tracing_score", "is_first"), [(0.9, 1, True), (0.99, 0, True), (0.8, 0, False), (0.6, 1, False)]
)
def test_only_exact_drawing_overrides_direct_scores(similarity, tracing_score, is_first):
    outlines = make_unit_vectors(1, 40, 16)
    direct_scores = np.linspace(0.6, 0.3, 40, dtype="f")
    rotations = make_rotated_descriptors(outlines[20, 0], similarity)
    bonuses = compute_outline_bonuses(build_table(outlines), rotations, tracing_score, direct_scores, direct_scores)
    assert ((direct_scores + bonuses).argmax() == 20) == is_first


def test_coarse_rows_get_median_bonus():
    outlines = make_unit_vectors(1, 40, 16)
    outlines[::2] = 0
    direct_scores = np.zeros(40, "f")
    rotations = make_rotated_descriptors(outlines[1, 0], 0.5)
    bonuses = compute_outline_bonuses(build_table(outlines), rotations, 0, direct_scores, direct_scores)
    assert bonuses[::2] == pytest.approx(np.median(bonuses[1::2]), abs=1e-4)


def test_label_of_identical_example_overrides_outline_bonus():
    outlines = make_unit_vectors(1, 20, 16)
    table = build_table(outlines)
    descriptors = DescriptorPair(*[make_unit_vectors(2, 1)] * 2)
    outline_query = OutlineQuery(make_rotated_descriptors(outlines[7, 0], 0.99)[np.newaxis], np.ones(1, "f"))
    query = QueryFeatures(descriptors, is_sketch_only=np.array([True]), outlines=outline_query)

    def find_best_model(example_label):
        labels = Labels.from_texts([example_label], ["target"] + [""] * 19)
        ranker = HybridRanker(Retriever(table, extract_mentions([])), ModelGraph(table), descriptors, labels)
        return ranker.score(query, np.array([-1])).argmax()

    assert find_best_model("") == 7
    assert find_best_model("target") == 0
