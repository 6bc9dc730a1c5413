"""The backtest: train on the start of a log, replay the rest, and score every method on the same lists."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from inference.catalog.index import Catalog
from inference.model.parameters import Model
from inference.settings import RankingSettings
from offline_training.evaluation.baselines.scans import model_entries
from offline_training.evaluation.baselines.tuning import Entry, baseline_entries
from offline_training.evaluation.cases import Cases, cases_of, segments_of
from offline_training.evaluation.metrics import CONFIDENCE
from offline_training.evaluation.model_summary import summary_of
from offline_training.evaluation.results import ENGINE, Evaluation, Protocol
from offline_training.evaluation.scoring import score
from offline_training.evaluation.timeline import NONE, Timeline, numbers_of, timeline_of
from offline_training.replay import Replay
from offline_training.settings import TrainingSettings
from offline_training.train import ablations
from streams.errors import NextclickError
from streams.jit.kernels import Ints
from streams.settings import BehaviourSettings
from streams.visitors.views import Views

TRAINING_SHARE = 0.9
MIN_LISTS = 20
# The ablation also runs the engine with each of these settings.
RERANKING_SETTINGS = {
    "exclude_purchased": True,
    "category_cap": 5,
    "popularity_damping": 0.5,
    "diversity": 0.5,
}


class BacktestOptions(NamedTuple):
    training: TrainingSettings
    behaviour: BehaviourSettings
    ranking: RankingSettings  # its `top_k` is the cut-off
    max_lists: int
    ablate: bool
    catalog: Catalog | None = None


def _without_duplicates(log: pa.Table, options: BacktestOptions) -> pa.Table:
    """Keep the events that the engine accepts, so that each has a list and no baseline counts one twice."""
    accepted = Replay(None, options.ranking, options.behaviour).views(log)
    return pa.Table.from_batches(
        [batch.take(np.array(views.rows["row"])) for batch, views in accepted], log.schema
    )


def _checked_cases(timeline: Timeline, options: BacktestOptions) -> Cases:
    """Return the cases of the log's test part, or refuse a log that cannot be evaluated."""
    events = len(timeline.items)
    cases = cases_of(timeline, int(events * TRAINING_SHARE), events, options.max_lists, options.training.seed)
    if cases.population < MIN_LISTS:
        raise NextclickError(
            f"the log is too small: in the last {1 - TRAINING_SHARE:.0%} of its {events:,} events, "
            f"{cases.population} are followed by another item in the same session, and {MIN_LISTS} are "
            "needed; use a longer log, or a longer --session-gap"
        )
    if timeline.times_ms[0] == timeline.times_ms[-1]:
        raise NextclickError(
            "the log has no times, or only one, so it cannot be split into past and future; "
            "name its time column with --field timestamp=NAME"
        )
    return cases


def _replayed(log: pa.Table, timeline: Timeline, cases: Cases, replay: Replay) -> tuple[Ints, list[Views]]:
    """Return the engine's lists for the cases, and the views that it made them from."""
    replay.warm(log.slice(0, cases.split))
    done, parts, batches = cases.split, [], []
    for batch, views, lists in replay.run(log.slice(cases.split)):
        scored = np.isin(views.rows["row"] + done, cases.events)
        listed = np.arange(lists.keys.shape[1]) < lists.sizes[scored, None]
        parts.append(np.where(listed, numbers_of(timeline, lists.keys[scored]), NONE))
        batches.append(views._replace(rows=views.rows[scored]))
        done += len(batch)
    return np.concatenate(parts), batches


def _protocol_of(timeline: Timeline, cases: Cases, options: BacktestOptions) -> Protocol:
    return Protocol(
        events=len(timeline.items),
        training_events=cases.split,
        visitors=int(timeline.visitors.max()) + 1,
        items=len(timeline.item_keys),
        first_ms=int(timeline.times_ms[0]),
        split_ms=int(timeline.times_ms[cases.split]),
        last_ms=int(timeline.times_ms[-1]),
        cutoff=options.ranking.top_k,
        seed=options.training.seed,
        confidence=CONFIDENCE,
        eligible_lists=cases.population,
        sampled=len(cases.events) < cases.population,
        lists={name: int(members.sum()) for name, members in segments_of(timeline, cases.events).items()},
    )


def backtest(
    log: pa.Table, options: BacktestOptions, on_progress: Callable[[str], None] | None = None
) -> Evaluation:
    """Evaluate on events of EVENT_SCHEMA in time order.

    `on_progress` is called with each method's name when it has run. Giving it also shows training's progress
    bars.
    """
    log = _without_duplicates(log, options)
    timeline = timeline_of(log, options.behaviour)
    cases, cutoff = _checked_cases(timeline, options), options.ranking.top_k
    entries: list[tuple[str, Entry]] = []

    def add(kind: str, entry: Entry) -> None:
        entries.append((kind, entry))
        if on_progress:
            on_progress(f"{ENGINE} without {entry.name}" if kind == "ablation" else entry.name)

    def add_engine(kind: str, name: str, model: Model, ranking: str, **overrides: object) -> list[Views]:
        settings = options.ranking.model_copy(update={"ranking": ranking, **overrides})
        replay = Replay(model, settings, options.behaviour, options.catalog)
        lists, batches = _replayed(log, timeline, cases, replay)
        add(kind, Entry(name, ranking == "fitted", {}, lists))
        return batches

    past = log.slice(0, cases.split)
    with closing(ablations(past, options.training, options.behaviour, on_progress is not None)) as models:
        _, model = next(models)
        batches = add_engine("engine", ENGINE, model, "fitted")
        add_engine("engine", f"{ENGINE}, hmm_mf", model, "hmm_mf")
        for name, value in RERANKING_SETTINGS.items() if options.ablate else ():
            if name != "category_cap" or options.catalog:
                add_engine(
                    "engine", f"{ENGINE}, {name}={str(value).lower()}", model, "fitted", **{name: value}
                )
        for entry in baseline_entries(timeline, cases, cutoff, options.training.seed):
            add("baseline", entry)
        for entry in model_entries(model, timeline, cases, batches, cutoff):
            add("baseline", entry)
        for source, reduced in models if options.ablate else ():
            add_engine("ablation", str(source), reduced, "fitted")

    methods = score(timeline, cases, entries, options.training.seed)
    return Evaluation(
        _protocol_of(timeline, cases, options),
        [method for method in methods if method.kind != "ablation"],
        [method for method in methods if method.kind == "ablation"],
        summary_of(model),
    )
