"""Avro, Protobuf and JSON Schema records, converted to JSON, so that one mapping serves every format.

`decoder.SchemaDecoder` reads Confluent's wire format, and `registry` fetches its schemas. `avro` and
`protobuf` convert one record each; they are imported when the first such schema is met. `descriptors`
loads Protobuf schemas.
"""
