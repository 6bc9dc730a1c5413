"""The topics of an installation, each with the config it is created with."""

from nextclick.settings import Settings
from streams.settings import milliseconds
from streams.stages.visitor_state import state_lifetime

_DAY_MS = 86_400_000
_WEEK_MS = 7 * _DAY_MS
# Kafka deletes whole segments, so a record outlives its retention by up to this; a week by default.
_DAILY_SEGMENTS = {"segment.ms": _DAY_MS}
_EVERY_RECORD = {"cleanup.policy": "delete"}  # the brokers' default may be to compact


def topic_configs(settings: Settings, *only: str) -> dict[str, dict[str, object]]:
    """Return the config of each topic by name: of those in `only`, or of all if none is given."""
    configs: dict[str, dict[str, object]] = {
        # One partition, since each makes every fetch cost more. A click topic may be named in its place.
        settings.posted: {"partitions": 1, **_EVERY_RECORD, **_DAILY_SEGMENTS},
        **{topic: {**_DAILY_SEGMENTS} for topic in settings.clicks_topic},
        # Kept as long as state lives, so that Redis can be rebuilt from it.
        settings.events: {
            **_EVERY_RECORD,
            "retention.ms": milliseconds(state_lifetime(settings)),
            "retention.bytes": -1,
            **_DAILY_SEGMENTS,
        },
        settings.signals: {
            "partitions": 1,
            **_EVERY_RECORD,
            "retention.ms": _WEEK_MS,
            "retention.bytes": 10 * 2**30,
            **_DAILY_SEGMENTS,
        },
        # Retained by size alone, so that the newest snapshot stays however long the workers are down.
        settings.snapshots: {
            "partitions": 2,
            **_EVERY_RECORD,
            "retention.ms": -1,
            "retention.bytes": 2**29,
            "segment.bytes": 2**27,
        },
        # Keep tombstones for ten years: an item with no record counts as available.
        settings.catalog_topic: {"cleanup.policy": "compact", "delete.retention.ms": 520 * _WEEK_MS},
        settings.erasures: {"partitions": 1, "cleanup.policy": "compact"},
        settings.recommendations_topic: {**_DAILY_SEGMENTS},
        settings.sessions_topic: {**_DAILY_SEGMENTS},
        settings.dead_letters_topic: {**_EVERY_RECORD, "max.message.bytes": 64 * 2**20, **_DAILY_SEGMENTS},
    }
    return {topic: config for topic, config in configs.items() if topic in only or not only}
