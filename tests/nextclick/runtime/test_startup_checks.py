"""What a worker or an API server refuses at the start, and what it takes over."""

import pytest
from confluent_kafka import Consumer, TopicPartition

from inference.model.store import ModelStore
from nextclick.runtime.output_topics import check_output_topics
from streams.errors import NextclickError
from streams.storage.ownership import Identity
from tests.integration.test_erasure_ledger import settings_of, with_cluster
from tests.integration.test_ownership import list_from, version_served


@pytest.mark.parametrize("foreign", ["topic", "store"])
def test_a_refused_start_creates_no_topic(site, foreign):
    settings = settings_of(site, prefix="b.")
    site.create_topic(site.sessions, 1)
    if foreign == "topic":
        site.send([b"their session"], site.sessions)
    else:
        ModelStore(settings.models).ownership.claim(Identity("a.", "a.nextclick", ()))
    with pytest.raises(NextclickError, match=r"another program's|belongs to"):
        version_served(settings)
    assert [topic for topic in site.admin.list_topics().topics if site.name in topic] == [site.sessions]


@pytest.fixture
def renamed(site):
    """Settings with a new name and a new click topic, for a lists topic that has the old name's output."""
    site.create_topic(site.lists, 1)
    site.send([list_from(site.clicks)], site.lists)
    return settings_of(site, name=f"{site.name}-2", clicks_topic=f"{site.clicks}-v2")


def check(settings, *owner):
    with_cluster(settings, lambda cluster: check_output_topics(settings, cluster, *owner))


def test_lists_of_the_click_topic_in_the_owner_file_are_ours(site, renamed):
    with pytest.raises(NextclickError, match="an installation that reads"):
        check(renamed, Identity("other.", site.name, (site.clicks,)))
    check(renamed, Identity("", site.name, (site.clicks,)))


def test_lists_of_a_former_name_are_ours_once_its_workers_have_stopped(site, renamed):
    site.create_topic(site.clicks, 1)
    site.create_topic(f"{site.name}-erasures", 1)
    worker = Consumer({"bootstrap.servers": site.kafka, "group.id": site.name, "log_level": 0})
    worker.commit(offsets=[TopicPartition(site.clicks, 0, 0)], asynchronous=False)
    worker.subscribe([site.clicks])
    site.wait_for(lambda: worker.poll(0.1) or worker.assignment())
    with pytest.raises(NextclickError, match="an installation that reads"):
        check(renamed)
    worker.close()
    check(renamed)
