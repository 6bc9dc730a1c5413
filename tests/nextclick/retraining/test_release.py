import json
import re
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from inference.model.parameters import fixed_mlp
from inference.model.store import TENSORS, ModelStore
from nextclick.cli.main import main
from nextclick.demo.shop import generate_clicks
from nextclick.retraining import release as training

CLICKS = generate_clicks(1500, 1_700_000_000_000).select(["user_id", "item_id", "event_type", "timestamp"])
SMALL = ["--hmm-states", "6", "--intent-factors", "16", "--taste-factors", "8"]


@pytest.fixture
def nextclick(tmp_path, monkeypatch, capsys, servers):
    def run(*arguments, status=0):
        assert main([*arguments, *(SMALL if arguments[0] == "train" else ())]) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEXTCLICK_REDIS", servers.redis)
    pq.write_table(CLICKS.slice(0, 6000), "first.parquet")
    pq.write_table(CLICKS, "all.parquet")
    return run


@pytest.fixture
def first(nextclick):
    return nextclick("train", "first.parquet").out.strip()


@pytest.fixture
def bad_training(first, monkeypatch):
    """Models come out ranking backwards."""

    def backwards(*arguments, train=training.train):
        (network := fixed_mlp()).linear[-1] *= -1
        model = train(*arguments)
        return replace(model, parameters=model.parameters._replace(network=network))

    monkeypatch.setattr(training, "train", backwards)


def current():
    return ModelStore("models").current()


def test_a_candidate_is_judged_on_events_that_neither_model_has_seen(nextclick, first):
    done = nextclick("train", "all.parquet")
    assert done.out.strip() == current() != first
    assert f"not worse than {first}" in done.err

    shown = json.loads(nextclick("models", "show").out)
    later = CLICKS.filter(CLICKS["timestamp"].to_numpy() > shown["last_ms"]).to_pylist()
    assert shown["events"] + len(later) == len(CLICKS)
    moves, last = 0, {}
    for click in later:
        if before := last.get(click["user_id"]):
            moves += (
                click["item_id"] != before["item_id"] and click["timestamp"] - before["timestamp"] <= 1.8e6
            )
        last[click["user_id"]] = click
    assert shown["scores"]["gate_lists"] == moves > 1000
    assert shown["scores"]["gate_mrr"] > 0.4  # the next item is the adjacent product half the time
    assert (shown["settings"]["hmm_states"], shown["current"]) == (6, True)


def test_a_worse_candidate_is_refused_with_its_scores_and_can_be_promoted(nextclick, first, bad_training):
    refusal = nextclick("train", "all.parquet", status=1).err
    new, old = map(
        float, re.search(rf"since it is worse than {first}: MRR@20 (\S+) against (\S+),", refusal).groups()
    )
    assert new < old / 2
    assert current() == first

    refused = re.search(r"models promote (\S+)", refusal)[1]
    assert nextclick("models", "promote", refused).out.strip() == current() == refused
    assert nextclick("models", "rollback").out.strip() == current() == first


def test_force_skips_the_gate_and_holds_nothing_out(nextclick, first, bad_training):
    assert nextclick("train", "all.parquet", "--force").out.strip() == current() != first
    assert ModelStore("models").manifest(current()).provenance.events == len(CLICKS)


def test_with_no_newer_events_only_the_same_model_passes(nextclick, first):
    assert "the same model" in nextclick("train", "first.parquet").err
    same, older = current(), CLICKS.slice(0, 5000)
    shuffled = older["item_id"].take(np.random.default_rng(0).permutation(5000))
    pq.write_table(older.set_column(1, "item_id", shuffled), "shuffled.parquet")
    stored = ModelStore("models").names()
    assert "the log ends before" in nextclick("train", "shuffled.parquet", status=1).err
    assert ModelStore("models").names() == stored
    assert "cannot be compared" in nextclick("train", "first.parquet", "--seed", "1", status=1).err
    assert current() == same


def test_a_version_records_only_the_settings_that_shaped_it(first):
    settings = ModelStore("models").manifest(first).provenance.settings
    assert {"seed", "session_gap"} <= settings.keys()
    assert not {"kafka", "kafka_username", "redis", "models"} & settings.keys()


def test_a_release_during_training_is_what_the_candidate_must_match(nextclick, first, monkeypatch):
    def overtaken(*arguments, train=training.train):
        store = ModelStore("models")
        store.add(replace(store.load(first), version="20270102T100000-3fa9"))
        store.make_current("20270102T100000-3fa9")
        return train(*arguments)

    monkeypatch.setattr(training, "train", overtaken)
    assert "not worse than 20270102T100000-3fa9" in nextclick("train", "all.parquet").err


def test_a_damaged_version_is_listed_as_such_cannot_be_promoted_and_is_pruned(nextclick, first, tmp_path):
    second, third, fourth = (nextclick("train", "first.parquet", "--force").out.strip() for _ in range(3))
    (tmp_path / "models" / first / TENSORS).write_bytes(b"")
    (tmp_path / "models" / second / "manifest.json").write_bytes(b"")
    assert "damaged" in nextclick("models", "promote", first, status=1).err

    _, *lines = nextclick("models", "list").out.splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["current", fourth],
        [third, "6,000"],
        [second, "unreadable:"],
        [first, "6,000"],
    ]
    assert nextclick("models", "prune", "--keep-models", "1").out.split()[1::2] == [second, first]
    assert [row["version"] for row in json.loads(nextclick("models", "list", "--json").out)] == [
        fourth,
        third,
    ]


def test_training_with_no_log_and_no_archive_says_so(nextclick):
    assert "name a LOG, or run nextclick archive" in nextclick("train", status=1).err
    assert "name no LOG" in nextclick("train", "all.parquet", "--every", "6h", status=1).err
