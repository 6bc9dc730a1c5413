from decimal import Decimal

import pytest

from streams.clicks.envelopes import unwrap, unwrap_key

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
        (NEW | {"op": "d"}, NEW | {"op": "d"}, False),
        (NEW | {"schema": "v2"}, NEW | {"schema": "v2"}, False),
        (
            {
                "schema": {"fields": [{"field": "after", "name": "Value", "fields": [PRICE]}]},
                "payload": {"op": "c", "after": {"price": "B88="}},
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
