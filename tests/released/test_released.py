"""Whatever a release stored opens whole. The samples and the expected values come from `make.py`."""

import gzip
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.released import readings
from tests.released.dump import Dump, Restorer
from tests.support.installation import Installation

SAMPLES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json.gz"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request):
    return request.param


@pytest.fixture
def expected(sample):
    return json.loads(gzip.decompress((sample / "expected.json.gz").read_bytes()))


@pytest.fixture
def dump(sample):
    return Dump.read(sample / "servers.json.gz")


@pytest.fixture
def site(servers, sample, tmp_path):
    shutil.copytree(sample / "models", tmp_path / "models")
    with Installation(servers.kafka, servers.redis, tmp_path, **readings.SETTINGS) as installation:
        yield installation


@pytest.fixture
def restore(site, dump, expected):
    """The topics are filled, less the signals that a snapshot holds. The rest is for the test to restore."""
    restorer = Restorer(site, dump)
    restorer.records()
    site.delete_records(f"{site.name}-signals", {0: expected["signals_in_snapshot"]})
    return restorer


def known_part(found, expected):
    """Leave out the fields that have been added since the release."""
    return {name: found.get(name) for name in expected} if found and expected else found


def relative(scores):
    """Scores are shares of all candidates, and those vary with the order in which a catalogue is read."""
    return {item: score / max(scores.values()) for item, score in scores.items()}


def assert_same_lists(found, expected):
    assert found == [pytest.approx(scores, rel=1e-3, abs=1e-5) for scores in expected]


def assert_same_visitors(site, expected):
    for user, features in expected.items():
        found = site.visitor(user)
        assert known_part(found and found | {"user_id": user}, features) == features


def assert_backlog_ends_as_under_the_release(site, expected):
    answered, after = site.read(site.lists), expected["after"]
    site.start("archive")
    site.start_worker()
    site.wait_for_value(lambda: site.counts().total(), sum(after["counts"].values()))
    site.wait_for_value(lambda: readings.sessions(site), after["sessions"])
    site.wait_for_value(site.archived, after["archive"])
    assert_same_visitors(site, after["visitors"])

    lists = site.read(site.lists)
    assert readings.standings(lists) == sorted(readings.standings(answered) + after["lists"])
    for new in (answer for answer in lists if answer not in answered):
        assert all(new["seq"] > old["seq"] for old in answered if old["user_id"] == new["user_id"])


def test_the_current_and_the_previous_model_give_the_same_lists(site, sample, expected):
    for number, (shown, lists) in enumerate(expected["versions"]):
        if number:
            site.run("models", "rollback")
        assert known_part(readings.shown_version(site), shown) == shown
        assert_same_lists(readings.replayed(site, sample / "replay.jsonl"), lists)


def test_training_reads_the_archive_less_those_whom_the_erasure_copies_name(site, sample, dump, expected):
    shutil.copytree(sample / "archive", site.folder / "archive")
    site.settings |= {"name": dump.name, "kafka": ""}
    assert readings.trained_on_archive(site) == expected["trained_on_archive"]


def test_an_installation_goes_on_where_the_release_stopped(site, sample, restore, expected):
    restore.redis()
    restore.archive(sample / "archive")
    restore.offsets(rewound=site.clicks)  # so only the high-water marks can detect repeats
    assert_same_visitors(site, expected["visitors"])
    totals = readings.totals(site)
    assert (
        totals | {"outcomes": known_part(totals["outcomes"], expected["totals"]["outcomes"])}
        == (expected["totals"])
    )

    signals, released = readings.signals(site, expected["items"]), expected["signals"]
    assert_same_lists(*([*map(relative, each.pop("lists").values())] for each in (signals, released)))
    assert signals == released

    assert_backlog_ends_as_under_the_release(site, expected)
    assert site.counts() == Counter(expected["after"]["counts"])


def test_redis_and_the_archive_are_rebuilt_from_the_topics(site, restore, expected):
    restore.offsets()
    shutil.rmtree(site.folder / "models" / "erasures")
    letters = site.size(site.dead_letters)
    assert_backlog_ends_as_under_the_release(site, expected)
    assert site.size(site.dead_letters) == letters

    site.send({"user_id": user, "item_id": "Lantern"} for user in expected["erased"])
    site.wait_for(lambda: all(map(site.visitor, expected["erased"])))
    assert [site.visitor(user)["recent_items"] for user in expected["erased"]] == [["Lantern"]] * 2
