"""Creating topics that fit a cluster, and finding what existing ones would lose."""

import logging
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource

log = logging.getLogger("nextclick")

_USUAL_REPLICAS = 3
_POLICY, _IN_SYNC, _REPLICAS = "cleanup.policy", "min.insync.replicas", "default.replication.factor"
_RETENTION = ("retention.ms", "retention.bytes")
_LIMITS = (*_RETENTION, "delete.retention.ms")


class Plan(NamedTuple):
    """A topic as it should be."""

    name: str
    partitions: int
    config: dict[str, str]

    @classmethod
    def of(cls, name: str, config: Mapping[str, object], usual_partitions: int) -> "Plan":
        texts = {key: str(value) for key, value in config.items()}
        return cls(name, int(texts.pop("partitions", usual_partitions)), texts)

    def __str__(self) -> str:
        return f"{self.name}: {_spelt({'partitions': self.partitions} | self.config)}"


class _Refusal(NamedTuple):
    kind: type
    cause: str


def _spelt(config: Mapping[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in config.items())


async def _configs(
    admin: AIOKafkaAdminClient, kind: str, names: Iterable[str], keys: Iterable[str]
) -> dict[str, dict[str, str]]:
    """Return the configs that Kafka lets us see."""
    resources = [ConfigResource(kind, name, dict.fromkeys(keys)) for name in names]
    with suppress(errors.KafkaError):
        return {
            name: {key: value for key, value, *_ in entries if value}
            for response in await admin.describe_configs(resources)
            for code, _, _, name, entries in response.resources
            if not code
        }
    return {}


async def create(
    admin: AIOKafkaAdminClient, broker: int, plans: Iterable[Plan], replicas: int | None
) -> dict[str, str]:
    """Create the topics, and return the cause for each that Kafka refuses."""
    defaults = (await _configs(admin, "broker", [str(broker)], (_REPLICAS, _IN_SYNC))).get(str(broker), {})
    theirs = int(defaults.get(_REPLICAS, 1))  # 1 is what a broker says when nobody has chosen
    # Asked for rather than counted: Kafka lists only live brokers, but places replicas on stopped ones too.
    counts = [replicas or theirs] if replicas or theirs > 1 else range(_USUAL_REPLICAS, 0, -1)
    waiting = list(plans)
    refusals: dict[str, _Refusal | None] = {}
    for count in counts:
        in_sync = min(count, max(int(defaults.get(_IN_SYNC, 1)), min(2, count - 1)))
        tried = [plan._replace(config=plan.config | {_IN_SYNC: str(in_sync)}) for plan in waiting]
        refused, waiting = await _request(admin, tried, count), []
        for plan in tried:
            refusal = refused.get(plan.name)
            if refusal and refusal.kind in (errors.PolicyViolationError, errors.InvalidConfigurationError):
                refusal = await _create_as_allowed(admin, plan, count)
            if refusal and refusal.kind is errors.InvalidReplicationFactorError:
                waiting.append(plan)
            refusals[plan.name] = refusal
        if not waiting:
            break
    return {name: _advice(refusal) for name, refusal in refusals.items() if refusal}


def _advice(refusal: _Refusal) -> str:
    about_replicas = refusal.kind is errors.InvalidReplicationFactorError or "replica" in refusal.cause
    return refusal.cause + ("; see NEXTCLICK_REPLICAS" if about_replicas else "")


async def _request(
    admin: AIOKafkaAdminClient, plans: Iterable[Plan], replicas: int, *, trial: bool = False
) -> dict[str, _Refusal]:
    topics = [NewTopic(plan.name, plan.partitions, replicas, topic_configs=plan.config) for plan in plans]
    return {
        name: _Refusal(kind, (cause or kind.__name__).rstrip("."))
        for name, code, cause in (await admin.create_topics(topics, validate_only=trial)).topic_errors
        if (kind := errors.for_code(code)) not in (errors.NoError, errors.TopicAlreadyExistsError)
    }


async def _create_as_allowed(admin: AIOKafkaAdminClient, plan: Plan, replicas: int) -> _Refusal | None:
    """Leave out the configs that the cluster forbids, as managed ones do, but never the cleanup policy."""
    kept = {key: value for key, value in plan.config.items() if key == _POLICY}
    for key in sorted(plan.config.keys() - kept.keys(), key=lambda key: key != _IN_SYNC):
        more = kept | {key: plan.config[key]}
        if not await _request(admin, [plan._replace(config=more)], replicas, trial=True):
            kept = more
    if not (refused := await _request(admin, [plan._replace(config=kept)], replicas)):
        left_out = _spelt({key: value for key, value in plan.config.items() if key not in kept})
        log.warning("the topic %s is created without %s, which Kafka refuses", plan.name, left_out)
    return refused.get(plan.name)


async def warn_of_losses(admin: AIOKafkaAdminClient, plans: Iterable[Plan]) -> None:
    """Warn of each topic that keeps less than its plan, as far as Kafka shows its config."""
    wanted = {plan.name: plan.config for plan in plans if _POLICY in plan.config}
    for name, actual in (await _configs(admin, "topic", wanted, (_POLICY, *_LIMITS))).items():
        if keys := _lossy(wanted[name], actual):
            has, needs = (_spelt({key: config[key] for key in keys}) for config in (actual, wanted[name]))
            log.warning("the topic %s has %s, and so loses records that are needed; set %s", name, has, needs)


def _lossy(wanted: Mapping[str, str], actual: Mapping[str, str]) -> list[str]:
    def limit(config: Mapping[str, str], key: str) -> float:
        return value if (value := int(config.get(key, -1))) >= 0 else math.inf

    policy = actual.get(_POLICY, "")
    expires = "delete" in policy and any(limit(actual, key) < math.inf for key in _RETENTION)
    wrong_policy = expires if wanted[_POLICY] == "compact" else "compact" in policy
    in_force = _RETENTION if wanted[_POLICY] == "delete" else _LIMITS if "compact" in policy else ()
    short = [key for key in in_force if key in wanted and limit(actual, key) < limit(wanted, key)]
    return [_POLICY, *short] if wrong_policy else short
