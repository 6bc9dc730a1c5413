"""A generated shop of any size: shelves of items, and visitors who keep to a shelf."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

CLICKS_A_VISIT = 10
_SHELF = 100


def catalogue(items: int) -> Iterator[dict[str, Any]]:
    """Yield a record for each item. One in fifty is sold out."""
    for item in range(items):
        shelf = item // _SHELF
        yield {
            "item_id": f"sku-{item}",
            "available": item % 50 != 49,
            "title": f"Brand{item % 997} product{shelf} model{item}",
            "categories": [f"department-{shelf // 20}", f"shelf-{shelf}"],
            "tags": [f"colour-{item % 13}"],
        }


def visits(count: int, items: int, start_ms: int, end_ms: int, seed: int) -> pa.Table:
    """Return one visit for each of `count` visitors, in time order. Enough of them touch every item."""
    random = np.random.default_rng(seed)
    shape = (count, CLICKS_A_VISIT)
    # Half of a visit is a run of neighbours, and the runs tile the shop. Then come the shelf's favourites.
    run = CLICKS_A_VISIT // 2
    first = random.permutation(max(count, items // run))[:count, None] * run % items
    favourites = first // _SHELF * _SHELF + random.geometric(0.1, (count, run)) % _SHELF
    item = np.hstack([first + np.arange(run), favourites]) % items
    times_ms = (
        random.integers(start_ms, end_ms, (count, 1)) - random.integers(1, 30_000, shape).cumsum(1)[:, ::-1]
    )
    order = times_ms.ravel().argsort(kind="stable")
    return pa.table(
        {
            "user_id": np.char.add("visitor-", np.arange(count).repeat(CLICKS_A_VISIT).astype(str))[order],
            "item_id": np.char.add("sku-", item.ravel().astype(str))[order],
            "event_type": random.choice(["view", "cart", "purchase"], len(order), p=[0.9, 0.07, 0.03]),
            "timestamp": times_ms.ravel()[order],
        }
    )
