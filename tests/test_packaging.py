import os
import subprocess
import sys
import tomllib
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT_ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text("utf-8"))


@pytest.mark.slow
def test_wheel_contains_all_packages_and_searches_standalone(tmp_path, indexed_library, sample_models, sample_sketches):
    build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build_command, cwd=PROJECT_ROOT, check=True)
    site_directory = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site_directory)
    (dist_info,) = site_directory.glob("*.dist-info")
    services = [path.name for path in (PROJECT_ROOT / "services").glob("sketchseek_*")]
    assert {path.name for path in site_directory.iterdir()} == {"sketchseek", *services, dist_info.name}
    assert (site_directory / "sketchseek_gateway/static/index.html").exists()
    requirements = message_from_bytes((dist_info / "METADATA").read_bytes()).get_all("Requires-Dist")
    assert not any("torch" in requirement and "extra" not in requirement for requirement in requirements)

    script = (
        "import sys, sketchseek as s; print(s.__file__, s.Library(sys.argv[1]).search(sys.argv[2])[0].path, sep='\\n')"
    )
    command = [sys.executable, "-c", script, indexed_library.settings.data, sample_sketches["chair"]]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(site_directory)}, text=True)
    module_path, best_path = map(Path, output.splitlines())
    assert (module_path.is_relative_to(tmp_path), sample_models[best_path]) == (True, "chair")


def test_constraints_pin_every_requirement_within_its_bounds():
    lines = (PROJECT_ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pins = {canonicalize_name(pin.name): pin for pin in map(Requirement, lines)}
    extras, groups = PYPROJECT["project"]["optional-dependencies"], PYPROJECT["dependency-groups"]
    declared = [
        *PYPROJECT["project"]["dependencies"],
        *(requirement for name in ("fbx", "pyrender", "step", "train") for requirement in extras[name]),
        *(requirement for name in ("test", "slow-test") for requirement in groups[name]),
    ]
    for requirement in map(Requirement, declared):
        (specifier,) = pins[canonicalize_name(requirement.name)].specifier
        assert specifier.operator == "=="
        assert specifier.version in requirement.specifier, requirement


def test_python_version_is_the_same_in_every_configuration():
    version = (PROJECT_ROOT / ".python-version").read_text("utf-8").strip()
    assert PYPROJECT["project"]["requires-python"] == f">={version}"
    assert PYPROJECT["tool"]["mypy"]["python_version"] == version
    assert PYPROJECT["tool"]["ruff"]["target-version"] == f"py{version.replace('.', '')}"
    assert f"BASE=python:{version}-" in (PROJECT_ROOT / "Dockerfile").read_text("utf-8")


def test_status_imports_no_numerical_library(tmp_path):
    script = (
        "import sys; from sketchseek_cli.main import main; main(['status', '--data', sys.argv[1]]); "
        "print(sorted({'numpy', 'PIL', 'httpx', 'celery'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).splitlines()[-1] == "[]"
