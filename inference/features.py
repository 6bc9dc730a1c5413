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
    source: str
    resolution: float  # the network sees log2(1 + resolution × value) / 4, so 0 stands for "nothing to say"
    share: float = 0.0  # if the value is a probability of being next: its weight in the fixed mixture


FEATURES = (
    # The model's five, in the order of MODEL_SOURCES.
    Feature("recently_seen", 1000, 0.5),
    Feature("often_next", 3000, 0.4),
    Feature("likely_interest", 10_000, 0.1),
    Feature("long_term_taste", 300, 0.03),
    Feature("popular", 100_000, 0.05),
    *(Feature("trending", 10_000, share) for share in (0.05, 0.15, 0.1, 0.05)),  # by half-life
    *(Feature("clicked_next", 500, share) for share in (0.5, 0.3)),  # fast, slow
    *(Feature("seen_together", 1000, share) for share in (0.3, 0.3)),
    Feature("after_search", 300, 1.0),
    Feature("trending_in_interest", 10_000, 0.05),
    Feature("trending_in_interest", 15),  # the lift alone
    Feature("similar_visitors", 15),
    Feature("trending", 1),  # weeks over the time since it was first seen
    Feature("recently_seen", 15),  # the visitor's events on it
    Feature("recently_seen", 15),  # those in this session
    Feature("recently_seen", 1000),  # one over the events since the last
    Feature("recently_seen", 1),  # weeks over the time since the last
    Feature("recently_seen", 15),  # how far its weightiest event type lies above a view
)
TREND, NEXT, TOGETHER, SEARCH, IN_INTEREST, LIFT, LIKENESS, NEWNESS = 5, 9, 11, 13, 14, 15, 16, 17
OWN_COUNT, OWN_IN_SESSION, OWN_NEARNESS, OWN_FRESHNESS, OWN_STRENGTH = range(18, 23)
MIXTURE = len(FEATURES)  # a last input: the logarithm of the fixed mixture
INPUTS = MIXTURE + 1
# Values that are no inputs: the largest part of `seen_together`, and the age of the events behind the pairs.
LARGEST_PART, TOGETHER_AGE, NEXT_AGE = range(len(FEATURES), len(FEATURES) + 3)
VALUES = NEXT_AGE + 1
MOMENT = 12  # inputs that are the same for all of a list's candidates

SOURCE_OF = np.array([SOURCES.index(feature.source) for feature in FEATURES], np.int32)
RESOLUTIONS = np.array([feature.resolution for feature in FEATURES], np.float32)
SHARES = np.array([feature.share for feature in FEATURES], np.float32)
