"""Examples for the ranker: the engine's own inputs on a stretch of log that its model has not seen."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from inference.model.parameters import Model
from inference.ranking.examples import Examples, new_examples
from inference.ranking.ranker import Ranker
from inference.settings import RankingSettings
from offline_training.data.sessions import next_items
from offline_training.replay import Replay
from streams.jit.kernels import Flags, Longs
from streams.settings import BehaviourSettings, milliseconds

MOST_EXAMPLES = 40_000
MOST_WARMING_EVENTS = 2_000_000
COLD_SHARE = 0.1  # of examples come from empty signals, as on an installation's first day
HELD_OUT_ONE_IN = 8


class Traced(NamedTuple):
    examples: Examples
    held_out: Longs  # the held-out visitors' examples, less those from empty signals
    held_out_lists: int  # those, and their lists whose shortlist lacked the next item


def is_held_out(visitor_keys: Longs) -> Flags:
    """Whether the network is kept from each visitor's lists."""
    held_out: Flags = visitor_keys % HELD_OUT_ONE_IN == 0
    return held_out


def examples_of(
    model: Model, log: pa.Table, first: int, behaviour: BehaviourSettings, rng: np.random.Generator
) -> Traced:
    """Replay the log, and keep some of the lists from row `first` on whose shortlist holds the next item."""
    later, ranking = log.slice(first), RankingSettings()
    targets = next_items(later, milliseconds(behaviour.session_gap))
    wanted = rng.permutation(np.flatnonzero(targets))[:MOST_EXAMPLES]
    chosen = np.zeros((2, len(later)), np.int64)
    chosen[0, wanted] = targets[wanted]
    early = np.flatnonzero(targets)[: int(2 * COLD_SHARE * len(wanted)) : 2]
    chosen[1, early] = targets[early]
    examples = new_examples(len(wanted) + len(early) + 2)
    replay, cold, done = Replay(model, ranking, behaviour), Ranker(model, ranking), 0
    replay.warm(log.slice(0, first).slice(max(0, first - MOST_WARMING_EVENTS)))
    usual, held_out_lists = np.zeros(len(examples.users), np.bool_), 0
    for batch, views in replay.views(later):
        ahead, early_ahead = chosen[:, done:]
        if ahead.any():
            before = examples.total[0]
            replay.ranker.record_examples(views, ahead, examples)
            usual[before : examples.total[0]] = True
            held_out_lists += int(np.count_nonzero(ahead[views.rows["row"]][is_held_out(views.rows["user"])]))
        if early_ahead.any():
            cold.record_examples(views, early_ahead, examples)
        done += len(batch)
    return Traced(examples, np.flatnonzero(usual & is_held_out(examples.users)), held_out_lists)
