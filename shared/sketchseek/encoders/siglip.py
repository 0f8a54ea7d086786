"""The SigLIP implementation of `Encoder`."""

import logging
import threading
from functools import cached_property, partial
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.settings import Settings
from sketchseek.core.vectors import Vectors, normalize_vectors
from sketchseek.encoders.base import Encoder, EncoderOutput, TowerName
from sketchseek.encoders.checkpoint import TOKENIZER_FILE_NAME, Checkpoint
from sketchseek.encoders.inference import InferenceFunction, get_encoder_cache_directory, load_graph
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.encoders.siglip_inputs import TOKENS_INPUT, build_image_inputs

_logger = logging.getLogger(__name__)


class SiglipEncoder(Encoder):
    """Loads each tower at its first use.

    With `stream_count=1`, all cores work on one input at a time, which minimizes the latency of a query. With one
    stream per core, that many threads are served concurrently, which maximizes throughput.
    """

    def __init__(self, settings: Settings, stream_count: int = 1) -> None:
        self._settings = settings
        self._stream_count = stream_count
        self._checkpoint = Checkpoint(settings.encoder, get_encoder_cache_directory(settings))
        self._towers: dict[TowerName, InferenceFunction] = {}
        self._tower_lock = threading.Lock()
        # Holds the latest text only: the search page resends the same text with every stroke.
        self._text_embedding_cache: dict[str, Vectors] = {}

    @property
    @override
    def stream_count(self) -> int:
        return self._stream_count

    @override
    def embed_image(self, image: NDArray[np.uint8]) -> Vectors:
        return self.encode_image(image).embedding

    @override
    def encode_image(self, image: NDArray[np.uint8]) -> EncoderOutput:
        (embedding,), patch_features = self.load_tower("vision")(build_image_inputs(image))
        return EncoderOutput(normalize_vectors(embedding), patch_features)

    @override
    def embed_text(self, text: str) -> Vectors:
        embedding = self._text_embedding_cache.get(text)
        if embedding is None:
            embedding = self._compute_text_embedding(text)
            self._text_embedding_cache = {text: embedding}
        return embedding

    @override
    def load_tower(self, tower_name: TowerName) -> InferenceFunction:
        with self._tower_lock:
            if tower_name not in self._towers:
                # A cached graph does not read the weights. A user's directory is verified regardless, so that other
                # weights are refused instead of being silently ignored.
                if self._settings.encoder is not None:
                    self._checkpoint.verify_weights()
                cache_key = f"{tower_name}-{ENCODER_PROFILE.checkpoint.digest}"
                build_graph = partial(self._build_graph, tower_name)
                self._towers[tower_name] = load_graph(cache_key, build_graph, self._settings, self._stream_count)
            return self._towers[tower_name]

    def _build_graph(self, tower_name: TowerName) -> bytes:
        from sketchseek.encoders.siglip_graph import build_text_graph, build_vision_graph  # Imports onnx.

        read_tensor = self._checkpoint.open_tensors().get_tensor
        _logger.info("Compiling the %s encoder for this machine. This happens once.", tower_name)
        return build_vision_graph(read_tensor) if tower_name == "vision" else build_text_graph(read_tensor)

    def _compute_text_embedding(self, text: str) -> Vectors:
        run_inference = self.load_tower("text")
        tokenizer = self._tokenizer
        max_token_count = ENCODER_PROFILE.max_token_count
        token_ids = tokenizer.encode(text.lower().encode(errors="replace"))[: max_token_count - 1]
        token_ids.append(tokenizer.eos_id())
        token_ids += [tokenizer.pad_id()] * (max_token_count - len(token_ids))
        tokens = np.concatenate([self._token_embeddings[token_id : token_id + 1] for token_id in token_ids])
        (embeddings,) = run_inference({TOKENS_INPUT: tokens[np.newaxis]})
        return normalize_vectors(embeddings[0])

    @cached_property
    def _tokenizer(self) -> Any:
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(model_proto=self._checkpoint.get_file_path(TOKENIZER_FILE_NAME).read_bytes())

    @cached_property
    def _token_embeddings(self) -> Any:
        """The token embedding table. It is half of the checkpoint, so it stays memory-mapped."""
        return self._checkpoint.open_tensors().get_slice("text_model.embeddings.token_embedding.weight")
