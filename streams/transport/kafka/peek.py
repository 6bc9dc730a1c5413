"""One-off reads of topics: their names, their end offsets and a sample of their records."""

from collections.abc import AsyncGenerator, Mapping

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import TopicAuthorizationFailedError

from streams.errors import NextclickError
from streams.settings import KafkaSettings
from streams.transport.kafka.cluster import Cluster, Topic, client_options, consuming, partitions_in
from streams.transport.kafka.scan import scanning

_SAMPLE = 20


class UnreadableError(NextclickError):
    """The topic's ACLs do not let this user read it."""


async def topic_names(settings: KafkaSettings) -> set[str]:
    """Return the topics that this user may describe."""
    async with consuming(consumer := AIOKafkaConsumer(**client_options(settings)), []):
        return set(await consumer.topics())


async def end_offsets(settings: KafkaSettings, topics: Mapping[str, Topic]) -> dict[TopicPartition, int]:
    """Return each partition's next offset, past open transactions too."""
    if not topics:
        return {}
    async with consuming(consumer := AIOKafkaConsumer(**client_options(settings)), []):
        return dict(await consumer.end_offsets(partitions_in(topics)))


async def sample(
    settings: KafkaSettings, cluster: Cluster, topic: str
) -> AsyncGenerator[ConsumerRecord, None]:
    """Yield some of each partition's newest records, and then some of each one's oldest."""
    try:
        async with scanning(settings, cluster, topic) as scanner:
            starts = [(partition, span.stop - _SAMPLE) for partition, span in scanner.spans.items()]
            starts += [(partition, 0) for partition, span in scanner.spans.items() if len(span) > _SAMPLE]
            for partition, start in starts:
                async for records in scanner.read(partition, start):
                    for record in records[:_SAMPLE]:
                        yield record
                    break
    except NextclickError as error:
        if isinstance(error.__cause__, TopicAuthorizationFailedError):
            raise UnreadableError(f"Kafka denies reading the topic {topic}") from error
        raise
