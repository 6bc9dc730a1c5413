"""The table of candidate sources and their features. Every index into it is derived from a name.

A source's code is the module of its name in `inference.candidates`. Lists show that name as `reason`.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np


class SourceKind(Enum):
    TRAINED = auto()  # nominates from the visitor's events and the model
    LIVE = auto()  # nominates from the live signals
    CATALOG = auto()  # runs after the filter, offers only what passes it, and has no features


class Feature(NamedTuple):
    """A number for each candidate: never negative, and 0 where the source has nothing to say."""

    name: str  # stored in each model version: change it when the meaning or the scale changes
    resolution: float  # the MLP's input is log2(1 + resolution × value) / 4
    share: float = 0.0  # if the value is a probability of being next: its weight in the prior


class Source(NamedTuple):
    name: str
    kind: SourceKind
    features: tuple[Feature, ...] = ()
    limit: int = 0  # how many items it nominates, if it takes such a number
    scratch: tuple[str, ...] = ()  # numbers for each candidate that the MLP does not see


_TRAINED, _LIVE, _CATALOG = SourceKind

# Sources of one kind nominate in this order, and the earlier one wins a tie.
SOURCES = (
    Source(
        "recently_seen",
        _TRAINED,
        (
            Feature("recency", 1000, 0.5),
            Feature("own_count", 15),  # the visitor's events on the item
            Feature("own_in_session", 15),  # those in this session
            Feature("own_nearness", 1000),  # 1 / the events since the last of them
            Feature("own_freshness", 1),  # a week / the time since the last of them
            Feature("own_strength", 15),  # how much more than a view their strongest type weighs
        ),
        limit=40,
    ),
    Source("often_next", _TRAINED, (Feature("intent", 3000, 0.4),), limit=24),
    Source("likely_interest", _TRAINED, (Feature("hmm", 10_000, 0.1),), limit=10),
    Source("long_term_taste", _TRAINED, (Feature("taste", 300, 0.03),)),
    Source("popular", _TRAINED, (Feature("popularity", 100_000, 0.05),), limit=4),
    Source("trending_in_interest", _LIVE, (Feature("trend_in_interest", 10_000, 0.05), Feature("lift", 15))),
    Source(
        "trending",
        _LIVE,
        (
            Feature("trend_5m", 10_000, 0.05),
            Feature("trend_30m", 10_000, 0.15),
            Feature("trend_12h", 10_000, 0.1),
            Feature("trend_14d", 10_000, 0.05),
            Feature("newness", 1),  # a week / the time since the item's first click
        ),
    ),
    Source("after_search", _LIVE, (Feature("search", 300, 1.0),)),
    Source(
        "clicked_next",
        _LIVE,
        (Feature("next_fast", 500, 0.5), Feature("next_slow", 500, 0.3)),
        scratch=("next_age",),
    ),
    Source(
        "seen_together",
        _LIVE,
        (Feature("together_fast", 1000, 0.3), Feature("together_slow", 1000, 0.3)),
        scratch=("together_largest", "together_age"),
    ),
    Source("similar_visitors", _LIVE, (Feature("likeness", 15),)),
    Source("chosen_category", _CATALOG),
    Source("new_similar", _CATALOG),
    Source("title_match", _CATALOG),
    Source("in_catalog", _CATALOG),
)

# The MLP's inputs that are the same for all candidates of a list.
CONTEXT_FEATURES = (
    *("bias", "session_events", "kept_events", "item_repeats", "event_strength", "item_in_model", "traffic"),
    *("item_next_fast", "item_next_slow", "item_trend", "pause", "return_rate"),
)

REASONS = tuple(source.name for source in SOURCES)
SCORED_SOURCES = tuple(source.name for source in SOURCES if source.features)
FEATURES = tuple(feature for source in SOURCES for feature in source.features)
FEATURE_NAMES = tuple(feature.name for feature in FEATURES)
VALUE_NAMES = (*FEATURE_NAMES, *(name for source in SOURCES for name in source.scratch))

INPUTS = len(FEATURES) + 1  # of a newly trained MLP: every feature, and then the prior
CONTEXT_INPUTS = len(CONTEXT_FEATURES)

# By feature, for kernels.
SOURCE_OF = np.array([number for number, source in enumerate(SOURCES) for _ in source.features], np.int32)
RESOLUTIONS = np.array([feature.resolution for feature in FEATURES], np.float32)
SHARES = np.array([feature.share for feature in FEATURES], np.float32)

source_index = REASONS.index
value_index = VALUE_NAMES.index
context_index = CONTEXT_FEATURES.index
