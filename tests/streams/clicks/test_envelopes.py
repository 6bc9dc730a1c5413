import json
from decimal import Decimal

import pytest

from offline_training.readers import read_log
from streams.clicks.decoder import ClickDecoder
from streams.clicks.envelopes import unwrap, unwrap_key
from streams.clicks.settings import ClickSettings
from streams.events import Kind

OLD, NEW = {"id": "mug", "stock": 2}, {"id": "mug", "stock": 0}
PRICE = {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}


@pytest.mark.parametrize(
    ("record", "row", "deleted"),
    [
        (NEW, NEW, False),
        (None, {}, True),
        ({"before": OLD, "after": NEW, "op": "u"}, NEW, False),
        ({"before": OLD, "after": None, "op": "d"}, OLD, True),
        ({"before": None, "after": None, "op": "d"}, {}, True),
        ({"schema": {}, "payload": NEW}, NEW, False),
        ({"schema": None, "payload": None}, {}, True),
        ({"schema": {}, "payload": {"before": OLD, "op": "d"}}, OLD, True),
        (NEW | {"__deleted": "true", "__ts_ms": 1}, NEW, True),
        (NEW | {"__deleted": "false"}, NEW, False),
        (NEW | {"op": "c", "after": OLD}, NEW | {"op": "c", "after": OLD}, False),
        ({"op": "c", "after": NEW, "source": {}}, NEW, False),
        (NEW | {"op": "d"}, NEW | {"op": "d"}, False),
        (NEW | {"schema": "v2"}, NEW | {"schema": "v2"}, False),
        (
            {
                "schema": {"fields": [{"field": "after", "name": "Value", "fields": [PRICE]}]},
                "payload": {"op": "c", "before": None, "after": {"price": "B88="}},
            },
            {"price": Decimal("19.99")},
            False,
        ),
    ],
)
def test_rows(record, row, deleted):
    assert unwrap(record) == (row, deleted)


def test_a_truncation_names_no_row():
    with pytest.raises(ValueError, match="names no row"):
        unwrap({"op": "t", "source": {}, "ts_ms": 1})


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (None, None),
        (b"007", "007"),
        (b'"lamp"', "lamp"),
        (b'{"id":"lamp"}', "lamp"),
        (b'{"schema":{"type":"struct"},"payload":{"id":7}}', 7),
        (b'{"schema":{"type":"string"},"payload":"lamp"}', "lamp"),
        (b"Struct{id=a,b}", "a,b"),
        (b'{"shop":1,"sku":"lamp"}', {"shop": 1, "sku": "lamp"}),
        (b"{3F2504E0-4F89}", "{3F2504E0-4F89}"),
    ],
)
def test_keys(key, expected):
    assert unwrap_key(key) == expected


CLICKED_MS, COPIED_MS = 1772618400000, 1775210400000
CLICK = {
    "id": 1,
    "user_id": "ana",
    "item_id": "rug",
    "event_type": "purchase",
    "created_at": CLICKED_MS * 1000,
}
INSERT = {"before": None, "after": CLICK, "source": {"table": "clicks"}, "op": "r", "ts_ms": COPIED_MS}


def decoded(records, **settings):
    values = [json.dumps(record).encode() for record in records]
    return ClickDecoder(ClickSettings(**settings)).decode(values, [0] * len(values), COPIED_MS)


@pytest.mark.parametrize(
    "field", ["", "user_id=after.user_id,item_id=after.item_id", "item_id=payload.item_id"]
)
def test_a_click_has_its_own_time_and_type_in_any_envelope(field, tmp_path):
    records = [
        CLICK,
        INSERT,
        {"schema": {}, "payload": INSERT},
        {"schema": {}, "payload": CLICK},
        CLICK | {"__op": "c", "__ts_ms": COPIED_MS},
    ]
    (log := tmp_path / "log").write_text("\n".join(map(json.dumps, records)))
    expected = {"user_id": "ana", "item_id": "rug", "event_type": "purchase", "timestamp": CLICKED_MS}
    for events in (decoded(records, field=field), read_log([str(log)], ClickSettings(field=field)).events):
        assert events.select(list(expected)).to_pylist() == [expected] * len(records)


def test_the_envelopes_time_is_read_if_it_is_named():
    assert decoded([INSERT], field="timestamp=ts_ms")["timestamp"].to_pylist() == [COPIED_MS]


def test_other_changes_are_no_clicks_and_no_dead_letters():
    records = [
        INSERT | {"op": "u", "before": CLICK},
        INSERT | {"op": "d", "before": CLICK, "after": None},
        INSERT | {"op": "t", "after": None},
        CLICK | {"__deleted": "true"},
    ]
    assert decoded(records)["kind"].to_pylist() == [Kind.IGNORED] * 4
