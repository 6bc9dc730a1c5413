"""Trains the network that scores candidates: records examples, fits the weights and validates them.

May import `inference` and `streams`, and from `offline_training` only `data`, `pool` and `replay`.
"""
