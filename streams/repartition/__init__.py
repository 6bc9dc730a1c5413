"""The events topic, which regroups clicks by visitor: `codec` packs its records, `batch` reads them back.

It may import `erasure`, `visitors`, `jit` and the modules at the top of `streams`.
"""
