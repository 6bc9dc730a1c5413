"""What the worker's agents run, and the topics that they write.

A click passes through `intake`, then `visitor_state`; `delivery` sends its list. `agents` joins them to
Faust. Beside them run `session_closer`, `signal_feed` and `snapshots`.

It may import anything in `streams`, and nothing else in `streams` imports it.
"""
