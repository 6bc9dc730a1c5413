"""The job in Faust as its manual has it: an agent that takes one event at a time, and a table."""

import gc
import secrets
from typing import Any

import faust
import uvloop

from benchmarks.peers.job import Job
from benchmarks.peers.ranking import ranker_unless_off
from nextclick.settings import load_settings


async def main() -> None:
    settings = load_settings({})
    job = Job(settings, ranker_unless_off(settings))
    app = faust.App(
        settings.name,
        broker=[f"kafka://{server}" for server in settings.kafka],
        datadir=f"faust-{secrets.token_hex(4)}",
        store="memory://",
        key_serializer="raw",
        value_serializer="raw",
        topic_partitions=settings.partitions,
        topic_disable_leader=True,
        web_enabled=False,
        stream_recovery_delay=0,
        stream_buffer_maxsize=100_000,  # a full buffer pauses fetching for up to a second
        producer_linger=0.05,
        producer_max_batch_size=900_000,
    )
    visitors = app.Table("visitors", key_type=bytes, value_type=bytes)
    lists, sessions = app.topic(settings.recommendations_topic), app.topic(settings.sessions_topic)

    async def answer(stream: Any) -> None:
        async for value in stream:
            click = stream.current_event.message
            outcome = job.run(value, visitors.get(click.key), click.partition, click.offset)
            visitors[click.key] = outcome.state
            await lists.send(key=click.key, value=outcome.answer)
            if outcome.summary:
                await sessions.send(key=click.key, value=outcome.summary)

    app.agent(app.topic(*settings.clicks_topic))(answer)
    gc.freeze()
    await app.start()
    await app.wait_until_stopped()


uvloop.run(main())
