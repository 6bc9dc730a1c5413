import asyncio

from streams.settings import KafkaSettings
from streams.transport.kafka.cluster import Cluster
from tests.support.topic_tools import config_of


def test_a_topic_that_exists_at_start_up_is_warned_of_and_left_as_it_is(site, caplog):
    async def start():
        async with Cluster.connect(KafkaSettings(kafka=site.kafka)) as cluster:
            await cluster.ensure({topic: {"cleanup.policy": "compact"}})

    site.create_topic(topic := f"{site.name}-catalog", 1)
    before = config_of(site, topic)
    asyncio.run(start())
    assert "loses records that are needed; set cleanup.policy=compact" in caplog.text
    assert config_of(site, topic) == before
