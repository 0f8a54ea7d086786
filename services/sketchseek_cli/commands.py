"""The Click classes of all commands. They add the settings options, and divide the help into sections."""

import os
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, override

import click
import msgspec

from sketchseek import InputError, Library
from sketchseek.api.base import BaseLibrary
from sketchseek.core.settings import Settings, get_variable_name


class Invocation:
    """The settings options of one command line, and the library or gateway that they select.

    Nothing is opened until a handler requests it.
    """

    def __init__(self) -> None:
        self.setting_overrides: dict[str, str] = {}  # By field name of `Settings`.
        self.server_url: str | None = None

    def load_settings(self) -> Settings:
        """Return the settings, for a command that may run on a gateway."""
        return Settings.load(**self.setting_overrides)

    def load_local_settings(self) -> Settings:
        """Return the settings, for a command that cannot run on a gateway. It ignores SKETCHSEEK_SERVER."""
        if self.server_url is not None:
            command_path = click.get_current_context().command_path
            raise InputError(f"--server is not supported by `{command_path}`, which runs only on this machine")
        return self.load_settings()

    def open_local_library(self) -> Library:
        return Library.from_settings(self.load_local_settings())

    def get_server_url(self) -> str | None:
        """Return the gateway's URL, or None for a local library. --data and --bucket override SKETCHSEEK_SERVER."""
        if not self.setting_overrides.keys() & {"data", "bucket"}:
            return self.server_url or os.environ.get("SKETCHSEEK_SERVER")
        if self.server_url is not None:
            raise InputError("--server cannot be combined with --data or --bucket")
        return None

    def open_library(self) -> BaseLibrary:
        """Return a client of the gateway if one is configured, and otherwise the local library."""
        settings = self.load_settings()
        if server_url := self.get_server_url():
            from sketchseek.api.remote import Remote

            return click.get_current_context().with_resource(closing(Remote(server_url)))
        return Library.from_settings(settings)


pass_invocation = click.make_pass_decorator(Invocation, ensure=True)


class SectionOption(click.Option):
    """An option that the help lists under the heading `section`."""

    def __init__(self, *args: Any, section: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


def _store_setting(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.ensure_object(Invocation).setting_overrides[parameter.name] = value


def _store_server_url(context: click.Context, _: click.Parameter, value: str | None) -> None:
    invocation = context.ensure_object(Invocation)
    if value is not None:
        invocation.server_url = value


def _create_setting_option(field: msgspec.structs.FieldInfo) -> SectionOption:
    """Return the option for a field of `Settings`. Its value remains a string, which `Settings.load` converts."""
    value_type, metadata = get_args(field.type)
    attributes: dict[str, Any]
    if get_origin(value_type) is Literal:
        attributes = {"type": click.Choice(get_args(value_type))}
    elif value_type in (Path, Path | None):
        attributes = {"type": click.Path(readable=False)}
    else:
        attributes = {"metavar": "N" if value_type is int else "URL"}
    return SectionOption(
        [f"--{field.name.replace('_', '-')}"],
        help=f"{metadata.description} [{get_variable_name(field.name)}]",
        section="Settings",
        expose_value=False,
        callback=_store_setting,
        **attributes,
    )


# Every command and group has these, so they are valid before and after the command name. The last value wins.
_SETTINGS_OPTIONS = [
    SectionOption(
        ["--server"],
        metavar="URL",
        help="a gateway to use instead of --data [SKETCHSEEK_SERVER]; one on another machine needs SKETCHSEEK_TOKEN",
        section="Settings",
        expose_value=False,
        callback=_store_server_url,
    ),
    *map(_create_setting_option, msgspec.structs.fields(Settings)),
]


class Command(click.Command):
    """A command that accepts the settings options."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += _SETTINGS_OPTIONS

    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows_by_section: dict[str, list[tuple[str, str]]] = defaultdict(list, Options=[])
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                rows_by_section[parameter.section if isinstance(parameter, SectionOption) else "Options"].append(row)
        for section, rows in rows_by_section.items():
            with formatter.section(section):
                formatter.write_dl(rows)

    @override
    def get_short_help_str(self, limit: int = 45) -> str:
        """Return the whole first line of the help, which Click would truncate to `limit` characters."""
        return (self.help or "").partition("\n")[0]


class Group(click.Group, Command):
    """A group that accepts the settings options, and lists its commands in the order of their definition."""

    command_class = Command

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)
