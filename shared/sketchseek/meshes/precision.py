"""The numeric precision of a file's coordinates, estimated from their values.

The values reveal more than the format does: a binary STL that was converted from a text file has that file's digits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Relative to the largest coordinate: four float32 roundings, because exporters transform vertices in that type.
FLOAT32_ERROR = 2.0**-22

_MAX_SAMPLE_VERTICES = 10_000
_MAX_SIGNIFICANT_DIGITS = 7  # Further digits are below `FLOAT32_ERROR`.
_DEFAULT_DIGIT_COUNT = 6  # Of `printf`: significant digits for %g, and decimal places for %f.
_MAX_PRINTED_STEP = 1e-3  # Exporters print at least three decimal places.
_MIN_VALUE_COUNT = 50  # A part whose dimensions are round numbers seldom has this many distinct coordinates.
_QUANTIZATION_BIT_COUNTS = range(10, 21)


def estimate_decimal_step(vertices: NDArray[Any]) -> float:
    """Return the value of the last digit to which `vertices` (V, 3) were rounded, or 0 if they appear to be exact.

    A box of 7.9 by 20 has few digits because it was designed so. A step above 1e-6 therefore needs two of three signs
    of rounding: many digits, many distinct values, and a step that exporters use.
    """
    values = np.unique(np.abs(_sample_vertices(vertices)))
    values = values[values > 1e-30]
    magnitudes = 10 ** np.floor(np.log10(values))
    longer_mask = np.ones(len(values), bool)  # The values that have more digits than were tried so far.
    for digit_count in range(1, _MAX_SIGNIFICANT_DIGITS + 1):
        steps = magnitudes * 10.0 ** (1 - digit_count)
        step = float(steps[longer_mask].max(initial=0))
        longer_mask &= np.abs(values - np.rint(values / steps) * steps) > values * 2.0**-23
        if not longer_mask.any():
            signs = digit_count >= _DEFAULT_DIGIT_COUNT, len(values) >= _MIN_VALUE_COUNT, step < 2 * _MAX_PRINTED_STEP
            return step if step < 2 * 10**-_DEFAULT_DIGIT_COUNT or sum(signs) >= 2 else 0.0
    return 0.0


def estimate_draco_step(vertices: NDArray[Any]) -> float:
    """Return the step of the grid that `vertices` lie on, which has 2^N points along the longest side, or 0."""
    sample = _sample_vertices(vertices)
    for bit_count in _QUANTIZATION_BIT_COUNTS:
        step = float(np.ptp(vertices, axis=0).max() / (2**bit_count - 1))
        positions = (sample - sample[:1]) / step
        if len(np.unique(sample)) >= _MIN_VALUE_COUNT and np.abs(positions - np.rint(positions)).max() < 0.05:
            return step
    return 0.0


def _sample_vertices(vertices: NDArray[Any]) -> NDArray[np.float64]:
    sample = vertices[:: len(vertices) // _MAX_SAMPLE_VERTICES + 1].astype(np.float64)
    return np.asarray(sample[np.isfinite(sample).all(axis=1)])
