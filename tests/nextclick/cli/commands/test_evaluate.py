import json
from contextlib import redirect_stdout
from html.parser import HTMLParser
from io import StringIO
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nextclick.cli.main import main
from tests.support.generated import shop_log

MARKUP = '"><script src="x.js"></script>&amp;'
SMALL = ["--hmm-states", "4", "--intent-factors", "16", "--taste-factors", "8", "--training-threads", "1"]
COLUMNS = ["user_id", "item_id", "timestamp"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= dict(attrs).keys()

    def handle_data(self, data):
        self.texts.append(data.strip())


def without_rules(result):
    return [method for method in result["methods"] if "=" not in method["name"]]


def output_of(*arguments):
    with redirect_stdout(StringIO()) as out:
        assert main([str(argument) for argument in arguments]) == 0
    return out.getvalue()


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """300 visits of 8 clicks, in which every item's id holds markup."""
    clicks = shop_log(300).select(COLUMNS)
    ids = pa.array([item + MARKUP for item in clicks["item_id"].to_pylist()])
    pq.write_table(
        clicks.set_column(1, "item_id", ids), path := tmp_path_factory.mktemp("log") / "shop.parquet"
    )
    return path


@pytest.fixture(scope="module")
def result(log):
    return json.loads(output_of("evaluate", log, "--json", "--report", log.with_suffix(".html"), *SMALL))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_json_scores_every_method_on_the_same_lists(result):
    protocol, methods = result["protocol"], {method["name"]: method for method in result["methods"]}
    assert (protocol["cutoff"], protocol["training_events"], protocol["sampled"]) == (20, 2160, False)
    lists = protocol["lists"]
    assert lists["all"] == lists["repeats"] + lists["discoveries"] == lists["new_visitors"]
    assert len(methods) == 18
    assert "nextclick, popularity_damping=0.5" in methods
    assert all("returning_visitors" not in method["metrics"] for method in methods.values())
    own, popular = (methods[name]["metrics"]["all"]["hr"] for name in ("nextclick", "popularity"))
    assert popular["low"] < popular["value"] < popular["high"] < own["low"]
    gap = methods["popularity"]["versus_nextclick"]["hr"]["value"]
    assert gap == pytest.approx(popular["value"] - own["value"], abs=1e-5)
    assert len({method["name"] for method in result["ablations"]}) == len(result["ablations"]) > 1


def test_the_scores_are_those_of_train_and_replay(log, result):
    clicks = pq.read_table(log)
    pq.write_table(clicks.slice(0, 2160), "past.parquet")
    pq.write_table(future := clicks.slice(2160), "future.parquet")
    output_of("train", "past.parquet", *SMALL)
    output_of("replay", "future.parquet", "--history", "past.parquet", "--top-k", 20, "--out", "lists.jsonl")
    rows, ranks = future.to_pylist(), []
    for row, after, line in zip(rows, rows[1:], Path("lists.jsonl").read_text().splitlines(), strict=False):
        if row["user_id"] == after["user_id"] and row["item_id"] != after["item_id"]:
            listed = [item["item_id"] for item in json.loads(line)["items"]]
            ranks.append(1 / (listed.index(after["item_id"]) + 1) if after["item_id"] in listed else 0)
    assert result["protocol"]["lists"]["all"] == len(ranks)
    mrr = result["methods"][0]["metrics"]["all"]["mrr"]["value"]
    assert mrr == pytest.approx(sum(ranks) / len(ranks), abs=1e-6)


def test_the_report_loads_nothing_and_keeps_markup_as_text(log, result):
    page = Page(log.with_suffix(".html"))
    assert {"svg", "rect", "polyline", "table"} <= page.tags
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert not page.attributes & {"src", "href"}
    top_items = {item for interest in result["model"]["interests"] for item, _ in interest["items"]}
    assert top_items and all(item.endswith(MARKUP) for item in top_items)
    assert top_items | {method["name"] for method in result["methods"] + result["ablations"]} <= {*page.texts}


def test_the_table_says_that_it_is_a_sample(log, result):
    text = " ".join(output_of("evaluate", log, "--lists", 50, "--top-k", 5, "--no-ablation", *SMALL).split())
    assert (
        f"the same sample of 50 (seed 0) from {result['protocol']['eligible_lists']} lists of 5 items" in text
    )
    assert all(method["name"] in text for method in without_rules(result))
    assert "without" not in text


def test_duplicates_are_left_out(log, result):
    clicks = pq.read_table(log)
    clicks = clicks.append_column("event_id", pa.array([f"e{row}" for row in range(len(clicks))]))
    pq.write_table(pa.concat_tables([clicks, clicks.slice(2000)]), "twice.parquet")
    again = json.loads(output_of("evaluate", "twice.parquet", "--json", "--no-ablation", *SMALL))
    assert again == result | {"ablations": [], "methods": without_rules(result)}


@pytest.mark.parametrize(
    ("rows", "columns", "flags", "message"),
    [
        (1, COLUMNS, [], "too small"),
        (100, COLUMNS, [], "too small"),
        (2400, COLUMNS[:2], [], "--field timestamp=NAME"),
        (2400, COLUMNS, ["--lists", "0"], "too few"),
        (2400, COLUMNS, ["--report", "log.parquet"], "ends in .html"),
        (2400, COLUMNS, ["--report", "missing/report.html"], "no folder"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(log, capsys, rows, columns, flags, message):
    pq.write_table(pq.read_table(log).slice(0, rows).select(columns), "log.parquet")
    assert main(["evaluate", "log.parquet", *flags]) == 1
    out, err = capsys.readouterr()
    assert message in err.splitlines()[-1]
    assert not out
