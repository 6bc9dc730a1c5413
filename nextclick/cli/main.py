"""Parse the command line and run a command. Its module is imported only then, so `--help` is quick."""

import argparse
from collections.abc import Callable, Sequence
from datetime import timedelta
from importlib import import_module
from importlib.metadata import version
from typing import Any, get_origin

from pydantic import SecretStr

from nextclick.cli.table import COMMANDS, FAMILIES
from nextclick.log_format import report_end, start_logging
from streams.errors import NextclickError
from streams.settings import SettingsGroup


def _shown(default: object) -> str:
    if isinstance(default, timedelta):
        units = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
        seconds = int(default.total_seconds())
        return next(f"{seconds // size}{unit}" for unit, size in units if seconds % size == 0)
    if isinstance(default, SecretStr):
        return default.get_secret_value()
    return ",".join(default) if isinstance(default, tuple) else str(default)


def _add_settings(parser: argparse.ArgumentParser, groups: Sequence[type[SettingsGroup]]) -> None:
    flags = parser.add_argument_group(
        "settings", "each is also a NEXTCLICK_* variable and a key of nextclick.toml"
    )
    for name, field in dict(pair for group in groups for pair in group.model_fields.items()).items():
        options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": field.description or ""}
        if field.annotation is bool:
            options["action"] = argparse.BooleanOptionalAction
        elif get_origin(field.annotation) in (tuple, dict):
            options["action"] = "append"
        if field.default not in (None, (), False) and not isinstance(field.default, dict):
            options["help"] += f" [{_shown(field.default)}]"
        flags.add_argument("--" + name.replace("_", "-"), **options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="nextclick", description="Kafka clicks in, top-K lists out.")
    parser.add_argument("--version", action="version", version=version("nextclick"))
    menus = {"": parser.add_subparsers(required=True, metavar="COMMAND")}
    for name, command in COMMANDS.items():
        family, _, word = name.rpartition(" ")
        if family not in menus:
            menu = menus[""].add_parser(family, help=FAMILIES[family], description=FAMILIES[family])
            menus[family] = menu.add_subparsers(required=True, metavar="ACTION")
        own = menus[family].add_parser(word, help=command.help, description=command.help, allow_abbrev=False)
        own.set_defaults(function=command.function)
        for flag, options in command.arguments:
            own.add_argument(flag, **options)
        _add_settings(own, command.settings)
    return parser


def _cause_of(error: Exception) -> str | None:
    """Return a one-line cause for an expected error, or None for a bug, which keeps its traceback."""
    if isinstance(error, NextclickError):
        return str(error)
    if isinstance(error, OSError):
        return (
            f"{error.filename or type(error).__name__}: {error.strerror or str(error) or 'no answer in time'}"
        )
    from streams.transport.errors import TRANSIENT_ERRORS, describe_error

    return describe_error(error) if isinstance(error, TRANSIENT_ERRORS) else None


def main(argv: Sequence[str] | None = None) -> int:
    arguments, settings = vars(_parser().parse_args(argv)), None
    module, _, name = arguments.pop("function").partition(":")
    try:
        from nextclick.settings import Settings, load_settings

        flags = {key: arguments.pop(key) for key in arguments.keys() & Settings.model_fields.keys()}
        settings = load_settings(
            {key: ",".join(text) if isinstance(text, list) else text for key, text in flags.items()}
        )
        start_logging(settings)
        function: Callable[..., None] = getattr(import_module(module), name)
        function(settings, **arguments)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if (cause := _cause_of(error)) is None:
            raise
        report_end(settings, cause)
        return 1
    return 0
