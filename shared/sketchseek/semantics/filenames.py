"""Concepts and keywords in model paths, such as ``furniture/DiningChair_v2.stl``. This module needs no WordNet."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import islice

import numpy as np

from sketchseek.core.vectors import Vectors
from sketchseek.meshes.registry import get_mesh_extension
from sketchseek.ranking.concepts import load_concept_vocabulary
from sketchseek.ranking.filename_prior import Mentions
from sketchseek.semantics.words import find_base_form, iter_nouns, split_words

# Weight of the last noun in the file name, in the parent directory's name and in the grandparent directory's name.
_PATH_COMPONENT_WEIGHTS = (1.0, 0.9, 0.7)
# Factor for each earlier noun in a name: ``chair leg`` is not a chair, but ``chair frame 2`` can be.
MODIFIER_WEIGHT = 0.6
_MAX_NOUNS_PER_COMPONENT = 3
_ALL_WORDS_BONUS = 0.2  # Score bonus of a model whose paths contain every word of the query.
_EXACT_NAME_BONUS = 1.0  # Score bonus of a model whose file name consists of exactly the words of the query.
_NUMBER_PATTERN = re.compile(r"\d+")
_STOP_WORDS = {"", "a", "an", "and", "for", "of", "the", "with"}


def extract_mentions(paths_by_model: Iterable[Iterable[str]]) -> Mentions:
    """Return the concepts that the relative paths of each model's files mention."""
    # Numbers carry no concept, and normalizing them makes most paths of a large library cache hits.
    rows = [
        (model_index, concept_id, position_weight)
        for model_index, paths in enumerate(paths_by_model)
        for path in paths
        for concept_id, position_weight in _extract_path_concepts(_NUMBER_PATTERN.sub("0", path))
    ]
    model_indices, concept_ids, position_weights = np.array(rows).reshape(-1, 3).T
    return Mentions(model_indices.astype(np.intp), concept_ids.astype(np.intp), position_weights.astype(np.float32))


@lru_cache(maxsize=1 << 18)
def _extract_path_concepts(path: str) -> list[tuple[int, float]]:
    """Return the concept id and the position weight of each noun in the last three components of `path`."""
    components = reversed(path.rpartition(".")[0].split("/"))
    return [
        (concept_id, component_weight * MODIFIER_WEIGHT**position)
        for component, component_weight in zip(components, _PATH_COMPONENT_WEIGHTS, strict=False)
        for position, concept_id in enumerate(_extract_component_concepts(component.removesuffix(".zip")))
    ]


@lru_cache(maxsize=1 << 16)
def _extract_component_concepts(component: str) -> list[int]:
    """Return the concept ids of the last nouns in one path component, last first."""
    concept_indices = get_concept_indices()
    nouns = iter_nouns(split_words(component), concept_indices.__contains__)
    return [concept_indices[noun] for noun in islice(nouns, _MAX_NOUNS_PER_COMPONENT)]


@cache
def get_concept_indices() -> dict[str, int]:
    """Map each concept word to its index in the concept vocabulary."""
    return {word: index for index, (word, _) in enumerate(load_concept_vocabulary())}


class FilenameIndex:
    """An inverted index of the words in model paths. It also matches words that the text encoder does not know."""

    def __init__(self, paths_by_model: Sequence[Iterable[str]]) -> None:
        self._model_count = len(paths_by_model)
        self._models_by_word: dict[str, list[int]] = defaultdict(list)
        self._models_by_file_name: dict[frozenset[str], list[int]] = defaultdict(list)
        for model_index, paths in enumerate(paths_by_model):
            extensionless_paths = [path.rpartition(".")[0] for path in paths]
            for word in {word for path in extensionless_paths for word in _extract_stems(path)}:
                self._models_by_word[word].append(model_index)
            for path in extensionless_paths:
                self._models_by_file_name[_extract_stems(path.rpartition("/")[2])].append(model_index)

    def compute_scores(self, text: str) -> Vectors:
        """Return each model's score bonus for the words of `text` in its paths, weighted by inverse frequency."""
        extensionless_text = text.rpartition(".")[0] if get_mesh_extension(text) else text
        scores = np.zeros(self._model_count, np.float32)
        total_weight = 0.0
        for word in _extract_stems(extensionless_text):
            model_indices = self._models_by_word.get(word, [])
            inverse_frequency = math.log(1 + self._model_count / max(len(model_indices), 1))
            total_weight += inverse_frequency
            scores[model_indices] += inverse_frequency
        # The query `chair` asks for a class of objects, whereas `chair.stl` or `x12` asks for one file.
        is_concept = bool(find_base_form(text.casefold(), get_concept_indices().__contains__))
        scores *= _ALL_WORDS_BONUS / (total_weight or 1) / (4 if is_concept else 1)
        if total_weight and not is_concept:
            file_name = re.split(r"[/\\]", extensionless_text)[-1]
            scores[self._models_by_file_name.get(_extract_stems(file_name), [])] = _EXACT_NAME_BONUS
        return scores


@lru_cache(maxsize=1 << 18)
def _extract_stems(text: str) -> frozenset[str]:
    return frozenset(word.removesuffix("s") for word in split_words(text, include_numbers=True)) - _STOP_WORDS
