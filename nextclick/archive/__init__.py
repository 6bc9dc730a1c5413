"""The archive: the events topic as Parquet files, by day."""
