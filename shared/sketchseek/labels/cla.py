"""Parser for the classification (``.cla``) files of the Princeton Shape Benchmark."""

import re
from typing import NamedTuple

from sketchseek.core.errors import InputError


class LabelRow(NamedTuple):
    """One entry of a label file."""

    line_number: int
    model_name: str
    label: str


def parse_cla(text: str) -> list[LabelRow]:
    """Return each member id with its class name.

    The file has two header lines, ``PSB version`` and ``class_count member_count``. Each class then has the line
    ``name parent count``, followed by `count` lines of one member id.
    """
    lines = [(line_number, line.split()) for line_number, line in enumerate(text.splitlines(), 1) if line.strip()]
    if len(lines) < 2 or lines[0][1][0].upper() != "PSB":
        raise InputError("the file does not begin with PSB and a line of counts, as a .cla file must")
    declared_member_count = lines[1][1][-1]

    rows_by_member: dict[str, LabelRow] = {}
    class_name = ""
    remaining_count = 0
    for line_number, fields in lines[2:]:
        if not remaining_count:
            if len(fields) < 3 or not fields[-1].isdecimal():
                raise InputError(f"line {line_number} must be a class's name, parent and count")
            class_name = " ".join(fields[:-2])
            remaining_count = int(fields[-1])
        elif len(fields) > 1:
            raise InputError(
                f"line {line_number} must be one of the {remaining_count} remaining members of class {class_name}"
            )
        elif fields[0] in rows_by_member:
            raise InputError(f"line {line_number} lists {fields[0]} a second time")
        else:
            rows_by_member[fields[0]] = LabelRow(line_number, fields[0], class_name)
            remaining_count -= 1

    member_count = len(rows_by_member)
    if declared_member_count != str(member_count):
        raise InputError(
            f"the file lists {member_count} members, but its header declares {declared_member_count}: "
            "the file may be truncated"
        )
    if remaining_count:
        raise InputError(f"class {class_name} lacks {remaining_count} of its members: the file may be truncated")
    return list(rows_by_member.values())


def normalize_member_id(stem: str) -> str:
    """Return the member id for a file's `stem`. The benchmarks name member 12 ``12``, ``m12`` or ``M000012``."""
    return re.sub(r"^m?0*(?=\d+$)", "", stem.lower())
