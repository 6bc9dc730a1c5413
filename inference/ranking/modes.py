"""Ranking modes: which sources run, how many items each nominates, and how their features are weighed."""

from collections.abc import Mapping

import numpy as np

from inference.model.parameters import USUAL_RETURN_SHARE, Habits, Parameters
from inference.settings import RankingSettings
from inference.sources import FEATURES, SOURCE_OF, SOURCES, SourceKind, source_index, value_index
from streams.jit.kernels import Record, Records

# `hmm_mf`: the trained sources alone, in a fixed blend.
HMM_MF_LIMITS = {
    "recently_seen": 0,
    "often_next": 40,
    "likely_interest": 24,
    "long_term_taste": 0,
    "popular": 10,
}
HMM_MF_WEIGHTS = {"recency": 0.5, "intent": 0.55, "hmm": 0.2, "taste": 0.05, "popularity": 0.2}
# In place of the MLP for a visitor with no events, on whom it is never fitted.
COLD_WEIGHTS = dict.fromkeys(("popularity", "trend_5m", "trend_30m", "trend_12h", "trend_14d"), 0.2)

MODE = np.dtype(
    [
        ("enabled", np.uint8, len(SOURCES)),
        ("limits", np.int64, len(SOURCES)),
        ("uses_signals", np.bool_),
        ("uses_mlp", np.bool_),  # or else the score is the sum of the terms below
        ("term_count", np.int64),
        ("term_features", np.int64, len(FEATURES)),  # in the table's order
        ("term_weights", np.float32, (2, len(FEATURES))),  # for an item new to the visitor, and a recent one
    ],
    align=True,
)
KNOWN, COLD = range(2)


def modes_of(settings: RankingSettings, model: Parameters) -> Records:
    """Return the MODE for a visitor with events (KNOWN), and for one without (COLD)."""
    modes = np.zeros(2, MODE)
    if settings.ranking == "hmm_mf":
        limits = HMM_MF_LIMITS
        for mode in modes:
            _set_terms(mode, HMM_MF_WEIGHTS)
            _adapt_to(model.habits, mode)
    else:
        fitted = SOURCE_OF[model.network.features]
        limits = {SOURCES[number].name: SOURCES[number].limit for number in fitted}
        modes["uses_mlp"][KNOWN] = True
        _set_terms(modes[COLD], COLD_WEIGHTS)
    modes["enabled"] = [source.name in limits or source.kind is SourceKind.CATALOG for source in SOURCES]
    modes["limits"] = [limits.get(source.name, source.limit) for source in SOURCES]
    modes["uses_signals"] = any(SOURCES[source_index(name)].kind is SourceKind.LIVE for name in limits)
    return modes


def _set_terms(mode: Record, weights: Mapping[str, float]) -> None:
    names = sorted(weights, key=value_index)
    mode["term_count"] = len(names)
    mode["term_features"][: len(names)] = [value_index(name) for name in names]
    mode["term_weights"][:, : len(names)] = [weights[name] for name in names]


def _adapt_to(habits: Habits, mode: Record) -> None:
    """Where visitors seldom return to an item, give recency less weight and mark recent items down."""
    returning, weights = (
        habits.return_share[0] / USUAL_RETURN_SHARE,
        mode["term_weights"][:, : mode["term_count"]],
    )
    recency = mode["term_features"].tolist().index(value_index("recency"))
    weights[1] *= min(returning, 1)
    weights[:, recency] = weights[0, recency] * returning
    weights /= weights[0].sum()
