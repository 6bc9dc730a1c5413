"""Transient errors: those of Kafka and Redis that a process waits out, rather than stops on."""

from aiokafka.errors import KafkaError
from redis.exceptions import RedisClusterException, RedisError


class FencedError(Exception):
    """Redis no longer holds this owner's fence: another worker took over, or Redis lost writes."""

    def __init__(self, partition: int) -> None:
        super().__init__(f"partition {partition} has another owner in Redis, or an older state")
        self.partition = partition


# Raised when a server is down or a partition has a new owner. A worker claims again and re-reads.
TRANSIENT_ERRORS = (KafkaError, RedisError, RedisClusterException, FencedError, TimeoutError, ConnectionError)


def describe_error(error: Exception) -> str:
    """Return a transient error as one line that names the server."""
    if isinstance(error, KafkaError):
        return f"Kafka: {error}"
    if isinstance(error, RedisError | RedisClusterException | FencedError):
        return f"Redis: {error}"
    return str(error) or "Kafka took too long to answer"
