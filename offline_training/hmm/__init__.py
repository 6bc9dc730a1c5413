"""Trains the hidden Markov model of visitors' interests by Baum-Welch.

May import `inference` and `streams`, and from `offline_training` only `data`, `pool`, `settings` and
`warm_start`.
"""
