"""`nextclick train`."""

from collections.abc import Sequence

import pyarrow as pa

from inference.versions import ModelStore
from nextclick.logs import read_events
from nextclick.settings import Settings
from offline_training.train import train


def train_and_publish(events: pa.Table, settings: Settings) -> str:
    return ModelStore(settings.models).publish(train(events, settings, settings, progress=True))


def run_train(settings: Settings, logs: Sequence[str], force: bool) -> None:
    print(train_and_publish(read_events(logs, settings), settings))
