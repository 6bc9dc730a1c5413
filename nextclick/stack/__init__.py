"""A real Kafka and Redis as child processes, for the demo, the tests and the benchmarks.

Of the project, it imports only `streams.errors`. Fetching a missing program needs the `stack` extra.
"""

from nextclick.stack.local import LocalStack, local_stack

__all__ = ["LocalStack", "local_stack"]
