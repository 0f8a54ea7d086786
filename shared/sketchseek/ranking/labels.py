"""The labels of example sketches and models, as sparse incidence matrices."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array


class Labels(NamedTuple):
    sketch_incidence: csr_array
    """(sketches, labels), with 1 where an example sketch has a label."""
    model_incidence: csr_array
    """(models, labels), with 1 where a model has a label."""
    model_labels: Sequence[str]
    """Each model's label, or "" if it has none."""

    @classmethod
    def from_texts(cls, sketch_labels: Sequence[str], model_labels: Sequence[str]) -> Self:
        """Assign a column to each distinct model label. Empty labels, and labels that no model has, are ignored."""
        label_indices = {label: index for index, label in enumerate(sorted(set(model_labels) - {""}))}
        return cls(
            _build_incidence(sketch_labels, label_indices), _build_incidence(model_labels, label_indices), model_labels
        )

    @classmethod
    def create_empty(cls, model_count: int) -> Self:
        """Return the labels of `model_count` unlabeled models and no example sketches."""
        return cls.from_texts([], [""] * model_count)

    def compute_links(self) -> csr_array:
        """Return the (sketches, models) matrix that is 1 where the labels are equal: C(i) = C(j) in equation 3."""
        return csr_array(self.sketch_incidence @ self.model_incidence.T)


def _build_incidence(labels: Sequence[str], label_indices: Mapping[str, int]) -> csr_array:
    columns = np.array([label_indices.get(label, -1) for label in labels], np.intp)
    rows = np.flatnonzero(columns >= 0)
    return csr_array((np.ones(len(rows), np.float32), (rows, columns[rows])), (len(labels), len(label_indices)))
