"""Readers of click logs and catalogues in files: delimited text, JSON and Parquet, plain or gzipped.

`formats`, `bounded`, `tables` and `parquet` split a file into records, whatever those mean. `catalog_files`
turns records into catalogue items. `log` and the other modules turn them into clicks, with the field
mapping and the validation that the worker applies to a topic.

Imports only `streams.clicks`, `streams.catalog_records`, `streams.events` and `streams.errors`.
"""

from offline_training.readers.log import Log, read_log

__all__ = ["Log", "read_log"]
