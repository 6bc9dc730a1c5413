import json

import pytest

from streams.clicks.decoder import ClickDecoder
from streams.clicks.settings import ClickSettings
from streams.events import Kind

RECORD_MS, NOW_MS = 1_700_000_000_000, 1_800_000_000_000
CLICK = {"user_id": "ann", "item_id": "hat"}


def decode(record, **settings):
    value = json.dumps(record).encode() if isinstance(record, dict | list) else record
    return ClickDecoder(ClickSettings(**settings)).decode([value], [RECORD_MS], NOW_MS).to_pylist()


def clicks(record, *fields, **settings):
    rows = decode(record, **settings)
    assert [row["kind"] for row in rows] == [Kind.CLICK] * len(rows), rows
    return [tuple(row[field] for field in fields) for row in rows]


def test_defaults():
    assert clicks(CLICK, "event_type", "timestamp", "event_id", "query") == [("view", RECORD_MS, "", "")]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("7", "7"),
        ("7.0", "7"),
        ('"007"', "007"),
        ("18446744073709551615", "18446744073709551615"),
        ("9007199254740993.0", "9007199254740993"),
        ('"🎩:{a}/\\""', '🎩:{a}/"'),
    ],
)
def test_ids(written, read):
    assert clicks(f'{{"user_id": {written}, "item_id": 1}}'.encode(), "user_id") == [(read,)]


@pytest.mark.parametrize(
    ("keys", "visitor"),
    [
        ({"userId": "ann", "anonymous_id": "a"}, "ann"),
        ({"user": {"id": "ann"}}, "ann"),
        ({"user_id": 0, "visitor_id": "v"}, "0"),
        ({"user_id": None, "visitor_id": "v"}, "v"),
        ({"user_id": "", "anonymousId": "a"}, "anon:a"),
        ({"user": {"plan": "free"}, "anonymous_id": "a"}, "anon:a"),
        ({"session": 5}, "5"),
        ({"user_id": None, "session_id": 5}, "anon:5"),
        ({"anonymous_id": "a", "session_id": 5}, "anon:a"),
    ],
)
def test_the_best_name_that_holds_something_is_the_visitor(keys, visitor):
    assert clicks(keys | {"item_id": "hat"}, "user_id") == [(visitor,)]


def test_an_envelope_is_not_taken_for_a_type():
    assert clicks({"user_id": 1, "event": {"sku": "hat"}}, "item_id", "event_type") == [("hat", "view")]


def test_a_value_that_is_no_number_rejects_only_if_the_user_named_it():
    assert str(clicks(CLICK | {"value": "red"}, "value")) == "[(nan,)]"
    assert clicks(CLICK | {"value": "4,5"}, "value") == [(4.5,)]
    assert decode(CLICK | {"stars": "red"}, field="value=stars")[0]["event_type"] == "bad_value"


def test_types_are_trimmed_lowered_and_aliased():
    assert clicks(CLICK | {"event_type": " PV "}, "event_type", event_aliases="pv=look") == [("look",)]


def test_an_ignored_type_needs_no_item_and_a_search_neither():
    assert decode({"event_type": "Ping"}, ignore_events="ping")[0]["kind"] == Kind.IGNORED
    assert clicks({"user_id": 1, "query": "hats", "items": [1, 2]}, "item_id", "query") == [("", "hats")]


def test_an_order_is_one_event_for_each_product():
    order = {"user_id": 1, "event_id": "e", "properties": {"products": [{"sku": "hat"}, {"sku": "cap"}]}}
    assert clicks(order, "item_id", "event_id", "index") == [("hat", "e", 0), ("cap", "e#1", 1)]


def test_nested_events_inherit_what_they_lack():
    record = {"session": 3, "type": "cart", "events": [{"aid": 1, "type": "buy"}, {"aid": 2, "type": None}]}
    assert clicks(record, "user_id", "item_id", "event_type") == [("3", "1", "buy"), ("3", "2", "cart")]


def test_a_path_leads_through_objects_and_lists():
    record = {"who": {"key": "ann"}, "bag": {"lines": [{"code": 1}, {"code": 2}]}}
    field = "user_id=who.key,item_id=bag.lines.code"
    assert clicks(record, "user_id", "item_id", field=field) == [("ann", "1"), ("ann", "2")]


@pytest.mark.parametrize(
    ("ahead_ms", "kind", "time"),
    [(300_000, Kind.CLICK, NOW_MS + 300_000), (300_001, Kind.RETIMED_CLICK, NOW_MS)],
)
def test_a_time_far_ahead_becomes_the_present(ahead_ms, kind, time):
    (row,) = decode(CLICK | {"timestamp": NOW_MS + ahead_ms})
    assert (row["kind"], row["timestamp"]) == (kind, time)


REJECTS = {
    "empty": None,
    "too_large": CLICK | {"pad": "x" * 2**20},
    "too_deep": b"[" * 300 + b"]" * 300,
    "bad_json": b'{"user_id": ',
    "bad_utf8": b'{"user_id": "\xff"}',
    "not_an_object": b"7",
    "too_many_events": {"user_id": 1, "items": [1] * 1001},
    "no_user": {"user_id": " ", "item_id": 1},
    "no_item": {"user_id": 1, "item_id": None},
    "bad_id": CLICK | {"user_id": {"a": 1}},
    "bad_type": CLICK | {"event_type": "x" * 129},
    "bad_time": CLICK | {"timestamp": {"seconds": 1}},
    "ambiguous_date": CLICK | {"timestamp": "01/02/2024"},
}


@pytest.mark.parametrize("reason", REJECTS)
def test_rejects(reason):
    assert [(row["kind"], row["event_type"]) for row in decode(REJECTS[reason])] == [(Kind.REJECTED, reason)]


def test_a_small_record_cannot_swell_by_handing_its_text_to_many_events():
    record = json.dumps({"user_id": "u" * 1000, "items": [1] * 1000}).encode()
    assert ClickDecoder(ClickSettings()).decode([record], [0], 0)["event_type"].to_pylist() == ["too_large"]
