"""`pipeline` runs the stages in order: learn, candidates, filter, features, score, select, explain.

It may import `inference.candidates` and all below that. The filter is in `shortlist`, as sources call it too.
"""
