"""`nextclick train`."""

import sys
from collections.abc import Sequence

import pyarrow as pa

from inference.versions import ModelStore
from nextclick.erasure import read_erasures
from nextclick.logs import read_events
from nextclick.settings import Settings
from offline_training.train import train


def train_and_publish(events: pa.Table, settings: Settings) -> str:
    return ModelStore(settings.models).publish(train(events, settings, settings, progress=True))


def run_train(settings: Settings, logs: Sequence[str], force: bool) -> None:
    erasures, events = read_erasures(settings), read_events(logs, settings)
    if erased := len(events) - len(events := erasures.filter(events)):
        print(f"left out {erased:,} events of erased visitors", file=sys.stderr)
    print(train_and_publish(events, settings))
