import pytest

from sketchseek import SetupError
from sketchseek.core.settings import Settings
from sketchseek.encoders.quantization import get_native_precisions
from sketchseek.encoders.siglip import SiglipEncoder


def set_cpu_features(monkeypatch, feature_names):
    cpu_features = {"amx-bf16": False} | dict.fromkeys(feature_names, True)
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", lambda: cpu_features)


@pytest.mark.parametrize(
    ("feature_names", "expected_precision"),
    [
        (["avx2"], "float32"),
        (["avxvnni"], "int8"),
        (["avx512vnni", "avx512bf16"], "int8"),
        (["avx512vnni", "avx512bf16", "amx-bf16"], "bfloat16"),
    ],
)
def test_default_precision_depends_on_cpu_features(monkeypatch, feature_names, expected_precision):
    set_cpu_features(monkeypatch, feature_names)
    assert get_native_precisions()[0] == expected_precision


def test_precision_without_cpu_support_is_refused(monkeypatch):
    set_cpu_features(monkeypatch, ["avx2"])
    with pytest.raises(SetupError, match="no instructions for int8"):
        SiglipEncoder(Settings.load(precision="int8", device="cpu")).load_tower("vision")
