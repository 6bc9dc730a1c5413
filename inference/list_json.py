"""Writes lists as JSON, for the topic, HTTP and `replay`."""

from typing import NamedTuple

import msgspec
import numpy as np

from inference.ranking.lists import IN_CATALOG, IN_MODEL, IN_SIGNALS, Lists
from inference.sources import REASONS
from streams.events import EventBatch
from streams.jit.json_writer import Documents, put, put_count, put_fraction, put_json, put_string, put_text
from streams.jit.kernels import Bytes, Ints, Longs, kernel, step
from streams.jit.prefetch import prefetch
from streams.jit.strings import Texts, texts_of
from streams.repartition.batch import RepartitionedBatch
from streams.visitors.output import TypeCounts, put_session, put_window, type_counts
from streams.visitors.views import Views


class Origins(NamedTuple):
    """Where rows came from. With no `sources`, `record` is a log's row, or -1 for a request."""

    users: Texts
    seq: Longs
    record: Longs
    index_in_record: Ints
    source: Ints
    sources: Texts  # the JSON of each, up to its offset


def _origins(batch: EventBatch, seq: Longs, source: Ints, sources: list[bytes]) -> Origins:
    record, index = batch["record"].to_numpy(), batch["index"].to_numpy()
    return Origins(texts_of(batch["user_id"]), seq, record, index, source, texts_of(sources))


def topic_origins(arrivals: RepartitionedBatch) -> Origins:
    objects = ({"topic": source.topic, "partition": source.partition} for source in arrivals.sources)
    sources = [msgspec.json.encode(fields)[:-1] + b',"offset":' for fields in objects]
    return _origins(arrivals.batch, arrivals.seq, arrivals.source, sources)


def log_origins(batch: EventBatch, seq: Longs) -> Origins:
    return _origins(batch, seq, np.empty(0, np.int32), [])


REASON_TEXTS = texts_of([b',"reason":%b' % msgspec.json.encode(reason) for reason in REASONS])


@step
def _put_origin(out: Bytes, at: int, origins: Origins, row: int) -> int:
    if origins.record[row] < 0:
        return at
    if len(origins.sources.offsets) == 1:
        return put_count(out, put(out, at, b',"row":'), origins.record[row])
    at = put_json(out, put(out, at, b',"source":'), origins.sources, origins.source[row])
    at = put_count(out, at, origins.record[row])
    return put(out, put_count(out, put(out, at, b',"index":'), origins.index_in_record[row]), b"}")


@step
def put_items(out: Bytes, at: int, views: Views, lists: Lists, number: int, reasons: Texts) -> int:
    for rank in range(lists.sizes[number]):
        prefetch(
            lists.item_ids.data, lists.names[number, rank, 1] * (lists.names[number, rank, 0] == IN_MODEL)
        )
    at = put(out, at, b"[")
    for rank in range(lists.sizes[number]):
        at = put(out, at, b',{"item_id":') if rank else put(out, at, b'{"item_id":')
        where, start, end = lists.names[number, rank]
        if where in (IN_SIGNALS, IN_CATALOG):
            at = put_string(
                out, at, lists.live_text if where == IN_SIGNALS else lists.catalog_text, start, end
            )
        else:
            at = put_string(out, at, lists.item_ids.data if where == IN_MODEL else views.text, start, end)
        at = put_fraction(out, put(out, at, b',"score":'), lists.scores[number, rank])
        at = put_json(out, at, reasons, lists.reasons[number, rank])
        if lists.behind[number, rank] >= 0:
            event = views.events[lists.behind[number, rank]]
            at = put_string(
                out, put(out, at, b',"because":'), views.text, event.item_at, event.item_at + event.item_size
            )
        at = put(out, at, b"}")
    return put(out, at, b"]")


@kernel
def _write(
    views: Views,
    lists: Lists,
    origins: Origins,
    model: Texts,
    reasons: Texts,
    table: TypeCounts,
    documents: Texts,
) -> None:
    out, at = documents.data, 0
    for number in range(len(views.rows)):
        view = views.rows[number]
        at = put_text(out, put(out, at, b'{"user_id":'), origins.users, view.row)
        at = put_count(out, put(out, at, b',"seq":'), origins.seq[view.row])
        at = put_count(out, put(out, at, b',"timestamp":'), view.time_ms)
        at = put_json(out, put(out, at, b',"model":'), model, 0)
        at = _put_origin(out, at, origins, view.row)
        at = put_session(out, put(out, at, b',"session":'), view)
        at = put_window(out, put(out, at, b',"window":'), views, view, table)
        at = put_items(out, put(out, at, b',"items":'), views, lists, number, reasons)
        at = documents.offsets[number + 1] = put(out, at, b"}")


class ListWriter:
    def __init__(self, version: str | None) -> None:
        self._model = texts_of([msgspec.json.encode(version)])
        self._table = type_counts()
        self._documents = Documents()

    def write(self, views: Views, lists: Lists, origins: Origins) -> list[bytes]:
        """Return one document for each view."""
        return self._documents.render(
            len(views.rows),
            lambda out: _write(views, lists, origins, self._model, REASON_TEXTS, self._table, out),
        )
