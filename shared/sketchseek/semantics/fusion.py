"""Fusion of part-to-class relatedness into a score per class (Li 2015, section 3.3, step 4, and section 4.3.3)."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.method_configs import Semantic
from sketchseek.core.results import Evidence, Part
from sketchseek.semantics.disambiguation import disambiguate_with_lesk, find_candidate_senses
from sketchseek.semantics.relatedness import MEASURES
from sketchseek.semantics.wordnet import Sense

# The summed relatedness is multiplied by the sketch's component count, raised to this power.
_EXPONENT_BY_FUSION = {"average": -1, "sum": 0, "product": 1}
_TIE_TOLERANCE = 1e-9


def compute_evidence(parts: Sequence[Part], class_senses: Sequence[Sense], config: Semantic) -> list[list[Evidence]]:
    """Return, for each of `class_senses`, each part's contribution to the score of that class."""
    part_names = [part.name for part in parts]
    candidates_by_part: list[tuple[Sense, ...]]
    if config.senses == "lesk":
        selected_senses = (disambiguate_with_lesk(name, part_names) for name in part_names)
        candidates_by_part = [() if selected is None else (selected,) for selected in selected_senses]
    else:
        candidates_by_part = [find_candidate_senses(name) for name in part_names]
    part_weights = compute_part_weights(parts, config)

    def compute_class_evidence(class_sense: Sense) -> list[Evidence]:
        evidence = []
        for name, candidates, weight in zip(part_names, candidates_by_part, part_weights, strict=True):
            sense_name, value = _select_most_related_sense(candidates, class_sense, config.measure)
            evidence.append(Evidence(name, sense_name, weight * value))
        return evidence

    return [compute_class_evidence(class_sense) for class_sense in class_senses]


def compute_part_weights(parts: Sequence[Part], config: Semantic) -> list[float]:
    """Return the multiplier of each part's relatedness. With equal weights, a part counts once per component.

    The fusion factor is the same for all classes, so it scales a query's scores and does not change their order.
    """
    if not parts:
        return []
    component_count = sum(part.components for part in parts)
    fusion_factor = component_count ** _EXPONENT_BY_FUSION[config.fusion]
    return [fusion_factor * (part.components if config.weights == "equal" else part.share) for part in parts]


def select_shortlist(class_scores: NDArray[np.float64], class_count: int) -> NDArray[np.bool_]:
    """Return a mask of the `class_count` best classes and those tied with the last. A score of 0 is never selected."""
    cutoff = np.sort(class_scores)[-class_count:][0]
    return np.asarray((class_scores >= cutoff - _TIE_TOLERANCE) & (class_scores > 0))


@lru_cache(maxsize=1 << 17)
def _select_most_related_sense(candidates: tuple[Sense, ...], class_sense: Sense, measure: str) -> tuple[str, float]:
    """Return the name and the relatedness of the candidate that is most related to `class_sense`.

    This disambiguates a part jointly with the class: a leg is a limb for a horse, and a support for a table.
    """
    values = {candidate.name: MEASURES[measure](candidate, class_sense) for candidate in candidates}
    return max(values.items(), key=lambda item: item[1], default=("", 0.0))
