import json

import pytest

from streams.stages.shortening import shortened


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"window": {"a": 1}, "items": ["tent", "peg", "rope"]}, {"window": {"a": 1}, "items": ["tent"]}),
        ({"window": {"a": 1, "b": 2}, "items": [1]}, {"window": {"a": 1, "truncated": True}, "items": [1]}),
        ({"id": "summary", "items": ["tent"]}, {"id": "summary", "items": []}),
        ({"window": {"truncated": True}, "items": []}, None),
    ],
)
def test_shortening_halves_the_larger_part(document, expected):
    shorter = shortened(json.dumps(document).encode())
    assert (shorter and json.loads(shorter)) == (expected and expected | {"truncated": True})
