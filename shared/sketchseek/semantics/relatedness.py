"""The relatedness measures between two senses, by name. In every measure, a greater value means more related."""

import threading
from collections.abc import Callable

from sketchseek.core.errors import InputError
from sketchseek.semantics.glosses import compute_gloss_cosine, compute_lesk
from sketchseek.semantics.lexical_chains import compute_hso
from sketchseek.semantics.part_whole import compute_belonging
from sketchseek.semantics.wordnet import Sense, sense

type Measure = Callable[[Sense, Sense], float]

_nltk_lock = threading.Lock()  # NLTK's reader seeks in shared file handles.


def compute_path_similarity(first: Sense, second: Sense) -> float:
    """Return the reciprocal of the number of synsets on the shortest path through a common hypernym."""
    with _nltk_lock:
        return float(first.synset.path_similarity(second.synset) or 0)


def compute_wu_palmer(first: Sense, second: Sense) -> float:
    """Return 2 * depth(lowest common hypernym) / (depth(first) + depth(second)), after Wu and Palmer (1994)."""
    with _nltk_lock:
        return float(first.synset.wup_similarity(second.synset) or 0)


def compute_leacock_chodorow(first: Sense, second: Sense) -> float:
    """Return -log(shortest path length / (2 * hierarchy depth)), after Leacock and Chodorow (1998)."""
    if first.pos != second.pos or first.pos not in ("n", "v"):
        raise InputError(f"lch needs two nouns or two verbs, not {first} and {second}")
    with _nltk_lock:
        return float(first.synset.lch_similarity(second.synset) or 0)


# The keys are the public values of `--measure`.
MEASURES: dict[str, Measure] = {
    "hso": compute_hso,
    "lesk": compute_lesk,
    "vector": compute_gloss_cosine,
    "belonging": compute_belonging,
    "path": compute_path_similarity,
    "wup": compute_wu_palmer,
    "lch": compute_leacock_chodorow,
}


def relatedness(a: Sense | str, b: Sense | str, measure: str = "hso") -> float:
    """Return the relatedness of `a` to `b` under `measure`. Each is a `Sense`, or a name such as ``chair#n#1``."""
    if measure not in MEASURES:
        raise InputError(f"unknown measure {measure!r}: choose from {', '.join(MEASURES)}")
    first = sense(a) if isinstance(a, str) else a
    second = sense(b) if isinstance(b, str) else b
    return MEASURES[measure](first, second)
