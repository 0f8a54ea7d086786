"""Random draws for the model generators. The order of the draws determines every sample file's bytes."""

from collections.abc import Sequence
from itertools import count

import numpy as np

DESIGN_COUNT = 4  # Each generator's first draw is a `choose_option` among this many designs.


def choose_option[T](rng: np.random.Generator, options: Sequence[T]) -> T:
    """Return a random element of `options`, using exactly one uniform draw."""
    return options[int(rng.random() * len(options))]


def jitter_value(rng: np.random.Generator, value: float, max_fraction: float = 0.12) -> float:
    """Return `value` times a uniform random factor within `max_fraction` of 1."""
    return value * rng.uniform(1 - max_fraction, 1 + max_fraction)


def create_sample_rng(index: int) -> np.random.Generator:
    """Return the random generator for sample `index` of a class, seeded to select design `index % DESIGN_COUNT`."""
    design_index = index % DESIGN_COUNT
    seeds = ((index, attempt) for attempt in count())
    seed = next(
        seed for seed in seeds if choose_option(np.random.default_rng(seed), range(DESIGN_COUNT)) == design_index
    )
    return np.random.default_rng(seed)
