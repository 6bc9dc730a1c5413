"""Trains the two matrix factorisation models: short-term intent and long-term taste.

May import `inference` and `streams`, and from `offline_training` only `data`, `pool`, `settings` and
`warm_start`.
"""
