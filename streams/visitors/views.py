"""Views, the input of inference: a visitor's events, session and window just after each accepted event."""

from typing import NamedTuple

import numpy as np

from streams.jit.kernels import Bytes, Ints, Records

MAX_COUNTED = 1000  # sessions and windows are exact up to this many events
MAX_KEPT = MAX_COUNTED + 1  # the extra one shows whether the limit was exceeded

# `item`, `type` and `event_id` are keys (see `streams.jit.strings`). `item` is NO_KEY if the event
# shows interest in none: a search may have no item, and a negative event keeps only its item's text.
# Text is `Views.text[x_at : x_at + x_size]`.
EVENT = np.dtype(
    [
        ("time_ms", np.int64),
        ("item", np.int64),
        ("type", np.int64),
        ("event_id", np.int64),
        ("value", np.float32),  # NaN if none
        ("item_at", np.int32),
        ("type_at", np.int32),
        ("query_at", np.int32),
        ("item_size", np.int16),
        ("type_size", np.int16),
        ("query_size", np.int16),
        ("summarised", np.bool_),  # a published session summary counts it
        ("role", np.uint8),  # a `streams.roles.Role`
        ("revision", np.int32),  # of the published summary whose session began here, else 0
        ("returned", np.bool_),  # it has a negative quantity
    ],
    align=True,
)

# The visitor's events are `events[kept[start:end]]`, oldest first. The last `session_events` of them are
# the session and the last `window_events` the window; both are at most MAX_KEPT, and at least 1
# unless the view comes from `Behaviour.views_of_requests`.
VIEW = np.dtype(
    [
        ("user", np.int64),  # key
        ("time_ms", np.int64),  # of the newest event
        ("session_start_ms", np.int64),
        ("start", np.int64),
        ("end", np.int64),
        ("row", np.int32),  # in the batch that was applied
        ("event", np.int32),  # the accepted event itself, in `events`; a late one is not the last kept
        ("session_events", np.int32),
        ("window_events", np.int32),
    ],
    align=True,
)


class Views(NamedTuple):
    """One view for each accepted event of a batch, in its order. No view holds a later row's event."""

    rows: Records  # VIEW
    kept: Ints
    events: Records  # EVENT
    text: Bytes
