"""Connects to a Redis, a Redis Cluster or a Sentinel's primary, and explains why that fails."""

import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import NoPermissionError, RedisClusterException
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel

from streams.errors import NextclickError
from streams.transport.certificates import explain_certificate_error

_ALERT_WAIT_S = 0.25
_SENTINEL_PORT = 26379


class RedisAwayError(NextclickError):
    """Redis does not answer. A retry may succeed."""


def connect(url: str, timeout_s: float) -> Any:
    """Return a blocking client for the URL, or raise an error that says why it cannot connect."""
    options: dict[str, Any] = {
        "socket_timeout": timeout_s,
        "socket_connect_timeout": min(3, timeout_s),
        "retry": Retry(NoBackoff(), 1),
    }
    client: Any
    try:
        parts = urlsplit(url)
        # A raw / ? or # in a password ends the address early, and part of it would be shown as the host.
        if url.count("@") != parts.netloc.count("@") or not (parts.hostname or parts.scheme == "unix"):
            raise ValueError
        tls = parts.scheme.startswith("rediss")
        if parts.scheme in ("redis+sentinel", "rediss+sentinel"):
            place = f"Redis behind the Sentinel at {parts.netloc.rpartition('@')[2]}"
            client = _through_sentinel(parts, options | ({"ssl": True} if tls else {}))
        else:
            place = f"Redis at {f'{parts.hostname}:{parts.port or 6379}' if parts.hostname else parts.path}"
            client = redis.Redis.from_url(url, **options)
        client.connection_pool.make_connection()  # refuses an unknown option
    except (ValueError, TypeError, redis.RedisError):
        raise NextclickError(
            "NEXTCLICK_REDIS is no Redis URL; write redis://[[USER]:PASSWORD@]HOST:PORT, %-encoded, "
            "rediss:// for TLS and its ssl_ options, or redis+sentinel://HOST:PORT,HOST:PORT/SERVICE"
        ) from None
    try:
        if _is_cluster(client):
            client = redis.RedisCluster.from_url(url, **options)
    except MasterNotFoundError:  # its text quotes the Sentinels' options
        raise RedisAwayError(
            f"{place} is not found; check the service's name and sentinel_password in NEXTCLICK_REDIS"
        ) from None
    except (redis.RedisError, RedisClusterException) as error:
        alert = (
            _read_tls_alert(client)
            if parts.scheme == "rediss" and type(error) is redis.ConnectionError
            else None
        )
        raise _connection_error(place, alert or error, tls=tls) from None
    return client


def _through_sentinel(parts: SplitResult, options: dict[str, Any]) -> Any:
    """Return a client of the primary that the Sentinels name.

    The URL's user and password are the primary's. The Sentinels' are the `sentinel_` options of its query.
    """
    login, at, hosts = parts.netloc.rpartition("@")
    service, _, database = parts.path.strip("/").partition("/")
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    if not service or not all(address.hostname for address in addresses):
        raise ValueError
    options = options | parse_url(f"redis://{login}{at}/{database}?{parts.query}")  # type: ignore[no-untyped-call]
    sentinel_options = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    sentinel_options |= {
        name: value for name, value in options.items() if name.startswith(("ssl", "socket_"))
    }
    sentinel_options["retry"] = Retry(NoBackoff(), 0)  # the next Sentinel is tried instead
    sentinels = [(address.hostname, address.port or _SENTINEL_PORT) for address in addresses]
    return Sentinel(sentinels, sentinel_kwargs=sentinel_options).master_for(service, **options)  # type: ignore[arg-type]


def _is_cluster(client: Any) -> bool:
    """Return whether the server is a cluster node. An ACL may forbid INFO, and an old one lacks HELLO."""
    with suppress(redis.ResponseError):
        return bool(client.info().get("cluster_enabled"))
    with suppress(redis.ResponseError):
        hello = client.execute_command("HELLO")
        return b"cluster" in (hello.values() if isinstance(hello, dict) else hello)
    return False


def primaries(client: Any) -> dict[str, Any]:
    """Return a client for each server that takes writes, by its name."""
    if isinstance(client, redis.RedisCluster):
        return {node.name: client.get_redis_connection(node) for node in client.get_primaries()}  # type: ignore[no-untyped-call]
    return {"redis": client}


def _read_tls_alert(client: Any) -> ssl.SSLError | None:
    """Connect without writing, and return the server's TLS alert if it sends one.

    TLS 1.3 refuses a client's certificate after the handshake, and a client that writes first may miss it.
    """
    try:
        with client.connection_pool.make_connection()._connect() as socket:
            socket.settimeout(_ALERT_WAIT_S)
            socket.recv(1)
    except OSError as error:
        if isinstance(error, ssl.SSLError) and "ALERT" in str(error):
            return error
    return None


def _connection_error(place: str, error: Exception, *, tls: bool) -> NextclickError:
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
    """Return the cause and the way out if the error is permanent, or else None."""
    match error:
        case redis.AuthenticationError():
            return "refuses the password or the user, or wants one; check NEXTCLICK_REDIS"
        case NoPermissionError():
            return f"denies a command ({error}); allow it in the user's ACL"
        case ssl.SSLCertVerificationError():
            return explain_certificate_error(error, "the ssl_ca_certs option of NEXTCLICK_REDIS")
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
