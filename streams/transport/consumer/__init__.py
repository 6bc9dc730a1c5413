"""The worker's group consumer: the read loop, and the driver that connects it to Faust.

It may import `transport.kafka`, the modules at the top of `transport`, and `streams.settings`.
"""
