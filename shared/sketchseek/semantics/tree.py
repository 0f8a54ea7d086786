"""The semantic tree (Li 2015, sections 3.1 and 3.2): WordNet's noun hierarchy, with a synset for each model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.results import Branch, Placement
from sketchseek.ranking.concepts import load_concept_vocabulary
from sketchseek.semantics.assignment import SynsetAssignments
from sketchseek.semantics.disambiguation import find_physical_senses
from sketchseek.semantics.synset_graph import (
    get_ancestors,
    get_definition,
    get_lemmas,
    get_lexicographer_file,
    get_primary_sense,
    get_related,
)
from sketchseek.semantics.wordnet import SynsetId, get_synset_id, sense

_ROOT_SENSE_NAME = "entity#n#1"
_TOPS_FILE = "03"  # The lexicographer file noun.Tops.
_MAX_GENERIC_DEPTH = 5  # A synset with at most this many ancestors, itself included, is generic.
_MAX_SAMPLES = 3  # Sample models per branch.
_COMMON_CONCEPT_COUNT = 1300  # Only this many concepts, taken by descending frequency, can be interior branches.


class SemanticTree:
    """The tree of one library. `assignments` and `model_ids` have one entry per model, in the same order."""

    def __init__(self, assignments: SynsetAssignments, model_ids: Sequence[str]) -> None:
        self._model_ids = model_ids
        self._assignments = assignments
        self.class_synset_ids: list[SynsetId] = sorted(set(assignments.synset_ids))
        """The synsets that are assigned to at least one model."""
        index_by_synset = {synset_id: index for index, synset_id in enumerate(self.class_synset_ids)}
        self.class_indices = np.array([index_by_synset[synset_id] for synset_id in assignments.synset_ids], np.intp)
        """For each model, the index of its synset in `class_synset_ids`."""

    def get_placement(self, model_index: int) -> Placement:
        synset_id = self._assignments.synset_ids[model_index]
        return Placement(
            synset=get_primary_sense(synset_id).name,
            gloss=get_definition(synset_id),
            confidence=round(float(self._assignments.confidences[model_index]), 2),
            source=self._assignments.sources[model_index],
        )

    def get_subtree_mask(self, name: str) -> NDArray[np.bool_]:
        """Return a mask of the models at or below `name`, which is a sense, or a word for all its physical senses."""
        roots = {candidate.synset_id for candidate in find_physical_senses(name)}
        class_mask = np.array([not roots.isdisjoint(get_ancestors(synset)) for synset in self.class_synset_ids], bool)
        return class_mask[self.class_indices]

    def get_branch(self, name: str = "", depth: int = 1) -> Branch:
        """Return the branch of `name`, with `depth` levels of children.

        A word selects its sense with the most models, and an empty `name` selects the root.
        """
        if not name:
            return self._build_branch(sense(_ROOT_SENSE_NAME).synset_id, depth)
        candidates = (candidate.synset_id for candidate in find_physical_senses(name))
        return self._build_branch(max(candidates, key=self._model_counts.__getitem__), depth)

    def _build_branch(self, synset_id: SynsetId, depth: int) -> Branch:
        child_ids = self._find_visible_children(synset_id) if depth > 0 else ()
        children = [self._build_branch(child_id, depth - 1) for child_id in child_ids]
        distances = get_ancestors(synset_id)
        ancestors = sorted(distances, key=distances.__getitem__)
        # The meronyms of generic synsets, such as `object`, say nothing about this one.
        specific_ancestors = (ancestor for ancestor in ancestors[:4] if not _is_generic(ancestor))
        part_names = (
            get_lemmas(meronym)[0].replace("_", " ")
            for ancestor in specific_ancestors
            for meronym in get_related(ancestor, "meronym")
        )
        return Branch(
            synset=get_primary_sense(synset_id).name,
            gloss=get_definition(synset_id),
            models=self._model_counts[synset_id],
            parts=list(dict.fromkeys(part_names)),
            hypernyms=[get_primary_sense(ancestor).name for ancestor in ancestors[1:]],
            samples=[self._model_ids[model_index] for model_index in self._sample_indices.get(synset_id, [])],
            children=sorted(children, key=lambda child: (-child.models, child.synset)),
        )

    def _find_visible_children(self, synset_id: SynsetId) -> set[SynsetId]:
        """Return the nearest visible descendants of `synset_id`, without any that is below another of them."""
        descendants = set()
        for child in self._children.get(synset_id, ()):
            if self._is_visible(child):
                descendants.add(child)
            else:
                descendants |= self._find_visible_children(child)
        return {synset for synset in descendants if len(descendants.intersection(get_ancestors(synset))) == 1}

    def _is_visible(self, synset_id: SynsetId) -> bool:
        """Return whether `synset_id` is listed as a branch.

        ``artifact`` is hidden because it covers nearly everything, ``instrumentality`` because it is not a common
        word, and ``craft`` if all its models are under one hyponym, such as ``airplane``.
        """
        if get_lexicographer_file(synset_id) == _TOPS_FILE and _is_generic(synset_id):
            return False
        if synset_id in self._assigned_synsets:
            return True
        model_count = self._model_counts[synset_id]
        is_fork = all(self._model_counts[child] < model_count for child in self._children.get(synset_id, ()))
        return is_fork and synset_id in _get_common_synsets()

    @cached_property
    def _sample_indices(self) -> dict[SynsetId, list[int]]:
        """Each branch's sample models: the most confident model of each class, largest class first, then the next."""
        order = np.lexsort((-self._assignments.confidences, self.class_indices))
        class_boundaries = np.cumsum(np.bincount(self.class_indices))[:-1]
        members_by_class = sorted(np.split(order, class_boundaries), key=len, reverse=True)
        candidates = (
            int(members[rank]) for rank in range(_MAX_SAMPLES) for members in members_by_class if rank < len(members)
        )
        samples: dict[SynsetId, list[int]] = defaultdict(list)
        for model_index in candidates:
            for ancestor in get_ancestors(self._assignments.synset_ids[model_index]):
                if len(samples[ancestor]) < _MAX_SAMPLES:
                    samples[ancestor].append(model_index)
        return samples

    @cached_property
    def _assigned_synsets(self) -> set[SynsetId]:
        return set(self.class_synset_ids)

    @cached_property
    def _model_counts(self) -> Counter[SynsetId]:
        """The number of models at or below each synset."""
        model_counts: Counter[SynsetId] = Counter()
        for synset_id, class_size in zip(self.class_synset_ids, np.bincount(self.class_indices).tolist(), strict=True):
            model_counts.update(dict.fromkeys(get_ancestors(synset_id), class_size))
        return model_counts

    @cached_property
    def _children(self) -> dict[SynsetId, list[SynsetId]]:
        """Each synset's direct hyponyms that have models at or below them."""
        children = defaultdict(list)
        for synset_id in sorted(self._model_counts):
            for parent in get_related(synset_id, "hypernym"):
                children[parent].append(synset_id)
        return children


def _is_generic(synset_id: SynsetId) -> bool:
    return len(get_ancestors(synset_id)) <= _MAX_GENERIC_DEPTH


@cache
def _get_common_synsets() -> set[SynsetId]:
    return {get_synset_id(sense_key) for _, sense_key in load_concept_vocabulary()[:_COMMON_CONCEPT_COUNT]}
