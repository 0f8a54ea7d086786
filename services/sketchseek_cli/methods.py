"""The options that select search methods and their parameters. They are derived from the method registry."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import wraps
from itertools import product
from typing import Any, get_args

import click
import msgspec

from sketchseek import InputError
from sketchseek.core.method_configs import MethodConfig
from sketchseek.search.methods.registry import METHODS, parse_method
from sketchseek_cli.commands import SectionOption
from sketchseek_cli.options import Handler

# Each value of one of these parameters yields a configuration. For any other parameter, the last value wins.
_REPEATABLE_PARAMETERS = {"variant"}
_PARAMETER_DESCRIPTIONS = {
    "variant": "link sketches to models by features, labels or both",
    "dense": "invert the paper's complete graph, as a reference",
}
_FIELDS_BY_METHOD = {
    name: msgspec.structs.fields(spec.config_type) for name, spec in METHODS.items() if spec.config_type is not None
}


@dataclass(frozen=True)
class MethodSelection:
    """The values of --method and of the methods' parameter options."""

    names: tuple[str, ...]
    parameter_values: dict[str, tuple[Any, ...]]
    """The values of each parameter that was provided, by field name."""

    def build_configs(self, default_name: str = "hybrid") -> list[MethodConfig]:
        """Return the distinct configurations that were selected, or those of `default_name` without --method."""
        names = self.names or (default_name,)
        for method_name in _FIELDS_BY_METHOD:
            parameter_names = list(self._get_parameter_values(method_name))
            if parameter_names and method_name not in names:
                raise InputError(f"{_get_flag(parameter_names[0])} requires --method {method_name}")
        return list(dict.fromkeys(config for name in names for config in self._generate_configs(name)))

    def _get_parameter_values(self, method_name: str) -> dict[str, tuple[Any, ...]]:
        field_names = (field.name for field in _FIELDS_BY_METHOD[method_name])
        return {name: self.parameter_values[name] for name in field_names if name in self.parameter_values}

    def _generate_configs(self, method_name: str) -> Iterator[MethodConfig]:
        config_type = METHODS[method_name].config_type
        if config_type is None:
            yield parse_method(method_name)
            return
        values_by_name = self._get_parameter_values(method_name)
        for values in product(*values_by_name.values()):
            yield config_type(**dict(zip(values_by_name, values, strict=True)))


def add_method_options(method_help: str, repeat_hint: str = "") -> Callable[[Handler], Handler]:
    """Return a decorator that adds --method and the parameters. The handler receives one `method_selection`.

    `repeat_hint` is appended to the help of each option that can be repeated.
    """

    def add_options(handler: Handler) -> Handler:
        @wraps(handler)
        def call_with_selection(*args: Any, method_names: tuple[str, ...], **kwargs: Any) -> int | None:
            parameter_values = {}
            for fields in _FIELDS_BY_METHOD.values():
                for field in fields:
                    if values := kwargs.pop(f"method_{field.name}"):
                        parameter_values[field.name] = values if field.name in _REPEATABLE_PARAMETERS else values[-1:]
            return handler(*args, method_selection=MethodSelection(method_names, parameter_values), **kwargs)

        # Click lists the last applied decorator first.
        for method_name, fields in reversed(_FIELDS_BY_METHOD.items()):
            for field in reversed(fields):
                _create_parameter_option(method_name, field, repeat_hint)(call_with_selection)
        help_text = f"{method_help}{repeat_hint}  [default: hybrid]"
        add_method = click.option("--method", "method_names", type=click.Choice(METHODS), multiple=True, help=help_text)
        return add_method(call_with_selection)

    return add_options


def _create_parameter_option(
    method_name: str, field: msgspec.structs.FieldInfo, repeat_hint: str
) -> Callable[[Handler], Handler]:
    """Return the decorator for a field of a method's configuration. Its value is a tuple, empty if not provided."""
    help_text = _PARAMETER_DESCRIPTIONS.get(field.name, "")
    if field.name in _REPEATABLE_PARAMETERS:
        help_text += repeat_hint
    attributes: dict[str, Any]
    if field.type is bool:
        attributes = {"is_flag": True}
    else:
        help_text += f"  [default: {field.default}]"
        if choices := get_args(field.type):
            attributes = {"type": click.Choice(choices)}
        else:
            attributes = {"type": field.type, "metavar": "N" if field.type is int else "X"}
    return click.option(
        _get_flag(field.name),
        f"method_{field.name}",
        cls=SectionOption,
        section=f"Parameters of {method_name}",
        multiple=True,
        help=help_text,
        **attributes,
    )


def _get_flag(parameter_name: str) -> str:
    return f"--{parameter_name.replace('_', '-')}"
