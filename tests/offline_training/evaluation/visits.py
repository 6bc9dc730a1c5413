"""Logs for the backtest's tests."""

import numpy as np

from offline_training.evaluation.timeline import timeline_of
from streams.settings import BehaviourSettings
from tests.support.generated import log_of


def timeline_for(users, items, minutes=None):
    return timeline_of(log_of(users, items, minutes), BehaviourSettings())


def random_clicks(events=600, seed=0):
    """Return visitors, items and minutes: overlapping visits, with repeats, ties in time and searches."""
    rng = np.random.default_rng(seed)
    users = (np.arange(events) // 15 + rng.integers(4, size=events)) % 12
    items = [f"i{int(30 * draw**2)}" if rng.random() > 0.05 else "" for draw in rng.random(events)]
    return users.tolist(), items, rng.integers(4, size=events).cumsum().tolist()
