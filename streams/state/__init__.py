"""Visitors' states in Redis: the keys, the fenced commit, and the checks that a server can hold them.

It may import `transport`, `visitors`, `jit` and the modules at the top of `streams`.
"""
