"""What an operator or another producer does to topics: configs, deletion, transactions and compaction."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaClient
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords
from confluent_kafka import KafkaException, Message, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, OffsetSpec

from nextclick.settings import Settings
from tests.support.installation import Installation

EAGER_COMPACTION = {
    "cleanup.policy": "compact",
    "delete.retention.ms": "0",
    "segment.ms": "1",
    "min.cleanable.dirty.ratio": "0.0",
}
_FILLER = b'{"item_id": "filler", "available": false}'


def settings_of(site: Installation) -> Settings:
    return Settings.model_validate(site.settings | {"models": str(site.settings["models"])})


def _set(site: Installation, kind: str, name: str, config: Mapping[str, str]) -> None:
    entries = [ConfigEntry(*entry, incremental_operation=AlterConfigOpType.SET) for entry in config.items()]
    resource = ConfigResource(kind, name, incremental_configs=entries)
    site.admin.incremental_alter_configs([resource])[resource].result()


def config_of(site: Installation, topic: str) -> dict[str, str]:
    """Return the topic's config, which is empty if there is no such topic."""
    (described,) = site.admin.describe_configs([ConfigResource("topic", topic)]).values()
    with suppress(KafkaException):
        return {key: entry.value for key, entry in described.result().items()}
    return {}


def set_config(site: Installation, topic: str, config: Mapping[str, str]) -> None:
    _set(site, "topic", topic, config)
    site.wait_for(lambda: config.items() <= config_of(site, topic).items())


def delete_topic(site: Installation, topic: str) -> None:
    site.admin.delete_topics([topic])[topic].result()


@contextmanager
def new_records(site: Installation, topic: str) -> Iterator[list[Message]]:
    """Yield a list that, after the block, holds the records that the topic got during it."""
    latest = {TopicPartition(topic, p): OffsetSpec.latest() for p in site.partitions(topic)}
    ends = site.admin.list_offsets(latest)
    starts = [TopicPartition(topic, p.partition, end.result().offset) for p, end in ends.items()]
    records: list[Message] = []
    yield records
    with site.consumer(topic) as consumer:
        consumer.assign(starts)
        reading = {start.partition for start in starts}

        def read() -> bool:
            for message in consumer.consume(1000, 0.02):
                if (error := message.error()) is None:
                    records.append(message)
                elif error.name() == "_PARTITION_EOF":
                    reading.discard(message.partition())
            return not reading

        site.wait_for(read, pause_s=0)


def abandon_transaction(site: Installation, topic: str) -> None:
    """Leave a transaction in partition 0 for the producer's successor to abort.

    Its marker starts a new producer epoch, as every marker of Kafka 4's Java client does. Compaction keeps
    such a marker's batch, without its record.
    """
    first, second = (site.producer(transactional_id=f"{topic}-feed") for _ in range(2))
    first.init_transactions(60)
    first.begin_transaction()
    first.produce(topic, b'{"item_id": "aborted"}', b"aborted", partition=0)
    first.flush(60)
    second.init_transactions(60)


def _batches(site: Installation, topic: str) -> list[tuple[bool, list[Any]]]:
    """Return the batches of partition 0, of the only broker: whether each is for control, and its records."""

    async def fetch() -> bytes:
        client = AIOKafkaClient(bootstrap_servers=site.kafka)
        try:
            await client.bootstrap()
            data, offset = b"", 0
            while True:  # a fetch ends with its segment
                request = FetchRequest(0, 1, 2**24, 0, [(topic, [(0, offset, 2**24)])], rack_id="")
                ((_, ((*_, more),)),) = (await client.send(client.get_random_node(), request)).topics
                if not more:
                    return data
                data, offset = data + more, list(_parsed(more))[-1].next_offset
        finally:
            await client.close()

    return [(batch.is_control_batch, list(batch)) for batch in _parsed(asyncio.run(fetch()))]


def _parsed(data: bytes) -> Iterator[Any]:
    records = MemoryRecords(data)
    while records.has_next():
        yield records.next_batch()


def compact(site: Installation, topic: str) -> int:
    """Wait until partition 0 has no tombstone or transaction marker. Return its empty control batches.

    The topic needs EAGER_COMPACTION.
    """
    _set(
        site,
        "broker",
        str(site.admin.list_topics(timeout=30).controller_id),
        {"log.cleaner.backoff.ms": "100"},
    )
    producer = site.producer()

    def compacted() -> bool:
        producer.produce(topic, _FILLER, b"filler", partition=0)  # the newest segment is never compacted
        producer.flush(60)
        return not any(
            control or record.value is None
            for control, records in _batches(site, topic)
            for record in records
        )

    site.wait_for(compacted, pause_s=0.2)
    return sum(control for control, _ in _batches(site, topic))
