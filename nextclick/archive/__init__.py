"""The events topic as Parquet files by day: the format, the archiver, maintenance, and reading to train.

Of `nextclick`'s folders, it may import only `erasure`.
"""
