"""Erasures hold whatever the clocks say, under a new name, and when their topic is lost."""

import asyncio
import json
import time
from contextlib import aclosing, suppress

import pyarrow as pa
import pytest
from confluent_kafka import Consumer, TopicPartition

from nextclick.archive.archiver import Archiver
from nextclick.cli.main import main
from nextclick.erasure.follower import Ledger, models_copy
from nextclick.erasure.recording import read_ledger, record_erasure
from nextclick.retraining.training_data import read_erasures
from nextclick.runtime.topics import topic_configs
from nextclick.settings import Settings, load_settings
from streams.erasure.ledger import NEVER, Erasures, entry_of
from streams.storage.files import Storage
from streams.storage.ownership import Identity, Ownership
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.producer import Producer
from tests.nextclick.archive.test_archive import Topic
from tests.support.installation import Installation

HOUR_MS = 3_600_000


def settings_of(site, **changes):
    flags = site.settings | {"archive": site.folder / "archive", "archive_every": "50ms"} | changes
    return load_settings({name: str(value) for name, value in flags.items()})


def with_cluster(settings, action):
    async def run():
        async with Cluster.connect(settings) as cluster:
            return await action(cluster)

    return asyncio.run(run())


def erased(erasures, *users):
    cutoffs = erasures.cutoffs_of(pa.array(users)).tolist()
    return {user for user, cutoff in zip(users, cutoffs, strict=True) if cutoff != NEVER}


def in_ledger(settings, *users):
    return erased(with_cluster(settings, lambda cluster: read_ledger(settings, cluster, Erasures())), *users)


def produce(site, topic, value, key=None, **options):
    producer = site.producer()
    producer.produce(topic, value, key, **options)
    assert not producer.flush(60)


def erase(settings, user):
    async def action(cluster):
        topics = await cluster.ensure(topic_configs(settings, settings.events, settings.erasures))
        async with aclosing(Producer(settings)) as sender:
            await record_erasure(settings, cluster, sender, topics[settings.events], user)

    with_cluster(settings, action)


def erase_as_the_release_did(site, name, user):
    site.create_topic(f"{name}-erasures", 1, cleanup_policy="compact")
    produce(site, f"{name}-erasures", b'{"format":1,"cutoff_ms":5}', entry_of(user, 5)[0])


def handled(site):
    return sum(count for outcome, count in site.counts().items() if outcome != "retimed")


def archive_until(settings, condition):
    async def run():
        archiving = asyncio.create_task(Archiver(settings).run())
        async with asyncio.timeout(120):
            while not archiving.done() and not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        archiving.cancel()
        with suppress(asyncio.CancelledError):
            await archiving

    asyncio.run(run())


@pytest.fixture
def command(site, monkeypatch, capsys):
    def run(*arguments, **changes):
        with monkeypatch.context() as patch:
            patch.chdir(site.folder)
            for name, value in (site.settings | changes).items():
                patch.setenv(f"NEXTCLICK_{name.upper()}", str(value))
            assert main(arguments) == 0
        return capsys.readouterr().out

    return run


def test_an_erasure_holds_against_a_fast_clock_and_under_a_new_name(site, command):
    def click_an_hour_fast(item, field="user_id"):
        fast_ms = time.time_ns() // 1_000_000 + HOUR_MS - 60_000  # Kafka refuses more than an hour
        click = {field: "ann", "item_id": item, "timestamp": fast_ms}
        produce(site, site.clicks, json.dumps(click), timestamp=fast_ms)

    def archived():
        return sorted((row[0], row[2]) for row in site.archived())

    worker = site.start_worker()
    site.wait_for(site.store.layout)
    click_an_hour_fast("applied")
    click_an_hour_fast("dead letter", field="who")
    site.send([{"user_id": "bob", "item_id": "kettle"}, {"user_id": "cy", "item_id": "tent"}])
    site.wait_for(lambda: handled(site) == 4)
    site.stop(worker)
    archive_until(settings_of(site), lambda: len(archived()) == 3)
    click_an_hour_fast("backlog")
    click_an_hour_fast("dead letter in the backlog", field="who")

    # It is given the name alone, and another folder.
    assert command("forget", "ann", clicks_topic="", models="elsewhere") == "erased 'ann'\n"
    assert "no state was found for 'anm'" in command("forget", "anm")
    click_an_hour_fast("afterwards")

    with Installation(site.kafka, site.redis, site.folder) as renamed:
        renamed.settings = site.settings | {"name": renamed.name, "models": site.folder / "new models"}
        renamed.start_worker()
        renamed.wait_for(lambda: handled(renamed) == 7)
        assert "re-sent 2 events" in command(
            "dead-letters", "--resend", "--field", "user_id=who", name=renamed.name
        )
        renamed.wait_for(lambda: handled(renamed) == 9)
        assert renamed.visitor("ann")["recent_items"] == ["afterwards"]
        assert [one["user_id"] for one in site.read(site.lists)].count("ann") == 2

        command("forget", "bob", name=renamed.name, models="elsewhere")
        site.send([{"user_id": "bob", "item_id": "a new history"}])
        renamed.wait_for(lambda: handled(renamed) == 10)
        renamed.wait_for(lambda: len(models_copy(settings_of(renamed), None).read()) == 3)
    kept = [("bob", "a new history"), ("cy", "tent"), ("cy", "tent")]  # one tent under each name
    archive_until(settings_of(renamed), lambda: [row for row in archived() if row[1] != "afterwards"] == kept)

    for folders in ({"models": site.folder / "none"}, {"archive": site.folder / "none"}):
        flags = {
            "name": renamed.name,
            "models": site.folder / "new models",
            "archive": site.folder / "archive",
        }
        offline = load_settings({name: str(value) for name, value in (flags | folders).items()})
        assert erased(read_erasures(offline, from_archive=True), "ann", "bob", "cy") == {"ann", "bob"}


def test_only_ledgers_with_the_same_prefix_and_clicks_are_inherited(site):
    prefix, clicks = f"{site.name}.", site.clicks
    site.create_topic(clicks, 1)

    erase(settings_of(site, prefix=prefix, name=f"{site.name}-a"), "of an old name")
    erase(settings_of(site, prefix=prefix, name=f"{site.name}-b", clicks_topic="other"), "of other clicks")
    erase(settings_of(site, prefix=f"{site.name}-x.", name=f"{site.name}-c"), "of another prefix")

    def commit(group):
        consumer = Consumer({"bootstrap.servers": site.kafka, "group.id": group, "log_level": 0})
        consumer.commit(offsets=[TopicPartition(clicks, 0, 0)], asynchronous=False)
        consumer.close()

    erase_as_the_release_did(site, f"{site.name}-d", "of 0.2.0, by its group")
    commit(f"{site.name}-d")
    erase_as_the_release_did(site, f"{site.name}-e", "of 0.2.0, by its events")
    (events := Topic()).take_numbered(0, 1)  # from the topic `clicks`
    site.create_topic(f"{site.name}-e-events", 1)
    produce(site, f"{site.name}-e-events", events[0].value)
    erase_as_the_release_did(site, f"{site.name}-y.nextclick", "of 0.2.0 under another prefix")
    site.create_topic(f"{site.name}-y.sessions", 1)
    commit(f"{site.name}-y.nextclick")
    erase_as_the_release_did(site, f"{prefix}nextclick", "of 0.2.0, by its default name")
    site.create_topic(f"{site.name}-team-erasures", 1)
    produce(site, f"{site.name}-team-erasures", b"no ledger")

    ours = {"of an old name", "of 0.2.0, by its group"}
    users = [*ours, "of other clicks", "of another prefix", "of 0.2.0 under another prefix"]
    users += ["of 0.2.0, by its events", "of 0.2.0, by its default name"]
    assert in_ledger(settings_of(site, prefix=prefix), *users) == ours
    assert in_ledger(settings_of(site, prefix=prefix, clicks_topic="clicks"), *users) == {users[-2]}
    assert in_ledger(settings_of(site, prefix=prefix, clicks_topic=f"{prefix}clicks"), *users) == {users[-1]}


@pytest.mark.parametrize("survivor", ["process", "copy"])
def test_a_deleted_ledger_is_filled_again(site, survivor):
    (site.folder / "a file").touch()
    settings = settings_of(
        site, models=site.folder / ("models" if survivor == "copy" else "a file/unwritable")
    )
    erase(settings_of(site, models=site.folder / "elsewhere"), "ann")

    async def action(cluster):
        async def started():
            ledger = Ledger(settings, cluster, Erasures(), [models_copy(settings, Identity.of(settings))])
            await ledger.load()
            await ledger.sync()
            return ledger

        ledger = await started()
        site.admin.delete_topics([settings.erasures])[settings.erasures].result()
        site.wait_for(lambda: not site.partitions(settings.erasures))
        await cluster.ensure(topic_configs(settings, settings.erasures))
        await (ledger.sync() if survivor == "process" else started())

    with_cluster(settings, action)
    assert [record.key() for record in site.records(settings.erasures)] == [entry_of("ann", 0)[0]]


def test_training_tries_the_default_address_if_the_workers_use_it(site, caplog):
    class Local(Settings):
        kafka: tuple[str, ...] = (site.kafka,)

    erase(settings_of(site, models=site.folder / "elsewhere"), "ann")
    settings = Local(name=site.name, models=str(site.folder / "models"), archive=str(site.folder / "archive"))
    assert not read_erasures(settings, from_archive=False)
    assert "no Kafka address is set" in caplog.text
    Ownership(Storage(settings.models, "models")).claim(Identity.of(settings))
    assert erased(read_erasures(settings, from_archive=False), "ann") == {"ann"}
