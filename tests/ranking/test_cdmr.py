import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from sketchseek import Cdmr, InputError
from sketchseek.ranking import cdmr
from sketchseek.ranking.distances import find_neighbors_by_distance, select_nearest, split_rows
from sketchseek.ranking.divergence import Histograms, compute_divergence
from sketchseek.ranking.labels import Labels

SEEDS = st.integers(0, 2**32)


def make_word_counts(seed, row_count):
    rng = np.random.default_rng(seed)
    return (rng.integers(1, 400, (row_count, 50)) * (rng.random((row_count, 50)) < 0.2)).astype(np.uint16)


def compute_reference_divergence(x_counts, y_counts, smoothing):
    """Equation 6, one pair at a time."""
    xs, ys = ((counts + smoothing) / (counts + smoothing).sum(axis=1, keepdims=True) for counts in (x_counts, y_counts))
    return np.array([[((y - x) * np.log(y / x)).sum() for y in ys] for x in xs])


def make_random_problem(seed, sketch_count, model_count):
    """Return the scaled distances `ss`, `sm` and `mm`, and the label links."""
    rng = np.random.default_rng(seed)

    def make_domain_distances(node_count):
        distances = rng.random((node_count, node_count))
        distances += distances.T
        return cdmr.scale_within_domain(np.where(np.eye(node_count), np.inf, distances), distances.max(axis=1))

    labels = Labels.from_texts(*(rng.choice(["", "a", "b"], size).tolist() for size in (sketch_count, model_count)))
    ss = make_domain_distances(sketch_count)
    sm = cdmr.scale_across_domains(rng.random((sketch_count, model_count)))
    mm = make_domain_distances(model_count)
    return ss, sm, mm, labels.compute_links()


@given(SEEDS, st.sampled_from([1, 5, 40]), st.integers(1, 9), st.sampled_from([0.01, 0.1, 1]))
def test_divergence_equals_equation_6(seed, row_count, column_count, smoothing):
    x, y = make_word_counts(seed, row_count), make_word_counts(seed + 1, column_count)
    if seed % 2 == 0:
        x[0] = 0
    divergences = compute_divergence(Histograms(csr_array(x), smoothing), Histograms(csr_array(y), smoothing))
    assert divergences == pytest.approx(compute_reference_divergence(x, y, smoothing), rel=1e-4, abs=1e-4)


def test_blockwise_search_finds_nearest_and_farthest_histograms():
    counts = make_word_counts(0, 23)
    pairwise = compute_reference_divergence(counts, counts, 0.1)
    blocks = [Histograms(csr_array(block), 0.1) for block in split_rows(counts, 5)]
    neighbors, max_distances = find_neighbors_by_distance(compute_divergence, blocks, [], 4)
    assert neighbors.indices.tolist() == pairwise.argsort()[:, 1:5].tolist()
    assert max_distances == pytest.approx(pairwise.max(axis=1), rel=1e-4)


def test_dense_relevance_is_query_row_of_equations_1_to_5():
    ss, sm, mm, label_links = make_random_problem(1, 4, 3)
    config = Cdmr(sigma_ss=0.3, sigma_mm=0.5, sigma_sm=0.7, alpha=0.8)
    w = np.zeros((7, 7))
    for i, j in np.ndindex(7, 7):
        if i < 4 and j < 4:
            w[i, j] = np.exp(-min(ss[i, j], ss[j, i]) / 0.3)
        elif i < 4:
            w[i, j] = 1 if label_links[i, j - 4] else np.exp(-sm[i, j - 4] / 0.7)
        elif j >= 4:
            w[i, j] = np.exp(-min(mm[i - 4, j - 4], mm[j - 4, i - 4]) / 0.5)
    inverse_sqrt_d = np.diag(w.sum(axis=1) ** -0.5)
    f = np.linalg.inv(np.eye(7) - 0.8 * inverse_sqrt_d @ w @ inverse_sqrt_d)
    assert label_links.nnz
    assert cdmr.compute_dense_relevance(ss, sm, mm, label_links, config) == pytest.approx(f[:4, 4:])
    assert f[4:, :4] == pytest.approx(0)


@given(SEEDS, st.integers(1, 12), st.integers(1, 12), st.sampled_from(["F", "L", "F+L"]), st.floats(0.1, 0.95))
def test_sparse_solver_equals_dense_inverse_on_complete_graph(seed, sketch_count, model_count, variant, alpha):
    ss, sm, mm, label_links = make_random_problem(seed, sketch_count, model_count)
    ss = np.minimum(ss, ss.T)
    # Sketch 0 is the query, so it has no label.
    label_links = csr_array(label_links.multiply(np.arange(sketch_count)[:, None] > 0))
    config = Cdmr(variant=variant, sigma_ss=0.2, sigma_mm=0.1, sigma_sm=0.3, alpha=alpha)
    manifold = cdmr.CrossDomainManifold(*(select_nearest(block, 14) for block in (ss, sm, mm)), label_links, config)
    (sparse,) = manifold.score_sketch_queries(ss[:1], sm[:1], np.array([0]))
    dense = cdmr.compute_dense_relevance(ss, sm, mm, label_links, config)[0]
    assert sparse / (sparse.max() or 1) == pytest.approx(dense / (dense.max() or 1), abs=5e-3)


@pytest.mark.parametrize(
    "parameters", [{"alpha": 1}, {"alpha": 0}, {"sigma_sm": 0}, {"sigma_ss": np.nan}, {"variant": "X"}]
)
def test_invalid_parameters_are_rejected(parameters):
    with pytest.raises(InputError):
        Cdmr(**parameters)
