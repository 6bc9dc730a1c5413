"""A topic of a test's own, for tests that run the transport in their own event loop."""

import asyncio
from collections.abc import Callable

from confluent_kafka.admin import NewPartitions

from tests.support.installation import Installation


class ScratchTopic:
    """Its calls block, so code on the test's event loop sees each change all at once."""

    def __init__(self, site: Installation, partitions: int) -> None:
        self.name = site.clicks
        self._site = site
        self._producer = site.producer()
        site.create_topic(self.name, partitions)

    def write(self, partition: int, *values: str) -> None:
        for value in values:
            self._producer.produce(self.name, value.encode(), partition=partition)
        assert not self._producer.flush(60)

    def grow(self, partitions: int) -> None:
        self._site.admin.create_partitions([NewPartitions(self.name, partitions)])[self.name].result()
        self._site.wait_for(lambda: len(self._site.partitions(self.name)) == partitions)
        self._producer = self._site.producer()

    def recreate(self) -> None:
        partitions = len(self._site.partitions(self.name))
        self._site.admin.delete_topics([self.name])[self.name].result()
        self._site.wait_for(lambda: not self._site.partitions(self.name))
        self._site.create_topic(self.name, partitions)
        self._producer = self._site.producer()


async def until(condition: Callable[[], object], seconds: float = 30) -> None:
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
