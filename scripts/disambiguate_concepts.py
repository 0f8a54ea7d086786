"""Assign each word of ``concepts.tsv`` the WordNet sense that matches its text embedding.

    python scripts/disambiguate_concepts.py

WordNet's most frequent sense of ``plant`` is a factory, but a drawing of a plant does not show one. Each word therefore
takes the sense that is nearest, in WordNet, to the senses of its nearest neighbors in ``concepts.npz``.
"""

from functools import partial

import numpy as np
from choose_concepts import OUTPUT_PATH, PERSON_SYNSETS, has_shape

from sketchseek.ranking.concepts import load_concept_embeddings, load_concept_vocabulary
from sketchseek.semantics.synset_graph import compute_path_length
from sketchseek.semantics.wordnet import Sense, senses

NEIGHBOR_COUNT = 24


def list_candidate_senses(word: str) -> list[Sense]:
    candidates = [candidate for candidate in senses(word) if has_shape(candidate.synset)]
    # The vocabulary has few words for people, so the neighbors of `soldier` would select its sense of an ant.
    return candidates[:1] if candidates[0].synset.name() in PERSON_SYNSETS else candidates


def score_sense(candidate: Sense, neighbors: list[tuple[float, list[Sense]]]) -> float:
    """Return the weighted proximity of `candidate` to `neighbors`, each of which is a weight and a word's senses."""
    proximities = (
        weight * np.mean([0.7 ** compute_path_length(candidate.synset_id, sense.synset_id) for sense in word_senses])
        for weight, word_senses in neighbors
    )
    return float(sum(proximities) / candidate.number**0.25)


def main() -> None:
    words = [word for word, _ in load_concept_vocabulary()]
    embeddings = load_concept_embeddings().vectors
    candidates_by_word = [list_candidate_senses(word) for word in words]
    lines = []
    for word, candidates, similarities in zip(words, candidates_by_word, embeddings @ embeddings.T, strict=True):
        selected = candidates[0]
        if len(candidates) > 1:
            neighbor_indices = np.argsort(-similarities)[1 : NEIGHBOR_COUNT + 1]
            neighbors = [(similarities[index] ** 2, candidates_by_word[index]) for index in neighbor_indices]
            selected = max(candidates, key=partial(score_sense, neighbors=neighbors))
        lines.append(f"{word}\t{selected.key}\n")
    OUTPUT_PATH.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
