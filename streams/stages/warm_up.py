"""Runs a sample batch through the stream stages, so that their kernels are compiled before events arrive."""

import numpy as np

from streams.clicks.decoder import ClickDecoder
from streams.erasure.ledger import Erasures
from streams.events import Kind
from streams.jit.json_writer import Documents
from streams.jit.strings import read_only, texts_of
from streams.partitioner import partitions_of
from streams.repartition.batch import RepartitionedBatch, gather
from streams.repartition.codec import control_rows, pack
from streams.settings import BehaviourSettings
from streams.signals.counters import learn_all, new_signals
from streams.signals.updates import SIGNAL_UPDATE
from streams.visitors.behaviour import Applied, Behaviour
from streams.visitors.output import write_summaries


def sample_batch() -> tuple[RepartitionedBatch, Applied]:
    """Return a batch that has the types of a real one, and no click."""
    arrivals = gather([(enumerate(pack(control_rows(Kind.TICK, [b"visitor"], [0]), [])), {})], Erasures())
    behaviour, cutoffs_ms = Behaviour(BehaviourSettings()), np.zeros(1, np.int64)
    return arrivals, behaviour.apply(arrivals.batch, arrivals.visitors, [b""], cutoffs_ms=cutoffs_ms)


def warm_up(decoder: ClickDecoder) -> None:
    decoder.decode([b'{"user_id":"visitor","item_id":"item"}'], [0], 0)
    arrivals, applied = sample_batch()
    users = texts_of(arrivals.batch["user_id"])
    partitions_of(users, 1)
    Erasures().cutoffs_of(arrivals.batch["user_id"])
    Documents().render(0, lambda out: write_summaries(applied.summaries, applied.views, users, out))
    learn_all(
        new_signals(slots=8), read_only(b"", np.int32), np.empty(0, SIGNAL_UPDATE), read_only(b"", np.uint8)
    )
