"""Trains a model version from a log.

The ranker must learn how reliable the candidate sources are on events that they have not seen. So the sources
are fitted twice: to the whole log, for serving, and to its earlier part alone. The ranker is fitted to a
replay of the later part with those earlier sources. They are warm-started from the previous version only if
that version has seen nothing of the later part.
"""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference.model.parameters import Model, Parameters, Provenance, fixed_mlp, new_version
from inference.sources import SCORED_SOURCES
from offline_training.candidate_tables import candidates_of
from offline_training.data.compact import compact, numbered
from offline_training.data.dataset import dataset_of
from offline_training.data.habits import habits_of
from offline_training.data.interest import with_items_of_interest
from offline_training.data.regulars import regulars_of
from offline_training.factorisation.intent import fit_intent
from offline_training.factorisation.taste import feedback_of, fit_taste, ratings_of
from offline_training.hmm.baum_welch import fit_hmm
from offline_training.pool import TrainingPool, training_pool
from offline_training.ranker.examples import examples_of
from offline_training.ranker.fit import MIN_EXAMPLES, fit_mlp
from offline_training.ranker.validation import scores_of
from offline_training.settings import TrainingSettings
from offline_training.warm_start import warm_start_of
from streams.jit.allocators import release_freed_memory
from streams.jit.strings import keys_of, texts_of
from streams.settings import BehaviourSettings, SettingsGroup

RANKER_EVENTS = 30_000  # in the ranker's part, which is kept between a ninth and a quarter of the log
MAX_RANKER_EVENTS = 500_000
MAX_EARLIER_EVENTS = 5_000_000  # keeps the second fit of the sources cheap on a long log
HIDDEN_ONE_IN = 16  # one item in this many is hidden from the earlier sources


def train(
    log: pa.Table,
    training: TrainingSettings,
    behaviour: BehaviourSettings,
    progress: bool,
    previous: Model | None = None,
) -> Model:
    """Train on events of EVENT_SCHEMA in time order, warm-started from `previous` if it is given.

    `progress` shows progress bars on stderr.
    """
    models = ablations(log, training, behaviour, progress, previous)
    _, model = next(models)
    models.close()
    return model


def ablations(
    log: pa.Table,
    training: TrainingSettings,
    behaviour: BehaviourSettings,
    progress: bool,
    previous: Model | None = None,
) -> Generator[tuple[str | None, Model], None, None]:
    """Yield (None, the full model), then for each source (its name, a model whose ranker lacks it)."""
    log = compact(log)
    split, earlier_start = split_of(log, previous)
    with training_pool(training.training_threads, progress) as pool:
        whole = fit_sources(log, training, behaviour, pool, previous)
        training = training.model_copy(update={"hmm_states": len(whole.parameters.hmm.initial)})
        part = with_items_hidden(log.slice(0, split).slice(max(0, split - MAX_EARLIER_EVENTS)))
        earlier = None
        items = with_items_of_interest(part, behaviour)["item_id"]
        if len(log) - split >= MIN_EXAMPLES and pc.any(pc.not_equal(items, "")).as_py():
            earlier = fit_sources(part, training, behaviour, pool, earlier_start)
        for left_out in (None, *SCORED_SOURCES):
            network = fixed_mlp(left_out)
            curve: list[float] = []
            scores: dict[str, float] = {}
            if earlier:
                rng = np.random.default_rng(training.seed)
                recorder = replace(earlier, parameters=earlier.parameters._replace(network=network))
                recorded = examples_of(recorder, log, split, behaviour, rng)
                network, curve = fit_mlp(network, recorded.examples, rng, pool)
                scores = scores_of(network, recorded)
                del recorded  # otherwise two sets of examples would be in memory at once
            curves = whole.provenance.curves | {"ranker_loss": curve}
            provenance = replace(whole.provenance, curves=curves, scores=scores)
            parameters = whole.parameters._replace(network=network)
            yield (
                left_out,
                replace(whole, version=new_version(), parameters=parameters, provenance=provenance),
            )


def split_of(log: pa.Table, previous: Model | None) -> tuple[int, Model | None]:
    """Return the first row of the ranker's part, and `previous` if it has seen none of that part."""
    min_events = min(RANKER_EVENTS, len(log) // 4)
    split = len(log) - min(max(min_events, len(log) // 9), MAX_RANKER_EVENTS)
    if previous:
        unseen = int(np.searchsorted(log["timestamp"].to_numpy(), previous.provenance.last_ms, "right"))
        if len(log) - unseen >= min_events:
            return max(split, unseen), previous
    return split, None


def with_items_hidden(log: pa.Table) -> pa.Table:
    """Drop some items' events, so that the ranker sees new items even if the catalogue never changed."""
    items, item_ids = numbered(log["item_id"])
    return log.filter((keys_of(texts_of(item_ids)) % HIDDEN_ONE_IN != 1)[items])


def _own_fields(settings: SettingsGroup, group: type[SettingsGroup]) -> dict[str, Any]:
    """Return only the fields of `group`: server addresses and user names must not be stored in a model."""
    return settings.model_dump(mode="json", include=set(group.model_fields))


def fit_sources(
    log: pa.Table,
    training: TrainingSettings,
    behaviour: BehaviourSettings,
    pool: TrainingPool,
    previous: Model | None,
) -> Model:
    """Fit everything but the ranker, and return a model whose ranker has the fixed default weights."""
    release_freed_memory()
    dataset = dataset_of(log, training.max_items, behaviour)
    counts, feedback = dataset.item_counts, feedback_of(log, training)
    start = warm_start_of(previous, log, dataset, training)
    intent_rng, hmm_rng, taste_rng = np.random.default_rng(training.seed).spawn(3)
    intent, intent_curve = fit_intent(dataset, training, intent_rng, pool, start)
    hmm, hmm_curve = fit_hmm(dataset, intent.contexts + intent.targets, training, hmm_rng, pool, start)
    taste, taste_curve = fit_taste(
        ratings_of(log, dataset, feedback, behaviour), counts, training, taste_rng, pool, start
    )
    candidates = candidates_of(dataset, hmm, intent, pool)

    span = pc.min_max(log["timestamp"]).as_py()
    provenance = Provenance(
        events=len(log),
        first_ms=span["min"],
        last_ms=span["max"],
        settings=_own_fields(training, TrainingSettings) | _own_fields(behaviour, BehaviourSettings),
        curves={"hmm_log_likelihood": hmm_curve, "intent_loss": intent_curve, "taste_loss": taste_curve},
        warm_from=previous.version if previous and start.is_warm else None,
    )
    parameters = Parameters(
        hmm, intent, taste, feedback, candidates, habits_of(dataset), fixed_mlp(), regulars_of(dataset)
    )
    return Model(new_version(), dataset.item_ids, dataset.visitor_keys, parameters, provenance)
