"""Select the concept vocabulary: frequent English nouns for objects that have a shape.

    python scripts/choose_concepts.py

Writes ``concepts.tsv``, with a word and its WordNet sense key on each line, by descending frequency. The selection uses
WordNet's hierarchy and sense counts and wordfreq's frequencies. It uses no benchmark's classes.
"""

import math
import re
from collections import Counter
from functools import cache
from pathlib import Path

from nltk.corpus.reader.wordnet import Lemma, Synset
from wordfreq import zipf_frequency

from sketchseek.semantics.wordnet import load_nltk_wordnet

OUTPUT_PATH = Path(__file__).parents[1] / "shared/sketchseek/tables/concepts.tsv"
CONCEPT_COUNT = 7000
MAX_WORDS_PER_SYNSET = 2

INCLUDED_ROOTS = {
    *("artifact.n.01", "animal.n.01", "plant.n.02", "fungus.n.01", "body_part.n.01", "skeletal_system.n.01"),
    *("food.n.02", "dish.n.02", "natural_object.n.01", "geological_formation.n.01", "imaginary_being.n.01"),
    *("solid.n.03", "plane_figure.n.01"),
}
EXCLUDED_ROOTS = {
    *("drug.n.01", "fabric.n.01", "microorganism.n.01"),
    *("tissue.n.01", "cell.n.02", "reproductive_organ.n.01"),
}
# The thousands of other hyponyms of `person` differ too little in shape to be useful.
PERSON_SYNSETS = {"person.n.01", "man.n.01", "woman.n.01", "child.n.01", "baby.n.01", "soldier.n.01", "astronaut.n.01"}
EXCLUDED_USAGE_DOMAINS = {"obscenity.n.02", "ethnic_slur.n.01", "disparagement.n.01", "slang.n.02"}


@cache
def has_shape(synset: Synset) -> bool:
    if synset.pos() != "n" or synset.instance_hypernyms():
        return False
    if any(domain.name() in EXCLUDED_USAGE_DOMAINS for domain in synset.usage_domains()):
        return False
    ancestors = {synset.name(), *(hypernym.name() for hypernym in synset.closure(Synset.hypernyms))}
    return synset.name() in PERSON_SYNSETS or bool(ancestors & INCLUDED_ROOTS and not ancestors & EXCLUDED_ROOTS)


def count_gloss_ngrams() -> Counter[str]:
    """Count the bigrams and trigrams in all definitions and examples."""
    ngram_counts: Counter[str] = Counter()
    for synset in load_nltk_wordnet().all_synsets():
        words = re.findall("[a-z]+", " ".join([synset.definition(), *synset.examples()]).lower())
        ngram_counts.update(" ".join(words[start : start + size]) for size in (2, 3) for start in range(len(words)))
    return ngram_counts


def estimate_zipf_frequency(word: str, ngram_counts: Counter[str]) -> float:
    """Return the Zipf frequency of `word`. wordfreq has no compounds, so theirs is estimated from `ngram_counts`."""
    tokens = re.split("[_-]", word)
    if len(tokens) == 1:
        return zipf_frequency(word, "en")
    min_frequency = min(zipf_frequency(token, "en") for token in tokens)
    return min(min_frequency - 1.3, 2.5) + math.log10(1 + ngram_counts[" ".join(tokens)])


def score_word(word: str, ngram_counts: Counter[str]) -> tuple[float, Lemma] | None:
    """Return the log frequency of `word` as an object's name, and its most frequent such lemma, if it has one."""
    # A sense's weight is its SemCor count, smoothed by its sense number.
    weighted_lemmas = [
        (lemma.count() + 1 / sense_number, lemma)
        for pos in "nvar"
        for sense_number, lemma in enumerate(load_nltk_wordnet().lemmas(word, pos), 1)
    ]
    object_lemmas = [
        (weight, lemma) for weight, lemma in weighted_lemmas if lemma.name() == word and has_shape(lemma.synset())
    ]
    if not object_lemmas:
        return None
    _, best_lemma = max(object_lemmas)
    object_share = sum(weight for weight, _ in object_lemmas) / sum(weight for weight, _ in weighted_lemmas)
    score = estimate_zipf_frequency(word, ngram_counts) + math.log10(object_share)
    if best_lemma.synset().lemma_names()[0] != word:
        score -= 0.4
    # Most compound names of animals and plants are obscure species.
    if not word.isalpha() and best_lemma.synset().lexname() != "noun.artifact":
        score -= 0.4
    return score, best_lemma


def main() -> None:
    ngram_counts = count_gloss_ngrams()
    candidates = []
    for word in load_nltk_wordnet().all_lemma_names("n"):
        if re.fullmatch("[a-z]{2,}([_-][a-z]+){0,2}", word) and (scored := score_word(word, ngram_counts)):
            score, lemma = scored
            candidates.append((-score, word, lemma))

    word_counts_by_synset: Counter[str] = Counter()
    lines = []
    for _, word, lemma in sorted(candidates):
        synset_name = lemma.synset().name()
        word_counts_by_synset[synset_name] += 1
        if word_counts_by_synset[synset_name] <= MAX_WORDS_PER_SYNSET:
            lines.append(f"{word.replace('_', ' ')}\t{lemma.key()}\n")
    OUTPUT_PATH.write_text("".join(lines[:CONCEPT_COUNT]), encoding="utf-8")


if __name__ == "__main__":
    main()
