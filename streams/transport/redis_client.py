"""Connecting to a Redis or a Redis Cluster, and refusing one that would lose state."""

import ssl
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.exceptions import NoPermissionError, RedisClusterException
from redis.retry import Retry

from streams.errors import NextclickError
from streams.settings import StateSettings
from streams.transport.certificates import distrust

_ALERT_WAIT_S = 0.25
# Each command that a worker needs, with what follows its key. They are written so as to change nothing.
_TRIALS = {
    **dict.fromkeys(("GET", "MGET", "HGETALL", "DEL", "ZCARD"), ""),
    **dict.fromkeys(("HGET", "HMGET", "ZREM"), "a"),
    **{"SET": "a XX", "HSET": "a b c", "HINCRBY": "a b", "ZADD": "XX 0 a", "ZRANGEBYSCORE": "0 0"},
}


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
    except (ValueError, TypeError, redis.RedisError):
        raise NextclickError(
            "NEXTCLICK_REDIS is no Redis URL; write redis://[[USER]:PASSWORD@]HOST:PORT, %-encoded, "
            "or rediss:// for TLS and its ssl_ options"
        ) from None
    try:
        info = _info(client)
        if info.get("cluster_enabled"):
            client = redis.RedisCluster.from_url(url, **options)
    except (redis.RedisError, RedisClusterException) as error:
        tls = parts.scheme == "rediss"
        alert = _alert(client) if tls and type(error) is redis.ConnectionError else None
        raise _fault(place, alert or error, tls=tls) from None
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        raise NextclickError(
            f"{place} would evict visitors ({policy}); set its maxmemory-policy to noeviction"
        )
    return client


def _info(client: Any) -> Any:
    """Managed servers may forbid INFO. No ACL forbids HELLO, which at least tells a cluster."""
    with suppress(redis.ResponseError):
        return client.info()
    with suppress(redis.ResponseError):
        hello = client.execute_command("HELLO")
        return {"cluster_enabled": b"cluster" in (hello.values() if isinstance(hello, dict) else hello)}
    return {}


def _alert(client: Any) -> ssl.SSLError | None:
    """TLS 1.3 refuses a client's certificate after the handshake, and who writes first may not hear it."""
    try:
        with client.connection_pool.make_connection()._connect() as socket:
            socket.settimeout(_ALERT_WAIT_S)
            socket.recv(1)
    except OSError as error:
        if isinstance(error, ssl.SSLError) and "ALERT" in str(error):
            return error
    return None


def _fault(place: str, error: Exception, *, tls: bool) -> NextclickError:
    cause: BaseException | None = error
    while cause:
        if refusal := _refusal(cause, tls=tls):
            return NextclickError(f"{place} {refusal}")
        cause = cause.__cause__ or cause.__context__
    hint = "that the port takes TLS" if tls else "whether TLS needs rediss://"
    return RedisAwayError(
        f"{place} does not answer ({type(error).__name__}); check NEXTCLICK_REDIS, also {hint}"
    )


def _refusal(error: BaseException, *, tls: bool) -> str | None:
    """Return the cause and the way out of a fault that waiting does not mend."""
    match error:
        case redis.AuthenticationError():
            return "refuses the password or the user, or wants one; check NEXTCLICK_REDIS"
        case NoPermissionError():
            return f"denies a command ({error}); allow it in the user's ACL"
        case ssl.SSLCertVerificationError():
            return distrust(error, "the ssl_ca_certs option of NEXTCLICK_REDIS")
        case ssl.SSLEOFError() | ssl.SSLZeroReturnError() | ssl.SSLSyscallError():
            return None
        case ssl.SSLError() if "ALERT" in str(error):
            return (
                f"ends the TLS session ({error.reason}), so it likely wants a client certificate that it "
                "trusts; check the ssl_certfile and ssl_keyfile options of NEXTCLICK_REDIS"
            )
        case ssl.SSLError() if "WRONG_VERSION" in str(error):
            return "does not answer in TLS; name its TLS port in NEXTCLICK_REDIS"
        case ssl.SSLError() | FileNotFoundError() | PermissionError() | IsADirectoryError() if tls:
            return (
                f"cannot be reached by TLS ({error.strerror}); "
                "check the PEM files in ssl_ca_certs, ssl_certfile and ssl_keyfile of NEXTCLICK_REDIS"
            )
    return None


def check_rights(settings: StateSettings) -> None:
    """Refuse a user who lacks a command: a script that is denied one stops with half a batch written."""
    key = f"{settings.name}:{{0}}:trial"
    trials: dict[str, list[object]] = {name: [key, *rest.split()] for name, rest in _TRIALS.items()}
    trials["EVAL"] = ["return 0", 1, key]
    denied = []
    with closing(connect(settings.redis.get_secret_value(), patience_s=10)) as client:
        for command, arguments in trials.items():
            try:
                client.execute_command(command, *arguments)
            except redis.ResponseError as error:
                if isinstance(error, NoPermissionError) or "unknown command" in str(error):
                    denied.append("SELECT" if "'select'" in str(error) else command)  # sent on connecting
    if denied:
        raise NextclickError(
            f"Redis denies {', '.join(dict.fromkeys(denied))} on the keys {settings.name}:*; "
            "allow them in the user's ACL"
        )
