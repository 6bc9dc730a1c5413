from pathlib import Path

import pyarrow as pa
import pytest

from streams.errors import NextclickError

MS = 1_709_200_800_123
PLAIN = {"user_id": [7, 7], "item_id": ["hat", "cap"], "ts": [MS, MS]}
CLICKS = [("7", "hat", "view", MS), ("7", "cap", "view", MS)]
NANOSECONDS = pa.array([MS * 10**6 + 789] * 2, pa.timestamp("ns"))
EVENTS = pa.StructArray.from_arrays([pa.array(["hat", "cap"]), NANOSECONDS], ["sku", "ts"])

TYPED = {
    "plain": PLAIN,
    "float ids": PLAIN | {"user_id": [7.0, 7.0]},
    "dictionary": PLAIN | {"item_id": pa.array(["hat", "cap"]).dictionary_encode()},
    "zoned": PLAIN | {"ts": pa.array([MS, MS], pa.timestamp("ms", "Asia/Tokyo"))},
    "nanoseconds": PLAIN | {"ts": NANOSECONDS},
    "second column": PLAIN | {"user_id": [7.0, float("nan")], "visitor_id": [1, 7]},
    "structs": {"user": [{"id": 7}] * 2, "properties": EVENTS},
    "list of items": {"user_id": [7], "items": [["hat", "cap"]], "ts": NANOSECONDS[:1]},
    "list of events": {"session": [7], "events": pa.ListArray.from_arrays([0, 2], EVENTS)},
}


@pytest.mark.parametrize("form", TYPED)
def test_typed_columns(read, form):
    assert read(TYPED[form]) == (CLICKS, [])


def test_a_time_with_no_zone_is_in_the_zone_that_is_set(read):
    assert read(TYPED["nanoseconds"], time_zone="Asia/Tokyo")[0][0][3] == MS - 9 * 3_600_000


def test_a_reject_names_its_row(read):
    clicks, (line,) = read(PLAIN | {"user_id": [7, None]})
    assert clicks == CLICKS[:1]
    assert line.startswith("log: 1 rejected as no_user (row 2)")


def test_ids_rounded_by_their_type_are_refused(read):
    with pytest.raises(NextclickError, match="user_id holds 32-bit floats"):
        read(PLAIN | {"user_id": pa.array([1.0, 123456789.0], pa.float32())})


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-20], lambda data: data[:4] + b"\xff" * 60 + data[64:]]
)
def test_a_damaged_file_gives_one_line(read, damage):
    read(PLAIN)
    with pytest.raises(NextclickError, match=r"^log: the file is damaged or cut short .*\Z"):
        read(damage(Path("log").read_bytes()))
