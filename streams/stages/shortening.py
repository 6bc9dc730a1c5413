"""Shortening a list or a session summary that is too large for its topic."""

import msgspec
from msgspec import Raw

_TRUE = Raw(b"true")
_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_array = msgspec.json.Decoder(list[Raw]).decode


def shortened(document: bytes) -> bytes | None:
    """Drop the second half of `items`, or of `window` if that is larger. Return None if both are empty."""
    fields: dict[str, object] = dict(raw := _decode_object(document))
    items, window = _decode_array(raw["items"]), _decode_object(raw.get("window", b"{}"))
    counts = [(name, count) for name, count in window.items() if bytes(count) != b"true"]
    if counts and (not items or len(raw["window"]) > len(raw["items"])):
        fields["window"] = dict(counts[: len(counts) // 2]) | {"truncated": _TRUE}
    elif items:
        fields["items"] = items[: len(items) // 2]
    else:
        return None
    return msgspec.json.encode(fields | {"truncated": _TRUE})
