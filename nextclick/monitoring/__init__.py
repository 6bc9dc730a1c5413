"""The workers' counters and live scores, arranged for Prometheus, the console and `nextclick status`.

It imports nothing else of `nextclick`.
"""
