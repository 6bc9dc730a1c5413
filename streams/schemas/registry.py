"""A client for the two calls that a reader makes of a Confluent-compatible schema registry."""

import ssl
import time
from base64 import b64encode
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import quote, urlsplit

import msgspec

from streams.schemas.errors import BadSchemaError, RegistryError, UnknownSchemaError
from streams.settings import KafkaSettings
from streams.transport.certificates import explain_certificate_error, tls_context

_TIMEOUT_S = 5.0
_RETRY_S = 1.0
_MAX_ANSWER_BYTES = 16 << 20
_MAX_REFERENCES = 200
# Subject, version and schema not found. A 404 with another code comes from a wrong address.
_NOT_FOUND = (40401, 40402, 40403)
_SERIALIZED = "format=serialized"  # a Protobuf schema as a descriptor, in place of .proto text


class Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct):
    text: str = msgspec.field(name="schema")
    kind: str | None = msgspec.field(name="schemaType", default=None)  # None is Avro
    references: list[Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class Registry:
    """Its calls block. Its errors never hold the password, or anything that the server wrote."""

    def __init__(self, url: str, settings: KafkaSettings) -> None:
        self._url = urlsplit(url)
        self._name = f"the schema registry at {self._url.netloc}"
        self._headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if password := settings.schema_registry_password:
            login = f"{settings.schema_registry_username}:{password.get_secret_value()}"
            self._headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        self._tls = tls_context(settings, "schema_registry") if self._url.scheme == "https" else None
        self._failure, self._retry_at = "", 0.0

    def schema(self, schema_id: int) -> Schema:
        path, what = f"/schemas/ids/{schema_id}", f"schema {schema_id}"
        schema = self._get(path, what)
        return self._get(f"{path}?{_SERIALIZED}", what) if schema.kind == "PROTOBUF" else schema

    def referenced_by(self, schema: Schema) -> dict[str, Schema]:
        """Return by name all that `schema` refers to, at any depth, each after those that it needs."""
        found: dict[str, Schema] = {}
        seen: set[str] = set()
        query = f"&{_SERIALIZED}" if schema.kind == "PROTOBUF" else ""

        def visit(referrer: Schema) -> None:
            for reference in referrer.references or ():
                if reference.name in seen:
                    continue
                seen.add(reference.name)
                if len(seen) > _MAX_REFERENCES:
                    raise BadSchemaError(f"it refers to more than {_MAX_REFERENCES} others")
                path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
                what = f"version {reference.version} of {reference.subject!r}"
                visit(referenced := self._get(f"{path}?deleted=true{query}", what))
                found[reference.name] = referenced

        visit(schema)
        return found

    def _get(self, path: str, what: str) -> Schema:
        if time.monotonic() < self._retry_at:
            raise RegistryError(self._failure)
        try:
            status, body = self._request(path)
            if status == HTTPStatus.OK:
                return msgspec.json.decode(body, type=Schema)
            if status == HTTPStatus.NOT_FOUND and _error_code(body) in _NOT_FOUND:
                raise UnknownSchemaError(f"{self._name} has no {what}; is it the producer's registry?")
            cause = _explain_status(status)
        except ssl.SSLCertVerificationError as error:
            cause = explain_certificate_error(error, "NEXTCLICK_SCHEMA_REGISTRY_CA_FILE")
        except ssl.SSLError as error:
            cause = f"fails at TLS ({error.reason}); check https:// and NEXTCLICK_SCHEMA_REGISTRY_CERT_FILE"
        except OSError as error:
            cause = f"does not answer ({error.strerror or type(error).__name__})"
        except (HTTPException, msgspec.DecodeError, UnicodeError):
            cause = "does not answer as a registry does; check NEXTCLICK_SCHEMA_REGISTRY"
        self._failure, self._retry_at = f"{self._name} {cause}", time.monotonic() + _RETRY_S
        raise RegistryError(self._failure)

    def _request(self, path: str) -> tuple[int, bytes]:
        """Make one request. A redirect is not followed, since it would take the password along."""
        connection = (
            HTTPSConnection(self._url.netloc, timeout=_TIMEOUT_S, context=self._tls)
            if self._tls
            else HTTPConnection(self._url.netloc, timeout=_TIMEOUT_S)
        )
        try:
            connection.request("GET", self._url.path.rstrip("/") + path, headers=self._headers)
            response = connection.getresponse()
            return response.status, response.read(_MAX_ANSWER_BYTES)
        finally:
            connection.close()


def _error_code(body: bytes) -> int | None:
    try:
        return msgspec.json.decode(body, type=_Refusal).error_code
    except ValueError:
        return None


def _explain_status(status: int) -> str:
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return f"refuses the login (HTTP {status}); check NEXTCLICK_SCHEMA_REGISTRY_USERNAME and _PASSWORD"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
        return f"is unavailable (HTTP {status})"
    return f"answers HTTP {status}; check the address and path in NEXTCLICK_SCHEMA_REGISTRY"
