"""A real Kafka and Redis as child processes, for the demo, the tests and the benchmarks."""

from nextclick.stack.local import LocalStack, local_stack

__all__ = ["LocalStack", "local_stack"]
