"""The live signals: trends and item pairs, the updates that feed them, and their stored forms.

It may import `visitors`, `jit` and the modules at the top of `streams`.
"""
