"""Copying an installation's topics, group offsets and Redis keys to a file, and back under another name."""

import asyncio
import gzip
from pathlib import Path

import msgspec
import pyarrow.parquet as pq
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from confluent_kafka import TopicCollection
from confluent_kafka.admin import ConfigResource, ConfigSource
from redis import Redis

from streams.transport.kafka.cluster import consuming

# The records keep their times, however far those are from the present.
TIMELESS = {"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**62)}


class Record(msgspec.Struct):
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


class Partition(msgspec.Struct):
    records: list[Record]  # from offset 0, with no gap
    committed: int  # by the workers' group, or -1
    metadata: str


class Topic(msgspec.Struct):
    id: str
    config: dict[str, str]
    partitions: list[Partition]


class Dump(msgspec.Struct):
    name: str
    topics: dict[str, Topic]
    strings: dict[str, tuple[bytes, int]]  # with the seconds to live, or -1
    hashes: dict[str, dict[str, bytes]]
    sorted_sets: dict[str, dict[str, float]]

    def write(self, path):
        path.write_bytes(gzip.compress(msgspec.json.encode(self), mtime=0))

    @classmethod
    def read(cls, path):
        return msgspec.json.decode(gzip.decompress(path.read_bytes()), type=cls)


def topic_id(site, name):
    found = site.admin.describe_topics(TopicCollection([name]))[name].result().topic_id
    return (
        f"{found.get_most_significant_bits() % 2**64:016x}{found.get_least_significant_bits() % 2**64:016x}"
    )


def group_offsets(site):
    """Fetch the group's offsets with aiokafka: confluent-kafka reads past the end of an offset's metadata."""

    async def fetch():
        admin = AIOKafkaAdminClient(bootstrap_servers=site.kafka)
        try:
            await admin.start()
            return await admin.list_consumer_group_offsets(site.name)
        finally:
            await admin.close()

    return asyncio.run(fetch())


def dump_topic(site, name, offsets):
    (config,) = site.admin.describe_configs([ConfigResource("topic", name)]).values()
    own = [c for c in config.result().values() if c.source == ConfigSource.DYNAMIC_TOPIC_CONFIG.value]
    partitions = [Partition([], *offsets.get((name, number), (-1, ""))) for number in site.partitions(name)]
    for message in site.records(name):
        records = partitions[message.partition()].records
        assert message.offset() == len(records)
        records.append(
            Record(message.timestamp()[1], message.key(), message.value(), message.headers() or [])
        )
    return Topic(topic_id(site, name), {entry.name: entry.value for entry in own}, partitions)


def dump(site):
    offsets, names = group_offsets(site), sorted(site.admin.list_topics(timeout=30).topics)
    topics = {name: dump_topic(site, name, offsets) for name in names if name.startswith(site.name)}
    found = Dump(site.name, topics, {}, {}, {})
    with Redis.from_url(site.redis) as redis:
        for key in sorted(map(bytes.decode, redis.keys(f"{site.name}:*"))):
            if (kind := redis.type(key)) == b"string":
                found.strings[key] = redis.get(key), redis.ttl(key)
            elif kind == b"hash":
                found.hashes[key] = {field.decode(): value for field, value in redis.hgetall(key).items()}
            else:
                found.sorted_sets[key] = {
                    m.decode(): at for m, at in redis.zrange(key, 0, -1, withscores=True)
                }
    return found


class Restorer:
    """Fills `site` from a dump.

    Kafka gives each new topic a new id, and the stored formats hold ids and the installation's name as text.
    So each is replaced by the new one, which is as long. No other byte changes.
    """

    def __init__(self, site, dump):
        self.site, self.dump = site, dump
        self.renames = {dump.name: site.name}
        for name, topic in dump.topics.items():
            site.create_topic(self.renamed(name), len(topic.partitions), **topic.config | TIMELESS)
            self.renames[topic.id] = new_id = topic_id(site, self.renamed(name))
            self.renames[topic.id[:12]] = new_id[:12]  # as the archive's file names have it

    def renamed(self, data):
        if isinstance(data, str):
            return self.renamed(data.encode()).decode()
        for old, new in self.renames.items():
            data = data and data.replace(old.encode(), new.encode())
        return data

    def partitions(self):
        for name, topic in self.dump.topics.items():
            for number, partition in enumerate(topic.partitions):
                yield self.renamed(name), number, partition

    def records(self):
        producer = self.site.producer()
        for topic, number, partition in self.partitions():
            for record in partition.records:
                headers = [(name, self.renamed(value)) for name, value in record.headers]
                place = {"partition": number, "timestamp": record.timestamp, "headers": headers}
                producer.produce(topic, self.renamed(record.value), record.key, **place)
        assert producer.flush(60) == 0

    def offsets(self, rewound=None):
        """Commit the group's offsets, but 0 for the topic `rewound`."""
        offsets = {
            TopicPartition(topic, number): (
                0 if topic == rewound else at.committed,
                self.renamed(at.metadata),
            )
            for topic, number, at in self.partitions()
            if at.committed >= 0
        }

        async def commit():
            options = {"group_id": self.site.name, "enable_auto_commit": False, "fetch_max_wait_ms": 20}
            consumer = AIOKafkaConsumer(bootstrap_servers=self.site.kafka, **options)
            async with consuming(consumer, list(offsets)):
                await consumer.commit(offsets)

        asyncio.run(commit())

    def redis(self):
        with Redis.from_url(self.site.redis) as redis:
            for key, (value, ttl_s) in self.dump.strings.items():
                redis.set(self.renamed(key), value, ex=ttl_s if ttl_s > 0 else None)
            for key, fields in self.dump.hashes.items():
                redis.hset(self.renamed(key), mapping={f: self.renamed(value) for f, value in fields.items()})
            for key, members in self.dump.sorted_sets.items():
                redis.zadd(self.renamed(key), members)

    def archive(self, folder: Path):
        for path in folder.rglob("*.parquet"):
            rows = pq.ParquetFile(path).read()
            footer = {key: self.renamed(value) for key, value in rows.schema.metadata.items()}
            target = self.site.folder / "archive" / self.renamed(str(path.relative_to(folder)))
            target.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(rows.replace_schema_metadata(footer), target)
