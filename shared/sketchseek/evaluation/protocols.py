"""Evaluation protocols: which labels and example sketches a method receives in each cross-validation fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

type LabelMode = Literal["none", "dense", "some"]

# These are part of the `protocol` field of `eval --json`.
_LABEL_MODE_DESCRIPTIONS = {"none": "no labels", "dense": "dense labels", "some": "labels on some classes"}


class SketchSplits(NamedTuple):
    """All sketches of a benchmark, in order: the queries, the training sketches, and the unlabeled sketches."""

    ids: Sequence[str]
    """The content hash of each sketch."""
    class_names: Sequence[str]
    """The class of each sketch, or "" for an unlabeled one."""
    query_count: int
    training_count: int


class Fold(NamedTuple):
    """The examples and labels that a method receives, and its queries. Indices refer to a `SketchSplits`."""

    example_indices: NDArray[np.intp]
    labeled_mask: NDArray[np.bool_]
    """For each of `example_indices`, whether the method receives its label."""
    labeled_classes: frozenset[str] | None
    """The classes whose models are labeled, or None for all classes."""
    query_indices: NDArray[np.intp]


@dataclass(frozen=True)
class EvaluationProtocol:
    labels: LabelMode = "none"
    manifold: bool = False
    """Whether all sketches without a label, including the other queries, are unlabeled examples."""
    fold_count: int = 5

    def __str__(self) -> str:
        description = _LABEL_MODE_DESCRIPTIONS[self.labels]
        return f"{description}, the other sketches as a manifold" if self.manifold else description

    def generate_folds(self, splits: SketchSplits) -> Iterator[Fold]:
        """Yield a fold for each combination of labeled classes and test queries."""
        indices = np.arange(len(splits.ids))
        ids = np.array(splits.ids)
        class_names = np.array(splits.class_names)
        query_mask = indices < splits.query_count
        training_mask = ~query_mask & (indices < splits.query_count + splits.training_count)
        unlabeled_mask = ~query_mask & ~training_mask
        first_occurrence_mask = np.isin(indices, np.unique(ids, return_index=True)[1])

        if self.labels != "none" and not splits.training_count:
            test_masks = self._split_queries(ids, class_names, query_mask)
        else:
            test_masks = [query_mask]
        candidate_mask = training_mask if splits.training_count else query_mask
        for labeled_classes in self._select_labeled_classes(splits):
            for test_mask in test_masks:
                # Compare ids, so that a copy of a test query under another file name is not labeled either.
                labeled_mask = candidate_mask & ~np.isin(ids, ids[test_mask])
                if labeled_classes is not None:
                    labeled_mask &= np.isin(class_names, list(labeled_classes))
                examples = np.flatnonzero(first_occurrence_mask & (labeled_mask | unlabeled_mask | self.manifold))
                yield Fold(examples, labeled_mask[examples], labeled_classes, np.flatnonzero(test_mask))

    def _select_labeled_classes(self, splits: SketchSplits) -> Sequence[frozenset[str] | None]:
        """Return each value of `Fold.labeled_classes`.

        With `labels="some"`, those are the two halves of the query classes. If the training sketches do not cover all
        query classes, the only value is the set of their classes.
        """
        if self.labels == "none":
            return [frozenset()]
        if self.labels == "dense":
            return [None]
        query_classes = sorted(set(splits.class_names[: splits.query_count]))
        training_classes = frozenset(splits.class_names[splits.query_count :][: splits.training_count])
        if training_classes and not training_classes.issuperset(query_classes):
            return [training_classes]
        # Assign the classes in pairs, so that each half has both tuning classes and held-out classes.
        return [
            frozenset(name for index, name in enumerate(query_classes) if (index + 1) // 2 % 2 == half)
            for half in (0, 1)
        ]

    def _split_queries(
        self, ids: NDArray[np.str_], class_names: NDArray[np.str_], query_mask: NDArray[np.bool_]
    ) -> list[NDArray[np.bool_]]:
        """Return the test mask of each non-empty stratified fold.

        Each class's queries are assigned round-robin in order of id. An id is a hash, so this acts as a seeded shuffle.
        """
        fold_indices = np.lexsort((ids, class_names, ~query_mask)).argsort() % self.fold_count
        test_masks = (query_mask & (fold_indices == index) for index in range(self.fold_count))
        return [test_mask for test_mask in test_masks if test_mask.any()]
