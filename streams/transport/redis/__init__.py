"""The connection to Redis. What is stored there is in `streams.state`.

It may import the modules at the top of `transport` and of `streams`.
"""
