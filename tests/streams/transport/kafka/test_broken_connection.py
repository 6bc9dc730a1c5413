import asyncio

import pytest
import uvloop
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from streams.settings import KafkaSettings
from streams.transport.kafka.cluster import Cluster


def test_a_write_to_a_connection_that_has_just_broken_is_a_fault_of_kafkas(servers):
    async def write():
        async with Cluster.connect(KafkaSettings(kafka=servers.kafka)) as cluster:
            connection = await cluster._client._get_conn(cluster._client.get_random_node())
            connection._writer.transport.abort()
            await asyncio.sleep(0)  # the socket is closed, and aiokafka's reader has not yet been told
            with pytest.raises(KafkaConnectionError):
                await connection.send(MetadataRequest([]))

    uvloop.run(write())
