import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sketchseek.shapes.fingerprint import Fingerprint
from sketchseek.shapes.grouping import find_candidate_families, group_copies
from sketchseek.shapes.match import ColorSummary, Match

NO_COLORS = ColorSummary(False, "", (0.0,))


def make_fingerprint(*invariants):
    """Return a fingerprint whose invariants begin with `invariants` and are otherwise zero."""
    return Fingerprint((*invariants, *[0.0] * (6 - len(invariants))), 1, (1, 1, 1))


def group_with_stub(fingerprints, shape_ids, colors=None):
    """Return the duplicate groups and the compared index pairs, where models with equal `shape_ids` match."""
    compared_pairs = []

    def compare_models(first_index, other_index):
        compared_pairs.append((first_index, other_index))
        return Match(scale=other_index) if shape_ids[first_index] == shape_ids[other_index] else None

    return group_copies(fingerprints, colors or [NO_COLORS] * len(fingerprints), compare_models), compared_pairs


@given(st.lists(st.tuples(st.floats(0, 0.1), st.floats(0, 0.1)), max_size=12))
def test_fingerprints_within_tolerance_share_a_family(points):
    families = find_candidate_families([make_fingerprint(*point) for point in points])
    for i, j in zip(*np.triu_indices(len(points), 1), strict=True):
        if np.abs(np.subtract(points[i], points[j])).max() < 0.0149:
            assert any({i, j} <= set(family) for family in families)


def test_distant_fingerprints_share_no_family():
    assert sorted(find_candidate_families([make_fingerprint(value) for value in (0.1, 0.5, 0.101, 0.9)])) == [
        [0, 2],
        [1],
        [3],
    ]


def test_copies_are_compared_only_with_the_first_member():
    groups, compared_pairs = group_with_stub([make_fingerprint(0.5)] * 2000, "c" * 2000)
    assert groups == [[(0, Match()), *((index, Match(scale=index)) for index in range(1, 2000))]]
    assert compared_pairs == [(0, index) for index in range(1, 2000)]


def test_family_is_partitioned_by_exact_comparison():
    groups, _ = group_with_stub([make_fingerprint(0.5)] * 6, "abcbab")
    assert [[index for index, _ in group] for group in groups] == [[0, 4], [1, 3, 5], [2]]


def test_copies_among_many_similar_shapes_are_found_with_linearly_many_comparisons():
    fingerprints = [make_fingerprint(index % 300 * 1e-5) for index in range(600)]
    groups, compared_pairs = group_with_stub(fingerprints, [*range(300)] * 2)
    assert [[index for index, _ in group] for group in groups] == [[index, index + 300] for index in range(300)]
    assert len(compared_pairs) <= 9 * 300


def test_copies_among_many_color_variants_are_found():
    colors = [ColorSummary(True, "gltf", (index % 40 / 40,)) for index in range(80)]
    groups, _ = group_with_stub([make_fingerprint(0.5)] * 80, [*range(40)] * 2, colors)
    assert [[index for index, _ in group] for group in groups] == [[index, index + 40] for index in range(40)]


def test_format_that_stores_less_does_not_link_two_variants():
    def list_groups(colors):
        groups = group_copies([make_fingerprint(0.5)] * 3, colors, lambda i, j: None if {i, j} == {1, 2} else Match())
        return [[index for index, _ in group] for group in groups]

    colored = ColorSummary(True, "gltf", (0.5,))
    assert list_groups([NO_COLORS, colored, colored]) == [[1, 0], [2]]
    assert list_groups([ColorSummary(True, "obj", (0.5,)), colored, colored]) == [[0, 1], [2]]
