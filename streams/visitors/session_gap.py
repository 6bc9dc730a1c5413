"""The rule that separates sessions, shared by the stream's kernels and by training on a whole log."""

from typing import Any

from streams.jit.kernels import step


@step
def ends_session(pause_ms: Any, gap_ms: int) -> Any:
    """Return whether a visitor's pause ends their session. Takes one pause, or a NumPy array of them."""
    return pause_ms > gap_ms
