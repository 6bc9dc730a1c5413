"""A visitor's state, and the sessions and windows computed from it. `behaviour` is the entry point.

It uses no server and no wall clock. It may import `jit` and the modules at the top of `streams`.
"""
