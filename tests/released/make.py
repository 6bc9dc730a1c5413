"""Make the samples of a release, by running it on a live stack: python -m tests.released.make COMMIT

They go into a folder named after its version:

    servers.json.gz    every topic, the group's offsets and Redis, with a backlog of clicks not yet read
    models/, archive/  as the release left them
    replay.jsonl       a log to replay
    expected.json.gz   what the release itself made of all these
"""

import gzip
import json
import shutil
import sys
import tomllib
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from nextclick.demo.shop import catalog, generate_clicks
from nextclick.stack import local_stack
from tests.released import readings
from tests.released.dump import dump
from tests.support import naive
from tests.support.installation import Installation
from tests.support.releases import export
from tests.support.traffic import START_MS

FIELDS = ["user_id", "item_id", "event_type", "timestamp"]
DAY_MS = 86_400_000
END_MS = START_MS + 7 * DAY_MS
ERASED = ("visitor-3", "visitor-4")  # the second while the archiver is stopped
PRODUCTS = ["Dome tent", "Sleeping bag", "Head torch", "Tarp", "Lantern"]


def week_of_clicks():
    clicks = generate_clicks(40, END_MS, seed=1).select(FIELDS).to_pylist()
    for number, click in enumerate(clicks):
        click["user_id"] = click["user_id"].replace("visitor-8", 'Zoë "8"')
        click |= {"event_id": f"e{number}"} if number % 2 else {}
        click |= {"value": number / 4} if number % 7 == 0 else {}
        if number % 20 == 0:
            click |= {"event_type": "search", "query": click.pop("item_id").lower()}
    return clicks


def last_minutes(visitors):
    """Return clicks that leave each visitor with an open session, the erased first."""
    return [
        {"user_id": user, "item_id": PRODUCTS[(n + step) % 5], "timestamp": END_MS + 10_000 * n + step}
        for n, user in enumerate([ERASED[1], *visitors])
        for step in range(1 + n % 3)
    ]


def backlog(clicks, returning):
    """Return clicks whose outcome depends on what is stored."""
    own = naive.by_visitor(clicks)
    late = [
        {"user_id": user, "item_id": "Rake", "timestamp": own[user][0]["timestamp"] + 1}
        for user in (*ERASED, *returning)
    ]
    repeats = [own[user][1] for user in returning if "event_id" in own[user][1]]
    next_day = [{"user_id": user, "item_id": "Tamper", "timestamp": END_MS + DAY_MS} for user in returning]
    return late + repeats + next_day


def send(site, clicks):
    """Keep each visitor's clicks in one partition, so that their order is fixed."""
    producer = site.producer()
    for click in clicks:
        partition = zlib.adler32(click.get("user_id", "").encode()) % 2
        producer.produce(site.clicks, json.dumps(click).encode(), partition=partition)
    assert producer.flush(60) == 0


def wait_for_outcomes(site):
    counts = site.counts
    site.wait_for(lambda: counts().total() - counts()["retimed"] == site.size(site.clicks))


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def fill(site, clicks, visitors):
    """Run the release until it has stored some of everything. Return where the snapshot's signals end."""
    pq.write_table(generate_clicks(2000, START_MS).select(FIELDS), site.folder / "history.parquet")
    for size in (4, 12):
        site.run("train", "history.parquet", "--force", "--taste-factors", size, "--intent-factors", 2 * size)
    write_lines(site.folder / "items.jsonl", [i | {"available": i["title"] != "Tarp"} for i in catalog()])
    site.run("catalog", "items.jsonl")
    site.create_topic(site.clicks, 2)

    odd = [{"item_id": "Rake"}, {"user_id": "u", "item_id": "Rake", "event_type": "ping"}]
    odd += [{"user_id": "fast clock", "item_id": "Rake", "timestamp": "2200-01-01"}, clicks[1]]
    running = site.start_worker(), site.start("archive")
    for part in (clicks[:100], odd, clicks[100:]):
        send(site, part)
        wait_for_outcomes(site)
    site.run("forget", ERASED[0])
    kept = sum(click["user_id"] != ERASED[0] for click in [*clicks, *odd[2:]])
    site.wait_for(lambda: len(site.archived()) == kept)
    site.stop(running[0])

    worker = site.start_worker("--snapshot-every", "1s")
    site.wait_for(lambda: any(record.partition() == 1 for record in site.records(f"{site.name}-snapshots")))
    site.stop(worker)
    in_snapshot = site.size(f"{site.name}-signals")

    worker = site.start_worker()
    send(site, last := last_minutes(visitors))
    wait_for_outcomes(site)
    site.wait_for(lambda: len(site.archived()) == kept + len(last))
    site.stop(running[1])
    site.run("forget", ERASED[1])
    site.wait_for(lambda: site.store.size().open_sessions == len(visitors) + 1)  # and the fast clock's
    site.stop(worker)
    return in_snapshot


def features(site, visitors):
    printed = {user: site.run("visitor", user, check=False).stdout for user in visitors}
    return {user: json.loads(text or "null") for user, text in printed.items()}


def take_over(site, clicks, visitors):
    """Let the release work off the backlog, and return what comes of it."""
    answered, archived = site.read(site.lists), len(site.archived())
    closed = {
        user: [list(session) for session in naive.summaries(own) if session[0] < END_MS + DAY_MS]
        for user, own in naive.by_visitor(clicks).items()
        if user not in ERASED
    }
    running = site.start_worker(), site.start("archive")
    wait_for_outcomes(site)
    site.wait_for(lambda: closed.items() <= readings.sessions(site).items())
    kept = 2 + sum(click["user_id"] not in ERASED for click in clicks)  # with two of the odd ones
    site.wait_for(lambda: len(site.archived()) == kept != archived)
    site.stop(*running)
    return {
        "lists": readings.standings(answer for answer in site.read(site.lists) if answer not in answered),
        "sessions": readings.sessions(site),
        "counts": site.counts(),
        "visitors": features(site, visitors),
        "archive": site.archived(),
    }


def record_models(site, sample):
    site.settings["kafka"] = ""
    write_lines(sample / "replay.jsonl", generate_clicks(8, END_MS, seed=2).select(FIELDS).to_pylist())
    versions = []
    for _ in range(2):
        versions.append([readings.shown_version(site), readings.replayed(site, sample / "replay.jsonl")])
        site.run("models", "rollback", check=False)
    shutil.rmtree(site.folder / "archive")
    shutil.copytree(sample / "archive", site.folder / "archive")
    return {"versions": versions, "trained_on_archive": readings.trained_on_archive(site)}


def make(site, sample):
    clicks = week_of_clicks()
    visitors = sorted({click["user_id"] for click in clicks} - {*ERASED})
    expected = {"signals_in_snapshot": fill(site, clicks, visitors), "erased": ERASED}
    send(site, waiting := backlog(clicks, visitors[3:]))  # only ticks can close the sessions of the others

    shutil.rmtree(sample, ignore_errors=True)
    for name in ("models", "archive"):
        shutil.copytree(site.folder / name, sample / name)
    dump(site).write(sample / "servers.json.gz")

    everyone, items = (
        [*visitors, *ERASED, "fast clock"],
        [*PRODUCTS, *(c["item_id"] for c in clicks[1:100:10])],
    )
    expected |= {"visitors": features(site, everyone), "totals": readings.totals(site)}
    expected |= {"items": items, "signals": readings.signals(site, items)}
    expected["after"] = take_over(site, clicks + last_minutes(visitors) + waiting, everyone)
    expected |= record_models(site, sample)
    (sample / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode(), mtime=0))


if __name__ == "__main__":
    with (
        TemporaryDirectory() as folder,
        local_stack() as stack,
        Installation(stack.kafka, stack.redis, Path(folder), **readings.SETTINGS) as site,
    ):
        site.source = export(sys.argv[1], Path(folder) / "source")
        version = tomllib.loads((site.source / "pyproject.toml").read_text())["project"]["version"]
        make(site, Path(__file__).parent / version)
