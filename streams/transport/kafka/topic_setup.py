"""Creates topics, with the replicas and configs that the cluster allows."""

import logging
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource

log = logging.getLogger("nextclick")

_USUAL_REPLICAS = 3
POLICY, _IN_SYNC, _REPLICAS = "cleanup.policy", "min.insync.replicas", "default.replication.factor"
_SET_ON_TOPIC = 1  # a config's source


class TopicSpec(NamedTuple):
    """The partition count and config that a topic should have."""

    name: str
    partitions: int
    config: dict[str, str]

    @classmethod
    def of(cls, name: str, config: Mapping[str, object], usual_partitions: int) -> "TopicSpec":
        texts = {key: str(value) for key, value in config.items()}
        return cls(name, int(texts.pop("partitions", usual_partitions)), texts)

    def __str__(self) -> str:
        return f"{self.name}: {format_config({'partitions': self.partitions} | self.config)}"


class Config(NamedTuple):
    values: dict[str, str]
    overridden: set[str]  # the keys that are set on the topic itself


class _Refusal(NamedTuple):
    kind: type
    cause: str


def format_config(config: Mapping[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in config.items())


def raise_if_transient(code: int, action: str) -> None:
    """Raise a response's error if trying again may help, so that it is not taken for a refusal."""
    if (error := errors.for_code(code)).retriable and error is not errors.UnknownTopicOrPartitionError:
        raise error(action)


async def read_configs(
    admin: AIOKafkaAdminClient, kind: str, names: Iterable[str], keys: Iterable[str]
) -> dict[str, Config]:
    """Return the configs that Kafka lets us see."""
    configs = {}
    resources = [ConfigResource(kind, name, dict.fromkeys(keys)) for name in names]
    for response in await admin.describe_configs(resources):
        for code, _, _, name, entries in response.resources:
            raise_if_transient(code, f"while reading the config of {kind} {name}")
            if not code:
                values = {key: value for key, value, *_ in entries if value}
                configs[name] = Config(values, {key for key, _, _, by, *_ in entries if by == _SET_ON_TOPIC})
    return configs


async def create(
    admin: AIOKafkaAdminClient, broker: int, specs: Iterable[TopicSpec], replicas: int | None
) -> dict[str, str]:
    """Create the topics, and return the cause for each that Kafka refuses."""
    found = await read_configs(admin, "broker", [str(broker)], (_REPLICAS, _IN_SYNC))
    defaults = found[str(broker)].values if found else {}
    default_replicas = int(defaults.get(_REPLICAS, 1))  # 1 is what a broker says when nobody has chosen
    # Try each count in turn: Kafka lists only live brokers, but places replicas on stopped ones too.
    counts = (
        [replicas or default_replicas] if replicas or default_replicas > 1 else range(_USUAL_REPLICAS, 0, -1)
    )
    waiting = list(specs)
    refusals: dict[str, _Refusal | None] = {}
    for count in counts:
        in_sync = min(count, max(int(defaults.get(_IN_SYNC, 1)), min(2, count - 1)))
        tried = [spec._replace(config=spec.config | {_IN_SYNC: str(in_sync)}) for spec in waiting]
        refused, waiting = await _create_topics(admin, tried, count), []
        for spec in tried:
            refusal = refused.get(spec.name)
            if refusal and refusal.kind in (errors.PolicyViolationError, errors.InvalidConfigurationError):
                refusal = await _create_as_allowed(admin, spec, count)
            if refusal and refusal.kind is errors.InvalidReplicationFactorError:
                waiting.append(spec)
            refusals[spec.name] = refusal
        if not waiting:
            break
    return {name: _advice(refusal) for name, refusal in refusals.items() if refusal}


def _advice(refusal: _Refusal) -> str:
    about_replicas = refusal.kind is errors.InvalidReplicationFactorError or "replica" in refusal.cause
    return refusal.cause + ("; see NEXTCLICK_REPLICAS" if about_replicas else "")


async def _create_topics(
    admin: AIOKafkaAdminClient, specs: Iterable[TopicSpec], replicas: int, *, validate_only: bool = False
) -> dict[str, _Refusal]:
    topics = [NewTopic(spec.name, spec.partitions, replicas, topic_configs=spec.config) for spec in specs]
    refusals = {}
    for name, code, cause in (await admin.create_topics(topics, validate_only=validate_only)).topic_errors:
        raise_if_transient(code, f"while creating the topic {name}")
        if (kind := errors.for_code(code)) not in (errors.NoError, errors.TopicAlreadyExistsError):
            refusals[name] = _Refusal(kind, (cause or kind.__name__).rstrip("."))
    return refusals


async def _create_as_allowed(admin: AIOKafkaAdminClient, spec: TopicSpec, replicas: int) -> _Refusal | None:
    """Create a topic without the configs that the cluster forbids, as managed ones do.

    The cleanup policy is never left out.
    """
    kept = {key: value for key, value in spec.config.items() if key == POLICY}
    for key in sorted(spec.config.keys() - kept.keys(), key=lambda key: key != _IN_SYNC):
        more = kept | {key: spec.config[key]}
        if not await _create_topics(admin, [spec._replace(config=more)], replicas, validate_only=True):
            kept = more
    if not (refused := await _create_topics(admin, [spec._replace(config=kept)], replicas)):
        left_out = format_config({key: value for key, value in spec.config.items() if key not in kept})
        log.warning("the topic %s is created without %s, which Kafka refuses", spec.name, left_out)
    return refused.get(spec.name)
