"""The inputs of the SigLIP graphs: their names, and image preprocessing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchseek.encoders.profile import ENCODER_PROFILE

# Graph input names. Compiled graphs in the cache contain them, so a change requires a new `CheckpointConfig.revision`.
PATCHES_INPUT = "patches"
POSITION_IDS_INPUT = "places"
TOKENS_INPUT = "tokens"


def build_image_inputs(image: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
    """Split a square `image` into patches scaled to [-1, 1], and return the vision graph's inputs by name."""
    patch_size = ENCODER_PROFILE.patch_size
    grid_size = len(image) // patch_size
    pixels = np.broadcast_to(np.atleast_3d(image), (len(image), len(image), 3))
    patch_grid = pixels.reshape(grid_size, patch_size, grid_size, patch_size, 3).transpose(0, 2, 4, 1, 3)
    patches = patch_grid.reshape(1, grid_size * grid_size, -1)
    return {
        PATCHES_INPUT: patches.astype(np.float32) / np.float32(127.5) - np.float32(1),
        POSITION_IDS_INPUT: _compute_position_ids(grid_size),
    }


def _compute_position_ids(grid_size: int) -> NDArray[np.int64]:
    """Assign the nearest learned position embedding to each patch of a `grid_size` x `grid_size` grid.

    The network stores global state at specific positions, which an interpolated position embedding does not identify.
    At 160 px, nearest-neighbor assignment ranks better than the usual bicubic interpolation.
    """
    native_grid_size = ENCODER_PROFILE.image_size // ENCODER_PROFILE.patch_size
    axis_indices = (2 * np.arange(grid_size, dtype=np.int64) + 1) * native_grid_size // (2 * grid_size)
    return np.add.outer(native_grid_size * axis_indices, axis_indices).ravel()
