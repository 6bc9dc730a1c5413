"""Reading click logs from files."""

from offline_training.readers.log import Log, read_log

__all__ = ["Log", "read_log"]
