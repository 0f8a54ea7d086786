"""Text files and delimited tables, as editors and spreadsheets save them."""

import codecs
import csv
import io
from pathlib import Path

from sketchseek.core.errors import InputError
from sketchseek.core.files import read_file

type NumberedRows = list[tuple[int, list[str]]]

_EMPTY_FILES = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_text(path: Path) -> str:
    return decode_text(read_file(path))


def decode_text(data: bytes) -> str:
    """Decode `data` by its byte order mark if it has one, else as UTF-8 if that is valid, else as Windows-1252."""
    from bs4 import UnicodeDammit

    if data in _EMPTY_FILES:  # UnicodeDammit treats an empty result as a failure to decode.
        return ""
    decoder = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    if decoder.unicode_markup is None or not str(decoder.original_encoding).startswith(("utf-", "windows-1252")):
        raise InputError("the file's encoding is not UTF-8, UTF-16 or Windows-1252: save it as UTF-8")
    return decoder.unicode_markup


def split_rows(text: str, delimiter: str) -> NumberedRows:
    """Return the line number and stripped cells of each non-blank row, padded to the length of the longest row."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is not CSV: {error}") from error
    column_count = max((len(cells) for _, cells in rows), default=0)
    return [(line_number, cells + [""] * (column_count - len(cells))) for line_number, cells in rows]
