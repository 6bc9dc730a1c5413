"""The stages that `pipeline` runs in order: learn, gather, filter, features, score, select, explain.

It may import `candidates` and everything below that. The filter is in `shortlist`, since sources call it too.
"""
