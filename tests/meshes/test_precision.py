import numpy as np
import pytest
import trimesh

from sketchseek.meshes.precision import estimate_decimal_step, estimate_draco_step

POINTS = np.random.default_rng(0).uniform(-90, 90, (200, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("number_format", "scale", "expected_step"),
    [(".6g", 1, 1e-4), (".6g", 100, 1e-2), (".4f", 1, 1e-4), (".6f", 1e-3, 1e-6), (".1f", 1, 0), (".17g", 1, 0)],
)
def test_decimal_step_is_that_of_the_printed_digits(number_format, scale, expected_step, dtype):
    vertices = np.array([float(format(value, number_format)) for value in scale * POINTS.ravel()], dtype)
    assert estimate_decimal_step(vertices.reshape(-1, 3)) == pytest.approx(expected_step)


@pytest.mark.parametrize("extents", [(2000, 20, 10), (7.9, 20, 1234.56), (0.0078, 0.02, 2)])
def test_round_dimensions_are_not_taken_for_rounding(extents):
    assert estimate_decimal_step(trimesh.creation.box(extents).vertices.astype(np.float32)) == 0


def test_draco_step_is_that_of_the_quantization_grid():
    step = np.ptp(POINTS, axis=0).max() / (2**14 - 1)
    vertices = np.rint((POINTS - POINTS.min(axis=0)) / step) * step + POINTS.min(axis=0)
    assert estimate_draco_step(vertices.astype(np.float32)) == pytest.approx(step)
    assert estimate_draco_step(POINTS) == 0
