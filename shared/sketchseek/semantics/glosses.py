"""The `lesk` and `vector` measures, which compare the extended glosses of two senses."""

import heapq
from collections import Counter, defaultdict
from functools import cache, lru_cache
from itertools import chain, pairwise, product

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sketchseek.semantics.synset_graph import get_links, iter_synset_ids, tokenize_definition, tokenize_examples
from sketchseek.semantics.wordnet import Sense, SynsetId

type Tokens = tuple[str, ...]

_GLOSS_RELATIONS = ("hypernym", "hyponym", "meronym", "holonym", "also-see", "attribute", "pertainym", "similar")

# A word has a vector if the number of definitions that contain it is in this range. Rarer words have too few
# co-occurrences. More frequent ones (`of`, `used`, `having`) co-occur with everything, and make all vectors similar.
_DOCUMENT_FREQUENCY_RANGE = range(5, 1000)


def compute_lesk(first: Sense, second: Sense) -> float:
    """Return the extended gloss overlap of Banerjee and Pedersen (2003).

    This is the sum of `compute_overlap` over all pairs of texts from the two extended glosses. There is no stop list
    and no normalization, so a sense with many neighbors scores high against every other sense.
    """
    text_pairs = product(get_extended_gloss(first.synset_id), get_extended_gloss(second.synset_id))
    return sum(compute_overlap(*texts) for texts in text_pairs)


def compute_gloss_cosine(first: Sense, second: Sense) -> float:
    """Return the cosine, in [0, 1], between the gloss vectors of Patwardhan (2003).

    A word's vector is the mean of the bags of words of the definitions that contain it; with raw counts, frequent
    words would dominate. A sense's vector is the sum of the word vectors of its extended gloss, so two glosses can be
    similar without sharing a word.
    """
    return min(float(_compute_gloss_vector(first.synset_id) @ _compute_gloss_vector(second.synset_id)), 1.0)


@lru_cache(maxsize=1 << 12)
def get_extended_gloss(synset_id: SynsetId) -> tuple[Tokens, ...]:
    """Return a synset's definition, its examples, and for each relation the concatenated definitions of its targets."""
    tokens_by_relation: dict[str, list[str]] = defaultdict(list)
    for relation, target in dict.fromkeys(get_links(synset_id)):
        if relation in _GLOSS_RELATIONS:
            tokens_by_relation[relation] += tokenize_definition(target)
    texts = (tokenize_definition(synset_id), tokenize_examples(synset_id), *tokens_by_relation.values())
    return tuple(tuple(text) for text in texts if text)


def compute_overlap(first: Tokens, second: Tokens) -> int:
    """Repeatedly remove the longest shared phrase from both texts, and return the sum of the squared phrase lengths."""
    # Phrases of equal length are removed by position, so sort the texts to keep the result symmetric.
    first, second = sorted((first, second))
    first_remaining: list[str | None] = list(first)
    second_remaining: list[str | None] = list(second)
    phrase_heap = [(-length, i, j) for (i, j), length in _find_shared_phrases(first, second).items()]
    heapq.heapify(phrase_heap)
    score = 0
    while phrase_heap:
        negated_length, i, j = heapq.heappop(phrase_heap)
        full_length = -negated_length
        length = next(
            (n for n in range(full_length) if first_remaining[i + n] is None or second_remaining[j + n] is None),
            full_length,
        )
        if length == full_length:
            score += length**2
            first_remaining[i : i + length] = second_remaining[j : j + length] = [None] * length
        elif length > 1:  # A longer phrase has consumed the end of this one, so requeue its prefix.
            heapq.heappush(phrase_heap, (-length, i, j))
    # Most matches are single words, which only need counting.
    shared_words = Counter(filter(None, first_remaining)) & Counter(filter(None, second_remaining))
    return score + shared_words.total()


def _find_shared_phrases(first: Tokens, second: Tokens) -> dict[tuple[int, int], int]:
    """Map (i, j) to the length of the common prefix of ``first[i:]`` and ``second[j:]``, where that is 2 or more."""
    positions_by_bigram = defaultdict(list)
    for j, bigram in enumerate(pairwise(second)):
        positions_by_bigram[bigram].append(j)
    lengths: dict[tuple[int, int], int] = {}
    for i in reversed(range(len(first) - 1)):
        for j in positions_by_bigram.get((first[i], first[i + 1]), ()):
            lengths[i, j] = 1 + lengths.get((i + 1, j + 1), 1)
    return lengths


@lru_cache(maxsize=256)
def _compute_gloss_vector(synset_id: SynsetId) -> NDArray[np.float64]:
    """Return a unit vector, or zeros if no word of the extended gloss has a vector."""
    column_by_word, incidence = _build_incidence_matrix()
    columns = [column_by_word[word] for word in chain(*get_extended_gloss(synset_id)) if word in column_by_word]
    word_weights = np.bincount(columns, minlength=len(column_by_word)) / incidence.sum(axis=0)
    # This order of multiplication never materializes the co-occurrence matrix, incidence.T @ incidence.
    vector: NDArray[np.float64] = incidence.T @ (incidence @ word_weights)
    return vector / (np.linalg.norm(vector) or 1)


@cache
def _build_incidence_matrix() -> tuple[dict[str, int], csr_array]:
    """Return each word's column, and a binary (definition_count, word_count) matrix of the words in each definition."""
    definitions = [tuple(dict.fromkeys(tokenize_definition(synset_id))) for synset_id in iter_synset_ids()]
    document_frequencies = Counter(chain(*definitions))
    vocabulary = (word for word, frequency in document_frequencies.items() if frequency in _DOCUMENT_FREQUENCY_RANGE)
    column_by_word = {word: column for column, word in enumerate(vocabulary)}
    cells = [
        (row, column_by_word[word]) for row, words in enumerate(definitions) for word in words if word in column_by_word
    ]
    shape = (len(definitions), len(column_by_word))
    return column_by_word, csr_array((np.ones(len(cells)), np.transpose(cells)), shape=shape)
