"""Connecting to a Redis or a Redis Cluster, and refusing one that would lose state."""

from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from streams.errors import NextclickError


class RedisAwayError(NextclickError):
    """Redis does not answer, which may pass."""


def connect(url: str, patience_s: float) -> Any:
    options: dict[str, Any] = {
        "socket_timeout": patience_s,
        "socket_connect_timeout": min(3, patience_s),
        "retry": Retry(NoBackoff(), 1),
    }
    try:
        parts = urlsplit(url)
        # A raw / ? or # in a password ends the address early, and part of it would be shown as the host.
        if url.count("@") != parts.netloc.count("@") or not (parts.hostname or parts.scheme == "unix"):
            raise ValueError
        place = (
            f"Redis at {parts.hostname}:{parts.port or 6379}" if parts.hostname else f"Redis at {parts.path}"
        )
        client: Any = redis.Redis.from_url(url, **options)
        client.connection_pool.make_connection()  # refuses an unknown option
    except (ValueError, TypeError):
        raise NextclickError(
            "NEXTCLICK_REDIS is no Redis URL; write redis://[:PASSWORD@]HOST:PORT, %-encoded"
        ) from None
    try:
        info = client.info()
        if info.get("cluster_enabled"):
            client = redis.RedisCluster.from_url(url, **options)
    except redis.AuthenticationError:
        raise NextclickError(f"{place} refuses the password; check NEXTCLICK_REDIS") from None
    except (redis.RedisError, redis.exceptions.RedisClusterException) as error:
        raise RedisAwayError(
            f"{place} does not answer ({type(error).__name__}); check NEXTCLICK_REDIS"
        ) from None
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        raise NextclickError(
            f"{place} would evict visitors ({policy}); set its maxmemory-policy to noeviction"
        )
    return client
