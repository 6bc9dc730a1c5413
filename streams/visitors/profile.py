"""Describes one visitor's session and window, for the API and the `visitor` command."""

from typing import Any

import msgspec

from streams.jit.json_writer import Documents, put
from streams.jit.kernels import Bytes, Record, kernel
from streams.jit.strings import Texts
from streams.visitors.output import TypeCounts, put_session, put_window, type_counts
from streams.visitors.views import MAX_COUNTED, Views


@kernel
def _write(views: Views, table: TypeCounts, documents: Texts) -> None:
    out, view = documents.data, views.rows[0]
    at = put_session(out, put(out, 0, b'{"session":'), view)
    documents.offsets[1] = put(out, put_window(out, put(out, at, b',"window":'), views, view, table), b"}")


def _distinct(text: Bytes, events: Record, field: str) -> list[str]:
    spans = zip(events[f"{field}_at"].tolist(), events[f"{field}_size"].tolist(), strict=True)
    return list(dict.fromkeys(text[at : at + size].tobytes().decode() for at, size in spans if size))


def describe_visitor(views: Views) -> dict[str, Any]:
    """Describe the visitor of the one view. Items and searches are the window's, newest first."""
    view = views.rows[0]
    (document,) = Documents().render(1, lambda out: _write(views, type_counts(), out))
    window = views.events[
        views.kept[view["end"] - min(view["window_events"], MAX_COUNTED) : view["end"]][::-1]
    ]
    return {
        "timestamp": int(view["time_ms"]),
        **msgspec.json.decode(document),
        "recent_items": _distinct(views.text, window, "item"),
        "searches": _distinct(views.text, window, "query"),
    }
