"""What the two factor models' sources share."""

from streams.jit.kernels import Floats, step
from streams.jit.vectors import dot, softmax

UNKNOWN_LOGIT = -1e30  # of an item that the model does not know


@step
def to_probabilities(logits: Floats, visitor_vector: Floats, any_known: bool) -> None:
    """Apply a softmax; or write zeros, if the model knows none of the visitor's or the shortlist's items."""
    if any_known and dot(visitor_vector, visitor_vector) > 0:
        softmax(logits)
    else:
        logits[:] = 0
