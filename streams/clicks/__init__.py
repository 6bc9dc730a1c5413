"""Decoding and validation of clicks: records go in, and a batch of events comes out.

`decoder.ClickDecoder` runs the steps for a topic. `json_records` parses the bytes, `objects` extracts the
fields that `mapping` names, and `validation` checks them with `columns` and `times`. The file readers and
`streams.catalog_records` use the same parts.

Imports only `streams.schemas`, `streams.events` and `streams.settings`.
"""
