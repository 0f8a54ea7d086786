"""A fast scanner for lines of numbers in text formats."""

import re
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sketchseek.core import limits
from sketchseek.core.errors import InputError

_compile_kernel = njit(cache=True, nogil=True, error_model="numpy")

_CHUNK_BYTES = 1 << 20
_LINE_END = re.compile(rb"[\r\n]|\Z")
_MAX_EXPONENT = 308
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(_MAX_EXPONENT + 1)])
_LF, _CR, _SPACE, _HASH, _PLUS, _COMMA, _MINUS, _POINT, _SLASH, _ZERO, _NINE, _E = b"\n\r #+,-./09e"
_LOWERCASE_BIT = 32
_NAN_CODE = int.from_bytes(b"nan")
_INF_CODE = int.from_bytes(b"inf")


class NumberRows(NamedTuple):
    """A ragged array with one row per line of text."""

    values: NDArray[np.float64]
    """The numbers of all parsed lines, including any that `select_rows` has excluded."""
    offsets: NDArray[np.intp]
    """The index in `values` of each row's first number."""
    lengths: NDArray[np.int32]
    keyword_indices: NDArray[np.int8]
    """For each row, the index of its keyword in the `keywords` passed to `parse_rows`."""

    def select_rows(self, selection: slice | NDArray[np.bool_]) -> NumberRows:
        return NumberRows(
            self.values, self.offsets[selection], self.lengths[selection], self.keyword_indices[selection]
        )

    def get_columns(self, columns: list[int], subject: str) -> NDArray[np.float64]:
        """Return an array of shape (rows, len(`columns`)). `subject` names a row in error messages."""
        if (self.lengths <= max(columns)).any():
            raise InputError(f"{subject} has fewer than {max(columns) + 1} numbers: the file may be truncated")
        return np.column_stack([self.values[column:].take(self.offsets) for column in columns])

    def get_slices(self, start_column: int, sizes: NDArray[np.int32]) -> NDArray[np.float64]:
        """Return the concatenation of `sizes[i]` numbers from each row i, starting at `start_column`."""
        indices = np.repeat(self.offsets + start_column - (np.cumsum(sizes) - sizes), sizes)
        indices += np.arange(len(indices))
        return self.values.take(indices)

    def get_index_lists(self, size_column: int) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """Return the concatenated vertex indices of faces whose size is in `size_column`, and those sizes."""
        declared_sizes = self.get_columns([size_column], "a face")[:, 0]
        if not ((declared_sizes >= 0) & (declared_sizes < self.lengths - size_column)).all():
            raise InputError("a face has fewer vertices than it declares: the file may be truncated")
        sizes = declared_sizes.astype(np.int32)
        return self.get_slices(size_column + 1, sizes), sizes


def parse_rows(text: bytes, start: int = 0, keywords: tuple[bytes, ...] = ()) -> NumberRows:
    """Parse the non-blank lines from offset `start`, or only those that begin with one of the lowercase `keywords`.

    Keywords match in either case. `#` starts a comment, and `/` makes the rest of a token ignored. A comma is a decimal
    separator, as in many European locales. A non-finite number becomes NaN, in the spelling of any C library.
    """
    keyword_codes = np.array([int.from_bytes(keyword) for keyword in keywords], np.int64)
    total_value_count = 0
    chunk_results = [(np.empty(0), np.empty(0, np.int32), np.empty(0, np.int8))]
    while start < len(text):
        end = next(_LINE_END.finditer(text, min(start + _CHUNK_BYTES, len(text)))).end()
        chunk = text[start:end] + b"\n" * 4  # Sentinel: the scanner looks ahead, and stops only at a line ending.
        capacity = len(chunk) // 2
        values = np.empty(capacity)
        lengths = np.empty(capacity, np.int32)
        keyword_indices = np.empty(capacity, np.int8)
        value_count, row_count, error_offset = _scan_chunk(
            np.frombuffer(chunk, np.uint8), keyword_codes, values, lengths, keyword_indices
        )
        if error_offset >= 0:
            token = chunk[error_offset : error_offset + 20].split()[0].decode(errors="replace")
            line_number = len(text[: start + error_offset + 1].splitlines())
            raise InputError(f"line {line_number:,} has {token!r} where a number is expected")
        total_value_count += value_count
        limits.check_limit(total_value_count, 12 * limits.MAX_TRIANGLES, "numbers")
        chunk_results.append(
            (values[:value_count].copy(), lengths[:row_count].copy(), keyword_indices[:row_count].copy())
        )
        start = end
    values, lengths, keyword_indices = map(np.concatenate, zip(*chunk_results, strict=True))
    return NumberRows(values, np.cumsum(lengths, dtype=np.intp) - lengths, lengths, keyword_indices)


@_compile_kernel
def _scan_chunk(
    text: NDArray[np.uint8],
    keyword_codes: NDArray[np.int64],
    values: NDArray[np.float64],
    lengths: NDArray[np.int32],
    keyword_indices: NDArray[np.int8],
) -> tuple[int, int, int]:
    """Fill the last three arrays. Return the value count, the row count, and the offset of an invalid token or -1."""
    offset = value_count = row_count = 0
    while offset < len(text):
        if _get_byte(text, offset) <= _SPACE:
            offset += 1
            continue
        keyword_index = -1 if len(keyword_codes) else 0
        if keyword_index:
            code = 0
            while _get_byte(text, offset) > _SPACE:
                code = code << 8 | _get_byte(text, offset) | _LOWERCASE_BIT
                offset += 1
            for index in range(len(keyword_codes)):
                keyword_index = index if code == keyword_codes[index] else keyword_index
        row_start = value_count
        while keyword_index >= 0:
            byte = _get_byte(text, offset)
            if byte in (_LF, _CR, _HASH):
                break
            if byte <= _SPACE:
                offset += 1
                continue
            values[value_count], end = _parse_number(text, offset)
            if end < 0:
                return value_count, row_count, offset
            offset = end
            value_count += 1
        if value_count > row_start:
            lengths[row_count] = value_count - row_start
            keyword_indices[row_count] = keyword_index
            row_count += 1
        while _get_byte(text, offset) != _LF and _get_byte(text, offset) != _CR:
            offset += 1
    return value_count, row_count, -1


@_compile_kernel
def _parse_number(text: NDArray[np.uint8], offset: int) -> tuple[float, int]:
    """Return the value of the token at `offset` and its end, or -1 as the end if it is not a number.

    Up to 15 digits are rounded exactly.
    """
    sign = -1.0 if _get_byte(text, offset) == _MINUS else 1.0
    mantissa = 0.0
    exponent = 0
    offset += _get_byte(text, offset) == _MINUS or _get_byte(text, offset) == _PLUS
    start = offset
    point_offset = -1
    while True:
        byte = _get_byte(text, offset)
        if _ZERO <= byte <= _NINE:
            mantissa = 10 * mantissa + (byte - _ZERO)
        elif point_offset < 0 and byte in (_POINT, _COMMA):
            point_offset = offset
        else:
            break
        offset += 1
    # For a non-finite value, `byte` is set to a slash so that the rest of the token is skipped.
    if offset - start == (point_offset >= 0):  # There are no digits.
        code = (byte | _LOWERCASE_BIT) << 16 | (_get_byte(text, offset + 1) | _LOWERCASE_BIT) << 8
        code |= _get_byte(text, offset + 2) | _LOWERCASE_BIT
        if code != _NAN_CODE and code != _INF_CODE:
            return 0.0, -1
        mantissa = np.nan
        byte = _SLASH
    elif byte == _HASH and point_offset == offset - 1:  # Microsoft's 1.#QNAN and 1.#INF.
        mantissa = np.nan
        byte = _SLASH
    decimal_count = offset - point_offset - 1 if point_offset >= 0 else 0
    if byte | _LOWERCASE_BIT == _E:
        is_negative = _get_byte(text, offset + 1) == _MINUS
        offset += 1 + (is_negative or _get_byte(text, offset + 1) == _PLUS)
        while _ZERO <= _get_byte(text, offset) <= _NINE:
            exponent = min(10 * exponent + _get_byte(text, offset) - _ZERO, 9999)
            offset += 1
        exponent = -exponent if is_negative else exponent
        byte = _get_byte(text, offset)
    if byte == _SLASH or (byte == _COMMA and _get_byte(text, offset + 1) <= _SPACE):
        while _get_byte(text, offset) > _SPACE:
            offset += 1
    elif byte > _SPACE and byte != _HASH:
        return 0.0, -1
    if exponent > decimal_count:
        return sign * mantissa * _POWERS_OF_TEN[min(exponent - decimal_count, _MAX_EXPONENT)], offset
    return sign * mantissa / _POWERS_OF_TEN[min(decimal_count - exponent, _MAX_EXPONENT)], offset


@_compile_kernel
def _get_byte(text: NDArray[np.uint8], offset: int) -> int:
    """An unsigned index avoids numba's check for negative indices."""
    return np.int64(text[np.uint64(offset)])  # type: ignore[return-value]
