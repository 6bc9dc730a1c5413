import pytest

from streams.clicks.decoder import ClickDecoder
from streams.clicks.settings import ClickSettings
from streams.schemas.decoder import SchemaDecoder
from streams.settings import KafkaSettings
from tests.support.registry import running_registry

NOW_MS = 1_800_000_000_000


@pytest.fixture
def registry():
    with running_registry() as server:
        yield server


@pytest.fixture
def schemas(registry):
    return SchemaDecoder(KafkaSettings(schema_registry=registry.url))


@pytest.fixture
def clicks(registry):
    """Decode values as a worker does, and return some columns. A reject has its reason as its type."""
    decoder = ClickDecoder(ClickSettings(), KafkaSettings(schema_registry=registry.url))

    def decode(values, *columns):
        batch = decoder.decode(values, [NOW_MS] * len(values), NOW_MS)
        return [tuple(row.values()) for row in batch.select(columns).to_pylist()]

    return decode
