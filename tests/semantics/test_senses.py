import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchseek import InputError, Semantic
from sketchseek.core.results import Part
from sketchseek.semantics.disambiguation import disambiguate_with_lesk, find_candidate_senses, resolve_unique_sense
from sketchseek.semantics.fusion import compute_evidence, select_shortlist
from sketchseek.semantics.glosses import compute_lesk
from sketchseek.semantics.relatedness import relatedness
from sketchseek.semantics.wordnet import sense, senses
from sketchseek.semantics.words import iter_nouns, split_words

pytestmark = pytest.mark.usefixtures("wordnet_lexicon")


def compute_class_scores(parts, class_names, **parameters):
    evidence_by_class = compute_evidence(parts, list(map(sense, class_names)), Semantic(**parameters))
    return np.array([sum(item.added for item in evidence) for evidence in evidence_by_class])


@pytest.mark.parametrize(
    ("name", "expected_words"),
    [
        ("front wings", {"wing", "wings"}),
        ("pot or base", {"pot", "base"}),
        ("handle of the lid", {"handle"}),
        ("Steering_Wheel", {"steering_wheel"}),
        ("feet", {"foot"}),
        ("xqzt", set()),
    ],
)
def test_candidate_senses_come_from_head_nouns(name, expected_words):
    assert {candidate.word for candidate in find_candidate_senses(name)} == expected_words


def test_explicit_sense_is_not_disambiguated():
    ((evidence,),) = compute_evidence([Part("leg#n#1")], [sense("table#n#2")], Semantic())
    assert evidence.sense == "leg#n#1"


def test_part_sense_is_selected_jointly_with_class():
    class_senses = [sense("table#n#2"), sense("bird#n#1"), sense("jet#n#1")]
    table, bird, jet = compute_evidence([Part("leg"), Part("wing")], class_senses, Semantic())
    assert [table[0].sense, bird[1].sense, jet[1].sense] == ["leg#n#3", "wing#n#1", "wing#n#2"]


def test_lesk_selects_sense_with_greatest_context_overlap():
    def compute_total_overlap(candidate):
        return sum(max(compute_lesk(candidate, context) for context in senses(word)) for word in ("pedal", "saddle"))

    expected = max(senses("fork"), key=compute_total_overlap)
    assert disambiguate_with_lesk("fork", ["fork", "pedal", "saddle", "saddle"]) == expected
    assert disambiguate_with_lesk("xqzt", ["pedal"]) is None


def test_weights_and_fusions_match_thesis_definitions():
    leg_value = relatedness("leg#n#3", "table#n#2")
    top_value = relatedness("top#n#1", "table#n#2")
    assert leg_value > 0
    parts = [Part("leg#n#3", 4, 0.25), Part("top#n#1", 1, 0.75)]
    for weights, total in (("equal", 4 * leg_value + top_value), ("length", 0.25 * leg_value + 0.75 * top_value)):
        for fusion, factor in (("average", 1 / 5), ("sum", 1), ("product", 5)):
            scores = compute_class_scores(parts, ["table#n#2"], measure="hso", weights=weights, fusion=fusion)
            assert scores == pytest.approx([total * factor])


@pytest.mark.parametrize(
    ("part_names", "expected_class"),
    [
        ("sail mast keel hull", "sailboat#n#1"),
        ("petal stem leaf", "flower#n#1"),
        ("beak wing feather", "duck#n#1"),
        ("roof door window wall", "house#n#1"),
        ("blade hilt", "sword#n#1"),
    ],
)
def test_belonging_ranks_whole_first_through_inherited_links(part_names, expected_class):
    class_names = ["sailboat#n#1", "flower#n#1", "duck#n#1", "house#n#1", "sword#n#1", "airplane#n#1", "chair#n#1"]
    scores = compute_class_scores([Part(name) for name in part_names.split()], class_names)
    assert class_names[scores.argmax()] == expected_class


def test_shortlist_includes_ties_and_excludes_zero_scores():
    assert select_shortlist(np.array([3.0, 2, 2, 1]), 2).tolist() == [True, True, True, False]
    assert select_shortlist(np.array([1.0, 0]), 5).tolist() == [True, False]
    assert not select_shortlist(np.zeros(3), 2).any()


def test_resolve_unique_sense_rejects_ambiguous_and_abstract_words():
    assert resolve_unique_sense("Vases").name == "vase#n#1"
    with pytest.raises(InputError, match=r"several senses.*table#n#2 \(a piece of furniture"):
        resolve_unique_sense("table")
    with pytest.raises(InputError, match="no physical object named 'happiness'"):
        resolve_unique_sense("happiness")


@pytest.mark.parametrize("parameters", [{"measure": "nope"}, {"senses": "guess"}, {"shortlist": -1}])
def test_invalid_semantic_parameter_is_rejected(parameters):
    with pytest.raises(InputError):
        Semantic(**parameters)


@pytest.mark.parametrize("name", ["SM_WineGlass02", "wine-glasses (1)", "WINE GLASS", "wíne_glass_v2", "wineglass"])
def test_compound_noun_is_found_regardless_of_case_and_separators(name):
    vocabulary = {"wine", "glass", "glasses", "wineglass"}
    assert list(iter_nouns(split_words(name), vocabulary.__contains__)) == ["wineglass"]


@given(st.text())
def test_arbitrary_text_raises_only_for_invalid_sense_names(text):
    try:
        assert all(candidate.pos in "nvar" for candidate in find_candidate_senses(text))
    except InputError:
        assert "#" in text
