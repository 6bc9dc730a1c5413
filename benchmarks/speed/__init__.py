"""Throughput, latency and start-up time of the running system."""
