"""Settings of the lists. Nothing heavy is imported here: `--help` loads this module."""

from typing import Literal

from pydantic import Field

from streams.settings import SettingsGroup

MAX_TOP_K = 200
USUAL_WEIGHTS = {
    **dict.fromkeys(("view", "click", "clicks", "pv"), 1.0),
    **dict.fromkeys(("like", "fav", "favorite", "favourite", "bookmark", "wishlist", "share"), 2.0),
    **dict.fromkeys(("cart", "carts", "addtocart", "add_to_cart"), 3.0),
    **dict.fromkeys(("purchase", "buy", "order", "orders", "transaction"), 5.0),
    **dict.fromkeys(("remove_from_cart", "dislike"), 0.0),
}


class RankingSettings(SettingsGroup):
    top_k: int = Field(default=10, ge=1, le=MAX_TOP_K)
    """Items in a list."""
    ranking: Literal["fitted", "hmm_mf"] = "fitted"
    """fitted weighs trained models and live signals by a network; hmm_mf blends the trained alone."""
    exclude_seen: bool = False
    """Leave out every item among the visitor's kept events."""
    hmm_inference: Literal["belief", "decoded"] = "belief"
    """Predict from the belief over all interests, or from the one that Viterbi decodes."""
    hmm_min_events: int = Field(default=0, ge=0, le=1000)
    """The HMM predicts from its initial distribution until a visitor has this many events."""


class ModelSettings(SettingsGroup):
    models: str = "models"
    """The folder of model versions."""
