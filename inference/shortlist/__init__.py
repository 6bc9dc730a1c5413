"""One list's candidates and working arrays, and the filter that says which candidates may be shown.

It may import `model`, `catalog`, `requests` and `sources`.
"""
