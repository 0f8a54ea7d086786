"""Visual vocabularies, which quantize local features to visual words.

Both vocabularies are fitted by `scripts/fit_vocabularies.py` and shipped. Fitting them per library would make every
histogram depend on every other model, so adding one model would require extracting all features again.
"""

import heapq
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.tables import load_table
from sketchseek.core.vectors import Vectors

_ASSIGNMENT_BLOCK_SIZE = 128  # Features per matrix product.
_SPLIT_CANDIDATE_COUNT = 30  # Random splits that are compared at each tree node.
_SPLIT_SAMPLE_COUNT = 200  # Features on which they are compared.


class Codebook:
    """A k-means vocabulary. A feature's word is the index of its exact nearest centroid."""

    def __init__(self, centroids: Vectors) -> None:
        self.centroids = centroids
        self.word_count = len(centroids)

    @classmethod
    def fit(cls, features: Vectors, word_count: int, rng: np.random.Generator, iteration_count: int = 20) -> Self:
        """Run Lloyd's algorithm, initialized with random `features`. The centroid of an empty cluster is unchanged."""
        centroids = rng.choice(features, word_count, replace=False)
        for _ in range(iteration_count):
            words = cls(centroids).assign_words(features)
            counts = np.bincount(words, minlength=word_count)[:, np.newaxis]
            sums = np.zeros_like(centroids)
            np.add.at(sums, words, features)
            centroids = np.where(counts, sums / np.maximum(counts, 1), centroids).astype(np.float32)
        return cls(centroids)

    def assign_words(self, features: Vectors) -> NDArray[np.intp]:
        # With a 1 appended to each feature, one product gives x·c - |c|²/2, which the nearest centroid maximizes.
        padded = np.pad(features, ((0, 0), (0, 1)), constant_values=1)
        blocks = np.array_split(padded, len(padded) // _ASSIGNMENT_BLOCK_SIZE + 1)
        return np.concatenate([(block @ self._augmented_centroids).argmax(axis=1) for block in blocks])

    @cached_property
    def _augmented_centroids(self) -> Vectors:
        return np.vstack([self.centroids.T, -np.square(self.centroids).sum(axis=1) / 2])


class ClusteringTree(NamedTuple):
    """An extremely randomized clustering tree (Moosmann, Triggs and Jurie 2006), whose leaves are the words.

    Node `n` sends a feature to `children[n, feature[dimensions[n]] > thresholds[n]]`. Child `~w` is word `w`.
    """

    dimensions: NDArray[np.uint8]
    thresholds: NDArray[np.uint8]
    children: NDArray[np.int32]

    @property
    def word_count(self) -> int:
        return len(self.children) + 1

    @classmethod
    def fit(cls, features: NDArray[np.uint8], word_count: int, rng: np.random.Generator) -> Self:
        """Split the largest leaf by the most balanced of several random splits, until there are `word_count` leaves."""
        dimensions, thresholds = np.zeros((2, word_count - 1), np.uint8)
        children = np.zeros((word_count - 1, 2), np.int32)
        # A heap of (negated feature count, flat index into `children`, feature indices).
        leaves = [(-len(features), -1, np.arange(len(features)))]
        for node in range(word_count - 1):
            _, child_slot, feature_indices = heapq.heappop(leaves)
            if node:
                children.flat[child_slot] = node
            candidate_dimensions = rng.integers(features.shape[1], size=_SPLIT_CANDIDATE_COUNT)
            values = features[rng.choice(feature_indices, _SPLIT_SAMPLE_COUNT)[:, np.newaxis], candidate_dimensions]
            candidate_thresholds = rng.uniform(values.min(axis=0), values.max(axis=0)).astype(np.uint8)
            best_index = abs((values > candidate_thresholds).mean(axis=0) - 0.5).argmin()
            dimensions[node] = candidate_dimensions[best_index]
            thresholds[node] = candidate_thresholds[best_index]
            is_above = features[feature_indices, candidate_dimensions[best_index]] > candidate_thresholds[best_index]
            for side, child_indices in enumerate((feature_indices[~is_above], feature_indices[is_above])):
                # Features that no split separates are identical, and splitting them again would waste words.
                priority = -len(child_indices) if len(child_indices) < len(feature_indices) else -1
                heapq.heappush(leaves, (priority, 2 * node + side, child_indices))
        children.flat[[child_slot for _, child_slot, _ in leaves]] = ~np.arange(word_count)
        return cls(dimensions, thresholds, children)

    def assign_words(self, features: NDArray[np.uint8]) -> NDArray[np.intp]:
        nodes = np.zeros(len(features), np.intp)
        active_indices = np.arange(len(features))
        while len(active_indices):
            active_nodes = nodes[active_indices]
            is_above = features[active_indices, self.dimensions[active_nodes]] > self.thresholds[active_nodes]
            nodes[active_indices] = self.children[active_nodes, is_above.view(np.uint8)]
            active_indices = active_indices[nodes[active_indices] >= 0]
        return ~nodes


@cache
def load_vocabularies() -> tuple[Codebook, ClusteringTree]:
    """Return the 2,500-word GALIF codebook and the 30,000-word dense SIFT tree."""
    arrays = load_table("vocabularies.npz")
    codebook = Codebook(arrays["centres"].astype(np.float32))
    return codebook, ClusteringTree(arrays["dimensions"], arrays["thresholds"], arrays["children"])


def get_stored_arrays(codebook: Codebook, tree: ClusteringTree) -> dict[str, NDArray[Any]]:
    """Return the arrays of vocabularies.npz by name. Stage digests hash the file, so the names must not change."""
    return {
        "centres": codebook.centroids.astype(np.float16),
        "dimensions": tree.dimensions,
        "thresholds": tree.thresholds,
        "children": tree.children,
    }
