"""The encoder's files: read from the directory in `Settings.encoder`, or downloaded once into the Hugging Face cache.

`python -m sketchseek.encoders.checkpoint DIRECTORY` downloads them into DIRECTORY. The Dockerfile runs that command
with only this module and `sketchseek.core` present, so this module must import no other part of the package.
"""

import hashlib
import logging
import os
import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from safetensors import safe_open

from sketchseek.core.errors import SetupError
from sketchseek.core.hashing import compute_short_hash
from sketchseek.core.stage_configs import CHECKPOINT_CONFIG

TOKENIZER_FILE_NAME = "tokenizer.model"
WEIGHTS_FILE_NAME = "model.safetensors"
_FILE_NAMES = (TOKENIZER_FILE_NAME, WEIGHTS_FILE_NAME)

# httpcore2 passes timeouts to select() or poll(), which overflow above 2**31 milliseconds (about 25 days).
_MAX_HUB_TIMEOUT_SECONDS = 24 * 60 * 60

_logger = logging.getLogger(__name__)


class Checkpoint:
    """The files in `directory`, or those in the Hugging Face cache if it is None.

    A successful verification of the weights is recorded in `cache_directory`, unless that is None.
    """

    def __init__(self, directory: Path | None, cache_directory: Path | None = None) -> None:
        self._directory = directory
        self._cache_directory = cache_directory

    def get_file_path(self, file_name: str) -> Path:
        if self._directory is None:
            # Download both files together, so that the first text search also works offline.
            paths = {name: download_file(name) for name in _FILE_NAMES}
            return paths[file_name]
        path = self._directory / file_name
        if not path.is_file():
            raise SetupError(
                f"the encoder directory {self._directory} has no {file_name}: "
                f"copy it from {CHECKPOINT_CONFIG.repository}"
            )
        return path

    def open_tensors(self) -> Any:
        """Verify the weights, and return them as a memory-mapped safetensors file."""
        self.verify_weights()
        return safe_open(self.get_file_path(WEIGHTS_FILE_NAME), "numpy")

    def verify_weights(self) -> None:
        """Raise `SetupError` unless the weights have the expected SHA-256: the shipped tables fit no others.

        The file is 1.5 GB, so it is hashed again only if its path, size or modification time has changed.
        """
        path = self.get_file_path(WEIGHTS_FILE_NAME)
        marker_path = self._get_verification_marker_path(path)
        if marker_path and marker_path.exists():
            return
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        if sha256 != CHECKPOINT_CONFIG.sha256:
            raise SetupError(
                f"{path} is corrupt, or is not from {CHECKPOINT_CONFIG.repository} at revision "
                f"{CHECKPOINT_CONFIG.commit}: its SHA-256 is {sha256}, and the shipped concept table requires "
                f"{CHECKPOINT_CONFIG.sha256}"
            )
        if marker_path:
            with suppress(OSError):  # A read-only cache only costs another hash at the next start.
                marker_path.parent.mkdir(parents=True, exist_ok=True)
                marker_path.touch()

    def _get_verification_marker_path(self, weights_path: Path) -> Path | None:
        if self._cache_directory is None:
            return None
        stat = weights_path.stat()
        signature = (os.fsencode(weights_path.resolve()), stat.st_size, stat.st_mtime_ns, CHECKPOINT_CONFIG.sha256)
        return self._cache_directory / f"weights-{compute_short_hash(repr(signature).encode(), 24)}.verified"


@cache
def download_file(file_name: str) -> Path:
    """Return the path of one checkpoint file in the Hugging Face cache, downloading it if necessary."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository = CHECKPOINT_CONFIG.repository
    cached_path = try_to_load_from_cache(repository, file_name, revision=CHECKPOINT_CONFIG.commit)
    if isinstance(cached_path, str):
        return Path(cached_path)
    _logger.info("Downloading %s of %s. This happens once.", file_name, repository)
    limit_hub_timeouts()
    try:
        return Path(hf_hub_download(repository, file_name, revision=CHECKPOINT_CONFIG.commit, token=False))
    except Exception as error:  # huggingface_hub propagates the exceptions of whichever transport it selected.
        raise SetupError(
            f"{file_name} could not be downloaded from {repository} ({error}). Without a network, put "
            f"{WEIGHTS_FILE_NAME} and {TOKENIZER_FILE_NAME} in a directory, and pass it as --encoder or "
            "SKETCHSEEK_ENCODER"
        ) from error


def limit_hub_timeouts() -> None:
    """Cap HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT, whose huge values fail with "timeout is too large".

    huggingface_hub copies the variables into constants at import. The first overrides the `etag_timeout` argument, and
    the second has no corresponding argument.
    """
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_HUB_TIMEOUT_SECONDS)


def export_checkpoint(output_directory: Path) -> None:
    """Copy the files into `output_directory` and verify them, so that a container image needs no download."""
    for file_name in _FILE_NAMES:
        shutil.copyfile(download_file(file_name), output_directory / file_name)
    Checkpoint(output_directory).verify_weights()


if __name__ == "__main__":
    export_checkpoint(Path(sys.argv[1]))
