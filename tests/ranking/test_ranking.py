import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from sketchseek.core.vectors import dequantize_vectors, normalize_vectors, quantize_vectors
from sketchseek.ranking import distances, feature_table
from sketchseek.ranking.concatenated_array import ConcatenatedArray
from sketchseek.ranking.descriptors import DescriptorPair
from sketchseek.ranking.diffusion import diffuse_relevance
from sketchseek.ranking.distances import Neighbors, find_nearest_neighbors
from sketchseek.ranking.feature_table import FeatureColumns, FeatureTable, PcaProjection, Segment
from sketchseek.ranking.graph import build_symmetric_graph, normalize_affinities
from sketchseek.ranking.hybrid import HybridRanker
from sketchseek.ranking.labels import Labels
from sketchseek.ranking.model_graph import ModelGraph
from sketchseek.ranking.query_features import QueryFeatures
from sketchseek.ranking.retrieval import Retriever
from sketchseek.semantics.filenames import extract_mentions

SEEDS = st.integers(0, 2**32)
STYLE_DIRECTION = np.eye(64, dtype="f")[60]  # Orthogonal to every center of `make_clusters`.


def make_unit_vectors(seed, vector_count, dimension=8):
    return normalize_vectors(np.random.default_rng(seed).normal(size=(vector_count, dimension)))


def make_clusters(class_count, class_size):
    """Return `class_size` consecutive vectors per class, and the class centers."""
    centers = np.eye(64, dtype="f")[:class_count]
    noise = make_unit_vectors(0, class_count * class_size, 64)
    return normalize_vectors(np.repeat(centers, class_size, axis=0) + 0.7 * noise), centers


def compute_pairwise_distances(vectors):
    """Return the cosine distances between the quantized `vectors`, with infinity on the diagonal."""
    rounded = dequantize_vectors(quantize_vectors(vectors))
    pairwise = 1 - rounded @ rounded.T
    np.fill_diagonal(pairwise, np.inf)
    return pairwise


def build_table(vectors, live_mask=None, extra_row_models=None):
    segment = Segment.build_base(FeatureColumns(*[quantize_vectors(vectors)] * 5))
    selected_rows = np.arange(len(vectors)) if live_mask is None else np.flatnonzero(live_mask)
    return FeatureTable([segment], selected_rows, extra_row_models)


def score_query(vectors, query, live_mask=None, labels=None, examples=(), example_labels=()):
    table = build_table(vectors, live_mask)
    ranker = HybridRanker(
        Retriever(table, extract_mentions([])),
        ModelGraph(table),
        DescriptorPair(np.array(examples), np.array(examples)) if examples else None,
        Labels.from_texts(example_labels, labels or [""] * table.model_count),
    )
    queries = QueryFeatures(DescriptorPair(*np.atleast_2d(query, query)), is_sketch_only=np.array([True]))
    return ranker.score(queries, np.array([-1]))[0]


def compute_mean_overlap(expected_rows, actual_rows):
    return np.mean([np.isin(*pair).mean() for pair in zip(expected_rows, actual_rows, strict=True)])


@given(SEEDS, st.integers(0, 20), st.integers(1, 20), st.integers(1, 6))
def test_blockwise_neighbors_equal_brute_force(seed, earlier_count, new_count, neighbor_count):
    vectors = make_unit_vectors(seed, earlier_count + new_count)
    earlier = np.split(quantize_vectors(vectors[:earlier_count]), [earlier_count // 2])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distances, "_BLOCK_SIZE", 7)
        neighbors = find_nearest_neighbors(quantize_vectors(vectors[earlier_count:]), earlier, neighbor_count)
    pairwise = compute_pairwise_distances(vectors)[earlier_count:]
    valid_count = min(neighbor_count, len(vectors) - 1)
    valid_distances = neighbors.distances[:, :valid_count]
    assert valid_distances == pytest.approx(np.sort(pairwise)[:, :valid_count], abs=1e-5)
    assert np.take_along_axis(pairwise, neighbors.indices, 1)[:, :valid_count] == pytest.approx(
        valid_distances, abs=1e-5
    )
    assert np.isinf(neighbors.distances[:, valid_count:]).all()


@given(SEEDS, st.lists(st.integers(1, 5), min_size=1, max_size=5), st.integers(0, 9))
def test_concatenated_array_equals_numpy_concatenate(seed, sizes, row_count):
    rng = np.random.default_rng(seed)
    arrays = [rng.random((size, 2, 3)) for size in sizes]
    selected_rows = rng.permutation(sum(sizes))
    rows = rng.integers(sum(sizes), size=row_count)
    nested = ConcatenatedArray([ConcatenatedArray([ConcatenatedArray(arrays[:2]), *arrays[2:]], selected_rows)])
    assert len(nested) == sum(sizes)
    np.testing.assert_array_equal(nested[rows], np.concatenate(arrays)[selected_rows][rows], strict=True)


def test_segment_maps_each_attribute_to_its_stored_name():
    """Each array is replaced by its stored name, which loading and storing must both preserve."""
    segment = Segment(
        FeatureColumns("appearance", "meaning", "guesses", "beliefs", "outlines"),
        Neighbors("nodes", "distances"),
        PcaProjection("appearance_axes", "brief_appearance", "meaning_axes", "brief_meaning"),
    )
    assert Segment.from_stored_arrays(lambda name: name, "outlines") == segment
    assert segment.to_stored_arrays() == {name: name for group in segment for name in group if name != "outlines"}


def test_model_takes_maximum_score_of_its_rows():
    table = build_table(make_unit_vectors(0, 5), extra_row_models=np.array([2, 2]))
    row_scores = np.array([[1, 2, 3, 5, 4], [1, 2, 3, 0, 0]], "f")
    assert table.reduce_to_models(row_scores).tolist() == [[1, 2, 5], [1, 2, 3]]
    assert row_scores[0, 2] == 3
    assert table.expand_to_rows(np.array([False, False, True])).tolist() == [False, False, True, True, True]


def test_selected_feature_rows_score_as_in_the_batch():
    rng = np.random.default_rng(0)
    outlines = normalize_vectors(rng.normal(size=(20, 16, 96)))
    columns = FeatureColumns(*[quantize_vectors(make_unit_vectors(1, 20, 768))] * 4, quantize_vectors(outlines))
    table = FeatureTable([Segment.build_base(columns)], np.arange(20))
    ranker = HybridRanker(Retriever(table, extract_mentions([])), ModelGraph(table), None, Labels.create_empty(20))
    queries = QueryFeatures.from_sketches(make_unit_vectors(2, 4, 768), normalize_vectors(rng.normal(size=(4, 24, 96))))
    rows, no_exclusions = np.array([3, 1]), np.full(4, -1)
    expected = ranker.score(queries, no_exclusions)[rows]
    assert ranker.score(queries.select_rows(rows), no_exclusions[rows]) == pytest.approx(expected, abs=1e-5)


@given(SEEDS, st.integers(1, 30))
def test_only_one_sided_edges_are_downweighted(seed, node_count):
    vectors = make_unit_vectors(seed, node_count)
    pairwise = compute_pairwise_distances(vectors)
    is_neighbor = pairwise.argsort().argsort() < 4
    expected = np.exp(-pairwise / 0.5) * np.where(is_neighbor & is_neighbor.T, 1, 0.1 * (is_neighbor | is_neighbor.T))
    graph = build_symmetric_graph(find_nearest_neighbors(quantize_vectors(vectors), [], 4), 0.5, 0.1)
    assert graph.toarray() == pytest.approx(expected, abs=1e-5)


@given(SEEDS, st.integers(2, 30), st.floats(0.1, 0.95))
def test_diffusion_solves_equation_5(seed, node_count, alpha):
    rng = np.random.default_rng(seed)
    weights = rng.random((node_count, node_count), "f")
    source = rng.random(node_count, "f")
    weights += weights.T
    degrees = weights.sum(axis=1)
    scales = degrees**-0.5
    expected = np.linalg.solve(np.eye(node_count) - alpha * weights * np.outer(scales, scales), source)
    graph = normalize_affinities(csr_array(weights), degrees, degrees)
    assert diffuse_relevance(graph, source, alpha, 1e-5) == pytest.approx(expected, rel=1e-3)


@given(SEEDS, st.integers(1, 60))
def test_scores_are_bounded_by_direct_scores_and_query_model_ranks_first(seed, model_count):
    vectors = make_unit_vectors(seed, model_count)
    scores = score_query(vectors, vectors[0])
    direct_scores = dequantize_vectors(quantize_vectors(vectors)) @ vectors[0]
    assert direct_scores.min() - 1e-4 <= scores.min() <= scores.max() <= direct_scores.max() + 1e-4
    assert scores.argmax() == 0


def test_diffusion_ranks_connected_model_above_isolated_one():
    """Nine models lie on an arc that leads away from the query. Its far end is less similar than an isolated model."""
    angles = np.linspace(0.5, 1.3, 9)
    vectors = np.vstack([np.c_[np.cos(angles), np.sin(angles)], [np.cos(1.2), -np.sin(1.2)]]).astype("f")
    assert vectors[:, 0].argmin() == 8
    assert score_query(vectors, np.array([1, 0], "f")).argmin() == 9


def test_large_table_approximates_exact_search_and_scores_filtered_models_exactly(monkeypatch):
    basis = make_unit_vectors(2, 40, 256)
    centers = normalize_vectors(make_unit_vectors(1, 300, 40) @ basis)
    vectors = normalize_vectors(
        np.repeat(centers, 20, axis=0)
        + 0.4 * make_unit_vectors(3, 6000, 40) @ basis
        + 0.2 * make_unit_vectors(4, 6000, 256)
    )
    queries = DescriptorPair(*[normalize_vectors(centers[:40] + make_unit_vectors(5, 40, 256))] * 2)
    filter_mask = np.arange(6000) % 500 == 0
    exact_table = build_table(vectors)
    monkeypatch.setattr(feature_table, "MAX_EXACT_ROWS", 1000)
    large_table = build_table(vectors)
    assert (exact_table.is_exact, large_table.is_exact) == (True, False)
    assert compute_mean_overlap(exact_table.neighbors.indices, large_table.neighbors.indices) > 0.97

    def run_stages(table):
        retrieval = Retriever(table, extract_mentions([])).retrieve_rows(queries, filter_mask)
        return retrieval.direct_scores, ModelGraph(table).diffuse_scores(retrieval)

    expected_direct, expected_diffused = run_stages(exact_table)
    direct, diffused = run_stages(large_table)
    assert compute_mean_overlap(expected_diffused.argsort()[:, -10:], diffused.argsort()[:, -10:]) > 0.95
    assert direct[:, filter_mask] == pytest.approx(expected_direct[:, filter_mask], abs=1e-4)


def test_unselected_row_does_not_affect_scores():
    vectors = make_unit_vectors(0, 6)
    labels = list("aabbb")
    expected = score_query(vectors[1:], vectors[0], labels=labels)
    assert score_query(vectors, vectors[0], np.arange(6) > 0, labels) == pytest.approx(expected, abs=1e-5)


def test_label_pooling_promotes_outlier_of_the_label():
    vectors, centers = make_clusters(4, 5)
    vectors[4] = normalize_vectors(centers[3] + centers[2])
    assert 4 not in score_query(vectors, centers[0]).argsort()[-5:]
    assert set(score_query(vectors, centers[0], labels=["x"] * 5 + [""] * 15).argsort()[-5:]) == set(range(5))


def test_incoherent_labels_do_not_affect_scores():
    vectors, centers = make_clusters(12, 4)
    expected = score_query(vectors, centers[0])
    assert score_query(vectors, centers[0], labels=["old", "new"] * 24) == pytest.approx(expected)


def test_labeled_example_affects_only_similar_queries():
    vectors, centers = make_clusters(3, 5)
    example = normalize_vectors(0.3 * centers[0] + STYLE_DIRECTION)
    supervision = {"labels": [""] * 5 + ["b"] * 5 + [""] * 5, "examples": [example], "example_labels": ["b"]}
    assert score_query(vectors, example).argmax() // 5 == 0
    assert score_query(vectors, example, **supervision).argmax() // 5 == 1
    for class_index in (0, 2):
        assert set(score_query(vectors, centers[class_index], **supervision).argsort()[-5:] // 5) == {class_index}


def test_unlabeled_example_expands_ambiguous_query():
    vectors, centers = make_clusters(3, 5)
    query = normalize_vectors(STYLE_DIRECTION + 0.2 * centers[0])
    example = normalize_vectors(STYLE_DIRECTION + 0.6 * centers[1])
    assert score_query(vectors, query).argmax() // 5 == 0
    assert score_query(vectors, query, examples=[example], example_labels=[""]).argmax() // 5 == 1
