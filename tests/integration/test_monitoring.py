"""Metrics, alert rules, dashboard and `status`, against the four long-running commands and known traffic."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
import redis
import yaml
from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka import TopicPartition as Offset
from prometheus_client.parser import text_string_to_metric_families

from inference.model.store import ModelStore
from nextclick.stack.server import free_ports
from tests.support.installation import Installation, call, probe

ROOT = Path(__file__).parents[2]
RULES = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yml").read_text())
ALERTS = [rule for rules in RULES["groups"] for rule in rules["rules"]]
DASHBOARD = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())
DOCS = (ROOT / "docs/monitoring.md").read_text()
TARGET_LABELS = {"job", "instance"}  # Prometheus adds these, and the series `up`
KEYWORDS = {"and", "or", "unless", "offset"}


class Site(Installation):
    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.ports = dict(zip(("worker", "serve", "archive", "train"), free_ports(4), strict=True))

    def scrape(self, command):
        return list(text_string_to_metric_families(call(self.ports[command], "GET", "/metrics").text))

    def values(self, name, command="worker"):
        """Return a metric's samples, by the value of their one label."""
        samples = (sample for family in self.scrape(command) for sample in family.samples)
        return {"".join(sample.labels.values()): sample.value for sample in samples if sample.name == name}

    def value(self, name, command="worker"):
        return self.values(name, command).get("")

    def click(self, item_id, **more):
        """Send one of Ann's clicks, and wait for the worker to have counted it."""
        before = sum(self.values("nextclick_events_total").values())
        self.send([{"user_id": "ann", "item_id": item_id, **more}])
        self.wait_for(lambda: sum(self.values("nextclick_events_total").values()) > before)

    def commit_clicks(self, offset):
        """Set the group's offset. Return whether Kafka took it: a new broker's coordinator may be loading."""
        offsets = ConsumerGroupTopicPartitions(self.name, [Offset(self.clicks, 0, offset)])
        (at,) = self.admin.alter_consumer_group_offsets([offsets])[self.name].result().topic_partitions
        return at.error is None

    def wait_for_values(self, name, expected):
        """Wait for a gauge that is sampled in the background, and so may be a few seconds old."""
        self.wait_for_value(lambda: self.values(name), expected)

    def status(self, *flags, away=None):
        """Run `status` until every server but the one that is `away` has answered in time."""
        runs = []

        def answered():
            runs.append(self.run("status", *flags, check=False))
            return not [name for name in {"Kafka", "Redis"} - {away} if name in runs[-1].stderr]

        self.wait_for(answered)
        return runs[-1]


@pytest.fixture(scope="module")
def site(servers, shop, tmp_path_factory):
    """Retention took 7 records. Then came 3 clicks (a hit at rank 2, a miss), a repeat and 3 rejects."""
    folder = tmp_path_factory.mktemp("monitoring")
    shutil.copytree(shop, folder, dirs_exist_ok=True)
    with Site(servers.kafka, servers.redis, folder, partitions=1, archive=folder / "archive") as site:
        site.version = ModelStore(str(folder / "models")).current()
        site.create_topic(site.clicks, 1)
        site.send([b"{}"] * 9)
        site.wait_for(lambda: site.commit_clicks(2))
        site.delete_records(site.clicks, {0: 9})

        site.start_worker("--port", site.ports["worker"])
        site.start_server(site.ports["serve"])
        site.start("archive", "--port", site.ports["archive"])
        site.start("train", "--every", "6h", "--port", site.ports["train"])
        site.wait_for(lambda: all(probe(port, "/readyz") == 200 for port in site.ports.values()))

        site.click("Tamper")
        site.click(site.read(site.lists)[0]["items"][1]["item_id"])
        for _ in range(2):
            site.click("what no list holds", event_id="third")
        site.send([b"{not json", b"nor this", {"item_id": "Tamper"}])
        site.wait_for(lambda: site.values("nextclick_events_total")["rejected"] == 3)
        site.wait_for(lambda: site.value("nextclick_open_sessions") == 1)
        site.wait_for_value(site.lag, 0)
        site.wait_for_values("nextclick_lag_records", {site.clicks: 0, site.posted: 0, site.events: 0})
        yield site


@pytest.fixture(scope="module")
def series(site):
    """Each series that some command serves, with the values seen for each of its labels."""
    found = defaultdict(lambda: defaultdict(set), up={})
    for sample in (s for command in site.ports for family in site.scrape(command) for s in family.samples):
        labels = found[sample.name]
        for label, value in sample.labels.items():
            labels[label].add(value)
    return dict(found)


def unknown_names(query, legend, series):
    """Return the metrics, labels and outcomes that a query or its legend names, and no process has."""
    grouping = r"\b(?:by|on|without|ignoring) \((.*?)\)"
    bare = re.sub(rf"{grouping}|\{{.*?\}}|\[.*?\]", "", query)
    metrics = set(re.findall(r"\b[a-z_]\w*\b(?! *\()", bare)) - KEYWORDS
    assert metrics, query
    if unknown := metrics - series.keys():
        return unknown
    for metric, selector in re.findall(r"(\w+)\{(.*?)\}", query):
        for label, pattern in re.findall(r'(\w+)[=!~]+"(.*?)"', selector):
            if label not in {*TARGET_LABELS, *series[metric]}:
                unknown.add(label)
            elif label == "outcome":
                unknown |= set(pattern.split("|")) - series[metric][label]
    used = re.findall(r"\w+", " ".join(re.findall(grouping, query)))
    used += re.findall(r"\{\{ *(?:\$labels\.)?(\w+)", legend)
    return unknown | set(used) - TARGET_LABELS.union(*(series[metric] for metric in metrics))


def test_every_metric_and_label_of_the_alerts_and_the_dashboard_exists(series):
    targets = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
    queries = [(target["expr"], target.get("legendFormat", "")) for target in targets]
    queries += [(alert["expr"], " ".join(alert["annotations"].values())) for alert in ALERTS]
    (jobs,) = (variable["query"] for variable in DASHBOARD["templating"]["list"] if variable["name"] == "job")
    queries.append((jobs.removesuffix(", job)"), ""))
    assert {
        query: names for query, legend in queries if (names := unknown_names(query, legend, series))
    } == {}


@pytest.mark.parametrize(
    ("query", "legend"),
    [
        ("rate(typo[5m]) > 0 and nextclick_ready", ""),
        ("sum by (job, typo) (nextclick_events_total)", ""),
        ('nextclick_events_total{typo="accepted"}', ""),
        ('nextclick_events_total{outcome=~"accepted|typo"}', ""),
        ("nextclick_events_total", "{{typo}}"),
        ("nextclick_events_total", "{{ $labels.typo }}"),
    ],
)
def test_that_check_finds_a_wrong_name(series, query, legend):
    assert unknown_names(query, legend, series) == {"typo"}


def test_the_docs_list_every_series_and_alert(series):
    rows = re.findall(r"^\| `(nextclick_\w+)` \|(.*?)\|", DOCS, re.MULTILINE)
    served = {
        re.sub("_(bucket|sum|count)$", "", name): set(labels) - {"le"}
        for name, labels in series.items()
        if name.startswith("nextclick_") and not name.endswith("_created")
    }
    assert {name: set(re.findall(r"\w+", labels)) for name, labels in rows} == served
    assert re.findall(r"^\| `(Nextclick\w+)`", DOCS, re.MULTILINE) == [alert["alert"] for alert in ALERTS]


def test_a_worker_counts_the_traffic(site):
    outcomes = {"accepted": 3, "duplicate": 1, "ignored": 0, "noted": 0, "rejected": 3}
    assert site.values("nextclick_events_total") == outcomes
    reasons = site.values("nextclick_rejected_events_total")
    assert {reason: events for reason, events in reasons.items() if events} == {"bad_json": 2, "no_user": 1}
    assert site.value("nextclick_lists_total") == site.value("nextclick_click_to_list_seconds_count") == 3
    assert site.value("nextclick_click_to_list_seconds_sum") > 0
    for name, expected in {"judged": 2, "hits": 1, "reciprocal_ranks": 0.5}.items():
        assert site.values(f"nextclick_live_{name}_total") == {site.version: expected}
    assert site.values("nextclick_lost_offsets_total") == {site.clicks: 7, site.posted: 0, site.events: 0}
    for name in ("nextclick_lag_records", "nextclick_lag_seconds"):
        site.wait_for_values(name, {site.clicks: 0, site.posted: 0, site.events: 0})
    site.wait_for(lambda: site.values("nextclick_redis_memory_bytes").get("redis"))


def test_status_shows_the_same(site):
    status = json.loads(site.status("--json").stdout)
    assert [worker["partitions"] for worker in status["kafka"]["workers"]] == [
        {site.clicks: [0], site.posted: [0], site.events: [0]}
    ]
    assert status["kafka"]["lag_records"] == {site.clicks: 0, site.posted: 0, site.events: 0}
    assert status["redis"]["outcomes"] == site.values("nextclick_events_total")
    assert status["redis"]["rejected"] == {"bad_json": 2, "no_user": 1}
    assert status["redis"]["live_scores"] == {site.version: {"judged": 2, "hit_rate": 0.5, "mrr": 0.25}}
    assert (status["redis"]["accepted_per_second"], status["redis"]["latency"]["now"]) == (0, None)
    assert list(status["redis"]["latency"]["all_time"]) == ["p50", "p90", "p99"]
    assert (status["model"]["version"], status["faults"]) == (site.version, {})


def test_status_shows_the_rest_when_kafka_is_away(site):
    done = site.status("--kafka", f"127.0.0.1:{free_ports(1)[0]}", away="Kafka")
    assert (done.returncode, "no Kafka answers" in done.stderr) == (1, True)
    for words in ("3 accepted", "2 bad_json", "1 open sessions", site.version, "50.0% of 2 next clicks"):
        assert words in done.stdout


def test_status_shows_the_rest_when_redis_is_away_and_creates_nothing(site):
    unused, away = f"{site.name}-unused", f"redis://:secret@127.0.0.1:{free_ports(1)[0]}"
    done = site.status("--redis", away, "--name", unused, "--models", unused, away="Redis")
    assert (done.returncode, "Redis at" in done.stderr, "secret" in done.stderr) == (1, True, False)
    assert re.search("workers +none", done.stdout)
    assert f"7 records of {site.clicks}" in done.stdout
    assert [topic for topic in site.admin.list_topics(timeout=30).topics if unused in topic] == []
    assert not (site.folder / unused).exists()


def test_workers_and_servers_report_their_model_and_catalogue(site):
    def both(name):
        return [site.values(name, command) for command in ("worker", "serve")]

    items = [{"item_id": "Tarp"}, {"item_id": "Tamper", "available": False}]
    assert call(site.ports["serve"], "PUT", "/v1/catalog", json.dumps(items).encode()).status == 202
    site.wait_for(lambda: both("nextclick_catalog_items") == [{"": 1}] * 2)
    assert both("nextclick_model_failing") == [{"": 0}] * 2
    store = ModelStore(str(site.folder / "models"))
    store.make_current("20270101T000000-dead")
    site.wait_for(lambda: both("nextclick_model_failing") == [{"": 1}] * 2)
    assert both("nextclick_model_info") == [{site.version: 1}] * 2
    assert all(failures[""] > 0 for failures in both("nextclick_model_load_failures_total"))
    assert all(0 < age[""] < 86400 for age in both("nextclick_model_age_seconds"))
    store.make_current(site.version)


@pytest.fixture
def own_site(servers, tmp_path):
    """One worker, for a test whose clicks would change the figures that the others check."""
    with Site(servers.kafka, servers.redis, tmp_path, partitions=1) as site:
        site.start_worker("--port", site.ports["worker"])
        site.wait_for(lambda: probe(site.ports["worker"], "/readyz") == 200)
        yield site


def test_lag_rises_while_a_worker_is_stalled_and_nothing_uncommitted_counts(own_site):
    site = own_site
    site.click("Tamper")
    site.wait_for_values("nextclick_open_sessions", {"": 1})
    server, ledger = redis.Redis.from_url(site.redis), f"{site.name}:{{0}}:ledger"
    server.pipeline().rename(ledger, f"{ledger}-aside").set(ledger, "no hash, so commands fail").execute()
    site.wait_for(lambda: site.values("nextclick_faults_total")["redis"] > 0)
    site.send([{"user_id": "bob", "item_id": "Tarp"}])
    site.wait_for(lambda: sum(site.values("nextclick_lag_seconds").values()) > 0)
    site.wait_for(lambda: sum(site.values("nextclick_lag_records").values()) > 0)
    site.wait_for_values("nextclick_open_sessions", {})
    assert site.value("nextclick_lists_total") == 1
    server.rename(f"{ledger}-aside", ledger)
    site.wait_for(lambda: site.value("nextclick_lists_total") == 2)
