"""`nextclick check`: a dry run over logs or a topic, to see how they would be read."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import uvloop

from nextclick.settings import Settings
from offline_training.data.sessions import cut_sessions
from offline_training.readers import Log, read_log
from offline_training.readers.chunks import object_chunk
from offline_training.readers.tally import Tally
from streams.clicks.decoder import ClickDecoder
from streams.clicks.json_records import parse_topic
from streams.clicks.rejects import Faults
from streams.errors import NextclickError
from streams.settings import milliseconds
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.scan import scanning

_SAMPLED_RECORDS = 200_000
_SHOWN_TYPES = 12


async def _read_topic(settings: Settings, topic: str) -> Log:
    """Read the newest records of each partition, with no group and no commit."""
    tally, schemas = Tally(topic, settings), ClickDecoder(settings, settings).schemas
    async with Cluster.connect(settings) as cluster, scanning(settings, cluster, topic) as scanner:
        share = _SAMPLED_RECORDS // len(scanner.spans)
        if any(len(span) > share for span in scanner.spans.values()):
            tally.remarks.append(f"only the newest {share:,} records of each partition were read")
        for partition, span in scanner.spans.items():
            async for records in scanner.read(partition, span.stop - share):
                faults: Faults = {}
                objects = parse_topic([record.value for record in records], faults, schemas)
                offsets = [record.offset for record in records]
                unit = f"partition {partition.partition} offset"
                chunk = object_chunk(objects, faults, tally.mapping, offsets, unit)
                tally.add(chunk, [record.timestamp for record in records])
    return Log.of([tally])


def _session_lengths(events: pa.Table, gap_ms: int) -> np.ndarray:
    return np.diff(np.flatnonzero(cut_sessions(events, gap_ms).opens_session), append=len(events))


def _describe(log: Log, gap_ms: int) -> Iterator[str]:
    for tally in log.tallies:
        places = (
            f"{field} <- {' or '.join(map(ascii, sorted(own)))}"
            for field, own in sorted(tally.fields.items())
        )
        yield f"{tally.name}: {', '.join(places) or 'no field found'}"
    yield from log.report()
    events = log.events
    visitors, items = (
        len(set(pc.unique(events[name]).to_pylist()) - {""}) for name in ("user_id", "item_id")
    )
    rejected = sum(tally.rejected.total() for tally in log.tallies)
    yield f"clicks    {len(events):,}, by {visitors:,} visitors on {items:,} items; {rejected:,} rejected"
    if not len(events):
        return
    first, last = (datetime.fromtimestamp(events["timestamp"][at].as_py() // 1000, UTC) for at in (0, -1))
    yield f"time      {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC"
    types = sorted(pc.value_counts(events["event_type"]).to_pylist(), key=lambda pair: -pair["counts"])
    shown = ", ".join(f"{pair['values']!r} {pair['counts']:,}" for pair in types[:_SHOWN_TYPES])
    yield f"types     {shown}" + (
        f", and {len(types) - _SHOWN_TYPES:,} more" if len(types) > _SHOWN_TYPES else ""
    )
    lengths = _session_lengths(events, gap_ms)
    median, high = np.quantile(lengths, [0.5, 0.9], method="lower")
    yield (
        f"sessions  {len(lengths):,}, with a median of {median} events, 90% up to {high}, the longest "
        f"{lengths.max():,}; {(lengths == 1).mean():.0%} have only one"
    )


def run_check(settings: Settings, logs: Sequence[str], topic: str | None) -> None:
    if bool(logs) == bool(topic):
        raise NextclickError("name either a LOG or a --topic to check")
    log = uvloop.run(_read_topic(settings, topic)) if topic else read_log(logs, settings)
    print("\n".join(_describe(log, milliseconds(settings.session_gap))))
    if not len(log.events):
        raise NextclickError(f"{topic}: no usable record")
