"""`nextclick dead-letters`: summarise the rejected records, or re-send those that can now be read."""

from collections import Counter
from contextlib import aclosing

import numpy as np
import uvloop

from inference.catalog.index import Catalog
from nextclick.cli.commands.catalog import read_topic
from nextclick.erasure.recording import read_ledger
from nextclick.settings import Settings
from streams.clicks.decoder import ClickDecoder
from streams.erasure.ledger import Erasures
from streams.errors import NextclickError
from streams.events import Kind
from streams.stages.dead_letters import DeadLetter
from streams.stages.resend import DeadLetterQueue, resend_group
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.producer import Producer
from streams.transport.kafka.scan import scanning

_SHOWN_BYTES = 120


async def _show(queue: DeadLetterQueue) -> None:
    counts: Counter[str] = Counter()
    first_of: dict[str, DeadLetter] = {}
    readable = 0
    async for _, dead_letters in queue.waiting():
        for dead_letter in dead_letters.values():
            counts[dead_letter.reason] += 1
            first_of.setdefault(dead_letter.reason, dead_letter)
        batch = queue.decode(dead_letters.values())
        readable += len(np.unique(batch["record"].to_numpy()[batch["kind"].to_numpy() != Kind.REJECTED]))
    for reason, count in counts.most_common():
        dead_letter = first_of[reason]
        print(f"{count:>9,}  {_printable(f'{reason}: {dead_letter.detail}')}")
        value = dead_letter.value and dead_letter.value[:_SHOWN_BYTES]
        place = _printable(
            f"{dead_letter.topic} partition {dead_letter.partition} offset {dead_letter.offset}"
        )
        print(f"{'':11}as in {place}: {value!r}")
    hint = f"; the present settings read {readable:,} of them, which --resend sends on" if readable else ""
    print(f"{counts.total():,} dead letters{hint}")


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


async def _run(settings: Settings, resend: bool) -> None:
    async with (
        Cluster.connect(settings) as cluster,
        scanning(settings, cluster, settings.dead_letters_topic, resend_group(settings)) as scanner,
    ):
        queue = DeadLetterQueue(settings, cluster, scanner, ClickDecoder(settings, settings))
        if not resend:
            await _show(queue)
            return
        if not (events := (await cluster.describe([settings.events])).get(settings.events)):
            raise NextclickError(f"Kafka has no topic {settings.events}; use the workers' name and prefix")
        async with aclosing(Producer(settings)) as producer:
            await read_topic(settings, cluster, producer, catalog := Catalog())
            erasures = await read_ledger(settings, cluster, Erasures())
            resent, remaining = await queue.resend(producer, events, erasures, catalog.variants.to_products)
        print(f"re-sent {resent:,} events; {remaining:,} dead letters remain")


def run_dead_letters(settings: Settings, resend: bool) -> None:
    uvloop.run(_run(settings, resend))
