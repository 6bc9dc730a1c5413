"""The HTTP API: routes, authorisation, parsing, and the backend that ranks requests in batches.

Of `nextclick`'s folders, it may import `runtime`, `erasure` and `monitoring`.
"""
