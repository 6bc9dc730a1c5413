"""Finds configs under which existing topics would lose records, and fixes auto-created ones."""

import logging
import math
from collections.abc import Iterable, Mapping

from aiokafka.admin import AIOKafkaAdminClient

from streams.transport.kafka.alter_configs import SetTopicConfigRequest
from streams.transport.kafka.topic_setup import (
    POLICY,
    TopicSpec,
    format_config,
    raise_if_transient,
    read_configs,
)

log = logging.getLogger("nextclick")

_RETENTION = ("retention.ms", "retention.bytes")
_TOMBSTONES = "delete.retention.ms"
_LIMITS = (*_RETENTION, _TOMBSTONES)
_FOR_EVER = dict.fromkeys(_RETENTION, "-1")


async def prevent_losses(admin: AIOKafkaAdminClient, specs: Iterable[TopicSpec], *, replaced: bool) -> None:
    """Warn of topics that keep too little, or fix those that were auto-created in place of ours.

    `replaced` says that the topics took the place of ones that this process was using. Only then is a topic
    changed: one that is found at start-up may be someone else's.
    """
    wanted = {spec.name: spec.config for spec in specs if POLICY in spec.config}
    for name, (actual, overridden) in (
        await read_configs(admin, "topic", wanted, (POLICY, *_LIMITS))
    ).items():
        keys = _lossy(wanted[name], actual)
        has, needs = (format_config({key: config[key] for key in keys}) for config in (actual, wanted[name]))
        if replaced and POLICY in keys and wanted[name][POLICY] == "compact" and not overridden:
            choices = [wanted[name], {POLICY: "compact"}, _FOR_EVER]
            if config := await _set_first_allowed(admin, name, choices):
                log.warning("the topic %s had %s, and would lose records; it now has %s", name, has, config)
                continue
        if keys:
            log.warning("the topic %s has %s, and so loses records that are needed; set %s", name, has, needs)


async def keeps_tombstones(admin: AIOKafkaAdminClient, spec: TopicSpec) -> bool:
    """Return whether Kafka shows that compaction drops no tombstone earlier than the spec allows."""
    found = await read_configs(admin, "topic", [spec.name], (POLICY, _TOMBSTONES))
    return bool(found) and _TOMBSTONES not in _lossy(spec.config, found[spec.name].values)


async def _set_first_allowed(
    admin: AIOKafkaAdminClient, topic: str, choices: Iterable[Mapping[str, str]]
) -> str | None:
    """Set the first of the configs that Kafka accepts, and return it as text."""
    for config in choices:
        ((code, *_),) = (await admin._send_request(SetTopicConfigRequest(topic, config))).resources
        raise_if_transient(code, f"while changing the config of {topic}")
        if not code:
            return format_config(config)
    return None


def _lossy(wanted: Mapping[str, str], actual: Mapping[str, str]) -> list[str]:
    """Return the keys of `actual` that keep less than `wanted` does."""

    def limit(config: Mapping[str, str], key: str) -> float:
        return value if (value := int(config.get(key, -1))) >= 0 else math.inf

    policy = actual.get(POLICY, "")
    expires = "delete" in policy and any(limit(actual, key) < math.inf for key in _RETENTION)
    wrong_policy = expires if wanted[POLICY] == "compact" else "compact" in policy
    in_force = _RETENTION if wanted[POLICY] == "delete" else _LIMITS if "compact" in policy else ()
    short = [key for key in in_force if key in wanted and limit(actual, key) < limit(wanted, key)]
    return [POLICY, *short] if wrong_policy else short
