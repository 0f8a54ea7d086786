"""Parsing and validation of query strings, forms and JSON bodies."""

from typing import Annotated, Any, get_args, get_origin

import msgspec
from flask import request
from werkzeug.exceptions import UnsupportedMediaType

from sketchseek import InputError
from sketchseek.api.requests import UploadedFile


class FileField:
    """The type of a form field that holds a file. It is not a struct, so msgspec passes it to the custom hooks."""

    def __init__(self, name: str, data: bytes) -> None:
        self.file = UploadedFile(name, data)


def parse_view_arguments(type_hints: dict[str, Any]) -> dict[str, Any]:
    """Return the `body`, `query` or `form` argument of a view, parsed from the current request.

    `type_hints` are the view's. Raise `InputError` if the request does not match the argument's type.
    """
    try:
        if "body" in type_hints:
            _require_content_type("application/json")
            return {"body": msgspec.json.decode(request.get_data(), type=type_hints["body"])}
        if "query" in type_hints:
            return {"query": _convert_fields(dict(request.args.lists()), type_hints["query"])}
        if "form" in type_hints:
            _require_content_type("multipart/form-data", "application/x-www-form-urlencoded")
            return {"form": _convert_fields(_read_form_fields(), type_hints["form"])}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        reason = str(error).replace("$.", "")  # msgspec writes the field `top` as the JSON path `$.top`.
        raise InputError(f"the request is malformed: {reason}") from error
    return {}


def _require_content_type(*media_types: str) -> None:
    if request.mimetype not in media_types:
        raise UnsupportedMediaType(f"Content-Type must be {' or '.join(media_types)}, not {request.mimetype!r}")


def _read_form_fields() -> dict[str, list[Any]]:
    values_by_name: dict[str, list[Any]] = dict(request.form.lists())
    for name, file in request.files.items(multi=True):
        data = file.read()
        # A browser submits an empty file input as a file with no name and no content.
        if data or file.filename:
            values_by_name.setdefault(name, []).append(FileField(file.filename or name, data))
    return values_by_name


def _convert_fields(values_by_name: dict[str, list[Any]], struct_type: type[msgspec.Struct]) -> msgspec.Struct:
    """Build a `struct_type`. Only a field whose type is a list may be repeated."""
    list_field_names = {field.encode_name for field in msgspec.structs.fields(struct_type) if _is_list_type(field.type)}
    fields: dict[str, Any] = {}
    for name, values in values_by_name.items():
        if name in list_field_names:
            fields[name] = values
        elif len(values) == 1:
            fields[name] = values[0]
        else:
            raise InputError(f"the field `{name}` occurs {len(values)} times, and may occur only once")
    return msgspec.convert(fields, struct_type, strict=False, dec_hook=_decode_file_field)


def _is_list_type(field_type: Any) -> bool:
    if get_origin(field_type) is Annotated:
        field_type = get_args(field_type)[0]
    return get_origin(field_type) is list


def _decode_file_field(_: type, value: str | FileField) -> FileField:
    """Accept a text field in place of a file, so that JSON strokes and SVG can be sent inline."""
    return value if isinstance(value, FileField) else FileField("field", value.encode(errors="replace"))
