"""Records the ranker's training examples by replaying a part of the log that the model has not seen."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from inference.model.parameters import Model
from inference.ranking.examples import Examples, new_examples
from inference.ranking.ranker import Ranker
from inference.settings import RankingSettings
from offline_training.data.interest import with_items_of_interest
from offline_training.data.sessions import next_items
from offline_training.replay import Replay
from streams.jit.kernels import Flags, Longs
from streams.settings import BehaviourSettings, milliseconds

MAX_EXAMPLES = 40_000
MAX_WARMING_EVENTS = 2_000_000
COLD_SHARE = 0.1  # of examples start from empty live signals, as on an installation's first day
HELD_OUT_ONE_IN = 8


class Recorded(NamedTuple):
    examples: Examples
    held_out: Longs  # indices of the held-out visitors' examples, without the cold ones
    held_out_lists: int  # their number, plus those visitors' lists whose shortlist lacked the next item


def is_held_out(visitor_keys: Longs) -> Flags:
    """Return which visitors are held out: their examples validate the network, and never train it."""
    held_out: Flags = visitor_keys % HELD_OUT_ONE_IN == 0
    return held_out


def examples_of(
    model: Model, log: pa.Table, first: int, behaviour: BehaviourSettings, rng: np.random.Generator
) -> Recorded:
    """Replay the log, and record the ranker's inputs for a sample of the lists from row `first` on.

    A list becomes an example only if its shortlist holds the visitor's next item.
    """
    later, ranking = log.slice(first), RankingSettings()
    targets = next_items(with_items_of_interest(later, behaviour), milliseconds(behaviour.session_gap))
    warm_rows = rng.permutation(np.flatnonzero(targets))[:MAX_EXAMPLES]
    chosen = np.zeros((2, len(later)), np.int64)
    chosen[0, warm_rows] = targets[warm_rows]
    cold_rows = np.flatnonzero(targets)[: int(2 * COLD_SHARE * len(warm_rows)) : 2]
    chosen[1, cold_rows] = targets[cold_rows]
    examples = new_examples(len(warm_rows) + len(cold_rows) + 2)
    replay, cold, done = Replay(model, ranking, behaviour), Ranker(model, ranking), 0
    replay.warm(log.slice(0, first).slice(max(0, first - MAX_WARMING_EVENTS)))
    is_warm, held_out_lists = np.zeros(len(examples.users), np.bool_), 0
    for batch, views in replay.views(later):
        warm_targets, cold_targets = chosen[:, done:]
        if warm_targets.any():
            before = examples.total[0]
            replay.ranker.record_examples(views, warm_targets, examples)
            is_warm[before : examples.total[0]] = True
            held_out_lists += int(
                np.count_nonzero(warm_targets[views.rows["row"]][is_held_out(views.rows["user"])])
            )
        if cold_targets.any():
            cold.record_examples(views, cold_targets, examples)
        done += len(batch)
    return Recorded(examples, np.flatnonzero(is_warm & is_held_out(examples.users)), held_out_lists)
