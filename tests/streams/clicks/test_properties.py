import csv
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from offline_training.readers import read_log
from streams.clicks.decoder import ClickDecoder
from streams.clicks.settings import ClickSettings
from streams.events import Kind, with_details

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

KEYS = "user_id userId user id anonymous_id session item_id sku item event type timestamp ts event_id query"
TRACKER_KEYS = "price quantity position index order_id name params event_params key"
keys = st.sampled_from(
    [*KEYS.split(), *TRACKER_KEYS.split(), "value", "events", "items", "properties", "", "."]
)
TIME_PARTS = [
    *"0129-/:., TZ+e年\u00a0\0",
    "2024",
    "01",
    "13",
    "000",
    "jan",
    "pm",
    "utc",
    "10:30",
    "2024-01-02",
]
cells = st.one_of(
    st.sampled_from(
        [None, True, "", " ", "a", "search", "page", "null", 0, 7, 1.5, 2**63, -(2**70), 1e300, "x" * 1100]
    ),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(max_size=4),
    st.lists(st.sampled_from(TIME_PARTS), max_size=8).map("".join),
)
trees = st.recursive(
    cells, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4), max_leaves=6
)
objects = st.dictionaries(keys, trees, max_size=5)
nearly_clicks = objects.map(lambda extra: {"visitor_id": "ann", "product_id": "hat"} | extra)
records = (objects | nearly_clicks | trees).map(lambda tree: json.dumps(tree).encode())
values = st.lists(records | st.binary(max_size=8) | st.none(), max_size=6)
options = st.sampled_from(
    [{}, {"time_zone": "Asia/Tokyo", "ignore_events": "a", "field": "item_id=item.id,value=value"}]
)


def decode(batch, **chosen):
    return ClickDecoder(ClickSettings(**chosen)).decode(batch, [5] * len(batch), 2 * 10**12)


def outcomes(rows):
    """Rows as text, in which NaN equals NaN."""
    return [str(row | {"record": None}) for row in rows]


@seeded
@given(values, options)
def test_every_record_has_rows_which_are_the_same_alone_and_in_a_batch(batch, chosen):
    together = with_details(decode(batch, **chosen))
    together.validate(full=True)
    alone = [with_details(decode([value], **chosen)).to_pylist() for value in batch]
    assert all(alone)
    assert together["record"].to_pylist() == [record for record, rows in enumerate(alone) for _ in rows]
    assert outcomes(together.to_pylist()) == outcomes(row for rows in alone for row in rows)


def test_a_record_with_very_many_spellings_leaves_its_neighbours_alone():
    odd = {"user" + "-" * count + "id": "eve" for count in range(200)} | {"item_id": 1}
    batch = [json.dumps(record).encode() for record in ({"user_id": "ann", "item_id": 1}, odd)]
    assert decode(batch)["user_id"].to_pylist() == ["ann", "eve"]


names = st.text('ab0,;"é', min_size=1, max_size=4)
flat_clicks = st.fixed_dictionaries(
    {
        "user_id": st.none() | names,
        "visitor_id": st.none() | names,
        "session_id": names,
        "item_id": names | st.integers(0, 2**64),
        "event_type": st.sampled_from([None, "Cart", "buy"]),
        "timestamp": st.integers(10**9, 10**9 + 3),
        "value": st.sampled_from([None, 2.5, "red"]),
    }
)


@settings(seeded, max_examples=50)
@given(clicks=st.lists(flat_clicks, min_size=1, max_size=5))
def test_a_topic_and_a_file_agree(tmp_path_factory, clicks):
    lines = [json.dumps(click).encode() for click in clicks]
    expected = decode(lines).sort_by("timestamp").to_pylist()
    assert {row["kind"] for row in expected} == {Kind.CLICK}
    folder = tmp_path_factory.mktemp("log")
    (folder / "log.jsonl").write_bytes(b"\n".join(lines))
    with (folder / "log.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [clicks[0].keys(), *([click[key] for key in clicks[0]] for click in clicks)]
        )
    for path in folder.iterdir():
        assert str(read_log([str(path)], ClickSettings()).events.to_pylist()) == str(expected)
