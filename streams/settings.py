"""Settings of the stream stages, and the value types that all settings share.

Settings modules must import nothing heavy, because `--help` loads them.
"""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _duration(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *(ms|s|m|h|d)", str(value).strip())):
        raise ValueError("write a duration with its unit, as in 500ms, 90s, 30m, 6h or 30d")
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2]])


def _names(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _pairs(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = [pair.partition("=") for pair in _names(value)]
    if not all(sign for _, sign, _ in pairs):
        raise ValueError("write name=value, with commas between several")
    return {name.strip(): text.strip() for name, _, text in pairs}


def _registry_url(url: str) -> str:
    if "@" in url:
        raise ValueError("give the login in schema_registry_username and schema_registry_password")
    if not re.fullmatch(
        r"https?://([\w-]+(\.[\w-]+)*\.?|\[[\da-fA-F:]+])(:\d{1,5})?(/[\w.~%/:-]*)?", url, re.ASCII
    ):
        raise ValueError("write one URL, as in https://registry.example.com:8081")
    return url


# A flag or a variable spells a list as `a,b` and a table as `a=1,b=2`; nextclick.toml may too.
Duration = Annotated[timedelta, BeforeValidator(_duration), Field(ge=timedelta(milliseconds=1))]
FROM_COMMAS = BeforeValidator(_names)
FROM_PAIRS = BeforeValidator(_pairs)


def milliseconds(duration: timedelta) -> int:
    return duration // timedelta(milliseconds=1)


class SettingsGroup(BaseModel):
    """The settings of one component. Names are unique over all groups; a field's docstring is its help."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,  # it may hold a password
    )


RoleName = Annotated[
    Literal[
        "view",
        "like",
        "cart",
        "purchase",
        "search",
        "negative",
        "dislike",
        "impression",
        "identify",
        "ignored",
    ],
    BeforeValidator(lambda name: str(name).strip().lower()),
]


class RoleSettings(SettingsGroup):
    event_roles: Annotated[dict[str, RoleName], FROM_PAIRS] = {}
    """Roles of event types, as in seen=impression,paid=purchase. These extend and override the usual
    names."""


class BehaviourSettings(RoleSettings):
    session_gap: Duration = timedelta(minutes=30)
    """A longer pause than this starts a new session."""
    window: Duration = timedelta(minutes=15)
    """Length of the sliding behaviour window."""
    visitor_expiry: Duration = timedelta(days=30)
    """A visitor idle for longer than this is forgotten."""


TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
Mechanism = Annotated[
    Literal["plain", "scram-sha-256", "scram-sha-512"], BeforeValidator(lambda name: str(name).lower())
]
_TLS_FILES = ("kafka_ca_file", "kafka_cert_file", "kafka_key_file")
_LOGIN = ("kafka_sasl", "kafka_username", "kafka_password")


class PrefixSettings(SettingsGroup):
    prefix: str = Field(default="", pattern=r"^[A-Za-z0-9._-]{0,100}$")
    """Added to the default `name` and default topic names, as in `shop-a.`, so that installations can share
    servers."""

    @model_validator(mode="before")
    @classmethod
    def _prefix_defaults(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and (prefix := given.get("prefix"))):
            return given
        defaults: dict[str, object] = {}
        for name, field in cls.model_fields.items():
            if name == "name" or name.endswith("_topic"):
                if isinstance(field.default, tuple):
                    defaults[name] = [f"{prefix}{topic}" for topic in field.default]
                elif field.default:
                    defaults[name] = f"{prefix}{field.default}"
        return defaults | given


class KafkaSettings(PrefixSettings):
    kafka: Annotated[tuple[str, ...], FROM_COMMAS, Field(min_length=1)] = ("localhost:9092",)
    """Kafka's bootstrap servers, as host:port."""
    kafka_tls: bool = False
    """Connect to Kafka over TLS, verifying certificate and host name. On by default with SASL or a TLS
    file."""
    kafka_ca_file: str | None = None
    """PEM file of the CAs that sign the brokers' certificates; the system's if unset."""
    kafka_cert_file: str | None = None
    """PEM file of the client's certificate, for brokers that ask for one."""
    kafka_key_file: str | None = None
    """PEM file of that certificate's unencrypted key, unless the certificate's file holds it."""
    kafka_sasl: Mechanism | None = None
    """The SASL mechanism: plain, scram-sha-256 or scram-sha-512."""
    kafka_username: str | None = None
    """The user to log in to Kafka as."""
    kafka_password: SecretStr | None = None
    """That user's password. Prefer the variable: others on the machine can see command-line flags."""
    schema_registry: Annotated[str, AfterValidator(_registry_url)] | None = None
    """URL of a Confluent-compatible schema registry, to read Avro, Protobuf and JSON Schema records."""
    schema_registry_username: str | None = None
    """The user, or API key, to log in to the registry as."""
    schema_registry_password: SecretStr | None = None
    """That user's password, or the key's secret. Prefer the variable to the flag."""
    schema_registry_ca_file: str | None = None
    """PEM file of the CAs that sign the registry's certificate; the system's if unset."""
    schema_registry_cert_file: str | None = None
    """PEM file of the client's certificate, for a registry that asks for one."""
    schema_registry_key_file: str | None = None
    """PEM file of that certificate's unencrypted key, unless the certificate's file holds it."""
    clicks_topic: Annotated[tuple[TopicName, ...], FROM_COMMAS, Field(min_length=1)] = ("clicks",)
    """The topics that clicks arrive on."""
    partitions: int = Field(default=8, ge=1, le=4096)
    """Partitions of each topic that nextclick creates, except signals, snapshots and erasures. The events
    topic's count is the maximum number of workers."""
    replicas: int | None = Field(default=None, ge=1, le=32767)
    """Replicas of each topic that nextclick creates. If unset, the brokers' default if it is above 1, or else
    one for each broker, up to 3."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_tls(cls, given: Any) -> Any:
        if isinstance(given, dict) and any(given.get(name) for name in ("kafka_sasl", *_TLS_FILES)):
            return {"kafka_tls": True} | given
        return given

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        missing = [name for name in _LOGIN if not getattr(self, name)]
        if 0 < len(missing) < len(_LOGIN):
            raise ValueError(f"logging in to Kafka also needs {' and '.join(missing)}")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise ValueError("kafka_key_file also needs kafka_cert_file")
        for name in _TLS_FILES:
            if getattr(self, name) and not self.kafka_tls:
                raise ValueError(f"{name} is for TLS, but kafka_tls is false; unset one of them")
        return self

    @model_validator(mode="after")
    def _check_registry(self) -> Self:
        if bool(self.schema_registry_username) != bool(self.schema_registry_password):
            raise ValueError("set both schema_registry_username and schema_registry_password, or neither")
        if self.schema_registry_key_file and not self.schema_registry_cert_file:
            raise ValueError("schema_registry_key_file also needs schema_registry_cert_file")
        has_files = self.schema_registry_ca_file or self.schema_registry_cert_file
        if has_files and not (self.schema_registry or "").startswith("https:"):
            raise ValueError("the registry's TLS files need a schema_registry that starts with https://")
        return self


class StateSettings(PrefixSettings):
    redis: SecretStr = SecretStr("redis://localhost:6379")
    """URL of Redis, or of any node of a Redis Cluster; rediss:// for TLS."""
    name: TopicName = "nextclick"
    """Name of this installation: its consumer group, and the prefix of its Redis keys and own topics."""


class ListenSettings(SettingsGroup):
    host: str = "127.0.0.1"
    """The address to answer HTTP on."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """The port to answer HTTP on. Without one, a worker does not listen."""


class TransportSettings(KafkaSettings, StateSettings):
    posted_topic: TopicName | None = None
    """The topic that events posted over HTTP go to, which workers read too; NAME-posted if unset."""
    recommendations_topic: TopicName = "recommendations"
    """The topic that lists go to."""
    sessions_topic: TopicName = "sessions"
    """The topic that summaries of closed sessions go to."""
    dead_letters_topic: TopicName = "dead-letters"
    """The topic that rejected records go to."""
    catalog_topic: TopicName = "catalog"
    """The compacted topic of the catalogue."""
    fetch_bytes: int = Field(default=512 * 1024, ge=1, le=8 * 1024 * 1024)
    """The most bytes to read from a partition at a time, which limits the size of a batch."""
    snapshot_every: Duration = timedelta(minutes=5)
    """How often the live signals are saved. A starting worker loads the snapshot, and replays the signal
    updates since."""

    @property
    def posted(self) -> str:
        return self.posted_topic or f"{self.name}-posted"

    @property
    def events(self) -> str:
        return f"{self.name}-events"

    @property
    def signals(self) -> str:
        return f"{self.name}-signals"

    @property
    def snapshots(self) -> str:
        return f"{self.name}-snapshots"

    @property
    def erasures(self) -> str:
        return f"{self.name}-erasures"

    @model_validator(mode="after")
    def _check_topics_differ(self) -> Self:
        outputs = [self.recommendations_topic, self.sessions_topic, self.dead_letters_topic]
        outputs += [self.events, self.signals, self.snapshots, self.erasures, self.catalog_topic]
        for topic in outputs:
            if outputs.count(topic) > 1 or topic in (*self.clicks_topic, self.posted):
                raise ValueError(f"the topic {topic} is named for two jobs; give each its own")
        return self
