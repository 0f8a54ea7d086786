"""Helpers for assertions on search results."""

from pathlib import Path


def get_paths(results) -> list[Path]:
    return [Path(result.path) for result in results]
