"""Tokenization and noun extraction for file names, labels and part names."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_a-zA-Z]+|\d+")
# (plural suffix, singular suffix), in order of precedence.
_PLURAL_RULES = (("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"), ("men", "man"), ("eet", "oot"))
_MAX_COMPOUND_WORDS = 3


def split_words(text: str, include_numbers: bool = False) -> list[str]:
    """Split `text`, such as ``SM_DiningChair02`` or ``café-table``, into lowercase words without accents."""
    if not text.isascii():
        decomposed = unicodedata.normalize("NFKD", text)
        text = "".join(character for character in decomposed if not unicodedata.combining(character))
    return [word.casefold() for word in _WORD_PATTERN.findall(text) if include_numbers or not word.isdigit()]


def find_base_form(phrase: str, is_noun: Callable[[str], object]) -> str | None:
    """Return `phrase` if it satisfies `is_noun`, else its first singular form that does, else None."""
    if is_noun(phrase):
        return phrase
    singular_forms = (
        phrase.removesuffix(plural_suffix) + singular_suffix
        for plural_suffix, singular_suffix in _PLURAL_RULES
        if phrase.endswith(plural_suffix)
    )
    return next(filter(is_noun, singular_forms), None)


def iter_nouns(words: Sequence[str], is_noun: Callable[[str], object]) -> Iterator[str]:
    """Yield the nouns in `words` from last to first, because the head of an English compound is its last word.

    The longest match takes precedence, whatever its separators: ``wine glasses`` yields only ``wineglass``.
    """
    end = len(words)
    while end:
        for start in range(max(end - _MAX_COMPOUND_WORDS, 0), end):
            spellings = dict.fromkeys(separator.join(words[start:end]) for separator in (" ", "-", ""))
            base_forms = (find_base_form(spelling, is_noun) for spelling in spellings)
            if noun := next(filter(None, base_forms), None):
                yield noun
                break
        end = start
