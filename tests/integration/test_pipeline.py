import json

import pyarrow.parquet as pq
import pytest
from aiokafka.partitioner import DefaultPartitioner

from nextclick.stack.server import free_ports
from tests.support import naive
from tests.support.installation import metric, probe
from tests.support.traffic import START_MS, awkward_clicks


def newest_lists(site):
    return {answer["user_id"]: answer for answer in sorted(site.read(site.lists), key=lambda a: a["seq"])}


def assert_matches_naive(site, clicks):
    expected = {user: naive.standing(own) for user, own in naive.by_visitor(clicks).items()}
    assert {user: naive.standing_of(answer) for user, answer in newest_lists(site).items()} == expected
    assert {user: naive.standing_of(site.visitor(user)) for user in expected} == expected


@pytest.mark.parametrize("fetch_bytes", [1, 512 * 1024])
def test_one_partition_gives_replays_lists_at_any_batch_size(trained_site, fetch_bytes):
    site = trained_site
    site.settings |= {"partitions": 1, "fetch_bytes": fetch_bytes}
    site.run("replay", "later.parquet", "--out", "lists.jsonl")
    replayed = [json.loads(line) for line in (site.folder / "lists.jsonl").read_text().splitlines()]
    site.start_worker()
    if fetch_bytes == 1:  # a fetch is at least one of the producer's batches
        site.wait_for(site.store.layout)
        site.send(pq.read_table(site.folder / "later.parquet").to_pylist(), batch_num_messages=7)
    else:
        site.run("send", "later.parquet")
    site.wait_for(lambda: site.counts()["accepted"] == len(replayed) == 4000)

    streamed = site.read(site.lists)
    assert [answer.pop("source")["offset"] for answer in streamed] == [
        answer.pop("row") for answer in replayed
    ]
    assert [answer | {"seq": 0} for answer in streamed] == [answer | {"seq": 0} for answer in replayed]
    assert {len(answer["items"]) for answer in streamed} == {10}


def test_unkeyed_clicks_on_two_topics_match_the_naive_reference(site):
    other = site.clicks + "-app"
    site.settings["clicks_topic"] = f"{site.clicks},{other}"
    site.create_topic(site.clicks, 5)
    site.create_topic(other, 3)
    clicks = awkward_clicks(6000, visitors=150, seed=1)
    site.send(clicks[::2])
    site.send(clicks[1::2], other)
    site.start_worker()
    site.wait_for(lambda: site.counts()["accepted"] == len(clicks))

    assert_matches_naive(site, clicks)
    records = list(site.records(site.lists))
    assert (
        len({json.dumps(json.loads(record.value())["source"]) for record in records}) == len(records) == 6000
    )
    java = DefaultPartitioner()
    assert all(record.partition() == java(record.key(), range(4), range(4)) for record in records)
    assert all(record.key().decode() == json.loads(record.value())["user_id"] for record in records)


def test_a_kill_mid_stream_loses_nothing_and_applies_nothing_twice(site):
    site.settings["fetch_bytes"] = 8192
    site.create_topic(site.clicks, 5)
    clicks = awkward_clicks(40_000, visitors=800, seed=2)
    site.send(clicks[:-5000], batch_num_messages=50)
    worker = site.start_worker()
    site.wait_for(lambda: site.counts()["accepted"] > 8000)
    worker.kill()
    worker.wait()
    site.send(clicks[-5000:], batch_num_messages=50)
    site.start_worker()
    site.wait_for(lambda: site.counts()["accepted"] >= len(clicks))

    assert site.counts() == {"accepted": len(clicks)}
    assert_matches_naive(site, clicks)
    answered = {(json.dumps(answer["source"]), answer["seq"]) for answer in site.read(site.lists)}
    assert len(answered) == len({source for source, _ in answered}) == len(clicks)


def test_idle_sessions_close_and_a_late_event_joins_them(site):
    # second   0 ....... 1.5 ....... 3       with a gap of 2 s
    # arrives  1st       3rd         2nd
    def click(ms, item):
        return {"user_id": "ann", "item_id": item, "timestamp": START_MS + ms}

    site.settings["session_gap"] = "2s"
    site.create_topic(site.clicks, 1)  # so that they arrive in the order drawn
    site.start_worker()
    site.wait_for(site.store.layout)
    site.send([click(0, "a"), click(3000, "c")])
    site.wait_for(lambda: len(site.read(site.sessions)) == 2)
    site.send([click(1500, "b")])
    site.wait_for(lambda: len(site.read(site.sessions)) == 3)

    first, second, joined = site.read(site.sessions)
    assert [(s["items"], s["revision"]) for s in (first, second)] == [(["a"], 1), (["c"], 1)]
    assert joined == first | {
        **{"revision": 2, "replaces": [second["id"]], "end": START_MS + 3000},
        **{"events": 3, "items": ["a", "b", "c"]},
    }


def test_bad_records_are_dead_lettered_and_the_rest_flow_on(site):
    site.create_topic(site.clicks, 1)
    producer = site.producer()
    values = [b'{"user_id":"u","item_id":"a"}', b"\xff{not json", None, b'{"item_id":"a"}']
    for value in [*values, b'{"user_id":"u","event_type":"search","query":"red shoes"}']:
        producer.produce(site.clicks, value, b"their key")
    producer.flush()
    site.start_worker()
    site.wait_for(lambda: site.counts().total() == 5)

    letters = list(site.records(site.dead_letters))
    assert [(letter.key(), letter.value()) for letter in letters] == [(b"their key", v) for v in values[1:]]
    for offset, letter in enumerate(letters, 1):
        headers = {name: text.decode() for name, text in letter.headers()}
        assert (headers["topic"], headers["partition"], headers["offset"]) == (site.clicks, "0", str(offset))
        assert site.counts()["rejected:" + headers["reason"]] >= 1
    assert [answer["source"]["offset"] for answer in site.read(site.lists)] == [0, 4]
    visitor = json.loads(site.run("visitor", "u").stdout)
    assert visitor["window"] == {"view": 1, "search": 1}
    assert (visitor["recent_items"], visitor["searches"]) == (["a"], ["red shoes"])


def test_a_running_worker_picks_up_each_new_version_and_stops_promptly(site, shop):
    def model_in_use():
        before = site.counts()["accepted"]
        site.send([{"user_id": "u", "item_id": "Tamper"}])
        site.wait_for(lambda: site.counts()["accepted"] > before)
        return newest_lists(site)["u"]["model"]

    worker = site.start_worker()
    site.wait_for(site.store.layout)
    assert model_in_use() is None
    for states in (4, 9):
        version = site.run(
            "train", shop / "history.parquet", "--force", "--hmm-states", states
        ).stdout.strip()
        site.wait_for(lambda: model_in_use() == version, pause_s=0.3)  # noqa: B023
    worker.terminate()
    assert worker.wait(30) == 0
    assert "Traceback" not in site.log()


def test_workers_share_live_signals_and_a_later_one_restores_them(site):
    def shown_to_strangers(prefix):
        """Strangers fall in every partition, so every worker answers some."""
        site.send([{"user_id": f"{prefix}{n}", "item_id": f"own-{prefix}{n}"} for n in range(40)])
        site.wait_for_value(lambda: site.counts()["accepted"], site.size(site.clicks))
        answers = [answer for user, answer in newest_lists(site).items() if user.startswith(prefix)]
        return {tuple(item["item_id"] for item in answer["items"]) for answer in answers}

    def snapshots():
        return sum(record.partition() == 1 for record in site.records(f"{site.name}-snapshots"))

    site.settings["snapshot_every"] = "1s"
    ports = free_ports(2)
    workers = [site.start_worker("--port", port) for port in ports]
    site.wait_for(lambda: all(probe(port, "/readyz") == 200 for port in ports))
    site.send([{"user_id": user, "item_id": "just-in"} for user in ("ann", "bob")])
    site.wait_for(lambda: [metric(port, "nextclick_touches_total") for port in ports] == [2, 2])
    for _ in range(2):  # the first may have been begun before those clicks were counted
        taken = snapshots()
        site.send([{"user_id": "cy", "item_id": f"something new to save after {taken}"}])
        site.wait_for(lambda: snapshots() > taken)  # noqa: B023
    assert shown_to_strangers("first") == {("just-in",)}

    site.wait_for(lambda: [metric(port, "nextclick_touches_total") for port in ports] == [44, 44])
    site.stop(*workers)
    site.delete_records(f"{site.name}-signals")
    site.start_worker()
    assert shown_to_strangers("second") == {("just-in",)}
