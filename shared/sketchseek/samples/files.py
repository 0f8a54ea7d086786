"""Idempotent writing of sample files."""

from pathlib import Path


def write_if_changed(path: Path, data: bytes) -> None:
    """Write `data` to `path` unless the file already contains it, so that an unchanged mtime avoids a rescan."""
    if not path.is_file() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
