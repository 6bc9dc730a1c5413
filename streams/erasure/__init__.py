"""The ledger of erased visitors: which events it covers, and its copy in a folder or bucket.

It may import `clicks`, `storage`, `jit` and the modules at the top of `streams`.
"""
