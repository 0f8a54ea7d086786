import pytest

from sketchseek import InputError, Library


def test_keywords_take_precedence_over_environment_variables(monkeypatch, tmp_path):
    monkeypatch.setenv("SKETCHSEEK_CORES", "3")
    assert Library(tmp_path).settings.cores == 3
    assert Library(tmp_path, cores=1).settings.cores == 1


def test_invalid_setting_error_names_field_and_value(monkeypatch, tmp_path):
    monkeypatch.setenv("SKETCHSEEK_DEVICE", "abacus")
    with pytest.raises(InputError, match=r"'abacus'.*device"):
        Library(tmp_path)
    with pytest.raises(InputError, match="color"):
        Library(tmp_path, device="cpu", color="red")
