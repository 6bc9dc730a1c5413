"""A generated shop: visitors browse one department, and now and then wander to another."""

from typing import Any

import numpy as np
import pyarrow as pa

from streams.events import make_batch

DEPARTMENTS = {
    "coffee": (
        "Espresso machine, Burr grinder, Milk frother, Tamper, Moka pot, Pour-over kettle, "
        "Paper filters, French press, Coffee scale, Arabica beans, Espresso cups, Descaler"
    ),
    "camping": (
        "Dome tent, Sleeping bag, Sleeping mat, Head torch, Camp stove, Gas cartridge, "
        "Folding chair, Water filter, Tarp, Tent pegs, Cool box, Lantern"
    ),
    "running": (
        "Trail shoes, Running socks, GPS watch, Hydration vest, Energy gels, Running shorts, "
        "Foam roller, Reflective jacket, Heart-rate strap, Race belt, Insoles, Running cap"
    ),
    "audio": (
        "Turntable, Phono preamp, Bookshelf speakers, Speaker cable, Record brush, Amplifier, "
        "Headphones, Headphone stand, Stylus, Record sleeves, Speaker stands, Subwoofer"
    ),
    "garden": (
        "Pruning shears, Garden gloves, Watering can, Tomato seeds, Potting soil, Trowel, "
        "Hose reel, Raised bed, Plant labels, Compost bin, Bird feeder, Rake"
    ),
    "baking": (
        "Stand mixer, Proving basket, Dough scraper, Bread flour, Loaf tin, Rolling pin, "
        "Baking stone, Piping bags, Cooling rack, Oven thermometer, Cake ring, Pastry brush"
    ),
}
PRODUCTS = {department: names.split(", ") for department, names in DEPARTMENTS.items()}

_CLICKS_A_VISIT = 8
_WANDER = 0.08


def catalog() -> list[dict[str, Any]]:
    """Return each product's catalogue record. Its name is both its id and its title."""
    return [
        {"item_id": name, "title": name, "categories": [department]}
        for department, names in PRODUCTS.items()
        for name in names
    ]


def generate_clicks(visits: int, end_ms: int, seed: int = 0) -> pa.Table:
    """Return a week of clicks up to `end_ms`, in time order. Adjacent products are viewed together."""
    random = np.random.default_rng(seed)
    names = np.array(list(PRODUCTS.values()))
    departments, products = names.shape
    shape = (visits, _CLICKS_A_VISIT)
    visitor = random.integers(visits // 2 + 1, size=(visits, 1))
    wandering = (random.random(shape) < _WANDER) * random.integers(1, departments, shape)
    department = (visitor + wandering.cumsum(axis=1)) % departments
    product = (
        random.geometric(0.25, (visits, 1)) + random.geometric(0.5, shape).cumsum(axis=1) - 2
    ) % products
    times_ms = end_ms - random.integers(3_600_000, 7 * 86_400_000, (visits, 1))
    times_ms = times_ms + random.integers(5_000, 120_000, shape).cumsum(axis=1)
    order = times_ms.ravel().argsort(kind="stable")
    batch = make_batch(
        len(order),
        user_id=np.char.add("visitor-", np.broadcast_to(visitor, shape).astype(str)).ravel()[order],
        item_id=names[department, product].ravel()[order],
        event_type=random.choice(["view", "cart", "purchase"], len(order), p=[0.9, 0.07, 0.03]),
        timestamp=times_ms.ravel()[order],
        record=np.arange(len(order)),
    )
    return pa.Table.from_batches([batch])
