"""The quality gate: checks that a new model is no worse than the current one, on events new to both."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from inference.model.parameters import Model, tensors_of
from inference.rank_metrics import CUTOFF, reciprocal_ranks
from inference.settings import RankingSettings
from offline_training.data.compact import numbered
from offline_training.data.interest import with_items_of_interest
from offline_training.data.sessions import next_items
from offline_training.evaluation.metrics import bootstrap
from offline_training.replay import Replay
from streams.settings import BehaviourSettings, milliseconds

MIN_LISTS = 30
MIN_HELD_OUT, MAX_HELD_OUT = 2_000, 30_000  # events; fewer if the log or its new part is short
WARMING_EVENTS = 200_000
MAX_LOSS = 0.1  # share of the current MRR; a larger drop fails even if it is not significant
_OVERRIDES = {"top_k": CUTOFF, "only_listed": False}  # the gate has no catalogue to check items against


class GateResult(NamedTuple):
    passed: bool
    reason: str
    scores: dict[str, float]


def _first_after(log: pa.Table, time_ms: int) -> int:
    return int(np.searchsorted(log["timestamp"].to_numpy(), time_ms, "right"))


def _targets(log: pa.Table, behaviour: BehaviourSettings) -> np.ndarray:
    return next_items(with_items_of_interest(log, behaviour), milliseconds(behaviour.session_gap))


def rows_to_train_on(log: pa.Table, current: Model, behaviour: BehaviourSettings) -> int:
    """Return how many rows to train on. The newest events are held out for the gate.

    Only events later than `current`'s data can be held out. If those give too few lists, none is.
    """
    unseen = len(log) - _first_after(log, current.provenance.last_ms)
    held = min(max(unseen // 4, MIN_HELD_OUT), MAX_HELD_OUT, unseen, len(log) // 5)
    rows = _first_after(log, log["timestamp"][len(log) - held - 1].as_py())
    return rows if np.count_nonzero(_targets(log.slice(rows), behaviour)) >= MIN_LISTS else len(log)


def _reciprocal_ranks(
    model: Model,
    log: pa.Table,
    first: int,
    targets: np.ndarray,
    behaviour: BehaviourSettings,
    ranking: RankingSettings,
) -> np.ndarray:
    """Return each target's reciprocal rank in a replay from row `first`, with warm live signals."""
    replay = Replay(model, ranking.model_copy(update=_OVERRIDES), behaviour)
    found, done = np.zeros(len(targets)), 0
    replay.warm(log.slice(0, first).slice(max(0, first - WARMING_EVENTS)))
    for batch, views, lists in replay.run(log.slice(first)):
        rows = views.rows["row"] + done
        found[rows] = reciprocal_ranks(lists.keys, targets[rows])
        done += len(batch)
    return found


def _same(one: Model, other: Model) -> bool:
    theirs = tensors_of(other)
    return all(np.array_equal(array, theirs[name]) for name, array in tensors_of(one).items())


def judge(
    candidate: Model, current: Model, log: pa.Table, behaviour: BehaviourSettings, ranking: RankingSettings
) -> GateResult:
    """Compare `candidate` with `current` on the events after both models' data.

    It fails if its MRR is significantly lower or more than MAX_LOSS lower. With too few lists to compare, it
    passes only if the two models are identical.
    """
    first = _first_after(log, max(candidate.provenance.last_ms, current.provenance.last_ms))
    targets = _targets(log.slice(first), behaviour)
    if len(judged := np.flatnonzero(targets)) < MIN_LISTS:
        if _same(candidate, current):
            return GateResult(True, f"the same model as {current.version}", {})
        return GateResult(
            False,
            f"it cannot be compared with {current.version}: after that version's data ends, the log has "
            f"fewer than {MIN_LISTS} moves from one item to another",
            {},
        )
    new, old = (
        _reciprocal_ranks(model, log, first, targets, behaviour, ranking)[judged]
        for model in (candidate, current)
    )
    visitors = numbered(log["user_id"].slice(first))[0][judged]
    gain, _, highest = bootstrap((new - old)[:, None], visitors, seed=0)[0]
    passed = bool(highest >= 0 and gain >= -MAX_LOSS * old.mean())
    scores = {"gate_lists": float(len(judged))}
    for prefix, ranks in (("gate", new), ("gate_current", old)):
        scores |= {f"{prefix}_hit_rate": float((ranks > 0).mean()), f"{prefix}_mrr": float(ranks.mean())}
    return GateResult(
        passed,
        f"{'not' if passed else 'it is'} worse than {current.version}: MRR@{CUTOFF} {new.mean():.3f} against "
        f"{old.mean():.3f}, on {len(judged):,} lists from events that neither was trained on",
        scores,
    )
