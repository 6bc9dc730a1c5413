"""The command line. A command's own imports wait until it runs, so that `--help` is quick."""

import argparse
import logging
import sys
from collections.abc import Callable, Sequence
from datetime import timedelta
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, get_origin

from pydantic import SecretStr

from inference.settings import ModelSettings, RankingSettings
from nextclick.api.settings import DEFAULT_PORT, ServeSettings
from offline_training.settings import TrainingSettings
from streams.clicks.settings import ClickSettings
from streams.errors import NextclickError
from streams.settings import (
    BehaviourSettings,
    KafkaSettings,
    ListenSettings,
    SettingsGroup,
    StateSettings,
    TransportSettings,
)

Argument = tuple[str, dict[str, Any]]

_LOG_HELP = "a CSV, JSON Lines or Parquet file, a folder of them, or a glob"
_LOGS: Argument = ("logs", {"nargs": "+", "metavar": "LOG", "help": _LOG_HELP})
_CATALOG: Argument = ("--catalog", {"type": Path, "metavar": "FILE", "help": "a catalogue to apply"})


class Command(NamedTuple):
    """`function` is given the settings and, by name, the command's own arguments."""

    function: str
    help: str
    arguments: Sequence[Argument] = ()
    settings: Sequence[type[SettingsGroup]] = ()


COMMANDS = {
    "demo": Command(
        "nextclick.demo.show:run_demo",
        "start a local stack, train, stream clicks, and show the lists and the console",
        [
            ("log", {"nargs": "?", "metavar": "LOG", "help": f"{_LOG_HELP}; a generated shop if none"}),
            (
                "--stay",
                {"action": argparse.BooleanOptionalAction, "help": "run until Ctrl-C [in a terminal]"},
            ),
        ],
        [ClickSettings, BehaviourSettings, RankingSettings, TrainingSettings],
    ),
    "stack": Command(
        "nextclick.stack.command:run_stack", "run a Kafka and a Redis on loopback until stopped"
    ),
    "train": Command(
        "nextclick.training:run_train",
        "train a model version on logs and make it current",
        [_LOGS, ("--force", {"action": "store_true", "help": "publish it however it scores"})],
        [ModelSettings, ClickSettings, BehaviourSettings, TrainingSettings],
    ),
    "worker": Command(
        "nextclick.worker:run_worker",
        "turn the click topics into lists until stopped",
        settings=[
            TransportSettings,
            ListenSettings,
            ModelSettings,
            ClickSettings,
            BehaviourSettings,
            RankingSettings,
        ],
    ),
    "serve": Command(
        "nextclick.api.server:run_serve",
        f"answer the HTTP API and show the console until stopped, on port {DEFAULT_PORT} unless told",
        settings=[
            ListenSettings,
            ServeSettings,
            TransportSettings,
            ModelSettings,
            ClickSettings,
            BehaviourSettings,
            RankingSettings,
        ],
    ),
    "send": Command(
        "nextclick.send:run_send",
        "produce logs to the first click topic",
        [_LOGS, ("--end-now", {"action": "store_true", "help": "shift the times to end at the present"})],
        [KafkaSettings, ClickSettings],
    ),
    "replay": Command(
        "nextclick.replay:run_replay",
        "run the engine over logs with no server, and write one list an event",
        [
            _LOGS,
            ("--history", {"action": "append", "metavar": "LOG", "help": "a log that only warms the state"}),
            _CATALOG,
            ("--out", {"required": True, "type": Path, "metavar": "FILE", "help": "JSON Lines to write"}),
        ],
        [ModelSettings, ClickSettings, BehaviourSettings, RankingSettings],
    ),
    "evaluate": Command(
        "nextclick.evaluate:run_evaluate",
        "backtest on logs beside baselines, with lists of 20 items unless top_k is set",
        [
            _LOGS,
            ("--json", {"action": "store_true", "help": "print one JSON object instead of tables"}),
            ("--report", {"type": Path, "metavar": "FILE.html", "help": "also write a page with charts"}),
            (
                "--no-ablation",
                {"action": "store_true", "help": "skip the runs with each rule, and without each source"},
            ),
            _CATALOG,
            ("--lists", {"type": int, "default": 10_000, "help": "sample beyond so many lists [10000]"}),
        ],
        [ClickSettings, BehaviourSettings, RankingSettings, TrainingSettings],
    ),
    "check": Command(
        "nextclick.check:run_check",
        "show how logs or a topic would be read, and change nothing",
        [("logs", _LOGS[1] | {"nargs": "*"}), ("--topic", {"help": "a topic whose newest records to read"})],
        [KafkaSettings, ClickSettings, BehaviourSettings],
    ),
    "dead-letters": Command(
        "nextclick.dead_letters:run_dead_letters",
        "group the rejected records by reason, or re-send them",
        [("--resend", {"action": "store_true", "help": "send on those that the present settings read"})],
        [TransportSettings, ClickSettings],
    ),
    "catalog": Command(
        "nextclick.catalog:run_catalog",
        "send a file of items to the catalogue topic",
        [("file", {"type": Path, "metavar": "FILE", "help": "CSV, JSON Lines or Parquet"})],
        [TransportSettings],
    ),
    "forget": Command(
        "nextclick.erasure:run_forget",
        "erase a visitor",
        [("user_id", {"metavar": "USER"})],
        [TransportSettings, ModelSettings],
    ),
    "visitor": Command(
        "nextclick.visitor:run_visitor",
        "print a visitor's session, window, recent items and searches",
        [("user_id", {"metavar": "USER"})],
        [StateSettings, BehaviourSettings],
    ),
}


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
    for name, field in (pair for group in groups for pair in group.model_fields.items()):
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
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        own = commands.add_parser(name, help=command.help, description=command.help, allow_abbrev=False)
        for flag, options in command.arguments:
            own.add_argument(flag, **options)
        _add_settings(own, command.settings)
    return parser


def _run(arguments: dict[str, Any]) -> None:
    from nextclick.settings import Settings, load_settings

    module, _, name = COMMANDS[arguments.pop("command")].function.partition(":")
    flags = {key: arguments.pop(key) for key in arguments.keys() & Settings.model_fields.keys()}
    settings = load_settings(
        {key: ",".join(text) if isinstance(text, list) else text for key, text in flags.items()}
    )
    function: Callable[..., None] = getattr(import_module(module), name)
    function(settings, **arguments)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(_parser().parse_args(argv))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.ERROR)
    logging.getLogger("nextclick").setLevel(logging.INFO)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each retry; we report the outcome
    try:
        _run(arguments)
    except NextclickError as error:
        print(f"nextclick: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        cause = error.strerror or str(error) or "no answer in time"
        print(f"nextclick: {error.filename or type(error).__name__}: {cause}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        from streams.transport.work import PASSING_FAULTS, describe_fault

        if not isinstance(error, PASSING_FAULTS):
            raise
        print(f"nextclick: {describe_fault(error)}", file=sys.stderr)
        return 1
    return 0
