"""Generated clicks that are hard on sessions and windows."""

import random
from typing import Any

START_MS = 1_700_000_000_000
_PAUSES_MS = (1, 900, 20_000, 240_000, 899_999, 900_000, 1_800_000, 1_800_001, 4_000_000)
_PAUSE_ODDS = (4, 8, 8, 4, 1, 1, 1, 1, 1)


def awkward_clicks(count: int, visitors: int, seed: int, first_visitor: int = 0) -> list[dict[str, Any]]:
    """Return clicks roughly in time order, with pauses right at the edges of sessions and windows.

    A visitor's times all differ, so that the outcome does not depend on the order of arrival.
    """
    rng = random.Random(seed)
    times_ms = [START_MS] * visitors
    clicks = []
    for _ in range(count):
        visitor = rng.randrange(visitors)
        times_ms[visitor] += rng.choices(_PAUSES_MS, _PAUSE_ODDS)[0]
        click = {"user_id": f"u{first_visitor + visitor}", "timestamp": times_ms[visitor]}
        if rng.random() < 0.05:
            click |= {"event_type": "search", "query": f"query {rng.randrange(20)}"}
        else:
            click |= {"event_type": rng.choice(("view", "view", "cart")), "item_id": f"i{rng.randrange(200)}"}
        clicks.append(click)
    return clicks
