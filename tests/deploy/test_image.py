import re
import shutil
import subprocess
import sys


def test_dockerfile_passes_hadolint(repository_root, require_executable):
    command = [require_executable("hadolint"), repository_root / "Dockerfile"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (0, "")


def test_weights_stage_copies_every_module_that_download_imports(repository_root, tmp_path):
    dockerfile = (repository_root / "Dockerfile").read_text()
    for arguments in re.findall(r"^COPY (shared/.*)", dockerfile, re.MULTILINE):
        *sources, target = arguments.split()
        (tmp_path / target).mkdir(parents=True, exist_ok=True)
        for source_path in (repository_root / source for source in sources):
            if source_path.is_dir():
                shutil.copytree(source_path, tmp_path / target, dirs_exist_ok=True)
            else:
                shutil.copy(source_path, tmp_path / target)
    # The stage has no __init__.py. Without one here, the installed package would take precedence over the copy.
    (tmp_path / "sketchseek/__init__.py").touch()
    (module_name,) = re.findall(r"python -m (sketchseek\.\S+)", dockerfile)
    script = f"import {module_name} as module; print(module.__file__)"
    module_path = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert module_path.startswith(str(tmp_path.resolve()))
