"""The topics of an installation, each with the config it is created with."""

from nextclick.settings import Settings
from streams.settings import milliseconds
from streams.transport.owner import state_lifetime

_WEEK_MS = 7 * 86_400_000
_EVERY_RECORD = {"cleanup.policy": "delete"}  # the brokers' default may be to compact


def topic_configs(settings: Settings, *only: str) -> dict[str, dict[str, object]]:
    configs: dict[str, dict[str, object]] = {
        **{topic: {} for topic in settings.clicks_topic},
        # Kept as long as state lives, so that Redis can be rebuilt from it.
        settings.events: {
            **_EVERY_RECORD,
            "retention.ms": milliseconds(state_lifetime(settings)),
            "retention.bytes": -1,
        },
        settings.signals: {
            "partitions": 1,
            **_EVERY_RECORD,
            "retention.ms": _WEEK_MS,
            "retention.bytes": 10 * 2**30,
        },
        # By size alone, so that the newest stays however long the workers are away.
        settings.snapshots: {
            "partitions": 2,
            **_EVERY_RECORD,
            "retention.ms": -1,
            "retention.bytes": 2**29,
            "segment.bytes": 2**27,
        },
        # Without its tombstone, a deleted item would be one with no record, and so available.
        settings.catalog_topic: {"cleanup.policy": "compact", "delete.retention.ms": 520 * _WEEK_MS},
        settings.erasures: {"partitions": 1, "cleanup.policy": "compact"},
        settings.recommendations_topic: {},
        settings.sessions_topic: {},
        settings.dead_letters_topic: {**_EVERY_RECORD, "max.message.bytes": 64 * 2**20},
    }
    return {topic: config for topic, config in configs.items() if topic in only or not only}
