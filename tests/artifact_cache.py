"""Reuse of one library's artifacts in another, so that each test model is embedded once."""

import shutil


def copy_artifacts(data_directory, source_library):
    """Copy the artifacts of `source_library` into `data_directory`, without its records or uploads."""
    ignored = shutil.ignore_patterns("manifests", "parts", "uploads")
    shutil.copytree(source_library.settings.data, data_directory, ignore=ignored, dirs_exist_ok=True)
