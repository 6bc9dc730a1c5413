import json
import shutil
import signal
import threading
import time
from contextlib import contextmanager

from inference.model.store import TENSORS, ModelStore
from nextclick.archive.span import TrainingSpan
from nextclick.demo.shop import generate_clicks
from nextclick.settings import load_settings
from nextclick.stack.server import free_ports
from streams.errors import NextclickError
from tests.support.installation import call, fetch, metric
from tests.support.traffic import START_MS

FIELDS = ["user_id", "item_id", "event_type", "timestamp"]
TRAINING_S = 300  # scheduled training runs at a low priority, so parallel tests slow it down


def archived(site):
    settings = load_settings({"archive": site.settings["archive"], "name": site.name})
    try:
        return sorted(tuple(row.values()) for row in TrainingSpan(settings).read().select(FIELDS).to_pylist())
    except NextclickError:
        return []


def as_rows(clicks):
    return sorted(tuple(click.values()) for click in clicks)


def test_from_clicks_alone_models_appear_and_go_live_through_crashes(site, bucket):
    site.settings |= {"models": f"{bucket}/models", "archive": f"{bucket}/archive"}
    site.settings |= {"archive_every": "200ms", "log_format": "json"}
    store, clicks = (
        ModelStore(site.settings["models"]),
        generate_clicks(1500, START_MS).select(FIELDS).to_pylist(),
    )
    archiver_port, trainer_port = free_ports(2)
    archiver = site.start("archive")
    trainer = site.start("train", "--every", "6h", "--port", trainer_port)
    site.start_worker()
    site.wait_for(lambda: site.partitions(site.clicks))

    site.send(clicks[:2000])
    site.wait_for(lambda: f"serving model {store.current()}" in site.log(), TRAINING_S)
    first = store.current()

    site.send(clicks[2000:7000])
    archiver.kill()
    site.send(clicks[7000:])
    site.wait_for(lambda: site.counts()["accepted"] == len(clicks))
    site.start("archive", "--port", archiver_port)
    site.wait_for(lambda: archived(site) == as_rows(clicks), pause_s=0.3)
    site.wait_for(lambda: metric(trainer_port, "nextclick_training_runs_total") == 2, TRAINING_S, pause_s=0.3)
    second = store.manifest(store.current())
    assert (second.provenance.warm_from, second.verdict.split(":")[0]) == (first, f"not worse than {first}")
    site.wait_for(lambda: "\nnextclick_archive_lag_records 0.0" in fetch(archiver_port, "/metrics")[1])

    site.run("forget", erased := clicks[0]["user_id"])
    others = as_rows(click for click in clicks if click["user_id"] != erased)
    site.wait_for(lambda: archived(site) == others, pause_s=0.3)

    live = {row["version"]: row["live"] for row in json.loads(site.run("models", "list", "--json").stdout)}
    assert live[first]["judged"] > 1000
    assert 0 < live[first]["mrr"] < live[first]["hit_rate"] <= 1
    trainer.send_signal(signal.SIGTERM)
    assert trainer.wait(30) == 0
    assert {json.loads(line)["level"] for line in site.log().splitlines()} <= {"info", "warning"}


@contextmanager
def under_load(site, port):
    """Send clicks and requests all the while. Yields the clicks' number so far, and the answers."""
    sent, answers, stop = [0], [], threading.Event()

    def load():
        producer = site.producer()
        while not stop.is_set():
            for _ in range(20):
                click = {"user_id": f"u{sent[0] % 50}", "item_id": ("Tamper", "Tarp", "new")[sent[0] % 3]}
                producer.produce(site.clicks, json.dumps(click).encode())
                sent[0] += 1
            answers.append(call(port, "GET", "/v1/recommendations?user_id=u1"))
            time.sleep(0.02)
        producer.flush()

    (thread := threading.Thread(target=load)).start()
    try:
        yield sent, answers
    finally:
        stop.set()
        thread.join()


def test_models_of_other_shapes_swap_in_under_load_and_a_damaged_one_does_not(trained_site):
    site, (worker_port, api_port) = trained_site, free_ports(2)
    store = ModelStore(str(site.settings["models"]))
    first = store.current()
    shapes = ("--hmm-states", 3, "--intent-factors", 24, "--taste-factors", 5, "--max-items", 40)
    second = site.run("train", "later.parquet", "--force", *shapes).stdout.strip()
    store.roll_back()
    damaged = "20270102T100000-3fa9"
    shutil.copytree(site.folder / "models" / second, site.folder / "models" / damaged)
    (site.folder / "models" / damaged / TENSORS).write_bytes(b"")
    site.start_worker("--port", worker_port)
    site.start_server(api_port)

    def serving(version):
        site.wait_for(lambda: answers and answers[-1].json()["model"] == version)
        site.wait_for(lambda: site.store.statistics()[f"judged:{version}"])

    with under_load(site, api_port) as (sent, answers):
        serving(first)
        store.make_current(second)
        serving(second)
        store.make_current(damaged)
        site.wait_for(
            lambda: all(metric(port, "nextclick_model_failing") for port in (worker_port, api_port))
        )
        serving(second)
        assert store.roll_back() == second
        site.wait_for(lambda: not metric(worker_port, "nextclick_model_failing"))

    site.wait_for(lambda: site.counts()["accepted"] == sent[0])
    lists = site.read(site.lists)
    assert len({tuple(each["source"].values()) for each in lists}) == len(lists) == sent[0]
    assert {(each["model"], len(each["items"])) for each in lists} == {(first, 10), (second, 10)}
    assert {(answer.status, len(answer.json()["items"])) for answer in answers} == {(200, 10)}
