"""What an erasure covers in the events topic and the archive, and what many of them cost."""

import pyarrow as pa
import pytest

from nextclick.archive import maintenance, visitor_index
from nextclick.archive.files import Archive
from nextclick.archive.former_names import former_archives
from nextclick.settings import load_settings
from streams.erasure.file_copy import ErasureCopy
from streams.erasure.ledger import Erasures, entry_of, parse_entries
from streams.errors import NextclickError
from streams.repartition.batch import gather
from streams.repartition.codec import erasure_row, pack
from streams.storage.files import Storage
from streams.storage.ownership import Identity
from tests.nextclick.archive.test_archive import STREAM, Archiver, Topic, items

SHOP = Identity("", "nextclick", ("clicks",))
CUTOFF_MS = 10**12


def counted(monkeypatch, owner, method):
    calls, original = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


def test_clicks_forwarded_after_the_erasure_are_void_up_to_its_offsets():
    clicks = [{"user_id": "ann", "item_id": n, "timestamp": CUTOFF_MS + 3_600_000} for n in range(4)]
    (topic := Topic()).take(clicks, 0)
    (erasure,) = pack(erasure_row("ann", CUTOFF_MS, {"clicks/c": {0: 3}, "clicks/deleted": {0: 9}}), [])
    arrivals = gather([([(0, erasure), (1, topic[0].value)], {})], Erasures())
    assert arrivals.batch["item_id"].to_pylist() == ["", "3"]


def test_the_archive_keeps_the_clicks_that_follow_an_erasure_at_once(tmp_path):
    topic = Topic()
    for number in range(2):
        topic.take([{"user_id": "ann", "item_id": number, "timestamp": CUTOFF_MS + 1000}], number)
    archiver = Archiver(str(tmp_path), topic).work()
    archiver.erasures.read([entry_of("ann", CUTOFF_MS, {f"nextclick-events/{STREAM.topic_id}": {0: 1}})])
    archiver.work()
    assert items(tmp_path) == [1]


def test_a_second_erasure_by_a_slower_clock_loses_nothing_of_the_first():
    erasures = Erasures()
    erasures.read([entry_of("ann", 9, {"a/1": {0: 5, 1: 2}}), entry_of("ann", 7, {"a/1": {1: 4}})])
    assert [*erasures.entries().values()] == [entry_of("ann", 9, {"a/1": {0: 5, 1: 4}})[1]]


def test_the_table_is_rebuilt_only_when_it_doubles():
    erasures, tables, users = Erasures(), [], [f"u{n}" for n in range(1000)]
    for number, user in enumerate(users):
        erasures.read([entry_of(user, number)])
        tables.append(erasures.cutoffs.lookup)
    erasures.read([entry_of("u5", 5000)])
    assert len({id(table) for table in tables}) <= 10
    assert erasures.cutoffs_of(pa.array([*users, "bob"])).tolist() == [*range(5), 5000, *range(6, 1000), -1]


@pytest.fixture
def archiver(tmp_path, monkeypatch):
    """Its archive has twenty files, each of a visitor of its own."""
    monkeypatch.setattr(maintenance, "_SWEEP_SHARE", float("inf"))
    archiver = Archiver(str(tmp_path), Topic())
    for number in range(20):
        archiver.topic.take(
            [{"user_id": f"u{number}", "item_id": number, "timestamp": number + 10**11}], number
        )
        archiver.work()
    return archiver


def erase_one_by_one(archiver, count):
    for number in range(count):
        archiver.erasures.read([entry_of(f"u{number}", CUTOFF_MS)])
        archiver.work()


def test_an_erasure_costs_a_read_of_that_visitors_files_only(archiver, tmp_path, monkeypatch):
    reads = counted(monkeypatch, Archive, "visitors")
    erase_one_by_one(archiver, 10)
    assert items(tmp_path) == list(range(10, 20))
    assert len(reads) <= 20 + 2 * 10


def test_files_that_the_index_has_no_room_for_are_swept_for_many_erasures_at_once(
    archiver, tmp_path, monkeypatch
):
    monkeypatch.setattr(visitor_index, "_MAX_BYTES", 0)
    reads = counted(monkeypatch, Archive, "visitors")
    erase_one_by_one(archiver, 10)
    assert len(reads) == 20 + 1
    monkeypatch.setattr(visitor_index, "_UNINDEXED_EVERY_S", 0)
    archiver.work()
    assert items(tmp_path) == list(range(10, 20))


def test_an_archive_with_no_owner_is_known_by_the_click_topics_in_its_files(tmp_path):
    location = str(tmp_path)
    (topic := Topic()).take_numbered(0, 1)
    Archiver(location, topic).work()

    def former(**flags):
        settings = load_settings({"name": "new", **flags})
        return [archive.name for archive in former_archives(settings, Archive(location, "new"), ["clicks"])]

    assert former() == ["nextclick"]
    assert former(clicks_topic="other") == former(prefix="b.", clicks_topic="clicks") == []


def test_the_copy_stays_a_few_files(tmp_path, monkeypatch):
    storage, records = Storage(str(tmp_path), "models"), [entry_of(f"u{n}", n) for n in range(100)]
    for record in records[:40]:
        ErasureCopy(storage, "erasures", SHOP).append(parse_entries([record]))
    writers = [ErasureCopy(storage, "erasures", SHOP) for _ in range(2)]
    for number in range(40, 100):
        writers[number % 2].write(parse_entries([records[number]]))
    reads = counted(monkeypatch, Storage, "read")
    assert ErasureCopy(storage, "erasures").read() == parse_entries(records)
    assert len(reads) <= 16
    assert not ErasureCopy(storage, "erasures", Identity("", "other", ("other-clicks",))).read()

    storage.write("erasures/00", b'{"format": 3}')
    with pytest.raises(NextclickError, match="upgrade"):
        writers[0].read()
