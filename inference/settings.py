"""Settings of the lists. Nothing heavy is imported here: `--help` loads this module."""

from typing import Literal

from pydantic import Field

from streams.settings import SettingsGroup

MAX_TOP_K = 200


class RankingSettings(SettingsGroup):
    top_k: int = Field(default=10, ge=1, le=MAX_TOP_K)
    """Items in a list."""
    ranking: Literal["hmm_mf"] = "hmm_mf"
    """How items are scored: hmm_mf blends the HMM, both factor models, recency and popularity."""
    exclude_seen: bool = False
    """Leave out every item among the visitor's kept events."""
    hmm_inference: Literal["belief", "decoded"] = "belief"
    """Predict from the belief over all interests, or from the one that Viterbi decodes."""
    hmm_min_events: int = Field(default=0, ge=0, le=1000)
    """The HMM predicts from its initial distribution until a visitor has this many events."""


class ModelSettings(SettingsGroup):
    models: str = "models"
    """The folder of model versions."""
