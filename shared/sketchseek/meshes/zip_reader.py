"""Read the members of an untrusted ZIP file within the size limits. Used for archives of models and for 3MF."""

import io
import struct
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from sketchseek.core import limits
from sketchseek.core.errors import InputError
from sketchseek.core.files import is_ignored_name, sanitize_path

_MAX_UNCHECKED_BYTES = 8 << 20  # Up to this uncompressed size, any compression ratio is harmless.
_MAX_DIRECTORY_BYTES_PER_MEMBER = 1024
_TAIL_BYTES = 1 << 17  # Covers the end of central directory records and the longest archive comment.
_ENCRYPTED_FLAG = 1
_UTF8_FLAG = 1 << 11
_END_RECORD_SIGNATURE = b"PK\5\6"
_ZIP64_END_RECORD_SIGNATURE = b"PK\6\6"
_ZIP64_LOCATOR_SIGNATURE = b"PK\6\7"


class SeekableFile(Protocol):
    """The methods that `zipfile.ZipFile` calls to read a binary file."""

    def read(self, size: int = -1, /) -> bytes: ...
    def seek(self, offset: int, whence: int = 0, /) -> int: ...
    def tell(self) -> int: ...
    def seekable(self) -> bool: ...


class ZipReader:
    """Nothing is extracted to disk, so a member's name cannot cause path traversal. Nested archives are not opened."""

    def __init__(self, file: SeekableFile) -> None:
        with translate_zip_errors("the file is not a valid ZIP archive"):
            self._archive_byte_count = file.seek(0, io.SEEK_END)
            file.seek(max(self._archive_byte_count - _TAIL_BYTES, 0))
            _check_end_record(file.read())
            self._zip_file = zipfile.ZipFile(file)
        members = self._zip_file.infolist()
        limits.check_limit(len(members), limits.MAX_ARCHIVE_MEMBERS, "files")
        self._members = {
            _normalize_name(_decode_name(member)): member
            for member in members
            if not member.filename.endswith(("/", "\\"))
        }
        self._members_by_folded_name = {name.casefold(): member for name, member in self._members.items()}
        self._unpacked_byte_count = 0

    def list_members(self) -> list[str]:
        """Return the sorted paths of all files in the archive, except metadata such as `__MACOSX`."""
        return sorted(name for name in self._members if not any(map(is_ignored_name, name.split("/"))))

    def read_member(self, name: str, subject: str = "the file") -> bytes:
        """Return the bytes of the member `name`, or raise an `InputError` whose message starts with `subject`."""
        name = _normalize_name(name)
        # A model that was made on Windows or macOS may reference a file in another case.
        member = self._members.get(name) or self._members_by_folded_name.get(name.casefold())
        if member is None:
            raise InputError(f"{subject} is not in the archive")
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise InputError(f"{subject} is password-protected")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(
                f"{subject} uses the unsupported compression method {member.compress_type}: "
                "create a standard ZIP archive, with Deflate"
            )
        compressed_size = min(member.compress_size, self._archive_byte_count)
        _check_unpacked_size(member.file_size, compressed_size, limits.MAX_MEMBER_BYTES, subject)
        # Models may share a buffer, so the total that is read can exceed the sum of the members' sizes.
        self._unpacked_byte_count += member.file_size
        limits.check_limit(self._unpacked_byte_count, limits.MAX_ARCHIVE_BYTES, "bytes when unpacked", "the archive")
        with translate_zip_errors(f"{subject} cannot be unpacked"), self._zip_file.open(member) as file:
            # Without a size argument, zipfile inflates the whole stream regardless of the declared size.
            return file.read(member.file_size + 1)

    def _check_total_size(self, names: list[str]) -> None:
        """Check the declared total size and compression ratio of the members `names`, without unpacking them."""
        byte_count = sum(self._members[name].file_size for name in names)
        _check_unpacked_size(byte_count, self._archive_byte_count, limits.MAX_ARCHIVE_BYTES, "the file")


@contextmanager
def translate_zip_errors(message: str) -> Iterator[None]:
    """Convert the exceptions that a corrupt or unreadable archive causes to an `InputError` starting with `message`."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        struct.error,
        RuntimeError,
        EOFError,
        MemoryError,
        OSError,
        OverflowError,
        ValueError,
    ) as error:
        raise InputError(f"{message}: {error}") from error


def _check_end_record(tail: bytes) -> None:
    """Check the central directory's size before zipfile allocates an object for each of its entries."""
    offset = tail.rfind(_END_RECORD_SIGNATURE)
    if offset < 0:
        raise zipfile.BadZipFile("the central directory is missing, so the file may be truncated")
    if tail[offset - 20 : offset - 16] == _ZIP64_LOCATOR_SIGNATURE:
        zip64_offset = tail.rindex(_ZIP64_END_RECORD_SIGNATURE, 0, offset)
        member_count, directory_size = struct.unpack_from("<32xQQ", tail, zip64_offset)
    else:
        member_count, directory_size = struct.unpack_from("<10xHL", tail, offset)
    limits.check_limit(member_count, limits.MAX_ARCHIVE_MEMBERS, "files")
    max_directory_size = _MAX_DIRECTORY_BYTES_PER_MEMBER * limits.MAX_ARCHIVE_MEMBERS
    limits.check_limit(directory_size, max_directory_size, "bytes in its central directory")


def _check_unpacked_size(size: int, compressed_size: int, max_size: int, subject: str) -> None:
    limits.check_limit(size, max_size, "bytes when unpacked", subject)
    if size > _MAX_UNCHECKED_BYTES:
        ratio = size // max(compressed_size, 1)
        limits.check_limit(ratio, limits.MAX_COMPRESSION_RATIO, "times as many bytes when unpacked", subject)


def _decode_name(member: zipfile.ZipInfo) -> str:
    """Prefer UTF-8 to code page 437, because macOS writes UTF-8 names without setting the flag."""
    with suppress(UnicodeError):
        return member.filename.encode("utf-8" if member.flag_bits & _UTF8_FLAG else "cp437").decode()
    return member.filename


def _normalize_name(name: str) -> str:
    """Normalize to NFC, because macOS stores names in NFD and the buffer URIs of a glTF are in NFC."""
    return unicodedata.normalize("NFC", sanitize_path(name))
