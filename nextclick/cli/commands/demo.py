"""`nextclick demo`: start a local stack, train, stream clicks through a worker, and print the lists."""

import asyncio
import json
import logging
import signal
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import uvloop
from aiohttp import ClientSession
from aiokafka import AIOKafkaConsumer
from pydantic import SecretStr
from rich.console import Console
from rich.text import Text

from nextclick.api.server import serving
from nextclick.click_logs import read_events
from nextclick.console import add_console
from nextclick.demo.shop import PRODUCTS, catalog, generate_clicks
from nextclick.demo.trickle import trickle
from nextclick.retraining.release import release
from nextclick.runtime.sending import send_events
from nextclick.runtime.worker import Worker, working
from nextclick.settings import Settings
from nextclick.stack import local_stack
from nextclick.stack.server import LOOPBACK, free_ports
from streams.errors import NextclickError
from streams.events import make_batch
from streams.transport.kafka.cluster import client_options

_SHOWN_ITEMS, _SHOWN_CLICKS = 4, 10
_TIMEOUT_S = 120
_COLOURS = dict(zip(PRODUCTS, ("yellow", "green", "red", "magenta", "blue", "cyan"), strict=True))
_STYLES = {name: _COLOURS[department] for department, names in PRODUCTS.items() for name in names}

console = Console(highlight=False, markup=False, emoji=False)


def run_demo(settings: Settings, log: str | None, stay: bool | None) -> None:
    logging.getLogger("nextclick").setLevel(logging.WARNING)
    now_ms = time.time_ns() // 1_000_000
    events = read_events([log], settings) if log else generate_clicks(3000, now_ms)
    split = max(1, len(events) * 9 // 10)
    history, traffic = events.slice(0, split), events.slice(split)
    traffic, followed = _busy_visitor(traffic) if log else (traffic, _shopper(now_ms))
    stay = sys.stdout.isatty() if stay is None else stay

    async def show(settings: Settings) -> None:
        async with working(settings) as worker, serving(settings, add_console) as url:
            if not log:
                await _load_catalog(url)
            console.print(f"Serving the console at {url}" + ("" if stay else " (--stay keeps it up)"))
            await _stream(settings, worker, traffic, followed)
            if stay:
                clicks = events if log else generate_clicks(3000, now_ms, seed=1)
                invitation = (
                    f"Open {url} while {'the log is sent again' if log else 'generated clicks trickle in'}"
                )
                await _stay(settings, worker, clicks, invitation)

    console.print("Starting Kafka and Redis", style="bold")
    with local_stack() as servers, TemporaryDirectory(prefix="nextclick-models-") as models:
        # The clicks are sent already mapped, so the worker must not apply the log's mapping again.
        as_read: dict[str, Any] = {"field": {}, "event_aliases": {}, "ignore_events": ()}
        own = {"kafka": (servers.kafka,), "redis": SecretStr(servers.redis), "models": models}
        listening = {"host": LOOPBACK, "read_token": None, "events_token": None, "admin_token": None}
        settings = settings.model_copy(update=as_read | own | listening)
        console.print(f"Training on {split:,} clicks of {log or 'a generated shop'}", style="bold")
        version = release(history, settings).version
        console.print(f"Starting a worker with model {version}", style="bold")
        uvloop.run(show(settings.model_copy(update={"port": free_ports(1)[0]})))
    console.print("\nDone; Kafka and Redis are stopped.", style="bold")


def _shopper(now_ms: int) -> pa.Table:
    """Return the clicks of someone who comes for coffee, and goes on to plan a camping trip."""
    items = PRODUCTS["coffee"][:4] + PRODUCTS["camping"][:4]
    size = len(items)
    times_ms = [now_ms - 30_000 * (size - step) for step in range(size)]
    columns = {"user_id": ["shopper"] * size, "event_type": ["view"] * size}
    return pa.Table.from_batches([make_batch(size, item_id=items, timestamp=times_ms, **columns)])


def _busy_visitor(traffic: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Split the traffic into everyone else's clicks and the first of the visitor with the most items."""
    if not len(traffic):
        raise NextclickError("the log has a single click; the demo needs some to train on and some to stream")
    variety = traffic.group_by("user_id", use_threads=False).aggregate([("item_id", "count_distinct")])
    theirs = pc.equal(
        traffic["user_id"], variety.sort_by([("item_id_count_distinct", "descending")])["user_id"][0]
    )
    return traffic.filter(pc.invert(theirs)), traffic.filter(theirs).slice(0, _SHOWN_CLICKS)


async def _load_catalog(url: str) -> None:
    async with ClientSession() as session, session.put(f"{url}/v1/catalog", json=catalog()) as response:
        if not response.ok:
            raise NextclickError(f"the shop's catalogue was refused: {await response.text()}")


async def _stream(settings: Settings, worker: Worker, traffic: pa.Table, followed: pa.Table) -> None:
    async with _lists(settings) as lists:

        async def answers(clicks: pa.Table) -> list[Any]:
            """Send the clicks, wait until the worker has processed them all, and return their lists."""
            before = worker.store.counts()
            await send_events(clicks, settings)
            async with asyncio.timeout(_TIMEOUT_S):
                while _processed(done := worker.store.counts() - before) < len(clicks):
                    await worker.sleep(0.02)
                return [json.loads((await lists.getone()).value) for _ in range(done["accepted"])]

        console.print(f"Streaming {len(traffic):,} clicks", style="bold")
        console.print(f"{len(await answers(traffic)):,} lists came back on {settings.recommendations_topic}")
        console.print(f"\nFollowing {followed['user_id'][0].as_py()!r}, click by click", style="bold")
        for row in range(len(followed)):
            for answer in await answers(click := followed.slice(row, 1)):
                _print_step(click.to_pylist()[0], answer)
            await worker.sleep(0.7 if console.is_terminal else 0)


async def _stay(settings: Settings, worker: Worker, clicks: pa.Table, invitation: str) -> None:
    """Keep sending clicks until SIGINT or SIGTERM."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    console.print(f"\n{invitation}; Ctrl-C stops everything.", style="bold", soft_wrap=True)
    sending = asyncio.create_task(trickle(clicks, settings))
    worker.ends.extend([sending, asyncio.create_task(stop.wait())])
    try:
        await worker.sleep(None)
    finally:
        sending.cancel()
        await asyncio.wait([sending])


def _processed(counts: Counter[str]) -> int:
    """Count the processed events. A retimed one is also counted under its outcome."""
    return counts.total() - counts["retimed"]


@asynccontextmanager
async def _lists(settings: Settings) -> AsyncIterator[AIOKafkaConsumer]:
    topic = settings.recommendations_topic
    async with AIOKafkaConsumer(topic, **client_options(settings), auto_offset_reset="earliest") as consumer:
        yield consumer


def _name(text: str) -> Text:
    return Text(text if text.isprintable() else repr(text), _STYLES.get(text, ""))


def _print_step(click: dict[str, Any], answer: dict[str, Any]) -> None:
    clicked = Text(" ").join([_name(click["event_type"]), _name(click["item_id"] or click["query"])])
    clicked.pad_right(max(0, 22 - len(clicked)))
    items = Text(", ").join(_name(item["item_id"]) for item in answer["items"][:_SHOWN_ITEMS])
    console.print(Text.assemble(clicked, " -> ", items), soft_wrap=True)
