"""Checks that a Redis allows the commands that a worker needs, and evicts no keys."""

from contextlib import closing
from typing import Any

import redis
from redis.exceptions import NoPermissionError

from streams.errors import NextclickError
from streams.settings import StateSettings
from streams.transport.redis.client import connect, primaries

# Each command that a worker needs, with what follows its key. They are written so as to change nothing.
_TRIALS = {
    **dict.fromkeys(("GET", "MGET", "HGETALL", "DEL", "ZCARD"), ""),
    **dict.fromkeys(("HGET", "HMGET", "ZREM"), "a"),
    **{"SET": "a XX", "HSET": "a b c", "HINCRBY": "a b", "ZADD": "XX 0 a", "ZRANGEBYSCORE": "0 0"},
}


def check_rights(settings: StateSettings) -> None:
    """Raise an error that names every command that the user lacks."""
    key = f"{settings.name}:{{0}}:trial"
    trials: dict[str, list[object]] = {name: [key, *rest.split()] for name, rest in _TRIALS.items()}
    trials["EVAL"] = ["return 0", 1, key]
    denied = []
    with closing(connect(settings.redis.get_secret_value(), timeout_s=10)) as client:
        for command, arguments in trials.items():
            try:
                client.execute_command(command, *arguments)
            except redis.ResponseError as error:
                if _is_denial(error):
                    denied.append("SELECT" if "'select'" in str(error) else command)  # sent on connecting
    if denied:
        raise NextclickError(
            f"Redis denies {', '.join(dict.fromkeys(denied))} on the keys {settings.name}:*; "
            "allow them in the user's ACL"
        )


def _is_denial(error: redis.ResponseError) -> bool:
    return isinstance(error, NoPermissionError) or "unknown command" in str(error)


def check_eviction(client: Any) -> None:
    """Raise an error if a primary may evict keys, or will not say: an evicted visitor looks new."""
    for name, server in primaries(client).items():
        try:
            info = server.info()
        except redis.ResponseError as error:
            if not _is_denial(error):
                raise
            raise NextclickError(
                "Redis denies INFO, the only way to see that it evicts no visitors; add +info to the ACL"
            ) from None
        evicted = info.get("evicted_keys", 0)
        policy = info.get("maxmemory_policy", "unnamed" if evicted else "noeviction")  # some hosts trim INFO
        if policy != "noeviction":
            rebuild = f", and empty it to rebuild the {evicted:,} keys that it has evicted" if evicted else ""
            raise NextclickError(
                f"{name} would evict visitors ({policy}); set its maxmemory-policy to noeviction{rebuild}"
            )
