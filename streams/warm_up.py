"""Running a batch through the stream stages, so that their kernels are compiled before events wait."""

import numpy as np

from streams.arrivals import Arrivals, gather
from streams.behaviour import Applied, Behaviour
from streams.behaviour_json import write_summaries
from streams.clicks.decode import ClickDecoder
from streams.erasures import Erasures
from streams.events import Kind
from streams.json_text import Documents
from streams.packing import order_rows, pack
from streams.partitioning import partitions_of
from streams.settings import BehaviourSettings
from streams.signals import learn_all, new_signals
from streams.texts import read_only, texts_of
from streams.touches import TOUCH


def sample_batch() -> tuple[Arrivals, Applied]:
    """Return a batch that has the types of a real one, and no click."""
    arrivals = gather([(enumerate(pack(order_rows(Kind.TICK, [b"visitor"], [0]), [])), {})], Erasures())
    behaviour, cutoffs_ms = Behaviour(BehaviourSettings()), np.zeros(1, np.int64)
    return arrivals, behaviour.apply(arrivals.batch, arrivals.visitors, [b""], cutoffs_ms=cutoffs_ms)


def warm_up(decoder: ClickDecoder) -> None:
    decoder.decode([b'{"user_id":"visitor","item_id":"item"}'], [0], 0)
    arrivals, applied = sample_batch()
    users = texts_of(arrivals.batch["user_id"])
    partitions_of(users, 1)
    Erasures().cutoffs_of(arrivals.batch["user_id"])
    Documents().render(0, lambda out: write_summaries(applied.summaries, applied.views, users, out))
    learn_all(new_signals(slots=8), read_only(b"", np.int32), np.empty(0, TOUCH), read_only(b"", np.uint8))
