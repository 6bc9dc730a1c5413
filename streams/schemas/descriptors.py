"""Turn a registry's Protobuf schemas into descriptors, whether it gives them in base64 or as .proto text."""

import re
import subprocess
import sys
from base64 import b64decode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from streams.schemas.errors import BadSchemaError, brief

_MAIN = "nextclick-record.proto"
_IMPORT = re.compile(r"""\bimport\s*(?:public\s*|weak\s*)?["']([^"'\n]+)["']""")
_COMPILE_S = 30

# Registries know these files, so schemas import them without a reference.
_GOOGLE_FILE = re.compile(r"(google/(?:protobuf|type)/[a-z_]+)\.proto")
_CONFLUENT_FILES = {
    "confluent/meta.proto": """
        syntax: "proto3" package: "confluent" dependency: "google/protobuf/descriptor.proto"
        message_type { name: "Meta"
            field { name: "doc" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
            field { name: "params" number: 2 type_name: "ParamsEntry" label: LABEL_REPEATED }
            field { name: "tags" number: 3 type: TYPE_STRING label: LABEL_REPEATED }
            nested_type { name: "ParamsEntry" options { map_entry: true }
                field { name: "key" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
                field { name: "value" number: 2 type: TYPE_STRING label: LABEL_OPTIONAL } } }"""
    + "".join(
        f"""extension {{ name: "{place}_meta" number: 1088 type_name: "Meta" label: LABEL_OPTIONAL
                extendee: ".google.protobuf.{place.title().replace("_", "")}Options" }}"""
        for place in ("file", "message", "field", "enum", "enum_value")
    ),
    "confluent/type/decimal.proto": """
        syntax: "proto3" package: "confluent.type"
        message_type { name: "Decimal"
            field { name: "value" number: 1 type: TYPE_BYTES label: LABEL_OPTIONAL }
            field { name: "precision" number: 2 type: TYPE_UINT32 label: LABEL_OPTIONAL }
            field { name: "scale" number: 3 type: TYPE_INT32 label: LABEL_OPTIONAL } }""",
}


def load(schema: str, references: Mapping[str, str]) -> tuple[Any, Any]:
    """Return the schema's FileDescriptorProto, and a pool with it and all that it imports.

    `references` has other schemas by import path.
    """
    texts, pool, seen = {**references, _MAIN: schema}, DescriptorPool(), set()
    files: dict[str, Any] = {}

    def add(name: str) -> None:
        if name in seen:
            return
        seen.add(name)
        file = _from_base64(texts[name]) if name in texts else _built_in(name)
        if file is None and name not in texts:
            return  # the compiler or the pool reports it, unless the import is in a comment
        for imported in _IMPORT.findall(texts[name]) if file is None else file.dependency:
            add(imported)
        files[name] = file = _compile(texts[name], files.values()) if file is None else file
        file.name = name
        pool.Add(file)

    try:
        add(_MAIN)
    except TypeError as error:
        raise BadSchemaError(f"it cannot be used as a Protobuf schema ({brief(error)})") from None
    return files[_MAIN], pool


def _from_base64(text: str) -> Any:
    with suppress(ValueError, DecodeError):
        return FileDescriptorProto.FromString(b64decode(text, validate=True))


def _built_in(name: str) -> Any:
    if name in _CONFLUENT_FILES:
        return text_format.Parse(_CONFLUENT_FILES[name], FileDescriptorProto())
    if match := _GOOGLE_FILE.fullmatch(name):
        with suppress(ImportError):
            module = import_module(f"{match[1].replace('/', '.')}_pb2")
            return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    return None


def _compile(text: str, imports: Iterable[Any]) -> Any:
    """Run protoc, in a process of its own because it reports errors only on standard error."""
    if not find_spec("grpc_tools"):
        raise BadSchemaError("the registry gives it only as .proto text; install nextclick's extra `protoc`")
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_in=in", "-oout", _MAIN]
    with TemporaryDirectory() as folder:
        Path(folder, _MAIN).write_bytes(text.encode())
        Path(folder, "in").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
        try:
            subprocess.run(command, cwd=folder, capture_output=True, timeout=_COMPILE_S, check=True)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"protoc took over {_COMPILE_S} s") from None  # transient, so clicks wait
        except subprocess.CalledProcessError as error:
            cause = brief(error.stderr.decode(errors="replace").replace(f"{_MAIN}:", ""))
            raise BadSchemaError(f"it cannot be used as a Protobuf schema ({cause})") from None
        return FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file[0]
