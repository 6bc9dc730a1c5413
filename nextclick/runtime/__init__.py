"""The worker, and what running processes share: components, topics, producing, listening and probes.

Of `nextclick`'s folders, it may import `erasure` and `monitoring`.
"""
