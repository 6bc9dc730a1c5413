"""A stand-in for a schema registry on loopback, with the calls that serializers and readers make.

It stores schemas as they are registered, and checks none.
"""

import json
import re
import ssl
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

VALUE = SerializationContext("clicks", MessageField.VALUE)


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects = [], {}
        self.gets = []  # the paths that were asked for
        self.login = None  # "user:password", to demand it
        self.failure = None  # a status and a body, to answer every request with

    def client(self):
        return SchemaRegistryClient({"url": self.url})

    def avro(self, schema, record):
        """Return the record as confluent-kafka writes it."""
        return AvroSerializer(self.client(), json.dumps(schema))(record, VALUE)

    def add(self, schema):
        """Store a schema under no subject, and return the header of its records."""
        self.schemas.append(schema)
        return b"\0" + len(self.schemas).to_bytes(4)

    def post(self, path, body):
        subject = unquote(path.split("/")[2])
        schema = {key: body[key] for key in ("schema", "schemaType", "references") if body.get(key)}
        if schema.get("schemaType") == "AVRO":
            del schema["schemaType"]
        if schema not in self.schemas:
            self.add(schema)
        if schema not in (versions := self.subjects.setdefault(subject, [])):
            versions.append(schema)
        return 200, self._version(subject, versions.index(schema) + 1)

    def get(self, path, query):
        if match := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if int(match[1]) > len(self.schemas):
                return 404, {"error_code": 40403, "message": "Schema not found"}
            schema = self.schemas[int(match[1]) - 1]
        elif match := re.fullmatch(r"/subjects/([^/]+)/versions/(\d+)", path):
            if unquote(match[1]) not in self.subjects:
                return 404, {"error_code": 40401, "message": "Subject not found"}
            schema = self._version(unquote(match[1]), int(match[2]))
        else:
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        if schema.get("schemaType") == "PROTOBUF" and "format=serialized" not in query:
            schema = schema | {"schema": 'syntax = "proto3";'}
        return 200, schema

    def _version(self, subject, version):
        schema = self.subjects[subject][version - 1]
        return schema | {"id": self.schemas.index(schema) + 1, "subject": subject, "version": version}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.gets.append(self.path)
        url = urlsplit(self.path)
        self._answer(lambda: self.server.get(url.path, url.query))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(lambda: self.server.post(urlsplit(self.path).path, body))

    def _answer(self, usual):
        login, given = self.server.login, self.headers["Authorization"]
        if login and given != f"Basic {b64encode(login.encode()).decode()}":
            status, body = 401, {"error_code": 401, "message": f"Unauthorized: {given}"}
        else:
            status, body = self.server.failure or usual()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def running_registry(tls: ssl.SSLContext | None = None):
    with StandIn() as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def record_of(name, **fields):
    """Return an Avro schema."""
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}
