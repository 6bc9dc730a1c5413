"""Arranges a log for training: numbered items, sessions, and statistics of its visitors.

May import `inference` and `streams`, and nothing else of `offline_training`.
"""
