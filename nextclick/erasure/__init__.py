"""Erasing visitors: recording an erasure, and keeping the ledger complete across Kafka and its copies.

It imports no other folder of `nextclick`. The ledger's formats are in `streams.erasure`.
"""
