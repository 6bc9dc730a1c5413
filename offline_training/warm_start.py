"""What training takes over from the previous version.

Only what is known of items is carried. A visitor's factors are not: one who was erased, and came back under
the same id, would inherit them.
"""

from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference.model.factors import Intent, Taste
from inference.model.hmm import Hmm
from inference.model.parameters import Model
from offline_training.data.dataset import Dataset
from offline_training.settings import TrainingSettings
from streams.jit.kernels import Floats, Ints
from streams.jit.strings import keys_of

LEAST_EFFORT = 0.3  # of the rounds, if the previous version has seen every event
WEEK_MS = 7 * 24 * 3_600_000


class WarmStart(NamedTuple):
    """The previous version's parts, with its own item numbers. One that is None starts cold."""

    intent: Intent | None = None
    hmm: Hmm | None = None
    taste: Taste | None = None
    numbers: Ints = np.empty(0, np.int32)  # (items,): each item's in those parts, or -1
    effort: float = 1.0

    @property
    def is_warm(self) -> bool:
        return any((self.intent, self.hmm, self.taste))

    def rounds(self, when_cold: int) -> int:
        return ceil(round(self.effort * when_cold, 1)) or 1

    def blend(self, fresh: Floats, previous: Floats, kept: float) -> None:
        """Move each known item's row of `fresh` the share `kept` of the way to its row of `previous`."""
        known = self.numbers >= 0
        fresh[known] = (1 - kept) * fresh[known] + kept * previous[self.numbers[known]]


COLD = WarmStart()


def warm_start_of(
    previous: Model | None, log: pa.Table, dataset: Dataset, settings: TrainingSettings
) -> WarmStart:
    """Take the parts whose shapes fit the settings. The more of the log is new, the more rounds they get."""
    times_ms = log["timestamp"].to_numpy()
    # A version's `last_ms` must bound all that it learnt from, or a later validation would be on seen events.
    if previous is None or previous.provenance.last_ms > times_ms.max():
        return COLD
    keys, previous_keys = (pa.array(keys_of(ids)) for ids in (dataset.item_ids, previous.item_ids))
    numbers = pc.index_in(keys, previous_keys).fill_null(-1).to_numpy()
    seen = (times_ms >= previous.provenance.first_ms) & (times_ms <= previous.provenance.last_ms)
    if not (numbers >= 0).any():
        return COLD
    counted = dataset.items >= 0
    seen_share = (seen[dataset.rows[counted]] & (numbers[dataset.items[counted]] >= 0)).mean()
    hmm, intent, taste, *_ = previous.parameters
    same_taste = taste.items.shape[1] == settings.taste_factors and all(
        previous.provenance.settings.get(name) == getattr(settings, name)
        for name in ("feedback", "taste_solver")
    )
    return WarmStart(
        intent=intent if intent.contexts.shape[1] == settings.intent_factors else None,
        hmm=hmm if _keeps_states(previous, len(log), int(times_ms.max()), settings) else None,
        taste=taste if same_taste else None,
        numbers=numbers,
        effort=1 - (1 - LEAST_EFFORT) * float(seen_share),
    )


def _keeps_states(previous: Model, events: int, last_ms: int, settings: TrainingSettings) -> bool:
    """Baum-Welch leaves neither its number of states nor its local optimum, so now and then it begins anew.

    Fixed marks, unlike a comparison with the previous version, are also passed by many small steps.
    """
    before = previous.provenance
    if events.bit_length() > before.events.bit_length() or last_ms // WEEK_MS > before.last_ms // WEEK_MS:
        return False
    if settings.hmm_states is None:
        return before.settings.get("hmm_states") is None
    return len(previous.parameters.hmm.initial) == settings.hmm_states
