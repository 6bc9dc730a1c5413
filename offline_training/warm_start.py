"""Decides which parameters training reuses from the previous version.

Only item parameters are reused. Visitor factors are not: a visitor who was erased, and came back under the
same id, would inherit them.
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

MIN_ROUNDS_SHARE = 0.3  # of a cold start's rounds, if the previous version has seen every event
WEEK_MS = 7 * 24 * 3_600_000


class WarmStart(NamedTuple):
    """The previous version's models, indexed by its own item numbers. A model that is None starts cold."""

    intent: Intent | None = None
    hmm: Hmm | None = None
    taste: Taste | None = None
    numbers: Ints = np.empty(0, np.int32)  # (items,): each item's number in the previous version, or -1
    rounds_share: float = 1.0

    @property
    def is_warm(self) -> bool:
        return any((self.intent, self.hmm, self.taste))

    def rounds(self, when_cold: int) -> int:
        """Return how many rounds to train for, given the number for a cold start."""
        return ceil(round(self.rounds_share * when_cold, 1)) or 1

    def blend(self, fresh: Floats, previous: Floats, kept: float) -> None:
        """Set each known item's row of `fresh` to (1 − kept) · fresh + kept · previous."""
        known = self.numbers >= 0
        fresh[known] = (1 - kept) * fresh[known] + kept * previous[self.numbers[known]]


COLD = WarmStart()


def warm_start_of(
    previous: Model | None, log: pa.Table, dataset: Dataset, settings: TrainingSettings
) -> WarmStart:
    """Reuse the models whose shapes match the settings. The more of the log is new, the more rounds run."""
    times_ms = log["timestamp"].to_numpy()
    # A version must have learnt nothing after its `last_ms`, or later validation would use seen events.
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
        rounds_share=1 - (1 - MIN_ROUNDS_SHARE) * float(seen_share),
    )


def _keeps_states(previous: Model, events: int, last_ms: int, settings: TrainingSettings) -> bool:
    """Return whether the HMM may start from the previous one.

    Baum-Welch cannot change its number of states or leave a local optimum. So it starts cold whenever the
    log's size passes a power of two, or a new week begins. Fixed thresholds are crossed by many small steps
    too, which a comparison with the previous version alone would miss.
    """
    before = previous.provenance
    if events.bit_length() > before.events.bit_length() or last_ms // WEEK_MS > before.last_ms // WEEK_MS:
        return False
    if settings.hmm_states is None:
        return before.settings.get("hmm_states") is None
    return len(previous.parameters.hmm.initial) == settings.hmm_states
