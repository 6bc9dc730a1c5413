"""Kafka clients: the producer, topic administration, readers outside a group, and patches to aiokafka.

It may import `jit`, and the modules at the top of `transport` and of `streams`.
"""
