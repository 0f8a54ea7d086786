"""Reading local mesh files for upload, and grouping files into requests."""

import hmac
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sketchseek.api.requests import UploadedFile
from sketchseek.api.user_state import load_client_id
from sketchseek.catalog.scan import is_recordable, list_files
from sketchseek.core.errors import InputError
from sketchseek.core.files import read_file, to_printable
from sketchseek.core.progress import ProgressCallback
from sketchseek.core.results import Skipped
from sketchseek.meshes.archives import is_archive, pack_model
from sketchseek.meshes.files import MeshFile

MAX_BATCH_FILES = 100
MAX_BATCH_BYTES = 32 << 20
MAX_FORM_OVERHEAD_BYTES = 64 << 10  # For the names and headers of a batch's files.


class SourcedFile(UploadedFile, frozen=True):
    source: str
    """A keyed hash of the file's absolute path, which identifies the file without disclosing the path."""


def list_upload_paths(path: Path) -> list[tuple[str, Path]]:
    """Return the files at or below `path`, each with the relative path that indexing `path` would give it."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir():
        return [(file.relative_to(path.resolve()).as_posix(), file) for file in list_files(path, is_recordable)]
    return [(path.name, path)]


def read_uploads(
    named_paths: Sequence[tuple[str, Path]], max_request_bytes: int, skipped: list[Skipped], progress: ProgressCallback
) -> Iterator[SourcedFile]:
    """Yield each file together with its external resources. Append those that cannot be sent to `skipped`."""
    client_id = load_client_id()
    for completed_count, (name, path) in enumerate(named_paths, 1):
        try:
            if is_archive(name):
                upload_name, data = to_printable(name), read_file(path)
            else:
                upload_name, data = pack_model(to_printable(name), MeshFile.from_path(path))
            if len(data) > max_request_bytes - MAX_FORM_OVERHEAD_BYTES:
                raise InputError(f"the file is over the gateway's limit of {max_request_bytes >> 20:,} MB")
            yield SourcedFile(upload_name, data, _compute_source(client_id, path))
        except InputError as error:
            skipped.append(Skipped(name, str(error)))
        progress("Uploading", completed_count, len(named_paths))


def _compute_source(client_id: str, path: Path) -> str:
    if not client_id:
        return ""
    absolute_path = os.path.normcase(path.parent.resolve() / path.name)
    return hmac.digest(client_id.encode(), os.fsencode(absolute_path), "sha256")[:16].hex()


def split_into_batches[F: UploadedFile](files: Iterable[F], max_request_bytes: int) -> Iterator[list[F]]:
    max_batch_bytes = min(max_request_bytes - MAX_FORM_OVERHEAD_BYTES, MAX_BATCH_BYTES)
    batch: list[F] = []
    batch_bytes = 0
    for file in files:
        if len(batch) == MAX_BATCH_FILES or (batch and batch_bytes + len(file.data) > max_batch_bytes):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(file)
        batch_bytes += len(file.data)
    if batch:
        yield batch
