"""What counts as interest, from a file to its lists. The files in `interest_cases` are invented."""

import json
from pathlib import Path

import pytest

from nextclick.cli.main import main

CASES = Path(__file__).parent / "interest_cases"
RETAIL = "--field=item_id=StockCode,timestamp=InvoiceDate"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def replayed(path, *flags):
    assert main(["replay", str(path), "--out", "out.jsonl", *flags]) == 0
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def last_list(path, *flags):
    return [item["item_id"] for item in replayed(path, *flags)[-1]["items"]]


def written(*rows):
    lines = (f"{row},{1772618400 + second}" for second, row in enumerate(rows))
    Path("log.csv").write_text("\n".join(["user_id,item_id,event_type,quantity,timestamp", *lines]))
    return "log.csv"


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("removed_counts_as_interest.csv", [], ["vase"]),
        ("removed_counts_as_interest.csv", ["--event-roles=product_removed=view"], ["rug", "vase"]),
        ("impression_counts_as_interest.csv", [], ["vase"]),
        ("own_dislike_returns.csv", [], ["vase"]),
        ("order_completed.jsonl", [], ["lamp"]),
        ("order_completed.jsonl", ["--exclude-purchased"], []),
        ("order_completed.jsonl", ["--exclude-purchased", "--purchase-events=paid"], ["lamp"]),
        ("returns_negative_quantity.csv", [RETAIL], []),
    ],
)
def test_the_last_list(name, flags, expected):
    assert last_list(CASES / name, *flags) == expected


def test_a_window_counts_a_negative_event_by_its_name_and_no_impression():
    log = written("a,x,view,", "a,y,Product Removed,", "a,z,purchase,-1", "a,w,view_item_list,", "a,v,view,")
    answers = replayed(log)
    assert [answer["row"] for answer in answers] == [0, 1, 2, 4]
    assert answers[-1]["window"] == {"view": 2, "product removed": 1, "purchase": 1}
    assert [item["item_id"] for item in answers[-1]["items"]] == ["x"]


@pytest.mark.parametrize(("event", "listed"), [("dislike", ["y"]), ("refund", ["x", "y"])])
def test_only_a_dislike_hides_what_others_like(event, listed):
    log = written("b,x,view,", "b,y,view,", "c,x,view,", "c,y,view,", f"a,x,{event},", "a,z,view,")
    assert sorted(last_list(log)) == listed


def test_a_negative_events_own_list_leaves_its_item_out():
    assert last_list(written("b,x,view,", "b,y,view,", "c,x,view,", "c,y,view,", "a,x,refund,")) == ["y"]


@pytest.mark.parametrize("stronger", ["Product Added", "ADD-TO-CART", "Order Completed", "paid"])
def test_two_carts_or_purchases_outweigh_three_views(stronger):
    log = written(
        *(f"{user},x,{stronger}," for user in "ab"), *(f"{user},y,view," for user in "cde"), "f,z,view,"
    )
    assert last_list(log, "--event-roles=Paid=purchase") == ["x", "y"]
    assert last_list(log, f"--event-roles={stronger}=view") == ["y", "x"]


@pytest.mark.parametrize(
    ("name", "flags", "told"),
    [
        ("action_beside_type.csv", [], "set --field event_type=product_action"),
        ("label_zero.csv", [], "set --field event_type=is_click --event-aliases 0=impression,1=view"),
        ("label_zero.csv", ["--field=event_type=is_click", "--event-aliases=0=impression,1=view"], "2 noted"),
        ("types_match_nothing.csv", ["--ignore-events=pgae"], "no event has the type 'pgae'"),
        ("placeholder_user.jsonl", [], "set --placeholder-ids=0"),
        ("placeholder_user.jsonl", [], "by 5 visitors"),
        ("placeholder_user.jsonl", ["--placeholder-ids=0"], "by 6 visitors"),
        ("shown_list_as_clicks.jsonl", [], "types     'click' 1, 'purchase' 1\n"),
        ("event_list_sent_at.jsonl", [], "2026-03-04 10:00:00 to 2026-03-04 12:00:00"),
    ],
)
def test_check_tells(name, flags, told, capsys):
    assert main(["check", str(CASES / name), *flags]) == 0
    assert told in capsys.readouterr().out


def test_a_placeholder_in_a_table_gives_way_to_the_next_name():
    Path("log.csv").write_text(
        "user_id,visitor_id,anonymous_id,sku\nundefined,v,a,x\n(not set),undefined,a,y\n"
    )
    assert [answer["user_id"] for answer in replayed("log.csv")] == ["v", "anon:a"]
