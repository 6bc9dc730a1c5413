"""Settings of the lists. Nothing heavy is imported here: `--help` loads this module."""

from typing import Annotated, Literal

from pydantic import Field

from streams.settings import FROM_COMMAS, SettingsGroup

MAX_TOP_K = 200
MAX_EXCLUDED, MAX_INTERESTS = 500, 20  # of a request


class RankingSettings(SettingsGroup):
    top_k: int = Field(default=10, ge=1, le=MAX_TOP_K)
    """Items in a list."""
    ranking: Literal["fitted", "hmm_mf"] = "fitted"
    """fitted scores the trained models and live signals with an MLP; hmm_mf is a fixed blend of the trained
    models alone."""
    exclude_seen: bool = False
    """Leave out every item among the visitor's stored events."""
    exclude_purchased: bool = False
    """Leave out the items that the visitor has bought, going by their stored events."""
    purchase_events: Annotated[tuple[str, ...], FROM_COMMAS] = ()
    """The event types that exclude_purchased takes for purchases, in lower case. If unset, those whose role
    is purchase."""
    only_listed: bool = False
    """Show only items that the catalogue lists. Otherwise an unlisted item counts as available."""
    category_cap: int = Field(default=0, ge=0, le=MAX_TOP_K)
    """The most items of a list that share their first category; 0 for no cap."""
    popularity_damping: float = Field(default=0, ge=0, le=1)
    """From 0 to 1: how much to lower the scores of popular items."""
    diversity: float = Field(default=0, ge=0, le=1)
    """From 0 to 1: how much to lower the scores of items similar to those ranked above them."""
    hmm_inference: Literal["belief", "decoded"] = "belief"
    """Whether the HMM predicts from its probabilities of all interests, or from the one interest that Viterbi
    decodes."""
    hmm_min_events: int = Field(default=0, ge=0, le=1000)
    """The HMM predicts from its initial distribution until a visitor has this many events."""


class ModelSettings(SettingsGroup):
    models: str = "models"
    """The folder, or s3://BUCKET/PREFIX, of model versions."""
    keep_models: int = Field(default=10, ge=1)
    """Pruning keeps this many of the newest versions, besides the current one and the one before it."""
