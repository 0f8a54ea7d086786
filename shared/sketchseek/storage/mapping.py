"""Memory-mapped objects, whose blocks are verified at their first use."""

import mmap
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from sketchseek.storage.checksums import Trailer, has_trailer
from sketchseek.storage.errors import CorruptObjectError


class MappedObject:
    """The object `key`, mapped from `path`. With `allow_unverified`, it may be one of format 1, without checksums.

    A caller must verify the part of `value` that it reads.
    """

    def __init__(self, key: str, path: Path, allow_unverified: bool) -> None:
        self.path = path
        with path.open("rb") as file:
            file_stat = os.fstat(file.fileno())
            if not file_stat.st_size:
                raise CorruptObjectError(key, "is empty")
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._data = memoryview(self._mapping)
        if allow_unverified and not has_trailer(key, self._data):
            self._trailer = Trailer(key, len(self._data), len(self._data))
            self._is_verified = bytearray([True])
        else:
            self._trailer = Trailer.from_data(key, self._data)
            file_identity = (path, file_stat.st_ino, file_stat.st_mtime_ns)
            self._is_verified = _get_verified_flags(file_identity, self._trailer.block_count)
        self.value = self._data[: self._trailer.value_size]

    def verify_ranges(self, start_offsets: Iterable[int], byte_count: int) -> None:
        """Raise `CorruptObjectError` if the `byte_count` bytes at one of `start_offsets` are corrupt."""
        is_verified, block_size = self._is_verified, self._trailer.block_size
        if False not in is_verified:
            return
        block_indices = {
            index
            for start in start_offsets
            for index in range(start // block_size, (start + byte_count - 1) // block_size + 1)
            if not is_verified[index]
        }
        self._trailer.verify_blocks(self._data, sorted(block_indices))
        for index in block_indices:
            is_verified[index] = True

    def verify_value(self) -> None:
        self.verify_ranges([0], len(self.value))
        self.release_pages()

    def release_pages(self) -> None:
        """Return mapped pages to the page cache, so that the resident set does not grow with every block read."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self._mapping.madvise(mmap.MADV_DONTNEED)


@lru_cache(maxsize=1024)
def _get_verified_flags(file_identity: tuple[Path, int, int], block_count: int) -> bytearray:
    """Return one flag per block, shared by the mappings of a file, so that a new snapshot verifies only new parts."""
    return bytearray(block_count)
