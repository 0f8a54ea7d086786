"""Assignment of a WordNet synset to each model."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, eye_array

from sketchseek.core.errors import InputError
from sketchseek.core.vectors import Vectors
from sketchseek.ranking.concepts import load_concept_vocabulary
from sketchseek.ranking.filename_prior import FilenameNouns, compute_noun_probability
from sketchseek.ranking.graph import build_directed_graph
from sketchseek.semantics.disambiguation import find_physical_senses
from sketchseek.semantics.filenames import MODIFIER_WEIGHT
from sketchseek.semantics.synset_graph import compute_path_length, get_ancestors, get_related
from sketchseek.semantics.wordnet import SENSE_NAME_PATTERN, Sense, SynsetId, get_synset_id

# Fraction of a synset's probability that propagates to its hypernym. A model is assigned the synset with the largest
# total, so one that could be any of several dog breeds is assigned `dog`. A larger value is correct more often, but
# less specific.
HYPERNYM_PROPAGATION = 0.5
# Model-to-noun similarity at which a noun in a file name has probability 0.5. It is below the threshold of a search,
# because in the tree the user sees the name.
FILENAME_SIMILARITY_THRESHOLD = 0.08
# Probability that a model's shape must give a label's synset. Below it the label is free text, such as `favorite`.
# Higher rejects more of the true labels of models that the encoder misclassifies.
MIN_LABEL_SUPPORT = 0.03
_NAME_SOURCE_THRESHOLD = 0.3  # File name weight above which the reported source is "name" instead of "shape".
_LABEL_CONTEXT_SIZE = 16  # Number of most probable synsets that disambiguate a label.

type AssignmentSource = Literal["corrected", "label", "name", "shape"]


class SynsetAssignments(NamedTuple):
    """For each model: its synset, the confidence in [0, 1], and the source of the assignment."""

    synset_ids: list[SynsetId]
    confidences: Vectors
    sources: list[AssignmentSource]

    def set_certain(self, model_indices: Sequence[int], synset_id: SynsetId, source: AssignmentSource) -> None:
        """Overwrite the assignments of `model_indices` with `synset_id`, at confidence 1."""
        for model_index in model_indices:
            self.synset_ids[model_index] = synset_id
            self.confidences[model_index] = 1
            self.sources[model_index] = source


class _Hierarchy(NamedTuple):
    """The synsets of all concepts, with their transitive hypernyms, as sparse matrices."""

    synset_ids: list[SynsetId]
    concept_to_synset: csr_array
    """(concept_count, synset_count): 1 at each concept's synset."""
    propagation: csr_array
    """(synset_count, synset_count): the identity, plus decayed weights to the hypernyms within three links."""
    neighborhood: csr_array
    """(synset_count, synset_count): 1 between synsets that are at most two links apart."""


def assign_synsets(
    concept_probabilities: csr_array,
    filename_nouns: FilenameNouns,
    labels: Sequence[str],
    corrected_sense_keys: Sequence[str],
) -> SynsetAssignments:
    """Assign each model the synset of its correction, else of a label that it resembles, else of its shape and name.

    `concept_probabilities` has shape (model_count, concept_count). `labels` and `corrected_sense_keys` have one entry
    per model, which is empty if the model has none.
    """
    hierarchy = _build_hierarchy()
    # Only head nouns count: the query `dog` can return a dog tag, but the tag does not belong under `animal`.
    position_weights = filename_nouns.position_weights
    head_weights = np.where(position_weights > MODIFIER_WEIGHT + 0.01, position_weights, 0)
    name_weights = head_weights * compute_noun_probability(filename_nouns.similarities, FILENAME_SIMILARITY_THRESHOLD)
    name_probabilities = build_directed_graph(
        filename_nouns.concept_ids[:, np.newaxis], name_weights[:, np.newaxis], concept_probabilities.shape[1]
    )
    mixed_probabilities = diags_array(1 - name_weights) @ concept_probabilities + name_probabilities
    synset_probabilities = csr_array(mixed_probabilities @ hierarchy.concept_to_synset)

    best_indices = _compute_row_argmax(synset_probabilities @ hierarchy.propagation)
    nearby_probabilities = synset_probabilities.multiply(hierarchy.neighborhood[best_indices])
    assignments = SynsetAssignments(
        synset_ids=[hierarchy.synset_ids[index] for index in best_indices],
        confidences=nearby_probabilities.sum(axis=1).clip(0, 1).astype(np.float32),
        sources=["name" if weight > _NAME_SOURCE_THRESHOLD else "shape" for weight in name_weights],
    )

    for label, model_indices in _group_indices_by_value(labels).items():
        with suppress(InputError):  # The label names no physical object.
            group_probabilities = synset_probabilities[model_indices]
            synset_id = _disambiguate_label(label, group_probabilities.mean(axis=0))
            if not SENSE_NAME_PATTERN.fullmatch(label.strip()):  # An explicit sense is not free text.
                is_plausible = _compute_support(synset_id, group_probabilities) >= MIN_LABEL_SUPPORT
                model_indices = list(compress(model_indices, is_plausible))
            assignments.set_certain(model_indices, synset_id, "label")
    for sense_key, model_indices in _group_indices_by_value(corrected_sense_keys).items():
        with suppress(InputError):  # The installed version of WordNet can lack the key.
            assignments.set_certain(model_indices, get_synset_id(sense_key), "corrected")
    return assignments


def _compute_support(synset_id: SynsetId, synset_probabilities: csr_array) -> Vectors:
    """Return each row's total probability of the subtree of `synset_id` and of its direct hypernyms."""
    synset_ids = _build_hierarchy().synset_ids
    hypernyms = get_related(synset_id, "hypernym")
    is_supporting = np.zeros(len(synset_ids), np.float32)
    for index in np.unique(synset_probabilities.indices).tolist():
        is_supporting[index] = synset_ids[index] in hypernyms or synset_id in get_ancestors(synset_ids[index])
    return np.asarray(synset_probabilities @ is_supporting, np.float32)


def _disambiguate_label(label: str, synset_probabilities: Vectors) -> SynsetId:
    """Return the sense of `label` that is nearest to its models' probable synsets: ``bat`` is an animal or a club."""
    synset_ids = _build_hierarchy().synset_ids
    top_indices = np.argsort(-synset_probabilities, kind="stable")[:_LABEL_CONTEXT_SIZE]
    context = {synset_ids[index]: synset_probabilities[index] for index in top_indices}

    def score_sense(candidate: Sense) -> float:
        proximity = sum(
            probability * 0.7 ** compute_path_length(candidate.synset_id, synset_id)
            for synset_id, probability in context.items()
        )
        return float(proximity / candidate.number**0.25)

    return max(find_physical_senses(label), key=score_sense).synset_id


def _group_indices_by_value(values: Sequence[str]) -> dict[str, list[int]]:
    """Map each non-empty value to the indices at which it occurs."""
    indices_by_value = defaultdict(list)
    for index, value in enumerate(values):
        if value:
            indices_by_value[value].append(index)
    return indices_by_value


def _compute_row_argmax(matrix: csr_array) -> NDArray[np.intp]:
    """Return ``matrix.argmax(axis=1)`` without SciPy's Python loop over the rows. Every row must have an entry."""
    matrix.sort_indices()
    row_starts = matrix.indptr[:-1]
    row_maxima = np.repeat(np.maximum.reduceat(matrix.data, row_starts), np.diff(matrix.indptr))
    maximum_positions = np.flatnonzero(matrix.data == row_maxima)
    return np.asarray(matrix.indices[maximum_positions[maximum_positions.searchsorted(row_starts)]], np.intp)


@cache
def _build_hierarchy() -> _Hierarchy:
    concept_synsets = [get_synset_id(sense_key) for _, sense_key in load_concept_vocabulary()]
    synset_ids = sorted({ancestor for synset_id in concept_synsets for ancestor in get_ancestors(synset_id)})
    indices = {synset_id: index for index, synset_id in enumerate(synset_ids)}
    edges = np.transpose(
        [(indices[child], indices[parent]) for child in synset_ids for parent in get_related(child, "hypernym")]
    )
    parents = csr_array((np.ones(edges.shape[1]), edges), (len(synset_ids), len(synset_ids)))
    identity = eye_array(len(synset_ids), format="csr")
    upward = HYPERNYM_PROPAGATION * parents
    adjacency = identity + parents + parents.T
    return _Hierarchy(
        synset_ids=synset_ids,
        concept_to_synset=identity[[indices[synset_id] for synset_id in concept_synsets]],
        propagation=identity + upward @ (identity + upward @ (identity + upward)),
        neighborhood=(adjacency @ adjacency).sign(),
    )
