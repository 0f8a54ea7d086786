"""The links and glosses of all WordNet synsets, parsed directly from the data files.

The relatedness measures follow links in reverse and count words over every gloss, so they need every synset. Parsing
only these fields is many times faster than constructing NLTK's objects.
"""

import re
from collections.abc import Iterator
from functools import cache

from sketchseek.semantics.wordnet import Sense, SynsetId, read_database_lines, senses

# A lexical pointer between two words, such as an antonym, is treated as a link between their synsets.
_RELATION_BY_POINTER_SYMBOL = {
    **dict.fromkeys(("@", "@i"), "hypernym"),
    **dict.fromkeys(("~", "~i"), "hyponym"),
    **dict.fromkeys(("%m", "%s", "%p"), "meronym"),
    **dict.fromkeys(("#m", "#s", "#p"), "holonym"),
    "*": "entailment",
    ">": "cause",
    "^": "also-see",
    "!": "antonym",
    "=": "attribute",
    "\\": "pertainym",
    "&": "similar",
}

_DATA_FILE_BY_POS = {"n": "data.noun", "v": "data.verb", "a": "data.adj", "r": "data.adv"}
_POINTER_PATTERN = re.compile(r" (\S\S?) ([0-9]{8} [nvar]) ")
_EXAMPLE_PATTERN = re.compile(r'"[^"]*"')
_TOKEN_PATTERN = re.compile(r"[a-z0-9]+(?:'[a-z]+)?")


def iter_synset_ids() -> Iterator[SynsetId]:
    return iter(_load_data_lines())


def get_links(synset_id: SynsetId) -> list[tuple[str, SynsetId]]:
    """Return the relation and the target of each link from `synset_id`."""
    pointers = _POINTER_PATTERN.findall(_load_data_lines()[synset_id].partition("|")[0])
    return [
        (_RELATION_BY_POINTER_SYMBOL[symbol], target)
        for symbol, target in pointers
        if symbol in _RELATION_BY_POINTER_SYMBOL
    ]


@cache
def get_related(synset_id: SynsetId, relation: str) -> tuple[SynsetId, ...]:
    """Return the targets of the links from `synset_id` that have `relation`, such as ``hypernym``."""
    return tuple(target for link_relation, target in get_links(synset_id) if link_relation == relation)


@cache
def get_ancestors(synset_id: SynsetId) -> dict[SynsetId, int]:
    """Map `synset_id` and each of its transitive hypernyms to its shortest distance, in links, from `synset_id`."""
    distances = {synset_id: 0}
    for parent in get_related(synset_id, "hypernym"):
        for ancestor, distance in get_ancestors(parent).items():
            distances[ancestor] = min(distance + 1, distances.get(ancestor, distance + 1))
    return distances


def compute_path_length(first: SynsetId, second: SynsetId) -> int:
    """Return the number of links on the shortest path between two noun synsets through a common hypernym."""
    first_distances = get_ancestors(first)
    second_distances = get_ancestors(second)
    common_ancestors = first_distances.keys() & second_distances.keys()
    return min(first_distances[ancestor] + second_distances[ancestor] for ancestor in common_ancestors)


def get_lemmas(synset_id: SynsetId) -> list[str]:
    """Return the words of a synset, in lowercase and with underscores for spaces."""
    _, _, _, hex_lemma_count, *fields = _load_data_lines()[synset_id].lower().split(" ")
    return fields[: 2 * int(hex_lemma_count, 16) : 2]


@cache
def get_primary_sense(synset_id: SynsetId) -> Sense:
    """Return the sense of a noun synset's first lemma, which serves as the synset's display name."""
    return next(sense for sense in senses(get_lemmas(synset_id)[0]) if sense.synset_id == synset_id)


def get_lexicographer_file(synset_id: SynsetId) -> str:
    """Return the two-digit number of a synset's lexicographer file, such as ``06`` for ``noun.artifact``."""
    return _load_data_lines()[synset_id][9:11]


def get_definition(synset_id: SynsetId) -> str:
    """Return a synset's gloss up to its first example, for display."""
    return _get_gloss(synset_id).partition('"')[0].strip("; ")


def tokenize_definition(synset_id: SynsetId) -> list[str]:
    """Return the lowercase words of a synset's gloss, excluding its examples."""
    return _TOKEN_PATTERN.findall(_EXAMPLE_PATTERN.sub("", _get_gloss(synset_id).lower()))


def tokenize_examples(synset_id: SynsetId) -> list[str]:
    """Return the lowercase words of the examples in a synset's gloss."""
    return _TOKEN_PATTERN.findall(" ".join(_EXAMPLE_PATTERN.findall(_get_gloss(synset_id).lower())))


def _get_gloss(synset_id: SynsetId) -> str:
    return _load_data_lines()[synset_id].partition("|")[2]


@cache
def _load_data_lines() -> dict[SynsetId, str]:
    """Map each synset to its line in the data files. The indented lines, which hold the license, are skipped."""
    lines: dict[SynsetId, str] = {}
    for pos, file_name in _DATA_FILE_BY_POS.items():
        lines |= {f"{line[:8]} {pos}": line for line in read_database_lines(file_name) if line[:1].isdigit()}
    return lines
