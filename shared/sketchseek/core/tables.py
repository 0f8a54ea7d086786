"""The fitted tables that ship in `sketchseek/tables/`. The scripts in `scripts/` generate them."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray


def get_table_path(file_name: str) -> Path:
    return Path(__file__).parents[1] / "tables" / file_name


def load_table(file_name: str) -> dict[str, NDArray[Any]]:
    """Return the arrays of an `.npz` table by name."""
    import numpy as np  # `sketchseek status` hashes the tables without importing numpy.

    with np.load(get_table_path(file_name)) as arrays:
        return dict(arrays)


def hash_table(file_name: str) -> str:
    """Return the SHA-256 of a table, by which a stage configuration depends on it."""
    return hashlib.sha256(get_table_path(file_name).read_bytes()).hexdigest()
