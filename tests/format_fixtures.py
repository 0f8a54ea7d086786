"""The library of format 1 in `fixtures/`, and access to a store's files."""

import tarfile
from pathlib import Path


def extract_fixture(directory):
    """Extract `store/`, `expected.json` and `part_model.npz` into `directory`, and return the path of the store."""
    with tarfile.open(Path(__file__).parent / "fixtures/format_1.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory / "store"


def read_files(directory):
    """Return the bytes of each file of a store by key, without the locks and temporary files."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    files = {path.relative_to(directory).as_posix(): path for path in paths}
    return {key: path.read_bytes() for key, path in files.items() if not key.startswith(".")}


def write_files(directory, files):
    for key, data in files.items():
        (directory / key).parent.mkdir(parents=True, exist_ok=True)
        (directory / key).write_bytes(data)
    return directory
