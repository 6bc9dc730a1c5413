import msgspec
import numpy as np
import pytest
from aiokafka.partitioner import DefaultPartitioner
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.erasure.ledger import Erasures
from streams.errors import NextclickError
from streams.events import Kind, make_batch
from streams.jit.strings import texts_of
from streams.partitioner import partitions_of
from streams.positions import MAX_ROWS, SourcePartition
from streams.repartition.batch import gather
from streams.repartition.codec import MAX_BYTES, control_rows, pack, with_sources

WEB, APP = SourcePartition("web", "id", 0), SourcePartition("app", "id", 0)


def records(offsets, source=WEB, **columns):
    size = len(offsets)
    batch = make_batch(size, user_id=["u"] * size, **columns)
    return list(pack(with_sources(batch, np.array(offsets, np.int64), np.zeros(size, np.int32)), [source]))


def arrived(values, high_water_marks=None):
    return gather([(enumerate(values), {} if high_water_marks is None else high_water_marks)], Erasures())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.binary(max_size=40)), st.integers(1, 300))
def test_partitions_are_the_java_clients(keys, count):
    java = DefaultPartitioner()
    assert list(partitions_of(texts_of(keys), count)) == [
        java(key, range(count), range(count)) for key in keys
    ]


def test_records_stay_within_their_limits_and_seq_grows_through_them():
    values = records(range(10_000), item_id=["x" * 300] * 10_000)
    arrivals = arrived(values)
    assert max(map(len, values)) < MAX_BYTES + 1000
    assert arrivals.batch["record"].to_pylist() == list(range(10_000))
    assert (np.diff(arrivals.seq) > 0).all()
    assert (np.diff(arrivals.position) > 0).all()
    assert arrivals.position[-1] // MAX_ROWS == len(values) - 1


def test_what_intake_sends_again_is_dropped_wherever_the_cut_falls():
    high_water_marks = {}
    first = arrived(records([5, 6, 6], index=[0, 0, 1]), high_water_marks)
    again = arrived(records([6, 6, 6, 7], index=[0, 1, 2, 0]), high_water_marks)
    assert len(first.batch) == 3
    assert again.batch.select(["record", "index"]).to_pydict() == {"record": [6, 7], "index": [2, 0]}


def test_other_sources_and_a_recreated_topic_have_their_own_high_water_marks():
    arrivals = arrived(records([9]) + records([3], APP) + records([0], WEB._replace(topic_id="new")))
    assert [arrivals.sources[number].topic for number in arrivals.source] == ["web", "app", "web"]


def test_rejects_and_ignored_events_are_counted_once_and_ticks_pass():
    kinds = [Kind.REJECTED, Kind.IGNORED, Kind.RETIMED_CLICK]
    values = records([0, 1, 2], kind=kinds, event_type=["no_user", "ping", "view"])
    arrivals = arrived([*values, *values, *pack(control_rows(Kind.TICK, [b"u"], [5]), [])])
    assert arrivals.counts == [{"rejected:no_user": 1, "ignored": 1, "retimed": 1}]
    assert arrivals.batch["kind"].to_pylist() == [Kind.RETIMED_CLICK, Kind.TICK]


def test_a_foreign_record_is_counted_and_skipped():
    junk = [None, b'{"user_id":"u"}', msgspec.msgpack.encode([1, [], b"junk"])]
    arrivals = arrived([*junk, *records([0])])
    assert (arrivals.counts, len(arrivals.batch)) == ([{"foreign": 3}], 1)


def test_a_newer_format_is_refused_and_not_skipped():
    with pytest.raises(NextclickError, match="format 3"):
        arrived([msgspec.msgpack.encode([3, "anything"])])


def test_seq_is_the_same_when_read_again_and_grows_when_offsets_or_clocks_go_back(monkeypatch):
    def seqs(offset, values, next_seqs):
        return gather([(enumerate(values, offset), {})], Erasures(), next_seqs).seq.tolist()

    values, stored = records(range(3)) + records(range(3, 6)), [0]
    first = seqs(900, values, stored)
    assert first == sorted(set(first)) == seqs(900, values[:1], again := [0]) + seqs(901, values[1:], again)
    assert first[-1] < min(seqs(0, records(range(3)), [0])) < 2**53  # another topic, with nothing stored
    monkeypatch.setattr("time.time_ns", lambda: 10**15)
    assert seqs(5, records(range(3)), stored) == [first[-1] + 1, first[-1] + 2, first[-1] + 3]


def test_an_erasure_from_a_machine_with_a_fast_clock_does_not_move_seq(monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 4 * 10**18)
    gather(
        [(enumerate(pack(control_rows(Kind.ERASURE, [b"u"], [5]), [])), {})], Erasures(), next_seqs := [70]
    )
    assert next_seqs == [71]
