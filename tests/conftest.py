import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import pytest
from artifact_cache import copy_artifacts
from hypothesis import settings as hypothesis_settings
from polling import wait_until

from sketchseek import Library, SetupError, UnavailableError
from sketchseek.catalog.catalog import Catalog
from sketchseek.storage.store import LocalStore

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Fail a skipped test in CI, which installs every dependency of the tests."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def isolate_environment(tmp_path_factory):
    """Keep the tests and their subprocesses away from the user's settings, library and cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("SKETCHSEEK_") and name != "SKETCHSEEK_ENCODER"]:
            patch.delenv(name)
        patch.setenv("SKETCHSEEK_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("SKETCHSEEK_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))  # The gateways' token files.
        yield


@pytest.fixture(scope="session")
def wordnet_lexicon():
    from sketchseek.semantics.wordnet import load_nltk_wordnet

    try:
        return load_nltk_wordnet()
    except SetupError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def sample_models(tmp_path_factory) -> dict[Path, str]:
    """The class name of each of the 48 sample models, by path."""
    from sketchseek.samples import write_models

    return write_models(tmp_path_factory.mktemp("models").resolve())


@pytest.fixture(scope="session")
def sample_sketches(tmp_path_factory) -> dict[str, Path]:
    """The path of each sample sketch, by class name."""
    from sketchseek.samples import write_sketches

    return {class_name: path for path, class_name in write_sketches(tmp_path_factory.mktemp("sketches")).items()}


@pytest.fixture(scope="session")
def indexed_library(sample_models, tmp_path_factory) -> Library:
    """A library of the sample models. Tests must not modify it."""
    library = Library(tmp_path_factory.mktemp("indexed"))
    library.add(next(iter(sample_models)).parent)
    return library


@pytest.fixture
def library(indexed_library, tmp_path) -> Library:
    """An empty library that has the artifacts of the sample models, and therefore indexes them quickly."""
    copy_artifacts(tmp_path / "data", indexed_library)
    return Library(tmp_path / "data", runtime=indexed_library.runtime)


@pytest.fixture
def model_directory(tmp_path) -> Path:
    (tmp_path / "models").mkdir()
    return (tmp_path / "models").resolve()


@pytest.fixture
def copy_sample_model(sample_models, model_directory):
    """Copy the sample model of a class at `index` into `model_directory`, and return its new path."""

    def copy_sample_model(class_name: str, index: int = 0, name: str | None = None) -> Path:
        source = [path for path in sample_models if sample_models[path] == class_name][index]
        target = model_directory / f"{name or source.stem}{source.suffix}"
        target.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copyfile(source, target)

    return copy_sample_model


@pytest.fixture
def run_cli(capsys):
    """Run the command in this process, assert its exit code, and return its captured output."""
    from sketchseek_cli.main import main

    def run_cli(*arguments, exit_code=0):
        assert main([str(argument) for argument in arguments]) == exit_code
        return capsys.readouterr()

    return run_cli


@pytest.fixture(scope="session")
def create_bucket_url(tmp_path_factory):
    """Return the URL of a new bucket on `minio` or `weed`. Each server starts on loopback at its first use."""
    from sketchseek.storage.s3 import S3Store
    from sketchseek_cluster.supervisor import find_free_ports

    with ExitStack() as cleanup:
        patch = cleanup.enter_context(pytest.MonkeyPatch.context())

        @cache
        def start_server(program):
            if not shutil.which(program):
                pytest.skip(f"{program} is not on the path: `.ci/tools` installs it")
            ports, directory = find_free_ports(8), tmp_path_factory.mktemp(program)
            for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"):
                patch.setenv(variable, "for-the-tests")
            process = subprocess.Popen(
                [program, "server", *build_server_arguments(program, directory, ports)],
                env=os.environ | {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"},
                cwd=directory,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            cleanup.callback(cleanup.enter_context(process).kill)
            server_url = f"http://127.0.0.1:{ports[0]}"

            def is_writable():
                with suppress(UnavailableError):
                    return S3Store(f"{server_url}/probe", directory).create_object(uuid.uuid4().hex, b"x")

            wait_until(is_writable)
            return server_url

        yield lambda server="minio": f"{start_server(server)}/{uuid.uuid4().hex}"


def build_server_arguments(program, directory, ports):
    if program == "minio":
        return ["--address", f"127.0.0.1:{ports[0]}", directory]
    roles = ("s3", "master", "volume", "filer")
    return [
        *(f"-dir={directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=16", "-volume.max=500", "-master.raftHashicorp=false"),
        *(f"-{role}.port={port}" for role, port in zip(roles, ports[:4], strict=True)),
        *(f"-{role}.port.grpc={port}" for role, port in zip(roles, ports[4:], strict=True)),
    ]


@pytest.fixture
def catalog(tmp_path) -> Catalog:
    return Catalog(LocalStore(tmp_path / "store"))
