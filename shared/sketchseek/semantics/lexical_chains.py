"""The `hso` measure of Hirst and St-Onge (1998): relatedness by a short path with few changes of direction."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from itertools import pairwise, product

from sketchseek.semantics.synset_graph import get_links, iter_synset_ids
from sketchseek.semantics.wordnet import Sense, SynsetId

STRONG_RELATION_WEIGHT = 16
_MEDIUM_RELATION_BASE_WEIGHT = 8
_PATH_LENGTHS = range(2, 6)

# A path is a string with one letter per link: U (up), D (down) or H (horizontal). Meronym links point up, which
# reproduces the values that Li (2015) reports.
_DIRECTION_BY_RELATION = {
    **dict.fromkeys(("hypernym", "meronym"), "U"),
    **dict.fromkeys(("hyponym", "holonym", "entailment", "cause"), "D"),
    **dict.fromkeys(("also-see", "antonym", "attribute", "pertainym", "similar"), "H"),
}
_ALLOWED_PATH_PATTERN = re.compile("U*H*D*|D+H+")
_FREE_TURN_PATTERN = re.compile("D+H|H+D")  # Paths whose change of direction has no penalty.


def compute_hso(source: Sense, target: Sense) -> float:
    """Return the strength of the relation from `source` to `target`.

    The result is 16 for synonyms, for a horizontal link, and for any link between words of which one contains the
    other. Otherwise it is 8 - length - turns for the best allowed path of two to five links, or 0 if there is none.
    The reverse of an allowed path can be forbidden, so the measure is not symmetric.
    """
    source_id = source.synset_id
    target_id = target.synset_id
    if source_id == target_id:
        return STRONG_RELATION_WEIGHT
    strong_directions = "HUD" if source.word in target.word or target.word in source.word else "H"
    if any(target_id in _follow_steps(source_id, direction) for direction in strong_directions):
        return STRONG_RELATION_WEIGHT
    for weight, source_steps, target_steps in _list_allowed_paths():
        if not _follow_steps(source_id, source_steps).isdisjoint(_follow_steps(target_id, target_steps)):
            return weight
    return 0


@cache
def _list_allowed_paths() -> list[tuple[int, str, str]]:
    """Return (weight, steps from the source, steps from the target) for each allowed path, by descending weight.

    The two searches meet before the first downward step. A synset can have hundreds of downward links but has few
    upward ones, so a descent is much cheaper to follow in reverse, from the target.
    """
    paths = []
    for length in _PATH_LENGTHS:
        for directions in product("UHD", repeat=length):
            path = "".join(directions)
            if not _ALLOWED_PATH_PATTERN.fullmatch(path):
                continue
            turn_count = sum(first != second for first, second in pairwise(path))
            turn_penalty = 0 if _FREE_TURN_PATTERN.fullmatch(path) else turn_count
            source_steps, first_descent, remaining_steps = path.partition("D")
            target_steps = (first_descent + remaining_steps)[::-1].lower()
            paths.append((_MEDIUM_RELATION_BASE_WEIGHT - length - turn_penalty, source_steps, target_steps))
    return sorted(paths, reverse=True)


@lru_cache(maxsize=1 << 16)
def _follow_steps(start: SynsetId, steps: str) -> frozenset[SynsetId]:
    """Return the synsets that exactly `steps` reach from `start`. A lowercase step follows its links in reverse."""
    if not steps:
        return frozenset([start])
    adjacency = load_adjacency_lists()[steps[-1]]
    frontier = _follow_steps(start, steps[:-1])
    return frozenset(neighbor for synset_id in frontier for neighbor in adjacency.get(synset_id, ()))


@cache
def load_adjacency_lists() -> dict[str, dict[SynsetId, list[SynsetId]]]:
    """Return the neighbors of every synset, by step letter."""
    adjacency_lists: dict[str, dict[SynsetId, list[SynsetId]]] = {step: defaultdict(list) for step in "UHDhd"}
    for source in iter_synset_ids():
        for relation, target in get_links(source):
            direction = _DIRECTION_BY_RELATION[relation]
            adjacency_lists[direction][source].append(target)
            if direction != "U":
                adjacency_lists[direction.lower()][target].append(source)
    return adjacency_lists
