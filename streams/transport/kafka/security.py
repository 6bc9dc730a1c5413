"""TLS and SASL options for Kafka's clients, and the diagnosis of a refused connection."""

import asyncio
import ssl
from collections.abc import Iterable
from typing import Any

from aiokafka import errors
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from streams.settings import KafkaSettings
from streams.transport.certificates import explain_certificate_error, tls_context

_PROBE_TIMEOUT_MS = 3000


def security_options(settings: KafkaSettings) -> dict[str, Any]:
    protocol = "SSL" if settings.kafka_tls else "PLAINTEXT"
    options: dict[str, Any] = {"ssl_context": tls_context(settings, "kafka")} if settings.kafka_tls else {}
    if settings.kafka_sasl and settings.kafka_password:
        protocol = f"SASL_{protocol}"
        options["sasl_mechanism"] = settings.kafka_sasl.upper()
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    return options | {"security_protocol": protocol}


async def diagnose(settings: KafkaSettings, brokers: Iterable[tuple[str, int]]) -> str | None:
    """Return why a broker refuses our connection, or None. aiokafka only logs the cause."""

    async def probe(host: str, port: int) -> str | None:
        cause = await _refusal(settings, host, port)
        return cause and f"Kafka at {host}:{port} {cause}"

    return next(filter(None, await asyncio.gather(*(probe(*broker) for broker in brokers))), None)


async def _refusal(settings: KafkaSettings, host: str, port: int) -> str | None:
    try:
        connection = await create_conn(
            host, port, request_timeout_ms=_PROBE_TIMEOUT_MS, **security_options(settings)
        )
    except (errors.KafkaError, OSError, ValueError) as error:
        return _explain(settings, error)
    try:
        await connection.send(MetadataRequest([]))
    except (errors.KafkaError, OSError) as error:
        if isinstance(error, errors.KafkaConnectionError) and not settings.kafka_sasl:
            return (
                "hangs up on a client that has not logged in; "
                "set NEXTCLICK_KAFKA_SASL, NEXTCLICK_KAFKA_USERNAME and NEXTCLICK_KAFKA_PASSWORD"
            )
    finally:
        await connection.close()
    return None


def _explain(settings: KafkaSettings, error: Exception) -> str | None:
    match error:
        case ssl.SSLCertVerificationError():
            return explain_certificate_error(error, "NEXTCLICK_KAFKA_CA_FILE")
        case errors.SaslAuthenticationFailed():
            return (
                f"refuses the username or password for {settings.kafka_sasl}; "
                "check NEXTCLICK_KAFKA_USERNAME and NEXTCLICK_KAFKA_PASSWORD"
            )
        case errors.UnsupportedSaslMechanismError():
            return f"does not offer {settings.kafka_sasl}; set NEXTCLICK_KAFKA_SASL to a mechanism it has"
        case errors.IllegalSaslStateError():
            return "takes no SASL on this port; name its SASL port, or unset NEXTCLICK_KAFKA_SASL"
        case errors.KafkaConnectionError() if not settings.kafka_tls:
            return "hangs up on plain text, so it likely expects TLS; set NEXTCLICK_KAFKA_TLS=true"
        case errors.KafkaConnectionError() | ssl.SSLError() if _speaks_tls(error):
            return (
                "ends the TLS session, so it likely wants a client certificate that it trusts; "
                "check NEXTCLICK_KAFKA_CERT_FILE and NEXTCLICK_KAFKA_KEY_FILE"
            )
        case ssl.SSLError() | ConnectionResetError() if settings.kafka_tls:
            return (
                "does not answer in TLS, so it likely expects plain text; "
                "name its TLS port, or set NEXTCLICK_KAFKA_TLS=false to go unencrypted"
            )
    return None


def _speaks_tls(error: Exception) -> bool:
    """Return whether the error shows that the broker speaks TLS, but refused the client's certificate.

    TLS 1.3 closes the connection after the handshake, and 1.2 sends an alert during it.
    """
    return isinstance(error, errors.KafkaConnectionError) or "ALERT" in str(error)
