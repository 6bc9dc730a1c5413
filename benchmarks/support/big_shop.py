"""A generated shop of any size: categories of items, and visitors who each browse one category."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

CLICKS_A_VISIT = 10
_CATEGORY_SIZE = 100


def catalogue(items: int) -> Iterator[dict[str, Any]]:
    """Yield a record for each item. One in fifty is sold out."""
    for item in range(items):
        category = item // _CATEGORY_SIZE
        yield {
            "item_id": f"sku-{item}",
            "available": item % 50 != 49,
            "title": f"Brand{item % 997} product{category} model{item}",
            "categories": [f"department-{category // 20}", f"shelf-{category}"],
            "tags": [f"colour-{item % 13}"],
        }


def _named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_replace_slice(pa.array(numbers).cast(pa.string()), 0, 0, prefix)


def visits(count: int, items: int, start_ms: int, end_ms: int, seed: int, visitors: int = 0) -> pa.Table:
    """Return visits in time order, by so many `visitors` or each by a new one. Enough cover every item."""
    random = np.random.default_rng(seed)
    shape = (count, CLICKS_A_VISIT)
    # Half of a visit is a run of neighbours, and the runs tile the shop. Then come the category's favourites.
    run = CLICKS_A_VISIT // 2
    first = random.permutation(max(count, items // run))[:count, None] * run % items
    favourites = (
        first // _CATEGORY_SIZE * _CATEGORY_SIZE + random.geometric(0.1, (count, run)) % _CATEGORY_SIZE
    )
    item = np.hstack([first + np.arange(run), favourites]) % items
    times_ms = (
        random.integers(start_ms, end_ms, (count, 1)) - random.integers(1, 30_000, shape).cumsum(1)[:, ::-1]
    )
    order = times_ms.ravel().argsort(kind="stable")
    types = random.choice(3, len(order), p=[0.9, 0.07, 0.03])
    return pa.table(
        {
            "user_id": _named("visitor-", order // CLICKS_A_VISIT % (visitors or count)),
            "item_id": _named("sku-", item.ravel()[order]),
            "event_type": pa.array(["view", "cart", "purchase"]).take(types),
            "timestamp": times_ms.ravel()[order],
        }
    )
