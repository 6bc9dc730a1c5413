import json
import random
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nextclick.archive import files, maintenance
from nextclick.archive.files import Archive, Stream
from nextclick.archive.maintenance import Maintenance
from nextclick.archive.partition_writer import PartitionWriter
from nextclick.archive.span import TrainingSpan
from nextclick.settings import load_settings
from offline_training.readers import read_log
from streams.clicks.decoder import ClickDecoder
from streams.clicks.settings import ClickSettings
from streams.erasure.ledger import Erasures, entry_of
from streams.errors import NextclickError
from streams.positions import SourcePartition
from streams.repartition.codec import packed_by_visitor
from streams.storage.files import Storage, StorageError

DAY_MS = 86_400_000
STREAM = Stream("ab12", 0, 0)
CONTENT = ["user_id", "item_id", "event_type", "timestamp", "event_id", "query"]


class Record(NamedTuple):
    offset: int
    timestamp: int
    value: bytes


class Topic(list):
    """One partition of the events topic."""

    def take(self, clicks, source_offset, days_ago=0):
        values = [json.dumps(click).encode() for click in clicks]
        now_ms = time.time_ns() // 1_000_000  # not taken at import: midnight may have passed since
        batch = ClickDecoder(ClickSettings()).decode(values, [now_ms] * len(values), now_ms)
        offsets, sources = np.arange(len(values)) + source_offset, np.zeros(len(values), np.int32)
        (value,) = packed_by_visitor(batch, offsets, sources, [SourcePartition("clicks", "c", 0)], 1)[0]
        self.append(Record(len(self), now_ms - days_ago * DAY_MS, value))

    def take_numbered(self, first, end, days_ago=0):
        clicks = [{"user_id": f"u{n % 3}", "item_id": n, "timestamp": 10**12 + n} for n in range(first, end)]
        self.take(clicks, first, days_ago)


class Archiver:
    def __init__(self, location, topic, retention_days=90, erasures=None):
        self.archive, self.topic = Archive(location, "nextclick"), topic
        self.erasures = Erasures() if erasures is None else erasures
        self.maintenance = Maintenance(self.archive, timedelta(retention_days), self.erasures, lambda: None)
        self.writer = PartitionWriter(self.archive, STREAM, self.archive.files(), range(len(topic)))

    def work(self, records=1000, maintain=True):
        self.writer.add(self.topic[self.writer.written :][:records], self.erasures)
        self.writer.flush(self.erasures, self.maintenance.oldest_day())
        if maintain:
            self.maintenance.run()
        return self


def span(location, **settings):
    return TrainingSpan(load_settings({"archive": str(location), **settings})).read()


def items(location, **settings):
    return [int(item) for item in span(location, **settings)["item_id"].to_pylist()]


def items_on_disk(folder):
    """As any other reader of Parquet sees them."""
    tables = (pq.read_table(path, partitioning=None) for path in folder.rglob("*.parquet"))
    return sorted(int(item) for table in tables for item in table["item_id"].to_pylist())


def days(location):
    today = datetime.now(UTC).date()
    return sorted((today - file.day).days for file in Archive(str(location), "nextclick").files())


def test_clicks_come_back_as_workers_took_them_and_as_a_log(tmp_path):
    clicks = [
        {"user_id": "ann", "item_id": "007", "event_type": "cart", "value": 2.5, "event_id": "e1"},
        {"anonymous_id": "a", "event_type": "search", "query": "=tents, été"},
        {"item_id": "no visitor"},
    ]
    (topic := Topic()).take([click | {"timestamp": 10**12 + 1} for click in clicks], 0)
    Archiver(str(tmp_path), topic).work()
    for events in (span(tmp_path), read_log([str(tmp_path / "nextclick")], ClickSettings()).events):
        assert [tuple(row.values()) for row in events.select(CONTENT).to_pylist()] == [
            ("ann", "007", "cart", 10**12 + 1, "e1", ""),
            ("anon:a", "", "search", 10**12 + 1, "", "=tents, été"),
        ]
        np.testing.assert_equal(events["value"].to_numpy(), [2.5, np.nan])


def test_what_intake_repeats_is_archived_once_across_a_restart(location):
    (topic := Topic()).take_numbered(0, 10)
    Archiver(location, topic).work()
    topic.take_numbered(5, 15)
    Archiver(location, topic).work()
    assert items(location) == list(range(15))


def test_training_takes_one_of_the_clicks_that_share_a_visitor_and_an_event_id(tmp_path):
    rows = [("ann", 1, "e"), ("bob", 2, "e"), ("ann", 3, "e"), ("ann", 4, None), ("ann", 4, None)]
    (topic := Topic()).take([{"user_id": u, "item_id": i, "event_id": e} for u, i, e in rows], 0)
    Archiver(str(tmp_path), topic).work()
    assert items(tmp_path) == [1, 2, 4, 4]


@pytest.mark.parametrize("seed", range(6))
def test_two_archivers_that_crash_at_any_step_keep_each_click_once(tmp_path, monkeypatch, seed):
    class Crash(Exception):
        pass

    def sometimes_failing(step):
        def failing(*arguments):
            if rng.random() < 0.1:
                raise Crash
            step(*arguments)

        return failing

    rng, topic, clicks, location = random.Random(seed), Topic(), 0, str(tmp_path)
    monkeypatch.setattr(maintenance, "_SMALL_FILES", 3)
    with monkeypatch.context() as patch:
        for step in ("write", "delete"):
            patch.setattr(Archive, step, sometimes_failing(getattr(Archive, step)))
        archivers = [None, None]
        for turn in range(60):
            first, clicks = max(0, clicks - rng.choice((0, 0, 3))), clicks + rng.randint(1, 5)
            topic.take_numbered(first, clicks, days_ago=2 - turn // 20)
            which = rng.randrange(2)
            archiver, archivers[which] = archivers[which] or Archiver(location, topic), None
            with suppress(Crash):
                archivers[which] = archiver.work(rng.randint(1, 6), maintain=rng.random() < 0.5)
            if archiver.archive.files():
                assert (so_far := items(location)) == list(range(len(so_far)))
    Archiver(location, topic).work()
    assert items(location) == items_on_disk(tmp_path) == list(range(clicks))


def test_a_day_that_is_over_becomes_one_file_and_an_old_one_goes(location):
    topic = Topic()
    for number, days_ago in enumerate([9, 9, 2, 2, 2, 0, 0]):
        topic.take_numbered(number, number + 1, days_ago)
        Archiver(location, topic).work(maintain=False)
    assert days(location) == [0, 0, 2, 2, 2, 9, 9]
    Archiver(location, topic, retention_days=7).work()
    assert (days(location), items(location)) == ([0, 0, 2], [2, 3, 4, 5, 6])


def test_expired_days_do_not_come_back_from_kafka(tmp_path):
    (topic := Topic()).take_numbered(0, 5, days_ago=9)
    topic.take_numbered(3, 7)
    Archiver(str(tmp_path), topic, retention_days=7).work(maintain=False)
    assert items_on_disk(tmp_path) == [5, 6]


def test_the_span_is_recent_days_and_at_most_so_many_events(tmp_path):
    topic = Topic()
    for number, days_ago in enumerate([50, 12, 10, 10]):
        topic.take_numbered(3 * number, 3 * number + 3, days_ago)
        Archiver(str(tmp_path), topic).work(maintain=False)
    assert items(tmp_path) == list(range(3, 12))
    assert items(tmp_path, training_span="1d") == list(range(6, 12))
    assert items(tmp_path, training_events=4) == list(range(8, 12))


def test_an_erased_visitor_leaves_old_files_and_stays_out_of_new_ones(location):
    (topic := Topic()).take_numbered(0, 6, days_ago=3)
    archiver = Archiver(location, topic).work()
    archiver.erasures.read([entry_of("u1", 2 * 10**12)])
    topic.take_numbered(6, 9)
    archiver.work()
    assert items(location) == [0, 2, 3, 5, 6, 8]


def test_erasure_goes_on_where_old_days_cannot_be_deleted(tmp_path, monkeypatch, caplog):
    def refuse(*_):
        raise StorageError("deleting is denied")

    (topic := Topic()).take_numbered(0, 3, days_ago=9)
    Archiver(str(tmp_path), topic).work()
    monkeypatch.setattr(Storage, "delete_folder", refuse)
    archiver = Archiver(str(tmp_path), topic, retention_days=2)
    archiver.erasures.read([entry_of("u1", 2 * 10**12)])
    archiver.work()
    assert (items(tmp_path), "deleting is denied" in caplog.text) == ([0, 2], True)


def test_a_file_that_is_restored_after_a_sweep_is_swept(tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "_SWEEP_SHARE", float("inf"))
    (topic := Topic()).take_numbered(0, 3)
    archiver = Archiver(str(tmp_path), topic).work()
    (file,) = tmp_path.rglob("*.parquet")
    backup = file.read_bytes()
    archiver.erasures.read([entry_of("u1", 2 * 10**12)])
    for data in (backup[:20], backup):
        file.write_bytes(data)
        archiver.work()
    assert items(tmp_path) == [0, 2]


def test_offsets_that_kafka_gives_out_again_are_not_taken_for_archived(tmp_path):
    topic = Topic()
    for number in range(4):
        topic.take_numbered(number, number + 1)
    Archiver(str(tmp_path), topic).work()
    del topic[1:]
    topic.take_numbered(3, 6)
    for _ in range(2):
        Archiver(str(tmp_path), topic).work()
    assert items(tmp_path) == items_on_disk(tmp_path) == list(range(6))


def test_records_deleted_before_they_were_archived_are_reported(tmp_path, caplog):
    (topic := Topic()).take_numbered(0, 1)
    archive = Archiver(str(tmp_path), topic).work().archive
    assert PartitionWriter(archive, STREAM, archive.files(), range(5, 9)).written == 5
    assert "LOST: offsets 1 to 4" in caplog.text


def test_a_damaged_file_is_named_and_does_not_stop_the_archiver(tmp_path, caplog):
    topic = Topic()
    for number in range(2):
        topic.take_numbered(number, number + 1, days_ago=1)
        Archiver(str(tmp_path), topic).work(maintain=False)
    (path := min(tmp_path.rglob("*.parquet"))).write_bytes(path.read_bytes()[:-9])
    topic.take_numbered(2, 3)
    Archiver(str(tmp_path), topic).work()
    assert f"{path.name} is damaged" in caplog.text
    with pytest.raises(NextclickError, match=f"{path.name} is damaged"):
        span(tmp_path)
    path.unlink()
    assert items(tmp_path) == [1, 2]


def test_a_newer_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    (topic := Topic()).take_numbered(0, 1)
    with monkeypatch.context() as patch:
        patch.setattr(files, "ARCHIVE_FORMAT", 3)
        Archiver(str(tmp_path), topic).work()
    with pytest.raises(NextclickError, match="upgrade"):
        span(tmp_path)


def test_the_columns_have_plain_types_for_other_tools(tmp_path):
    (topic := Topic()).take_numbered(0, 1)
    Archiver(str(tmp_path), topic).work()
    table = pq.read_table(tmp_path / "nextclick")
    assert table["timestamp"].type == pa.timestamp("ms", "UTC")
    assert table.select(["query", "value", "seq"]).to_pylist() == [{"query": None, "value": None, "seq": 0}]


def test_details_and_noted_events_are_kept_and_training_reads_only_clicks(tmp_path):
    details = {"anonymous_id": "a", "order_id": "o", "price": 19.99, "quantity": -1, "position": 3}
    details["recommendation_id"] = "r"
    (topic := Topic()).take_numbered(0, 1)
    types = {1: "purchase", 2: "impression", 3: "promo"}
    topic.take([{"user_id": "u", "item_id": n, "type": name, **details} for n, name in types.items()], 1)
    Archiver(str(tmp_path), topic).work()
    rows = pq.read_table(tmp_path / "nextclick")
    assert rows.select(list(details)).to_pylist() == [dict.fromkeys(details), *[details] * 3]
    assert rows["noted"].to_pylist() == [False, False, True, False]
    assert TrainingSpan(load_settings({"archive": str(tmp_path)})).measure()[0] == 3
    assert items(tmp_path, event_roles="promo=impression") == [0, 1]
    assert span(tmp_path)["quantity"][1].as_py() == -1


def test_an_erasure_covers_noted_events_at_intake():
    values = [json.dumps({"type": "identify", "userId": user, "anonymousId": "a"}).encode() for user in "uv"]
    (erasures := Erasures()).read([entry_of("u", 5, {})])
    batch = ClickDecoder(ClickSettings()).decode(values, [1, 1], 1)
    kept = erasures.ignore_early(batch, [1, 1], lambda number: (SourcePartition("clicks", "c", 0), number))
    assert (kept["user_id"].to_pylist(), kept["anonymous_id"].to_pylist()) == (["", "v"], ["", "a"])


@pytest.mark.parametrize("archived_first", [False, True])
def test_erasing_an_anonymous_id_clears_it_from_an_accounts_rows(tmp_path, archived_first):
    click = {"user_id": "u", "item_id": 1, "timestamp": 10**12}
    (topic := Topic()).take([click | {"anonymous_id": name} for name in ("a", "b", None)], 0)
    archiver = Archiver(str(tmp_path), topic, erasures=(erasures := Erasures()))
    erasures.read([entry_of("someone else", 10**12)])  # so the first sweep indexes the file
    archiver.work(records=int(archived_first))
    erasures.read([entry_of("anon:a", 10**12)])
    archiver.maintenance._next_sweep_at = 0
    archiver.work()
    assert pq.read_table(tmp_path / "nextclick")["anonymous_id"].to_pylist() == [None, "b", None]
