import json
import re
from datetime import timedelta
from pathlib import Path

import pytest

from nextclick.cli.main import main
from nextclick.cli.table import COMMANDS
from nextclick.settings import Settings, load_settings

CLICKS = "user_id,item_id,timestamp,event_id\n"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lists(path="out.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_flags_beat_variables_which_beat_the_file(monkeypatch):
    Path("nextclick.toml").write_text(
        'top_k = 3\nwindow = "5m"\nsession_gap = "1h"\nclicks_topic = ["a", "b"]'
    )
    monkeypatch.setenv("NEXTCLICK_WINDOW", "90s")
    monkeypatch.setenv("NEXTCLICK_TOP_K", "4")
    monkeypatch.setenv("NEXTCLICK_KAFKA", "one:1, two:2")
    settings = load_settings({"top_k": "5"})
    assert (settings.top_k, settings.window, settings.session_gap) == (
        5,
        timedelta(0, 90),
        timedelta(hours=1),
    )
    assert (settings.clicks_topic, settings.kafka) == (("a", "b"), ("one:1", "two:2"))


@pytest.mark.parametrize(
    ("toml", "flags", "message"),
    [
        ("topk = 3", [], "no setting topk"),
        ("top_k = ", [], "nextclick.toml: Invalid value"),
        ("", ["--top-k", "0"], "setting top_k"),
        ("", ["--window", "15"], "setting window: write a duration with its unit"),
        ("", ["--sessions-topic", "clicks"], "clicks is named for two jobs"),
        ("", ["--redis", "http://:hunter2@localhost"], "no Redis URL"),
        ("", ["--redis", "redis://:/hunter2@127.0.0.1:1"], "no Redis URL"),
        ("", ["--redis", "redis://:hunter2@127.0.0.1:1?colour=red"], "no Redis URL"),
    ],
)
def test_a_bad_setting_gives_one_line(toml, flags, message, capsys):
    Path("nextclick.toml").write_text(toml)
    assert main(["worker", *flags]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert "hunter2" not in line


def test_every_setting_has_a_flag_and_a_row_in_the_manual():
    flags = {
        name for command in COMMANDS.values() for group in command.settings for name in group.model_fields
    }
    manual = (Path(__file__).parents[3] / "docs/settings.md").read_text()
    assert flags == set(Settings.model_fields) == set(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE))


def test_replay_goes_in_time_order_numbers_data_rows_and_reports_what_it_left_out(capsys):
    Path("history.csv").write_text(CLICKS + "ann,a,1700000000,\nann,b,1700000001,\nbob,c,1700000002,\n")
    rows = ["ann,c,1700000060,e1", ",a,1700000061,", "bob,new,1700000050,", "ann,c,1700000070,e1"]
    Path("log.csv").write_text(CLICKS + "\n".join(rows))
    assert main(["train", "history.csv", "--models", "m"]) == 0
    version = capsys.readouterr().out.strip()
    assert main(["replay", "log.csv", "--history", "history.csv", "--models", "m", "--out", "out.jsonl"]) == 0

    bob, ann = lists()
    assert [(a["row"], a["session"]["events"], a["model"]) for a in (bob, ann)] == [
        (2, 2, version),
        (0, 3, version),
    ]
    assert [sorted(item["item_id"] for item in a["items"]) for a in (bob, ann)] == [
        ["a", "b", "c"],
        ["a", "b"],
    ]
    assert "source" not in ann
    report = capsys.readouterr().err
    assert "line 3" in report
    assert "1 duplicate" in report


def test_replay_does_not_overwrite_its_log():
    Path("log.csv").write_text(log := CLICKS + "ann,a,1700000000,\n")
    assert main(["replay", "log.csv", "--out", "./log.csv"]) == 1
    assert Path("log.csv").read_text() == log
