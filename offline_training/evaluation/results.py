"""The results of a backtest. `nextclick evaluate --json` prints an `Evaluation` with these field names."""

from msgspec import Struct

ENGINE = "nextclick"
METRIC_TITLES = {
    "hr": "HR",
    "mrr": "MRR",
    "ndcg": "NDCG",
    "precision": "Precision",
    "recall": "Recall",
    "popularity": "Popularity",
}
SEGMENT_TITLES = {
    "repeats": "Repeats",
    "discoveries": "Discoveries",
    "new_visitors": "New visitors",
    "returning_visitors": "Returning visitors",
}


class Estimate(Struct):
    """A mean over lists, and its bootstrap interval."""

    value: float
    low: float
    high: float


class Method(Struct):
    name: str
    kind: str  # engine, baseline or ablation; an ablation is named after the source that it lacks
    live: bool  # whether it keeps learning from other visitors after training
    settings: dict[str, float]
    coverage: float
    metrics: dict[str, dict[str, Estimate]]  # by segment, then metric; an empty segment is left out
    versus_nextclick: dict[
        str, Estimate
    ]  # by metric: this method's value minus nextclick's, on the same lists


class Protocol(Struct):
    events: int
    training_events: int
    visitors: int
    items: int
    first_ms: int
    split_ms: int
    last_ms: int
    cutoff: int
    seed: int
    confidence: float
    eligible_lists: int
    sampled: bool
    lists: dict[str, int]  # the number scored, by segment


class Interest(Struct):
    share: float  # of the steps of a typical session
    items: list[tuple[str, float]]  # the likeliest, with their probabilities


class ModelSummary(Struct):
    """What the model learnt. Interests are in order of their share."""

    states: int
    interests: list[Interest]
    transitions: list[list[float]]  # among `interests`, from row to column
    curves: dict[str, list[float]]


class Evaluation(Struct):
    protocol: Protocol
    methods: list[Method]  # nextclick first
    ablations: list[Method]
    model: ModelSummary

    def ranked(self) -> list[Method]:
        return sorted(self.methods, key=lambda method: -method.metrics["all"]["mrr"].value)

    def best_baseline(self) -> Method:
        return next(method for method in self.ranked() if method.kind == "baseline")

    def segments(self) -> dict[str, str]:
        """Return the title of each segment that has lists."""
        return {name: title for name, title in SEGMENT_TITLES.items() if self.protocol.lists[name]}

    def scope(self) -> str:
        """Return two sentences that say what was trained on and what was scored."""
        protocol = self.protocol
        lists = f"{protocol.eligible_lists:,} lists of {protocol.cutoff} items"
        if protocol.sampled:
            lists = f"sample of {protocol.lists['all']:,} (seed {protocol.seed}) from {lists}"
        return (
            f"Trained on the first {protocol.training_events:,} of {protocol.events:,} events. "
            f"Every method is scored on the same {lists}."
        )

    def conclusion(self) -> str:
        """Return a sentence that compares nextclick with the best baseline."""
        rival = self.best_baseline()
        gap = rival.versus_nextclick["mrr"]
        standing = "ahead of" if gap.high < 0 else "behind" if gap.low > 0 else "within noise of"
        return (
            f"nextclick is {standing} the best baseline ({rival.name}): {-gap.value:+z.3f} MRR, "
            f"{self.protocol.confidence:.0%} interval {-gap.high:+z.3f} to {-gap.low:+z.3f}."
        )
