"""The job in Quix Streams, with its RocksDB store and changelog.

Only its transactions apply state exactly once, as nextclick does. They make its output exactly once too.
"""

import gc
import secrets

from quixstreams import Application, State, message_context

from benchmarks.peers.job import Job, Outcome
from benchmarks.peers.ranking import ranker_unless_off
from nextclick.settings import load_settings


def main() -> None:
    settings = load_settings({})
    job = Job(settings, ranker_unless_off(settings))
    app = Application(
        ",".join(settings.kafka),
        consumer_group=settings.name,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        state_dir=f"quix-{secrets.token_hex(4)}",
        loglevel="WARNING",
        # By default, a full queue stops fetching for a whole second.
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        producer_extra_config={"linger.ms": 50},
    )
    clicks = app.topic(settings.clicks_topic[0], value_deserializer="bytes")
    lists, sessions = (
        app.topic(name, value_serializer="bytes")
        for name in (settings.recommendations_topic, settings.sessions_topic)
    )

    def answer(value: bytes, state: State[str, bytes]) -> Outcome:
        place = message_context()
        outcome = job.run(value, state.get_bytes("events"), place.partition, place.offset)
        state.set_bytes("events", outcome.state)
        return outcome

    def split(outcome: Outcome, key: bytes, timestamp: int, headers: object) -> bytes:
        """A branch of the dataframe would copy every value."""
        if outcome.summary:
            app._producer.produce(sessions.name, outcome.summary, key)
        return outcome.answer

    app.dataframe(clicks).apply(answer, stateful=True).apply(split, metadata=True).to_topic(lists)
    gc.freeze()
    app.run()


main()
