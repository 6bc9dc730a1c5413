"""Formatting the result of `nextclick status` as text."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.filesize import decimal

Rows = Iterator[tuple[str, str]]

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def _age(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{seconds / size:,.0f} {unit}"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"


def _bucket(over_ms: int, up_to_ms: int | None) -> str:
    return f"<= {up_to_ms:,} ms" if up_to_ms else f"> {over_ms:,} ms"


def _kafka(found: Mapping[str, Any]) -> Rows:
    yield "workers", str(len(found["workers"]) or "none; start one with nextclick worker")
    for worker in found["workers"]:
        shares = [f"{topic} {','.join(map(str, own))}" for topic, own in worker["partitions"].items() if own]
        yield "", f"{worker['host']}  {'; '.join(shares) or 'no partitions'}"
    lag = {f"records of {topic}": records for topic, records in found["lag_records"].items()}
    yield "lag", _counts(lag) if lag else "no topics yet"


def _redis(found: Mapping[str, Any]) -> Rows:
    yield "rate", f"{found['accepted_per_second']:,.0f} accepted events a second"
    for span, buckets in found["latency"].items():
        shown = ", ".join(f"{name} {_bucket(**bucket)}" for name, bucket in (buckets or {}).items())
        yield f"latency, {span.replace('_', ' ')}", shown or "no lists"
    yield "events", _counts(found["outcomes"])
    yield "rejected", _counts(found["rejected"])
    if found["retimed"]:
        yield "retimed", f"{found['retimed']:,} events whose time lay in the future"
    yield "sent", _counts({"lists": found["lists"], "session summaries": found["session_summaries"]})
    yield "state", f"{found['open_sessions']:,} open sessions"
    for name, node in found["nodes"].items():
        limit = f" of {decimal(node['memory_limit_bytes'])}" if node["memory_limit_bytes"] else ""
        yield "", f"{name} holds {node['keys']:,} keys in {decimal(node['memory_bytes'])}{limit}"


def _model(found: Mapping[str, Any]) -> Rows:
    yield "model", found["version"] or ("none" if found["current"] else "none yet; run nextclick train")
    if found["current"] != found["version"]:
        yield "", "the store's current version cannot be loaded"
    if found["age_seconds"] is not None:
        age, data_age = _age(found["age_seconds"]), _age(found["data_age_seconds"])
        yield "", f"trained {age} ago, on events up to {data_age} ago"


def _rows(status: Mapping[str, Any]) -> Rows:
    yield "installation", status["name"]
    for name, rows in (("kafka", _kafka), ("redis", _redis), ("model", _model)):
        yield from rows(status[name]) if status[name] else [(name, "unavailable")]
    if status["redis"] and status["model"]:
        score = status["redis"]["live_scores"].get(status["model"]["version"] or "none")
        form = "{hit_rate:.1%} of {judged:,} next clicks, MRR {mrr:.3f}"
        yield "live hit rate", form.format(**score) if score else "no list judged yet"


def as_text(status: Mapping[str, Any]) -> str:
    return "\n".join(f"{label:<19}{text}" for label, text in _rows(status))
