import pytest

from sketchseek.core.tables import load_table
from sketchseek.encoders.profile import ENCODER_PROFILE


@pytest.mark.parametrize(
    ("file_name", "table", "expected_names"),
    [
        ("calibration.npz", ENCODER_PROFILE.calibration, ["view", "tumbles", "sketch", "styles", "neat"]),
        ("upright.npz", ENCODER_PROFILE.upright_classifier, ["upright", "level", "shifts"]),
    ],
)
def test_fitted_table_keeps_its_stored_array_names(file_name, table, expected_names):
    shipped_arrays = load_table(file_name)
    assert list(table.to_stored_arrays()) == list(shipped_arrays) == expected_names
    for array, array_name in zip(table, expected_names, strict=True):
        assert (array == shipped_arrays[array_name]).all()
