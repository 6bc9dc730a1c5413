"""Sessions and windows, worked out the slow and obvious way, to check the engine against."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

Click = Mapping[str, Any]

GAP_MS, WINDOW_MS = 30 * 60_000, 15 * 60_000


def by_visitor(clicks: Iterable[Click]) -> dict[str, list[Click]]:
    """Return each visitor's clicks in time order, without the repeats of an event id."""
    visitors: dict[str, dict[object, Click]] = defaultdict(dict)
    for number, click in enumerate(clicks):
        visitors[click["user_id"]].setdefault(click.get("event_id") or number, click)
    return {
        user: sorted(own.values(), key=lambda click: click["timestamp"]) for user, own in visitors.items()
    }


def sessions(clicks: list[Click], gap_ms: int = GAP_MS) -> list[list[Click]]:
    cut: list[list[Click]] = []
    for click in clicks:
        if not cut or click["timestamp"] - cut[-1][-1]["timestamp"] > gap_ms:
            cut.append([])
        cut[-1].append(click)
    return cut


def standing(clicks: list[Click], gap_ms: int = GAP_MS, window_ms: int = WINDOW_MS) -> tuple[Any, ...]:
    """Return the newest time, the session's size and the window's counts."""
    now_ms = clicks[-1]["timestamp"]
    window = Counter(click["event_type"] for click in clicks if click["timestamp"] > now_ms - window_ms)
    return now_ms, len(sessions(clicks, gap_ms)[-1]), dict(window)


def standing_of(answer: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return the three values of `standing`, from a list or a reply of /v1/features."""
    return answer["timestamp"], answer["session"]["events"], answer["window"]


def summaries(clicks: list[Click], gap_ms: int = GAP_MS) -> list[tuple[Any, ...]]:
    """Return each session's start, end, size and items."""
    return [
        (own[0]["timestamp"], own[-1]["timestamp"], len(own), [c["item_id"] for c in own if c.get("item_id")])
        for own in sessions(clicks, gap_ms)
    ]


def upserted(published: Iterable[Mapping[str, Any]]) -> dict[str, list[tuple[Any, ...]]]:
    """Return each visitor's sessions as a reader of the sessions topic ends up with them."""
    latest: dict[str, Mapping[str, Any]] = {}
    replaced = set()
    for summary in published:
        replaced.update(summary["replaces"])
        if summary["revision"] > latest.get(summary["id"], {"revision": 0})["revision"]:
            latest[summary["id"]] = summary
    visitors = defaultdict(list)
    for id_, summary in sorted(latest.items(), key=lambda pair: pair[1]["start"]):
        if id_ not in replaced:
            visitors[summary["user_id"]].append(
                tuple(summary[key] for key in ("start", "end", "events", "items"))
            )
    return dict(visitors)
