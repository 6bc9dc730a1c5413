"""Logging to stderr, as text or JSON. `--help` loads this module, so import nothing heavy."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Literal

from streams.settings import SettingsGroup


class LogSettings(SettingsGroup):
    log_format: Literal["text", "json"] = "text"
    """With json, each log line is an object with time, level, logger and message."""


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging(settings: LogSettings) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.ERROR)
    logging.getLogger("nextclick").setLevel(logging.INFO)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each retry; we report the outcome
    if settings.log_format == "json":
        logging.root.handlers[0].setFormatter(_Json())
        logging.captureWarnings(True)
        sys.excepthook = lambda *fault: logging.getLogger("nextclick").critical("crashed", exc_info=fault)


def report_end(settings: LogSettings | None, cause: str) -> None:
    """Report why a command failed, in the chosen log format."""
    if settings and settings.log_format == "json":
        logging.getLogger("nextclick").error("%s", cause)
    else:
        print(f"nextclick: {cause}", file=sys.stderr)
