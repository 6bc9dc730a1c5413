"""Producing model versions: choosing the events, releasing through the quality gate, and the schedule.

Of `nextclick`'s folders, it may import `archive` and `erasure`.
"""
