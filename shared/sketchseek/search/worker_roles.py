"""The cluster services that execute requests."""

from typing import Literal

# `query` workers have the encoder and the features, and `semantic` workers also have WordNet and the part model.
# `ranking` workers run long scans, which must not delay searches.
type WorkerRole = Literal["query", "semantic", "ranking"]
