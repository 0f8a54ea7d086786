import random
from functools import cache
from itertools import chain, groupby, pairwise
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchseek import InputError
from sketchseek.core import method_configs
from sketchseek.semantics import glosses
from sketchseek.semantics.glosses import compute_gloss_cosine, compute_lesk, compute_overlap, get_extended_gloss
from sketchseek.semantics.lexical_chains import compute_hso
from sketchseek.semantics.relatedness import MEASURES, relatedness
from sketchseek.semantics.synset_graph import iter_synset_ids, tokenize_definition
from sketchseek.semantics.wordnet import sense, senses

ALLOWED_PATH_SHAPES = {"U", "UD", "UH", "UHD", "D", "DH", "H", "HD"}
NLTK_METHODS_BY_DIRECTION = {
    "U": "hypernyms instance_hypernyms member_meronyms substance_meronyms part_meronyms",
    "D": "hyponyms instance_hyponyms member_holonyms substance_holonyms part_holonyms entailments causes",
    "H": "also_sees antonyms attributes pertainyms similar_tos",
}


@cache
def get_nltk_links(synset):
    """Return the direction and the target of each link from `synset`, as NLTK reads them."""
    links = set()
    for direction, method_names in NLTK_METHODS_BY_DIRECTION.items():
        for name in method_names.split():
            links |= {(direction, target) for target in getattr(synset, name, list)()}
            links |= {(direction, target.synset()) for lemma in synset.lemmas() for target in getattr(lemma, name)()}
    return links


def compute_reference_weights(source):
    """Return the best `hso` weight of each synset reachable from `source`, by enumerating every allowed path."""
    weights = {}
    frontier = {("", source)}
    for length in range(1, 6):
        frontier = {
            (path + direction, target)
            for path, synset in frontier
            for direction, target in get_nltk_links(synset)
            if get_path_shape(path + direction) in ALLOWED_PATH_SHAPES
        }
        if length == 1:
            continue
        for path, target in frontier:
            shape = get_path_shape(path)
            is_turn_free = shape in ("DH", "HD") and path[-1] != path[-2]
            weights[target] = max(weights.get(target, 0), 8 - length - (len(shape) - 1) + is_turn_free)
    return weights


def get_path_shape(path):
    return "".join(direction for direction, _ in groupby(path))


def get_sense_for_synset(synset):
    candidates = senses(synset.lemma_names()[0], synset.pos().replace("s", "a"))
    return next(candidate for candidate in candidates if candidate.synset == synset)


@pytest.mark.parametrize("name", ["lampshade#n#1", "temperature#n#1", "snore#v#1", "hot#a#1", "dental#a#1"])
def test_hso_matches_exhaustive_path_search(random_senses, name):
    source = sense(name)
    weights = compute_reference_weights(source.synset)
    reachable = random.Random(0).sample(sorted(weights), min(len(weights), 200))
    for target in [*map(get_sense_for_synset, reachable), *random_senses]:
        directions = {direction for direction, synset in get_nltk_links(source.synset) if synset == target.synset}
        is_substring = source.word in target.word or target.word in source.word
        is_strong = source.synset == target.synset or "H" in directions or (directions and is_substring)
        assert compute_hso(source, target) == (16 if is_strong else weights.get(target.synset, 0)), target


@pytest.mark.parametrize(
    ("source", "target", "expected_weight"),
    [
        pytest.param("sofa#n#1", "couch#n#1", 16, id="synonyms"),
        pytest.param("day#n#4", "night#n#1", 16, id="antonyms"),
        pytest.param("boat#n#1", "motorboat#n#1", 16, id="one word contains the other"),
        pytest.param("sofa#n#1", "furniture#n#1", 6, id="up twice"),
        pytest.param("sofa#n#1", "chair#n#1", 5, id="up and down"),
        pytest.param("sofa#n#1", "seat#n#3", 4, id="a single link is not a path"),
        pytest.param("sofa#n#1", "justice#n#1", 0, id="unrelated"),
    ],
)
def test_hso_weights(wordnet_lexicon, source, target, expected_weight):
    assert relatedness(source, target) == expected_weight


def compute_reference_overlap(first, second):
    """Compare every pair of phrases, longest first."""
    first, second = map(list, sorted((first, second)))
    score = 0
    for length in range(len(first), 0, -1):
        for i in range(len(first) - length + 1):
            for j in range(len(second) - length + 1):
                if first[i : i + length] == second[j : j + length]:
                    score += length * length
                    first[i : i + length] = ["<"] * length
                    second[j : j + length] = [">"] * length
    return score


TOKEN_SEQUENCES = st.lists(st.sampled_from("abc"), max_size=25).map(tuple)


@given(TOKEN_SEQUENCES, TOKEN_SEQUENCES)
def test_overlap_is_symmetric_and_matches_brute_force(first, second):
    assert compute_overlap(first, second) == compute_overlap(second, first) == compute_reference_overlap(first, second)
    assert compute_overlap(first, first) == len(first) ** 2


def test_overlap_squares_phrase_lengths():
    assert compute_overlap(("a", "sheet", "of", "paper"), ("paper", "in", "a", "sheet")) == 2**2 + 1


def test_vector_measure_is_cosine_of_summed_word_vectors(wordnet_lexicon):
    column_by_word, _ = glosses._build_incidence_matrix()
    definitions = [set(tokenize_definition(synset_id)) for synset_id in iter_synset_ids()]

    def compute_reference_vector(word_sense):
        vector = np.zeros(len(column_by_word))
        for word in filter(column_by_word.__contains__, chain(*get_extended_gloss(word_sense.synset_id))):
            matching_definitions = [definition for definition in definitions if word in definition]
            for context_word in filter(column_by_word.__contains__, chain(*matching_definitions)):
                vector[column_by_word[context_word]] += 1 / len(matching_definitions)
        return vector / np.linalg.norm(vector)

    kayak = sense("kayak#n#1")
    oar = sense("oar#n#1")
    expected = compute_reference_vector(kayak) @ compute_reference_vector(oar)
    assert compute_gloss_cosine(kayak, oar) == pytest.approx(expected)


def test_gloss_measures_are_symmetric_and_in_range(random_senses):
    for first, second in pairwise(random_senses[::4]):
        assert compute_lesk(first, second) == compute_lesk(second, first) >= 0
        assert 0 <= compute_gloss_cosine(first, second) == compute_gloss_cosine(second, first) <= 1


@pytest.mark.parametrize("measure", ["hso", "lesk", "vector", "path", "wup", "lch"])
def test_measure_ranks_identical_above_similar_above_unrelated(wordnet_lexicon, measure):
    identical, similar, unrelated = (
        relatedness("walk#v#1", name, measure) for name in ("walk#v#1", "march#v#3", "melt#v#1")
    )
    assert identical > similar > unrelated >= 0


def test_public_measure_names_are_stable():
    assert list(MEASURES) == ["hso", "lesk", "vector", "belonging", "path", "wup", "lch"]
    assert set(MEASURES) == set(get_args(method_configs.Measure))


def test_unknown_measure_and_mixed_parts_of_speech_are_rejected(wordnet_lexicon):
    with pytest.raises(InputError, match="choose from hso"):
        relatedness("sofa#n#1", "chair#n#1", "cosine")
    with pytest.raises(InputError, match="two nouns or two verbs"):
        relatedness("sofa#n#1", "sit#v#1", "lch")
