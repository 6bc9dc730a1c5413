"""Clients of Kafka and Redis. They move bytes, and know nothing of clicks, visitors or record formats.

It may import `jit` and the modules at the top of `streams`. Inside it, `consumer` imports `kafka`, and
each folder may import the modules beside this file.
"""
