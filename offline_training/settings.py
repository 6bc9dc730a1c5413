"""Settings of training. Nothing heavy is imported here: `--help` loads this module."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from streams.settings import FROM_PAIRS, SettingsGroup


def _in_lower_case(weights: dict[str, float]) -> dict[str, float]:
    return {name.strip().lower(): weight for name, weight in weights.items()}


EventWeights = Annotated[
    dict[str, Annotated[float, Field(ge=0, le=1000)]], FROM_PAIRS, AfterValidator(_in_lower_case)
]


class TrainingSettings(SettingsGroup):
    seed: int = Field(default=0, ge=0)
    """The same log, settings and seed give the same model, on any number of threads."""
    training_threads: int = Field(default=0, ge=0, le=1024)
    """Threads to train on; 0 means one for each core."""
    max_items: int = Field(default=1_000_000, ge=1)
    """The model knows at most this many items, the most frequent."""
    hmm_states: int | None = Field(default=None, ge=1, le=1024)
    """The number of HMM states (interests), at most the number of items. If unset, it is chosen by held-out
    likelihood."""
    hmm_rounds: int = Field(default=15, ge=1)
    """The maximum number of Baum-Welch rounds; it stops sooner once the likelihood levels off."""
    hmm_sequence_events: int = Field(default=100, ge=2)
    """The HMM trains on this many events from the end of each session."""
    intent_factors: int = Field(default=64, ge=1, le=1024)
    """Factors of the model that predicts the next item from the window."""
    taste_factors: int = Field(default=32, ge=1, le=1024)
    """Factors of the model of each visitor's long-term taste."""
    mf_epochs: int = Field(default=10, ge=1)
    """Passes over the log, for both factor models."""
    feedback: Literal["implicit", "explicit"] = "implicit"
    """Learn taste from the events themselves, or from the ratings in their value field."""
    taste_solver: Literal["als", "sgd"] = "als"
    """How taste is learnt from implicit feedback. Ratings always train by SGD."""
    als_confidence: float = Field(default=40, ge=1, le=1000)
    """In ALS, the weight of an item that a visitor viewed, relative to one that they never clicked."""
    als_l2: float = Field(default=60, ge=0.01, le=1e6)
    """In ALS, the L2 penalty on the factors."""
    negative_ratio: float = Field(default=4, gt=0, le=100)
    """Negative samples for each item that a visitor clicked, in SGD on implicit feedback."""
    negative_sampling: Literal["uniform", "popularity"] = "uniform"
    """How those negatives are drawn."""
    event_weights: EventWeights = {}  # noqa: RUF012
    """How strongly event types show interest, as in cart=3,purchase=5. Other types weigh by their role."""
