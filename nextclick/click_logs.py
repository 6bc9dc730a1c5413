"""Reading the logs named on a command line."""

import sys
from collections.abc import Sequence

import pyarrow as pa

from offline_training.readers import read_log
from streams.clicks.settings import ClickSettings


def read_events(paths: Sequence[str], settings: ClickSettings) -> pa.Table:
    """Return the logs' clicks in time order, and report on stderr which rows were left out."""
    log = read_log(paths, settings)
    for line in log.report():
        print(line, file=sys.stderr)
    return log.events
