import time

import pyarrow as pa

from nextclick.cli.commands.send import ending_now
from nextclick.runtime.sending import click_messages
from streams.clicks.decoder import ClickDecoder
from streams.clicks.settings import ClickSettings
from streams.events import make_batch


def test_what_is_sent_decodes_to_what_was_read():
    batch = make_batch(
        3,
        **{"user_id": ["007", "anon:a", "é"], "item_id": ["7.0", "", '"'], "event_id": ["", "e", ""]},
        **{"event_type": ["view", "search", "rate"], "query": ["", "tent", ""], "value": [0, 1, 4.5]},
        **{"timestamp": [86_400_001, 1_700_000_000_123, 0], "record": [0, 1, 2]},
    )
    assert ClickDecoder(ClickSettings()).decode(click_messages(batch), [5] * 3, 2 * 10**12).equals(batch)


def test_end_now_keeps_the_gaps():
    before_ms = time.time_ns() // 10**6
    first, last = ending_now(pa.Table.from_batches([make_batch(2, timestamp=[1000, 4000])]))[
        "timestamp"
    ].to_pylist()
    assert last - first == 3000
    assert before_ms <= last <= time.time() * 1000
