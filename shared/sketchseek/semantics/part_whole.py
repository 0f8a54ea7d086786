"""The `belonging` measure: the evidence that one sense is a part of another.

WordNet has few holonym links, and each points to the most general whole that has the part, so `hso` is 0 for most
part-whole pairs. This measure inherits those links through hypernyms, and also matches words in the glosses: a table is
"a piece of furniture having a smooth flat top", and a leg "one of the supports for a piece of furniture". The weights
were tuned on the tuning classes of SPG and of the ten classes of Li (2015). Halving or doubling any of them has little
effect.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import chain, islice
from typing import NamedTuple

from sketchseek.semantics.synset_graph import (
    get_ancestors,
    get_lemmas,
    get_lexicographer_file,
    get_related,
    iter_synset_ids,
    tokenize_definition,
)
from sketchseek.semantics.wordnet import Sense, SynsetId, senses
from sketchseek.semantics.words import find_base_form

type Weights = dict[str, float]

INHERITANCE_DECAY = 0.8  # Factor per hypernym link on the weight of an inherited holonym or lemma.
GLOSS_DECAY = 0.7  # Factor per hypernym link on the weight of an inherited gloss noun.
# Weight of a holonym that is a hyponym of the whole: a model classified only as an aircraft probably has wings.
HYPONYM_WEIGHT = 0.5
# Weight of the whole's lemma in the part's gloss, relative to the part's word in the whole's gloss.
PART_GLOSS_WEIGHT = 0.25
# Added to every pair, so that without other evidence the most frequent sense of a compatible category ranks first.
BASELINE_EVIDENCE = 0.05
# Factor for a part in an incompatible lexicographer file: a chair has no limb, and a horse has no strut.
CATEGORY_MISMATCH_FACTOR = 0.1

# The lexicographer files of compatible parts, by the file of the whole. Any other whole accepts only its own file.
# 05 is noun.animal, 08 noun.body, 13 noun.food, 18 noun.person and 20 noun.plant.
_PART_FILES_BY_WHOLE_FILE = {"05": ("05", "08"), "18": ("08",), "13": ("13", "20"), "20": ("20", "13")}
_GLOSS_SAMPLING_STRIDE = 8


class _SynsetProfile(NamedTuple):
    """The features of a synset, including those inherited from its hypernyms, each with a decayed weight."""

    ancestors: Weights
    """The synset and its transitive hypernyms."""
    holonyms: Weights
    """The synsets that the ancestors are parts of."""
    lemmas: Weights
    """The words of the ancestors."""
    gloss_nouns: Weights
    """The nouns in the definitions of the ancestors."""
    meronym_count: float
    """The weighted number of the ancestors' meronyms. A car has dozens, so each one is weak evidence."""


def compute_belonging(part: Sense, whole: Sense) -> float:
    """Return the evidence, from 0 to about 1.5, that `part` is a part of `whole`.

    The result is a square root, so that a class with moderate evidence for all parts of a sketch outscores a class
    with strong evidence for only one.
    """
    part_profile = _build_profile(part.synset_id)
    whole_profile = _build_profile(whole.synset_id)

    inherited_link = _compute_max_product(part_profile.holonyms, whole_profile.ancestors)
    hyponym_links = (
        weight
        for holonym, weight in part_profile.holonyms.items()
        if get_ancestors(holonym).get(whole.synset_id, 3) <= 2
    )
    strongest_link = max(inherited_link, HYPONYM_WEIGHT * max(hyponym_links, default=0))
    link_evidence = strongest_link / (1 + whole_profile.meronym_count) ** 0.25
    whole_gloss_evidence = whole_profile.gloss_nouns.get(part.word, 0)
    part_gloss_evidence = PART_GLOSS_WEIGHT * _compute_max_product(part_profile.gloss_nouns, whole_profile.lemmas)
    evidence = link_evidence + whole_gloss_evidence + part_gloss_evidence + BASELINE_EVIDENCE

    whole_file = get_lexicographer_file(whole.synset_id)
    is_compatible = get_lexicographer_file(part.synset_id) in _PART_FILES_BY_WHOLE_FILE.get(whole_file, (whole_file,))
    return math.sqrt(evidence * (1 if is_compatible else CATEGORY_MISMATCH_FACTOR) / math.sqrt(part.number))


@lru_cache(maxsize=1 << 14)
def _build_profile(synset_id: SynsetId) -> _SynsetProfile:
    distances = get_ancestors(synset_id)
    ancestors = {ancestor: INHERITANCE_DECAY**distance for ancestor, distance in distances.items()}
    return _SynsetProfile(
        ancestors=ancestors,
        holonyms=_keep_max_weights(
            (holonym, ancestor_weight * weight)
            for ancestor, ancestor_weight in ancestors.items()
            for holonym, weight in _get_transitive_holonyms(ancestor).items()
        ),
        lemmas=_keep_max_weights(
            (lemma, weight) for ancestor, weight in ancestors.items() for lemma in get_lemmas(ancestor)
        ),
        gloss_nouns=_keep_max_weights(
            (noun, GLOSS_DECAY**distance * weight)
            for ancestor, distance in distances.items()
            for noun, weight in _compute_noun_weights(ancestor).items()
        ),
        meronym_count=sum(weight * len(get_related(ancestor, "meronym")) for ancestor, weight in ancestors.items()),
    )


@cache
def _get_transitive_holonyms(synset_id: SynsetId, max_depth: int = 3) -> Weights:
    """Return the holonyms within `max_depth` links. Direct ones have weight 1, which decays with each further link."""
    direct_holonyms = get_related(synset_id, "holonym") if max_depth else ()
    indirect_holonyms = _keep_max_weights(
        (holonym, INHERITANCE_DECAY * weight)
        for direct_holonym in direct_holonyms
        for holonym, weight in _get_transitive_holonyms(direct_holonym, max_depth - 1).items()
    )
    return indirect_holonyms | dict.fromkeys(direct_holonyms, 1.0)


@cache
def _compute_noun_weights(synset_id: SynsetId) -> Weights:
    """Weight the nouns of a definition by inverse frequency.

    The weight is 1 for a noun that occurs in a few dozen glosses, and falls to 0 for one in every thirtieth gloss.
    """
    word_counts = _count_sampled_words()
    weights = {}
    for noun in filter(None, map(_lemmatize_noun, tokenize_definition(synset_id))):
        estimated_count = _GLOSS_SAMPLING_STRIDE * (word_counts[noun] + word_counts[f"{noun}s"])
        weights[noun] = min(max(math.log(4000 / (1 + estimated_count)) / 4, 0), 1)
    return weights


@cache
def _lemmatize_noun(word: str) -> str | None:
    """Prefer the singular: in a gloss, ``legs`` and ``arms`` are plurals, although WordNet also has them as lemmas."""
    singular = find_base_form(word, lambda form: form != word and len(form) > 2 and senses(form))
    return singular or find_base_form(word, senses)


@cache
def _count_sampled_words() -> Counter[str]:
    """Count the words in a sample of the definitions, which separates frequent from rare words as well as all do."""
    sampled_ids = islice(iter_synset_ids(), 0, None, _GLOSS_SAMPLING_STRIDE)
    return Counter(chain.from_iterable(map(tokenize_definition, sampled_ids)))


def _keep_max_weights(weighted_keys: Iterable[tuple[str, float]]) -> Weights:
    """Map each key to its largest weight."""
    return dict(sorted(weighted_keys, key=lambda pair: pair[1]))


def _compute_max_product(first: Weights, second: Weights) -> float:
    """Return the largest product of the two weights of a shared key, or 0 if no key is shared."""
    return max((first[key] * second[key] for key in first.keys() & second.keys()), default=0)
