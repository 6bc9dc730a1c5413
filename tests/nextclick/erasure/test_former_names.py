"""Erasures are recorded with partial settings, and found again under a new name."""

import pytest
from aiokafka.errors import KafkaTimeoutError
from confluent_kafka import Consumer, TopicPartition

from nextclick.cli.commands.forget import run_forget
from nextclick.erasure import former_names
from streams.transport.kafka.cluster import Cluster
from tests.integration.test_erasure_ledger import erase, erase_as_the_release_did, in_ledger, settings_of


@pytest.fixture
def site(site):
    """Its group has read its click topic, and its events topic exists."""
    site.create_topic(site.clicks, 1)
    site.create_topic(site.events, 1)
    consumer = Consumer({"bootstrap.servers": site.kafka, "group.id": site.name, "log_level": 0})
    consumer.commit(offsets=[TopicPartition(site.clicks, 0, 0)], asynchronous=False)
    consumer.close()
    return site


def renamed(site):
    return settings_of(site, prefix="shop.", name=f"{site.name}-2")


def test_forget_with_a_name_and_no_prefix_holds_after_a_rename(site):
    run_forget(settings_of(site), "bob")
    assert in_ledger(renamed(site), "bob") == {"bob"}


def test_a_record_signed_with_another_prefix_does_not_disown_unsigned_ones(site):
    erase_as_the_release_did(site, site.name, "ann")
    erase(settings_of(site), "bob")
    assert in_ledger(renamed(site), "ann", "bob") == {"ann", "bob"}


def test_forget_works_where_the_default_click_topic_is_denied(site, monkeypatch, capsys):
    async def look_up(cluster, names, real=Cluster._look_up):
        topics, _ = await real(cluster, [name for name in names if name != "clicks"])
        return topics, [name for name in names if name == "clicks"]

    monkeypatch.setattr(Cluster, "_look_up", look_up)
    run_forget(settings_of(site, clicks_topic="clicks"), "ann")
    assert "denies access to the topic clicks" in capsys.readouterr().err
    assert in_ledger(settings_of(site), "ann") == {"ann"}


def test_a_ledger_with_no_leader_is_an_error_only_if_it_may_be_ours(site, monkeypatch):
    async def end_offsets(settings, topics, real=former_names.end_offsets):
        if leaderless in topics:
            raise KafkaTimeoutError
        return await real(settings, topics)

    erase_as_the_release_did(site, site.name, "ann")
    erase_as_the_release_did(site, f"{site.name}-team", "bob")
    monkeypatch.setattr(former_names, "end_offsets", end_offsets)
    leaderless = f"{site.name}-team-erasures"
    assert in_ledger(renamed(site), "ann", "bob") == {"ann"}
    leaderless = f"{site.name}-erasures"
    with pytest.raises(KafkaTimeoutError):
        in_ledger(renamed(site), "ann")
