"""Every command, with its arguments and the settings that it reads. Nothing heavy is imported here."""

import argparse
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from inference.settings import ModelSettings, RankingSettings
from nextclick.log_format import LogSettings
from nextclick.setting_groups import DEFAULT_PORT, ArchiveSettings, ServeSettings
from offline_training.settings import TrainingSettings
from streams.catalog.settings import CatalogSettings
from streams.clicks.settings import ClickSettings
from streams.settings import (
    BehaviourSettings,
    Duration,
    KafkaSettings,
    ListenSettings,
    PrefixSettings,
    SettingsGroup,
    StateSettings,
    TransportSettings,
)

Argument = tuple[str, dict[str, Any]]

_LOG_HELP = "a CSV, JSON Lines, Parquet or Avro file, a folder of them, or a glob"
_LOGS: Argument = ("logs", {"nargs": "+", "metavar": "LOG", "help": _LOG_HELP})
_ANY_LOGS: Argument = ("logs", _LOGS[1] | {"nargs": "*"})
_JSON: Argument = ("--json", {"action": "store_true", "help": "print JSON instead of text"})
_CATALOG: Argument = ("--catalog", {"type": Path, "metavar": "FILE", "help": "a catalogue to apply"})


class Command(NamedTuple):
    """One command. `function` is `module:name`, and is called with the settings and its own arguments."""

    function: str
    help: str
    arguments: Sequence[Argument] = ()
    settings: Sequence[type[SettingsGroup]] = ()


def duration(text: str) -> timedelta:
    return TypeAdapter[timedelta](Duration).validate_python(text)


FAMILIES = {"models": "list, show, promote, roll back or prune model versions"}
COMMANDS = {
    "demo": Command(
        "nextclick.cli.commands.demo:run_demo",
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
        "nextclick.cli.commands.stack:run_stack", "run a Kafka and a Redis on loopback until stopped"
    ),
    "train": Command(
        "nextclick.cli.commands.train:run_train",
        "train a model version on logs, or with none on the archive, and make it current if it is no worse",
        [
            _ANY_LOGS,
            ("--catalog", _CATALOG[1] | {"help": "a catalogue, to count clicks on variants for products"}),
            ("--force", {"action": "store_true", "help": "skip the quality gate"}),
            ("--skip-kafka", {"action": "store_true", "help": "read erasures from their file copies only"}),
            (
                "--every",
                {"type": duration, "metavar": "6h", "help": "retrain from the archive until stopped"},
            ),
        ],
        [
            *(ModelSettings, ClickSettings, BehaviourSettings, RankingSettings, TrainingSettings),
            *(CatalogSettings, ArchiveSettings, TransportSettings, ListenSettings, LogSettings),
        ],
    ),
    "archive": Command(
        "nextclick.cli.commands.archive:run_archive",
        "write the events topic to Parquet files, by day, until stopped",
        settings=[ArchiveSettings, TransportSettings, ListenSettings, LogSettings],
    ),
    "models list": Command(
        "nextclick.cli.commands.models:run_list",
        "show each version's data, scores, and live hit rate and MRR",
        [_JSON],
        [ModelSettings, StateSettings],
    ),
    "models show": Command(
        "nextclick.cli.commands.models:run_show",
        "print all that is known of a version, as JSON",
        [("version", {"nargs": "?", "metavar": "VERSION", "help": "the current one if none"})],
        [ModelSettings, StateSettings],
    ),
    "models promote": Command(
        "nextclick.cli.commands.models:run_promote",
        "check a version's files and make it current, whatever its scores",
        [("version", {"metavar": "VERSION"})],
        [ModelSettings, PrefixSettings],
    ),
    "models rollback": Command(
        "nextclick.cli.commands.models:run_rollback",
        "return to the version that was current before",
        [],
        [ModelSettings, PrefixSettings],
    ),
    "models prune": Command(
        "nextclick.cli.commands.models:run_prune",
        "delete old versions, as keep_models says",
        [],
        [ModelSettings, PrefixSettings],
    ),
    "worker": Command(
        "nextclick.cli.commands.worker:run_worker",
        "turn the click topics into lists until stopped",
        settings=[
            TransportSettings,
            ListenSettings,
            ModelSettings,
            ClickSettings,
            CatalogSettings,
            BehaviourSettings,
            RankingSettings,
            LogSettings,
        ],
    ),
    "serve": Command(
        "nextclick.cli.commands.serve:run_serve",
        f"answer the HTTP API and show the console until stopped, on port {DEFAULT_PORT} unless told",
        settings=[
            ListenSettings,
            ServeSettings,
            TransportSettings,
            ModelSettings,
            ClickSettings,
            CatalogSettings,
            BehaviourSettings,
            RankingSettings,
            LogSettings,
        ],
    ),
    "send": Command(
        "nextclick.cli.commands.send:run_send",
        "produce logs as JSON to the first click topic, or with a schema registry to that of posted events",
        [_LOGS, ("--end-now", {"action": "store_true", "help": "shift the times to end at the present"})],
        [TransportSettings, ClickSettings],
    ),
    "replay": Command(
        "nextclick.cli.commands.replay:run_replay",
        "run the engine over logs with no server, and write one list an event",
        [
            _LOGS,
            ("--history", {"action": "append", "metavar": "LOG", "help": "a log that only warms the state"}),
            _CATALOG,
            ("--out", {"required": True, "type": Path, "metavar": "FILE", "help": "JSON Lines to write"}),
        ],
        [ModelSettings, ClickSettings, CatalogSettings, BehaviourSettings, RankingSettings],
    ),
    "evaluate": Command(
        "nextclick.cli.commands.evaluate:run_evaluate",
        "backtest on logs beside baselines, with lists of 20 items unless top_k is set",
        [
            _LOGS,
            _JSON,
            ("--report", {"type": Path, "metavar": "FILE.html", "help": "also write a page with charts"}),
            (
                "--no-ablation",
                {"action": "store_true", "help": "skip the runs with each rule, and without each source"},
            ),
            _CATALOG,
            ("--lists", {"type": int, "default": 10_000, "help": "sample beyond so many lists [10000]"}),
        ],
        [ClickSettings, CatalogSettings, BehaviourSettings, RankingSettings, TrainingSettings],
    ),
    "check": Command(
        "nextclick.cli.commands.check:run_check",
        "show how logs or a topic would be read, and change nothing",
        [_ANY_LOGS, ("--topic", {"help": "a topic whose newest records to read"})],
        [KafkaSettings, ClickSettings, BehaviourSettings],
    ),
    "dead-letters": Command(
        "nextclick.cli.commands.dead_letters:run_dead_letters",
        "group the rejected records by reason, or re-send them",
        [("--resend", {"action": "store_true", "help": "send on those that the present settings read"})],
        [TransportSettings, ClickSettings],
    ),
    "catalog": Command(
        "nextclick.cli.commands.catalog:run_catalog",
        "send a file of items to the catalogue topic",
        [
            ("file", {"type": Path, "metavar": "FILE", "help": "CSV, JSON, Parquet, Avro or a feed in XML"}),
            (
                "--field",
                {
                    "action": "append",
                    "dest": "fields",
                    "metavar": "FIELD=COLUMN",
                    "help": "where the file has a field, as in item_id=ID",
                },
            ),
            (
                "--retire-missing",
                {"action": "store_true", "help": "make the items that the file does not list unavailable"},
            ),
            ("--force", {"action": "store_true", "help": "retire even more than half of the catalogue"}),
        ],
        [TransportSettings, CatalogSettings],
    ),
    "forget": Command(
        "nextclick.cli.commands.forget:run_forget",
        "erase a visitor",
        [("user_id", {"metavar": "USER"})],
        [TransportSettings, ModelSettings],
    ),
    "status": Command(
        "nextclick.cli.commands.status:run_status",
        "show how the installation is doing",
        [_JSON],
        [TransportSettings, ModelSettings],
    ),
    "compile": Command(
        "nextclick.cli.commands.compile:run_compile",
        "compile the kernels now, so that no other command has to",
    ),
    "visitor": Command(
        "nextclick.cli.commands.visitor:run_visitor",
        "print a visitor's session, window, recent items and searches",
        [("user_id", {"metavar": "USER"})],
        [StateSettings, BehaviourSettings],
    ),
}
