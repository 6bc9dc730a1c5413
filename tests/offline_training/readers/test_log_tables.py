import pytest

from streams.errors import NextclickError

MS = 1_709_200_800_000  # 2024-02-29 10:00 UTC
HEADER = "user_id,item_id,event_type,timestamp\n"
ROWS = "007,31,view,1709200800\n8,32,cart,1709200860\n"
CLICKS = [("007", "31", "view", MS), ("8", "32", "cart", MS + 60_000)]
CLEAN = HEADER + ROWS

SAVED_AS = {
    "clean": CLEAN,
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in (";", "\t", "|", "::", ", ")},
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "other names": "Visitor ID,productId,EVENT,Event Time\n" + ROWS,
    "title": "Clicks, by day\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n \n"),
    "repeated header": CLEAN.replace("\n8", f"\n{HEADER}8"),
    "unsorted": HEADER + "".join(reversed(ROWS.splitlines(keepends=True))),
    "ids as floats": CLEAN.replace(",31,", ",31.0,"),
    "grouped digits": CLEAN.replace("1709200800", '"1,709,200,800"'),
    "last cells left out": HEADER.replace("\n", ",session_id\n") + ROWS,
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_is_saved(read, form):
    assert read(SAVED_AS[form]) == (CLICKS, [])


@pytest.mark.parametrize("separator", [",", "\t", "::", " "])
def test_columns_with_no_header_are_guessed_and_the_guess_is_shown(read, separator):
    remark = "log: no header; read as --field timestamp=4,user_id=1,item_id=2,event_type=3"
    assert read(ROWS.replace(",", separator)) == (CLICKS, [remark])


def test_a_dirty_cell_does_not_hide_a_column_with_no_header(read):
    clicks, _ = read(ROWS * 5 + "9,33,<b>buy</b>,1709200920\n")
    assert [click[2] for click in clicks] == ["view"] * 5 + ["cart"] * 5 + ["<b>buy</b>"]


def test_column_numbers(read):
    assert read(ROWS, field="user_id=2,item_id=1")[0][0] == ("31", "007", "view", MS)


def test_an_empty_cell_gives_way_to_the_next_best_column(read):
    clicks, _ = read("user_id,visitor_id,session_id,sku\nann,v,1,hat\nNULL,v,2,hat\nNA,,3,hat\n")
    assert [click[0] for click in clicks] == ["ann", "v", "anon:3"]


def test_unusable_rows_are_counted_with_their_lines(read):
    clicks, report = read(CLEAN + "\n9,33\n,33,view,5\n9,33,view,soon\n9,33,view,\n9,1.2E+15,view,5\n9\n")
    assert clicks == CLICKS
    assert {line.split(": ")[1] for line in report} == {
        "2 rejected as bad_row (line 5, line 10)",
        "1 rejected as no_user (line 6)",
        "1 rejected as bad_time (line 7)",
        "1 rejected as no_time (line 8)",
        "1 rejected as bad_id (line 9)",
    }


def test_rows_taken_into_a_quoted_cell_are_pointed_out(read):
    _, report = read('user_id,item_id,ts,note\n1,2,3,"a\n4,5,6,b\n7,8,9,12"\n')
    assert report == ["log: lines 2 to 4 are one row, since a quoted cell spans them"]


def test_a_misspelt_name_is_pointed_out(read):
    assert read(CLEAN, field="timestamp=whn") == (CLICKS, ["log: found no whn; check --field timestamp"])


def test_one_plain_date_settles_the_others(read):
    clicks, _ = read(HEADER + "1,2,view,01/03/2024 10:00\n1,2,view,29/02/2024 10:00\n")
    assert [click[3] for click in clicks] == [MS, MS + 86_400_000]


@pytest.mark.parametrize(
    ("text", "field", "message"),
    [
        (HEADER + "1,2,view,01/03/2024\n", {}, "line 2: the date '01/03/2024'.*--date-order"),
        ("ts,sku,client\n1,2,3\n", {}, r"no visitor column among \(ts, sku, client\)"),
        (ROWS, "user_id=9", "no column 9 among"),
        ("1,2,1709200800,1709200860\n", {}, "columns 3 and 4 could be the time"),
        (HEADER + '1,"2,view,5\n' + ROWS, {}, "line 2 opens a quote"),
    ],
)
def test_an_error_names_the_cause(read, text, field, message):
    with pytest.raises(NextclickError, match=message):
        read(text, field=field)


def test_a_spreadsheets_day_numbers_are_not_read_as_1970(read):
    with pytest.raises(NextclickError, match="day numbers"):
        read(HEADER + "7,31,view,45323.4\n8,32,view,45324\n")
