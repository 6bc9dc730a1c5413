import json
import time

import pyarrow as pa
import pyarrow.parquet as pq
import redis

from inference.model.store import ModelStore
from streams.jit.strings import keys_of, texts_of


def list_after(site, user, item):
    before = site.counts()["accepted"]
    site.send([{"user_id": user, "item_id": item}])
    site.wait_for(lambda: site.counts()["accepted"] > before)
    own = [answer for answer in site.read(site.lists) if answer["user_id"] == user]
    return [item["item_id"] for item in max(own, key=lambda answer: answer["seq"])["items"]]


def test_sold_out_and_deleted_items_leave_the_topics_lists_also_after_a_restart(trained_site):
    site = trained_site
    worker = site.start_worker()
    sold_out, deleted, *_ = list_after(site, "ann", "Tamper")
    (site.folder / "stock.csv").write_text(f"SKU;Stock\n{sold_out};0\n{deleted};3\n")
    assert "sent 2 items" in site.run("catalog", "stock.csv").stdout
    producer = site.producer(partitioner="murmur2_random")
    producer.produce(site.settings["catalog_topic"], b"not a record", b"junk")
    producer.produce(site.settings["catalog_topic"], None, deleted)
    producer.flush()
    site.wait_for(lambda: not {sold_out, deleted} & set(list_after(site, "ann", "Tamper")))
    worker.terminate()
    worker.wait()
    site.start_worker()
    assert len(set(list_after(site, "bob", "Tamper")) - {sold_out, deleted}) == 10
    assert "skipped 1 catalogue records" in site.log()


def test_an_erasure_outlives_a_backlog_dead_letters_a_rebuilt_redis_and_reaches_training(trained_site):
    site, now_ms = trained_site, int(time.time() * 1000)
    ahead = {"user_id": "visitor-1", "item_id": "with a fast clock", "timestamp": now_ms + 200_000}
    worker = site.start_worker()
    site.wait_for(site.store.layout)
    site.send(
        [
            ahead,
            {"who": "visitor-1", "item_id": "misread", "timestamp": now_ms + 200_000},
            {"user_id": "bob", "item_id": "Tamper"},
        ]
    )
    site.wait_for(lambda: site.counts().total() == 3)
    worker.terminate()
    worker.wait()
    site.send([ahead | {"item_id": "in the backlog"}])
    site.run("forget", "visitor-1")
    assert site.visitor("visitor-1") is None

    site.run("dead-letters", "--resend", "--field", "user_id=who")
    server = redis.Redis.from_url(site.redis)
    server.delete(*server.keys(f"{site.name}:*"))
    site.start_worker()
    site.wait_for(lambda: site.counts().total() == 5)
    assert (site.visitor("visitor-1"), site.visitor("bob")["recent_items"]) == (None, ["Tamper"])
    list_after(site, "visitor-1", "Lantern")
    assert site.visitor("visitor-1")["recent_items"] == ["Lantern"]
    assert not any(b"backlog" in record.value() for record in site.records(site.events))
    (entry,) = site.records(f"{site.name}-erasures")
    assert b"visitor" not in entry.key() + entry.value()
    assert json.loads(entry.value())["cutoff_ms"] >= now_ms

    clicks = {"user_id": ["visitor-1", "bob"], "item_id": ["a", "b"], "timestamp": [now_ms - 1000] * 2}
    pq.write_table(pa.table(clicks), site.folder / "clicks.parquet")
    for changed in ({"kafka": ""}, {"kafka": site.kafka, "models": site.folder / "elsewhere"}):
        site.settings |= changed
        version = site.run("train", "clicks.parquet", "--force").stdout.strip()
        model = ModelStore(str(site.settings["models"])).load(version)
        assert model.visitor_keys.tolist() == keys_of(texts_of(["bob"])).tolist()


def test_latency_and_the_live_hit_rate_are_counted(trained_site):
    site = trained_site
    site.start_worker()
    second = list_after(site, "ann", "Tamper")[1]
    list_after(site, "ann", second)
    list_after(site, "ann", "what no list holds")
    version, statistics = ModelStore(str(site.settings["models"])).current(), site.store.statistics()
    assert [statistics[f"{name}:{version}"] for name in ("judged", "hits", "rr_millionths")] == [
        2,
        1,
        500_000,
    ]
    assert sum(count for name, count in statistics.items() if name.startswith("latency_ms:")) == 3
