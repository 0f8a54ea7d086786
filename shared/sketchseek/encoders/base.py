"""The interface of an image-text encoder."""

from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.vectors import Vectors

type TowerName = Literal["vision", "text"]


class EncoderOutput(NamedTuple):
    embedding: Vectors
    """Unit vector of shape (embedding_size,) for the whole image."""
    patch_features: Vectors
    """Local features of shape (patch_count, embedding_size), in row-major order of the patches."""


class Encoder(Protocol):
    """Maps images and text to unit vectors in one embedding space. All methods are thread-safe."""

    @property
    def stream_count(self) -> int:
        """The number of threads that the encoder serves concurrently."""

    def encode_image(self, image: NDArray[np.uint8]) -> EncoderOutput:
        """Encode a square grayscale or RGB `image` whose side is a multiple of the patch size."""

    def embed_image(self, image: NDArray[np.uint8]) -> Vectors:
        """Return `encode_image(image).embedding`."""

    def embed_text(self, text: str) -> Vectors:
        """Embed `text`, truncated to the encoder's maximum token count."""

    def load_tower(self, tower_name: TowerName) -> object:
        """Load a tower now instead of at its first use. Raises `SetupError` if the weights are unusable."""
