"""Readers of click logs and catalogues in files: delimited text, JSON, Parquet, Avro and XML.

`formats`, `bounded`, `tables`, `parquet` and `avro` split a file into records, whatever those mean.
`catalog_files`, `catalog_rows` and `xml_feeds` read catalogues. `log` and the other modules turn records
into clicks, with the field mapping and the validation that the worker applies to a topic.

Imports nothing of the project but `streams`.
"""

from offline_training.readers.log import Log, read_log

__all__ = ["Log", "read_log"]
