"""Invented records in the shapes that trackers write, read with no setting."""

import json

import pytest

from streams.clicks.decoder import ClickDecoder
from streams.clicks.settings import ClickSettings
from streams.errors import NextclickError
from streams.events import DETAILED_SCHEMA, EVENT_SCHEMA, Kind

AT_MS, AT = 1_772_618_400_000, "2026-03-04T10:00:00.000Z"
SNOWPLOW = "com_snowplowanalytics_snowplow_ecommerce"


def decode(*records, **settings):
    values = [json.dumps(record).encode() for record in records]
    return ClickDecoder(ClickSettings(**settings)).decode(values, [0] * len(values), 2 * AT_MS)


def fields(batch, *names):
    return [tuple(row[name] for name in names) for row in batch.to_pylist()]


def lines(key):
    return [{key: "hat", "price": 19.99, "quantity": 2}, {key: "cap", "price": "5", "quantity": 1}]


ORDERS = {
    "Segment": {
        **{"type": "track", "event": "Order Completed", "userId": "u", "anonymousId": "a", "timestamp": AT},
        "sentAt": "2026-03-05T00:00:00Z",
        "properties": {"order_id": "o", "total": 44.98, "products": lines("product_id")},
    },
    "GA4's export": {
        **{"event_name": "purchase", "user_id": "u", "user_pseudo_id": "a"},
        **{"event_date": "20260304", "event_timestamp": AT_MS * 1000, "items": lines("item_id")},
        "event_params": [{"key": "transaction_id", "value": {"int_value": None, "string_value": "o"}}],
    },
    "GA4's Measurement Protocol": {
        **{"app_instance_id": "a", "user_id": "u", "timestamp_micros": AT_MS * 1000},
        "events": [{"name": "purchase", "params": {"transaction_id": "o", "items": lines("item_id")}}],
    },
    "Amplitude": {
        "events": [
            {"event_type": "Complete Purchase", "user_id": "u", "device_id": "a", "time": AT_MS}
            | {"session_id": -1, "event_properties": {"order_id": "o", "products": lines("product_id")}}
        ]
    },
    "Snowplow": {
        **{"event": "unstruct", "event_name": "snowplow_ecommerce_action", "derived_tstamp": AT},
        **{"user_id": "u", "domain_userid": "a", "collector_tstamp": "2026-03-05T00:00:00Z"},
        f"unstruct_event_{SNOWPLOW}_snowplow_ecommerce_action_1": {"type": "transaction"},
        f"contexts_{SNOWPLOW}_product_1": lines("id"),
        f"contexts_{SNOWPLOW}_transaction_1": [{"transaction_id": "o", "revenue": 44.98}],
    },
}


@pytest.mark.parametrize("tracker", ORDERS)
def test_an_order(tracker):
    batch = decode(ORDERS[tracker])
    shared = fields(batch, "kind", "user_id", "anonymous_id", "order_id", "timestamp")
    assert shared == [(Kind.CLICK, "u", "a", "o", AT_MS)] * 2
    assert fields(batch, "item_id", "price", "quantity") == [("hat", 19.99, 2), ("cap", 5, 1)]
    assert batch["event_type"][0].as_py() in (
        "order completed",
        "purchase",
        "complete purchase",
        "transaction",
    )


@pytest.mark.parametrize(
    ("name", "items"),
    [
        ("Product List Viewed", [{"product_id": "hat", "position": 1}, {"product_id": "cap", "position": 2}]),
        ("view_item_list", [{"item_id": "hat", "index": 0}, {"item_id": "cap", "index": 1}]),
    ],
)
def test_a_shown_list_is_noted_with_positions_from_1(name, items):
    batch = decode({"event": name, "user_id": 1, "properties": {"recommendation_id": "r", "items": items}})
    assert fields(batch, "kind", "item_id", "position", "recommendation_id") == [
        (Kind.NOTED, "hat", 1, "r"),
        (Kind.NOTED, "cap", 2, "r"),
    ]


@pytest.mark.parametrize(
    ("record", "kind"),
    [
        ({"type": "page", "name": "Home", "user_id": None}, Kind.IGNORED),
        ({"type": "page", "properties": {"product_id": "hat"}}, Kind.CLICK),
        ({"event_name": "SESSION-START", "items": []}, Kind.IGNORED),
        ({"event": "Order Refunded", "properties": {"order_id": "o"}}, Kind.IGNORED),
        ({"event": "view_promotion", "items": [{"item_id": "(not set)"}]}, Kind.IGNORED),
        ({"event": "Products Searched"}, Kind.CLICK),
        ({"event_type": "$identify"}, Kind.NOTED),
        ({"type": "identify", "user_id": "null"}, Kind.REJECTED),
        ({"event": "Product Viewed"}, Kind.REJECTED),
        ({"event": "promo_seen", "sku": "hat"}, Kind.NOTED),
        ({"event": "Beat", "sku": "hat"}, Kind.IGNORED),
    ],
)
def test_outcomes(record, kind):
    batch = decode({"user_id": "u"} | record, event_roles="Promo Seen=impression,beat=Ignored")
    assert fields(batch, "kind") == [(kind,)]


def test_an_alias_keeps_both_ids():
    batch = decode({"type": "alias", "previousId": "a", "userId": "u"}, {"anonymousId": "b", "sku": 1})
    assert fields(batch, "user_id", "anonymous_id") == [("u", "a"), ("anon:b", "")]


def test_ga4s_search_term_is_among_its_parameters():
    parameters = [{"key": "search_term", "value": {"string_value": "hats"}}]
    batch = decode({"event_name": "search", "user_pseudo_id": "a", "event_params": parameters})
    assert fields(batch, "query") == [("hats",)]


def test_amplitudes_counter_is_not_the_event_id():
    assert fields(decode({"user_id": 1, "sku": 1, "event_id": 3, "$insert_id": "i"}), "event_id") == [("i",)]


def test_an_orders_price_is_not_that_of_each_item():
    batch = decode({"user_id": 1, "price": 30, "order_id": 7, "items": ["hat", "cap"]})
    assert str(fields(batch, "price", "order_id")) == "[(nan, '7'), (nan, '7')]"


def test_a_batch_has_details_only_if_a_row_has_one():
    click = {"user_id": "u", "item_id": "hat"}
    plain = decode(click | {"session_id": "s", "price": None, "position": "top"}, {"anon_id": "a", "sku": 1})
    assert plain.schema == EVENT_SCHEMA
    assert decode(click, click | {"price": 0}).schema == DETAILED_SCHEMA


def test_a_bad_detail_rejects_only_if_the_user_named_it():
    click = {"user_id": "u", "item_id": "hat", "qty": "few"}
    assert fields(decode(click), "kind") == [(Kind.CLICK,)]
    assert fields(decode(click, field="quantity=qty"), "query") == [
        ("quantity is 'few', not a usable number",)
    ]


@pytest.mark.parametrize("blank", ["undefined", "null", "(not set)", "00000000-0000-0000-0000-000000000000"])
def test_a_placeholder_is_no_id(blank):
    batch = decode(
        {"user_id": blank, "anonymous_id": "a", "item_id": "hat", "event_id": blank},
        {"user_id": blank, "anonymous_id": blank, "item_id": "hat"},
        {"user_id": "u", "item_id": blank},
        {"user_id": blank, "visitor_id": "v", "item_id": blank, "sku": "hat"},
    )
    assert fields(batch, "user_id", "event_type", "event_id") == [
        ("anon:a", "view", ""),
        ("", "no_user", ""),
        ("u", "no_item", ""),
        ("v", "view", ""),
    ]


@pytest.mark.parametrize("zero", [0, "0", 0.0])
def test_a_named_placeholder_is_no_visitor_but_may_be_an_item(zero):
    batch = decode({"user_id": zero, "anonymous_id": "a", "item_id": 0}, placeholder_ids=[0])
    assert fields(batch, "user_id", "item_id") == [("anon:a", "0")]


def test_a_deleted_row_is_ignored():
    deletion = {"op": "d", "before": {"user_id": "u", "item_id": "hat"}, "after": None, "source": {}}
    assert fields(decode(deletion), "kind") == [(Kind.IGNORED,)]


def test_params_hold_no_visitor_type_time_or_event_id():
    params = {"user_id": "other", "type": "shoes", "date": "soon", "event_id": "e", "sku": "hat"}
    batch = decode({"anonymous_id": "a", "params": params})
    found = fields(batch, "user_id", "event_type", "timestamp", "event_id", "item_id")
    assert found == [("anon:a", "view", 0, "", "hat")]


def test_a_previous_id_is_read_only_in_an_identify():
    click = {"sku": "hat", "previous_id": "cap"}
    batch = decode(click | {"session": "s"}, click | {"user_id": "u"}, {"type": "login", "user_id": "u"})
    assert (batch.schema, batch["user_id"].to_pylist()) == (EVENT_SCHEMA, ["s", "u", "u"])


def test_an_insert_id_does_not_replace_an_event_id_that_is_text():
    assert fields(decode({"user_id": 1, "sku": 1, "event_id": "e", "insert_id": "i"}), "event_id") == [("e",)]


def test_two_spellings_of_a_name_cannot_have_two_roles():
    with pytest.raises(NextclickError, match="event_aliases"):
        decode(event_roles="vote+=like,vote-=dislike")
