"""Parser for a delimited table of models and labels, such as a spreadsheet export."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sketchseek.core.errors import InputError
from sketchseek.core.text import NumberedRows, split_rows
from sketchseek.labels.cla import LabelRow
from sketchseek.meshes.registry import get_mesh_extension

_DELIMITERS = ",;\t|"
# Recognized column names, by descending priority.
_MODEL_COLUMN_NAMES = ("path", "filepath", "file", "filename", "mesh", "model", "modelname", "modelid", "id", "name")
_LABEL_COLUMN_NAMES = ("label", "labels", "class", "classname", "category", "kind", "type", "tag")


class _TableLayout(NamedTuple):
    """One candidate interpretation of a file."""

    data_rows: NumberedRows
    header: list[str] | None
    model_column: int
    label_column: int | None
    score: tuple[int, ...]
    """Compared lexicographically: the number of recognized column names, whether the model column is other than
    integers, the priority of its name, the number of cells that name a model, the number of those that contain a
    dot, and the header's row index if any."""
    match_count: int
    """The number of cells in `model_column` that name a model."""


def parse_label_table(text: str, is_model_name: Callable[[str], bool]) -> list[LabelRow]:
    """Return the rows that have a label.

    Recognized column names determine the delimiter and the columns. Without them, the layout that names the most
    models is used. Rows with an empty label are ignored, which includes title rows.
    """
    layouts = [
        layout for delimiter in _DELIMITERS for layout in _generate_layouts(split_rows(text, delimiter), is_model_name)
    ]
    if not layouts:
        raise InputError(
            "the file needs a column that names models in the library, by path, file name or id, and a column of labels"
        )
    best_layout, *alternatives = sorted(layouts, key=lambda layout: layout.score, reverse=True)
    if (rival_column := _find_rival_column(best_layout, alternatives)) is not None:
        raise InputError(
            f"columns {best_layout.model_column + 1} and {rival_column + 1} could both name the models: "
            "add a header row that names one `file` and the other `label`"
        )

    label_column = best_layout.label_column
    if label_column is None:
        label_column = _infer_label_column(best_layout.data_rows, best_layout.model_column, is_model_name)
    rows = [
        LabelRow(line_number, cells[best_layout.model_column], cells[label_column])
        for line_number, cells in best_layout.data_rows
        if cells[label_column] and cells != best_layout.header
    ]
    for row in rows:
        if re.search(r"[\r\n]", row.label + row.model_name):
            raise InputError(
                f"a cell that ends on line {row.line_number} spans several lines: check for an unclosed quotation mark"
            )
    return rows


def _find_rival_column(best_layout: _TableLayout, alternatives: list[_TableLayout]) -> int | None:
    """Return a column that is as likely to name the models as that of `best`, if there is one."""
    if (
        alternatives
        and alternatives[0].score == best_layout.score
        and alternatives[0].model_column != best_layout.model_column
    ):
        return alternatives[0].model_column
    if not best_layout.header:
        return None
    if _is_integer_column(best_layout.data_rows, best_layout.model_column):
        # File names that match no model suggest that the integers are row numbers, which match by coincidence.
        model_columns = (column for column, name in enumerate(best_layout.header) if _get_model_column_priority(name))
        return next((column for column in model_columns if _has_file_names(best_layout.data_rows, column)), None)
    if _has_file_names(best_layout.data_rows, best_layout.model_column):
        return None
    # Integers that match more models than the names do may be true ids, next to descriptions that match by coincidence.
    for layout in alternatives:
        is_id_column = layout.header == best_layout.header and _get_model_column_priority(
            best_layout.header[layout.model_column]
        )
        has_more_matches = layout.match_count > best_layout.match_count
        if is_id_column and has_more_matches and _is_integer_column(layout.data_rows, layout.model_column):
            return layout.model_column
    return None


def _is_integer_column(rows: NumberedRows, column: int) -> bool:
    """Return whether most values of `column` are integers. A repeated header or a footer row may be text."""
    values = [cells[column] for _, cells in rows if cells[column]]
    return 2 * sum(value.isdecimal() for value in values) > len(values)


def _has_file_names(rows: NumberedRows, column: int) -> bool:
    return any(get_mesh_extension(cells[column]) for _, cells in rows)


def _generate_layouts(rows: NumberedRows, is_model_name: Callable[[str], bool]) -> Iterator[_TableLayout]:
    """For each column that names a model, yield a layout without a header and one for each possible header row."""
    column_count = len(rows[0][1]) if rows else 0
    if column_count < 2:
        return
    for model_column in range(column_count):
        matching_rows = [row_index for row_index, (_, cells) in enumerate(rows) if is_model_name(cells[model_column])]
        if not matching_rows:
            continue
        # A row number or a label can equal a model's name by coincidence, but rarely with an extension.
        extension_count = sum("." in rows[row_index][1][model_column] for row_index in matching_rows)
        match_counts = (len(matching_rows), extension_count)
        yield _TableLayout(rows, None, model_column, None, (0, 0, 0, *match_counts), len(matching_rows))

        first_match_index = matching_rows[0]
        for row_index, (_, cells) in enumerate(rows[: first_match_index + 1]):
            column_names = list(map(_normalize_column_name, cells))
            label_column = next(
                (column_names.index(name) for name in _LABEL_COLUMN_NAMES if name in column_names), None
            )
            priority = _get_model_column_priority(cells[model_column])
            recognized_count = (label_column is not None) + (priority > 0)
            # A row that itself names a model is a header only if both of its column names are recognized.
            min_recognized_count = 1 if row_index < first_match_index else 2
            if recognized_count >= min_recognized_count and label_column != model_column and sum(map(bool, cells)) > 1:
                data_rows = rows[row_index + 1 :]
                has_names = not _is_integer_column(data_rows, model_column)
                score = (recognized_count, has_names, priority, *match_counts, row_index)
                yield _TableLayout(data_rows, cells, model_column, label_column, score, len(matching_rows))


def _normalize_column_name(header_cell: str) -> str:
    return re.sub(r"[\W_]", "", header_cell.casefold())


def _get_model_column_priority(header_cell: str) -> int:
    """Return a positive priority if `header_cell` is a recognized name of the model column, else 0."""
    column_name = _normalize_column_name(header_cell)
    if column_name not in _MODEL_COLUMN_NAMES:
        return 0
    return len(_MODEL_COLUMN_NAMES) - _MODEL_COLUMN_NAMES.index(column_name)


def _infer_label_column(rows: NumberedRows, model_column: int, is_model_name: Callable[[str], bool]) -> int:
    """Return the only other column that has a value in the rows that name a model."""
    non_empty_columns = {
        column for _, cells in rows if is_model_name(cells[model_column]) for column, cell in enumerate(cells) if cell
    }
    candidates = non_empty_columns - {model_column}
    if len(candidates) != 1:
        raise InputError(
            f"the file has {len(candidates)} columns that could hold the labels: name one `label` in a header row"
        )
    return candidates.pop()
