"""`nextclick send`: produce the events of logs to the first click topic."""

import sys
import time
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import uvloop

from nextclick.runtime.sending import send_events, topic_for_json
from nextclick.settings import Settings
from offline_training.readers import read_log


def ending_now(events: pa.Table) -> pa.Table:
    """Shift all times by the same amount, so that the newest event happens now."""
    times = events["timestamp"]
    shifted = pc.add(times, time.time_ns() // 1_000_000 - pc.max(times).as_py())
    return events.set_column(events.schema.get_field_index("timestamp"), "timestamp", shifted)


def run_send(settings: Settings, logs: Sequence[str], end_now: bool) -> None:
    log = read_log(logs, settings, keep_noted=True)  # for the archive
    for line in log.report():
        print(line, file=sys.stderr)
    events = log.events
    uvloop.run(send_events(ending_now(events) if end_now else events, settings, progress=True))
    print(f"sent {len(events):,} events to {topic_for_json(settings)}", file=sys.stderr)
