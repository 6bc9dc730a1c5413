import gzip
import json
from pathlib import Path

import pytest

from offline_training.readers import read_log
from streams.clicks.settings import ClickSettings
from streams.errors import NextclickError

RECORDS = [{"user_id": "zoë", "item_id": 1, "ts": 10}, {"user_id": "bob", "item_id": 2, "ts": 20}]
CLICKS = [("zoë", "1", "view", 10_000), ("bob", "2", "view", 20_000)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
TABLE = "user_id,item_id,ts\nzoë,1,10\nbob,2,20\n"

SAVED_AS = {
    "lines": LINES,
    "windows": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "array": json.dumps(RECORDS, indent=2),
    "an array a line": "".join(json.dumps([record]) + "\n" for record in RECORDS),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "gzipped lines": gzip.compress(LINES.encode()),
    "gzipped table": gzip.compress(TABLE.encode()),
}
UNREADABLE = {
    "empty": ("", "no rows"),
    "only a header": ("user_id,item_id\n", "no rows"),
    "empty array": ("[]", "no rows"),
    "latin-1": (TABLE.encode("latin-1"), "not UTF-8"),
    "utf-16": (TABLE.encode("utf-16"), "not UTF-8"),
    "utf-16 with no mark": (LINES.encode("utf-16-le"), "not UTF-8"),
    "zip": (b"PK\3\4", "unpack it"),
    "cut gzip": (gzip.compress(TABLE.encode())[:-12], "damaged or cut short"),
    "cut array": (json.dumps(RECORDS)[:-5], "damaged or cut short"),
    "no click": ('{"a": 1}', r"no usable row; 1 rejected as no_user \(line 1\)"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_formats_are_told_by_content(read, form):
    assert read(SAVED_AS[form]) == (CLICKS, [])


@pytest.mark.parametrize("form", UNREADABLE)
def test_an_unreadable_file_is_named_with_the_cause(read, form):
    content, message = UNREADABLE[form]
    with pytest.raises(NextclickError, match=f"^log: .*{message}"):
        read(content)


def test_broken_lines_are_counted(read):
    clicks, (line,) = read(f"[export]\n\n{LINES}{{oops\n")
    assert clicks == CLICKS
    assert line.startswith("log: 2 rejected as bad_json (line 1, line 5)")


@pytest.mark.parametrize("paths", [["."], ["**/day*"], ["day1.csv", "more", "day1.csv"]])
def test_folders_and_globs_read_each_log_once_in_time_order(tmp_path, monkeypatch, paths):
    monkeypatch.chdir(tmp_path)
    Path("more").mkdir()
    files = {"day1.csv": TABLE, "more/day2.jsonl": LINES, "more/day3.csv": "", "more/README": "Logs"}
    for name, text in files.items():
        Path(name).write_text(text, encoding="utf-8")
    log = read_log(paths, ClickSettings())
    assert log.events["record"].to_pylist() == [0, 2, 1, 3]
    assert log.report() == ["more/day3.csv: no rows"]


def test_a_glob_that_matches_nothing_is_an_error(tmp_path):
    with pytest.raises(NextclickError, match="no such file"):
        read_log([f"{tmp_path}/*.csv"], ClickSettings())
