"""numba support: the decorators that compile kernels, their disk cache, and data structures for kernels.

All use of numba's private API is here. This package imports nothing else from the project.
"""
