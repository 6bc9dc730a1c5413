"""What the fitted ranker knows of each candidate, and of the moment. Training sees the same inputs."""

from typing import NamedTuple

import numpy as np

MODEL_SOURCES = ("recently_seen", "often_next", "likely_interest", "long_term_taste", "popular")
LIVE_SOURCES = (
    "trending",
    "clicked_next",
    "seen_together",
    "after_search",
    "similar_visitors",
    "trending_in_interest",
)
SOURCES = (*MODEL_SOURCES, *LIVE_SOURCES)
REASONS = (*SOURCES, "new_similar", "title_match", "chosen_category", "in_catalog")
RECENTLY_SEEN, OFTEN_NEXT, LIKELY_INTEREST, _, POPULAR, TRENDING, CLICKED_NEXT, SEEN_TOGETHER = range(8)
NEW_SIMILAR, TITLE_MATCH, CHOSEN_CATEGORY, IN_CATALOG = range(len(SOURCES), len(REASONS))


class Feature(NamedTuple):
    name: str  # stored in each model version: change it when the meaning or the scale changes
    source: str
    resolution: float  # the network sees log2(1 + resolution × value) / 4, so 0 stands for "nothing to say"
    share: float = 0.0  # if the value is a probability of being next: its weight in the fixed mixture


FEATURES = (
    # The model's five, in the order of MODEL_SOURCES.
    Feature("recency", "recently_seen", 1000, 0.5),
    Feature("intent", "often_next", 3000, 0.4),
    Feature("hmm", "likely_interest", 10_000, 0.1),
    Feature("taste", "long_term_taste", 300, 0.03),
    Feature("popularity", "popular", 100_000, 0.05),
    Feature("trend_5m", "trending", 10_000, 0.05),
    Feature("trend_30m", "trending", 10_000, 0.15),
    Feature("trend_12h", "trending", 10_000, 0.1),
    Feature("trend_14d", "trending", 10_000, 0.05),
    Feature("next_fast", "clicked_next", 500, 0.5),
    Feature("next_slow", "clicked_next", 500, 0.3),
    Feature("together_fast", "seen_together", 1000, 0.3),
    Feature("together_slow", "seen_together", 1000, 0.3),
    Feature("search", "after_search", 300, 1.0),
    Feature("trend_in_interest", "trending_in_interest", 10_000, 0.05),
    Feature("lift", "trending_in_interest", 15),
    Feature("likeness", "similar_visitors", 15),
    Feature("newness", "trending", 1),  # weeks over the time since it was first seen
    Feature("own_count", "recently_seen", 15),  # the visitor's events on it
    Feature("own_in_session", "recently_seen", 15),  # those in this session
    Feature("own_nearness", "recently_seen", 1000),  # one over the events since the last
    Feature("own_freshness", "recently_seen", 1),  # weeks over the time since the last
    Feature("own_strength", "recently_seen", 15),  # how far its weightiest event type lies above a view
)
TREND, NEXT, TOGETHER, SEARCH, IN_INTEREST, LIFT, LIKENESS, NEWNESS = 5, 9, 11, 13, 14, 15, 16, 17
OWN_COUNT, OWN_IN_SESSION, OWN_NEARNESS, OWN_FRESHNESS, OWN_STRENGTH = range(18, 23)
MIXTURE = len(FEATURES)  # a last input: the logarithm of the fixed mixture
INPUTS = MIXTURE + 1
# Values that are no inputs: the largest part of `seen_together`, and the age of the events behind the pairs.
LARGEST_PART, TOGETHER_AGE, NEXT_AGE = range(len(FEATURES), len(FEATURES) + 3)
VALUES = NEXT_AGE + 1
# Inputs that are the same for all of a list's candidates, as `inputs.describe_moment` fills them.
CONTEXT_FEATURES = (
    *("bias", "session_events", "kept_events", "item_repeats", "event_strength", "item_in_model", "traffic"),
    *("item_next_fast", "item_next_slow", "item_trend", "pause", "return_rate"),
)
CONTEXT_INPUTS = len(CONTEXT_FEATURES)
# What the network's weights are for, in their order.
FEATURE_NAMES = (
    *(feature.name for feature in FEATURES),
    "mixture",
    *(f"moment.{name}" for name in CONTEXT_FEATURES),
    *(f"source.{name}" for name in SOURCES),
)

SOURCE_OF = np.array([SOURCES.index(feature.source) for feature in FEATURES], np.int32)
RESOLUTIONS = np.array([feature.resolution for feature in FEATURES], np.float32)
SHARES = np.array([feature.share for feature in FEATURES], np.float32)
