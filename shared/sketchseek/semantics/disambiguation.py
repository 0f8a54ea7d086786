"""Candidate senses of a name, and word sense disambiguation by Lesk's measure (Li 2015, section 3.3, step 3)."""

import re
from collections.abc import Collection
from functools import lru_cache

from sketchseek.core.errors import InputError
from sketchseek.semantics.glosses import compute_lesk
from sketchseek.semantics.synset_graph import get_definition, get_lexicographer_file
from sketchseek.semantics.wordnet import SENSE_NAME_PATTERN, Sense, sense, senses
from sketchseek.semantics.words import iter_nouns, split_words

# The lexicographer files noun.Tops, animal, artifact, body, food, object, person, plant and shape.
_PHYSICAL_OBJECT_FILES = {"03", "05", "06", "08", "13", "17", "18", "20", "25"}
_CONJUNCTION_PATTERN = re.compile(r"\b(?:and|or)\b|[,/&]", re.IGNORECASE)
_PREPOSITIONAL_PHRASE_PATTERN = re.compile(r"(?<=\w )(?:of|on|in|for|with|at)\b.*", re.IGNORECASE)


@lru_cache(maxsize=1 << 12)
def find_candidate_senses(name: str) -> tuple[Sense, ...]:
    """Return the senses that `name` can have. The result is empty if WordNet has none of its words.

    ``leg#n#3`` has only that sense. ``front wings`` and ``wing of a plane`` have the senses of ``wing``, and
    ``pot or base`` has those of both nouns.
    """
    if SENSE_NAME_PATTERN.fullmatch(name.strip()):
        return (sense(name),)
    candidates: list[Sense] = []
    for phrase in _CONJUNCTION_PATTERN.split(name.replace("_", " ")):
        noun = _find_head_noun(phrase)
        if noun.endswith("s") and not noun.endswith("ss"):  # `arms` is a lemma, and also the plural of `arm`.
            candidates += senses(noun.removesuffix("s"))
        candidates += senses(noun)
    return tuple(dict.fromkeys(candidates))


def _find_head_noun(phrase: str) -> str:
    """Return all of `phrase` if it is a WordNet noun, else its last noun before any preposition, else ``""``."""
    compound = " ".join(split_words(phrase))
    if senses(compound):
        return compound
    head_words = split_words(_PREPOSITIONAL_PHRASE_PATTERN.sub("", phrase))
    return next(iter_nouns(head_words, senses), "")


def find_physical_senses(name: str) -> list[Sense]:
    """Return the candidate senses of `name` that are physical objects, or the noun sense that `name` states exactly."""
    candidates = [candidate for candidate in find_candidate_senses(name) if candidate.pos == "n"]
    if not SENSE_NAME_PATTERN.fullmatch(name.strip()):
        candidates = [
            candidate
            for candidate in candidates
            if get_lexicographer_file(candidate.synset_id) in _PHYSICAL_OBJECT_FILES
        ]
    if not candidates:
        raise InputError(f"WordNet has no physical object named {name!r}")
    return candidates


def resolve_unique_sense(name: str) -> Sense:
    """Return the only physical sense of `name`, or raise an `InputError` that lists the alternatives."""
    candidates = list({candidate.synset_id: candidate for candidate in find_physical_senses(name)}.values())
    if len(candidates) > 1:
        choices = "; ".join(f"{candidate} ({get_definition(candidate.synset_id)})" for candidate in candidates)
        raise InputError(f"{name!r} has several senses, so give one of these: {choices}")
    return candidates[0]


def disambiguate_with_lesk(name: str, context_names: Collection[str]) -> Sense | None:
    """Return the sense of `name` with the greatest total gloss overlap with the other `context_names`.

    Each context name contributes the overlap of its best sense. The result is None if `name` has no sense.
    """
    context_senses = [
        find_candidate_senses(context_name)
        for context_name in dict.fromkeys(context_names)
        if context_name != name and find_candidate_senses(context_name)
    ]

    def compute_total_overlap(candidate: Sense) -> float:
        return sum(_compute_max_lesk(candidate, alternatives) for alternatives in context_senses)

    return max(find_candidate_senses(name), key=compute_total_overlap, default=None)


@lru_cache(maxsize=1 << 14)
def _compute_max_lesk(candidate: Sense, alternatives: tuple[Sense, ...]) -> float:
    return max(compute_lesk(candidate, alternative) for alternative in alternatives)
