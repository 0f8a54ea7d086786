import random

import pytest

from sketchseek.semantics.wordnet import Sense, senses


@pytest.fixture(scope="session")
def random_senses(wordnet_lexicon) -> list[Sense]:
    """Forty senses of each part of speech."""
    rng = random.Random(0)
    return [
        rng.choice(senses(word, pos))
        for pos in "nvar"
        for word in rng.sample(sorted(wordnet_lexicon.all_lemma_names(pos)), 40)
    ]
