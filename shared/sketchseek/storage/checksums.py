"""The checksum trailer that ends every object of format 2.

    value | CRC-32 of each block | value size (8 bytes) | block size (4) | CRC-32 of the key (4) | magic (4)

Integers are big-endian. The value comes first, so that it can be memory-mapped, and other programs can still open an
uploaded archive or an example's PNG.
"""

import struct
import zlib
from collections.abc import Buffer, Iterable
from typing import NamedTuple, Self

from sketchseek.storage.errors import CorruptObjectError
from sketchseek.storage.layout import PARTS_PREFIX

_MAGIC = b"\x89SK2"
_FOOTER = struct.Struct(">QII4s")
_CHECKSUM = struct.Struct(">I")
_PART_BLOCK_BYTES = 1 << 12  # One memory page, because a search reads scattered rows of a part.
_DEFAULT_BLOCK_BYTES = 1 << 20  # Keeps the trailer within the last 64 KiB, where a ZIP reader looks for the directory.


class Trailer(NamedTuple):
    key: str
    value_size: int
    block_size: int

    @classmethod
    def from_data(cls, key: str, data: memoryview) -> Self:
        """Parse the end of `data`. Raise `CorruptObjectError` unless it is a trailer for `key` and this size."""
        if len(data) >= _FOOTER.size:
            value_size, block_size, key_checksum, magic = _FOOTER.unpack_from(data, len(data) - _FOOTER.size)
            trailer = cls(key, value_size, block_size)
            is_footer = (block_size, key_checksum, magic) == (_get_block_size(key), _compute_key_checksum(key), _MAGIC)
            if is_footer and len(data) == value_size + trailer.block_count * _CHECKSUM.size + _FOOTER.size:
                return trailer
        raise CorruptObjectError(key, "is truncated or overwritten")

    @property
    def block_count(self) -> int:
        return -(-self.value_size // self.block_size)

    def verify_blocks(self, data: memoryview, block_indices: Iterable[int]) -> None:
        """Raise `CorruptObjectError` if one of these blocks of the stored `data` does not match its checksum."""
        key, value_size, block_size = self
        value = data[:value_size]
        for index in block_indices:
            (expected,) = _CHECKSUM.unpack_from(data, value_size + index * _CHECKSUM.size)
            if zlib.crc32(value[index * block_size : (index + 1) * block_size]) != expected:
                raise CorruptObjectError(key, "does not match its checksum")


def append_trailer(key: str, value: bytes) -> bytes:
    """Return the stored form of `value`."""
    block_size = _get_block_size(key)
    view = memoryview(value)
    blocks = (view[start : start + block_size] for start in range(0, len(value), block_size))
    footer = _FOOTER.pack(len(value), block_size, _compute_key_checksum(key), _MAGIC)
    return b"".join([value, *map(_CHECKSUM.pack, map(zlib.crc32, blocks)), footer])


def strip_trailer(key: str, data: bytes) -> bytes:
    """Return the value in the stored `data`, or raise `CorruptObjectError`."""
    view = memoryview(data)
    trailer = Trailer.from_data(key, view)
    trailer.verify_blocks(view, range(trailer.block_count))
    return data[: trailer.value_size]


def has_trailer(key: str, data: Buffer) -> bool:
    try:
        Trailer.from_data(key, memoryview(data))
    except CorruptObjectError:
        return False
    return True


def _get_block_size(key: str) -> int:
    return _PART_BLOCK_BYTES if key.startswith(PARTS_PREFIX) else _DEFAULT_BLOCK_BYTES


def _compute_key_checksum(key: str) -> int:
    return zlib.crc32(key.encode(errors="replace"))
