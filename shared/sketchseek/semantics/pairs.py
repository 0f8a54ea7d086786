"""Parser for a delimited table of sense pairs, such as a spreadsheet export."""

from typing import NamedTuple

from sketchseek.core.errors import InputError
from sketchseek.core.text import NumberedRows, split_rows
from sketchseek.semantics.wordnet import SENSE_NAME_PATTERN

_DELIMITERS = "\t,;"


class SensePair(NamedTuple):
    line_number: int
    first_name: str
    second_name: str


def parse_pairs(text: str) -> list[SensePair]:
    """Return the cells of the columns ``a`` and ``b``, or without a header row, of the two columns that hold senses.

    The delimiter is the one that yields the most cells that are sense names.
    """
    rows = max(
        (split_rows(text, delimiter) for delimiter in _DELIMITERS), key=lambda rows: len(_find_sense_cells(rows))
    )
    for row_index, (_, header) in enumerate(rows):
        column_names = [cell.casefold() for cell in header]
        if "a" in column_names and "b" in column_names:
            data_rows = [(line_number, cells) for line_number, cells in rows[row_index + 1 :] if cells != header]
            return _extract_pairs(data_rows, column_names.index("a"), column_names.index("b"))

    sense_columns = sorted(set(_find_sense_cells(rows)))
    if len(sense_columns) != 2:
        raise InputError(
            f"the file needs two columns of senses such as chair#n#1, but has {len(sense_columns)}: "
            "name the two columns `a` and `b` in a header row"
        )
    return _extract_pairs(rows, *sense_columns)


def _extract_pairs(rows: NumberedRows, first_column: int, second_column: int) -> list[SensePair]:
    return [SensePair(line_number, cells[first_column], cells[second_column]) for line_number, cells in rows]


def _find_sense_cells(rows: NumberedRows) -> list[int]:
    """Return the column index of each cell that has the syntax of a sense name."""
    return [column for _, cells in rows for column, cell in enumerate(cells) if SENSE_NAME_PATTERN.fullmatch(cell)]
