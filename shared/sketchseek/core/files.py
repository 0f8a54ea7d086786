"""Reading and writing files, and sanitizing their names."""

import errno
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sketchseek.core.errors import InputError
from sketchseek.core.limits import MAX_FILE_BYTES, check_limit

PathLike = str | os.PathLike[str]

PRIVATE_FILE_MODE = 0o600
PRIVATE_DIRECTORY_MODE = 0o700

_IGNORED_NAMES = {".git", "__macosx", "@eadir", "$recycle.bin", "#recycle", "@recycle"}


def read_file(path: Path, subject: str = "the file", max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Return the bytes at `path`, or raise an `InputError` whose message begins with `subject`."""
    try:
        file_stat = path.stat()
        if not stat.S_ISREG(file_stat.st_mode):  # Opening a named pipe would block forever.
            raise InputError(f"{subject} is not a regular file")
        check_limit(file_stat.st_size, max_bytes, "bytes", subject)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{subject} cannot be read: {error.strerror}") from error
    except MemoryError as error:
        raise InputError(f"{subject} is too large for this machine's memory") from error


def is_ignored_name(name: str) -> bool:
    """Return whether `name` is that of a metadata or trash file or directory, which scans skip."""
    return name.lower() in _IGNORED_NAMES or name.startswith(("._", ".Trash"))


def to_printable(text: str) -> str:
    """Replace control characters with spaces, and undecodable bytes of a file name with question marks."""
    return re.sub(r"[\x00-\x1f\x7f]", " ", text.encode(errors="replace").decode())


def sanitize_path(name: str) -> str:
    """Convert an untrusted file name to a printable relative path with forward slashes and no `..` component."""
    components = re.split(r"[/\\]", to_printable(name))
    return "/".join(component for component in components if component.strip(". "))


def create_private_directory(path: Path) -> None:
    """Create the directory `path` if it is missing, and make it inaccessible to other users."""
    path.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    with suppress(OSError):  # Some file systems have no modes.
        path.chmod(PRIVATE_DIRECTORY_MODE)


def write_synced(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Write `data` durably, so that no power failure leaves a partial file after a rename. A new file gets `mode`."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
        file.flush()
        _sync_descriptor(file.fileno())


def sync_directory(path: Path) -> None:
    """Make the creation and renaming of the entries of the directory `path` durable. Windows has no such call."""
    if sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _sync_descriptor(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems cannot sync a directory.
            raise
    finally:
        os.close(descriptor)


def _sync_descriptor(descriptor: int) -> None:
    if sys.platform == "darwin":  # Its `fsync` does not flush the drive's cache.
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


@contextmanager
def prefix_errors(prefix: object) -> Iterator[None]:
    """Prepend `prefix`, usually a path, to the message of any `InputError`. An empty `prefix` changes nothing."""
    try:
        yield
    except InputError as error:
        if not prefix:
            raise
        raise type(error)(f"{prefix}: {error}") from error
