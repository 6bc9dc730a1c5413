"""A log in, a model out.

The ranker must learn how far to trust sources on events they have not seen. So the sources are fitted to an
earlier part of the log, the ranker to a replay of the later part, and then the sources to all of it.
The earlier sources start from the previous version only if it has seen nothing of the later part.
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
from offline_training.data.regulars import regulars_of
from offline_training.factorisation.intent import fit_intent
from offline_training.factorisation.taste import feedback_of, fit_taste, ratings_of
from offline_training.hmm.baum_welch import fit_hmm
from offline_training.pool import TrainingPool, training_pool
from offline_training.ranker.examples import examples_of
from offline_training.ranker.fit import LEAST_EXAMPLES, fit_mlp
from offline_training.ranker.validation import scores_of
from offline_training.settings import TrainingSettings
from offline_training.warm_start import warm_start_of
from streams.jit.allocators import release_freed_memory
from streams.jit.strings import keys_of, texts_of
from streams.settings import BehaviourSettings, SettingsGroup

RANKER_EVENTS = 30_000  # the ranker gets so many events, but a ninth to a quarter of the log
MOST_RANKER_EVENTS = 500_000
MOST_EARLIER_EVENTS = 5_000_000  # so a long log is trained on about once, not twice
HIDDEN_ONE_IN = 16


def train(
    log: pa.Table,
    training: TrainingSettings,
    behaviour: BehaviourSettings,
    progress: bool,
    previous: Model | None = None,
) -> Model:
    """Train on clicks of EVENT_SCHEMA, in time order, from `previous`. `progress` shows bars on stderr."""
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
    """Yield None with the full model, then each source's name with a ranker that was fitted without it."""
    log = compact(log)
    split, unspoilt = split_of(log, previous)
    with training_pool(training.training_threads, progress) as pool:
        whole = fit_sources(log, training, behaviour, pool, previous)
        training = training.model_copy(update={"hmm_states": len(whole.parameters.hmm.initial)})
        earlier, part = (
            None,
            with_items_hidden(log.slice(0, split).slice(max(0, split - MOST_EARLIER_EVENTS))),
        )
        if len(log) - split >= LEAST_EXAMPLES and pc.any(pc.not_equal(part["item_id"], "")).as_py():
            earlier = fit_sources(part, training, behaviour, pool, unspoilt)
        for left_out in (None, *SCORED_SOURCES):
            network = fixed_mlp(left_out)
            curve: list[float] = []
            scores: dict[str, float] = {}
            if earlier:
                rng = np.random.default_rng(training.seed)
                scout = replace(earlier, parameters=earlier.parameters._replace(network=network))
                traced = examples_of(scout, log, split, behaviour, rng)
                network, curve = fit_mlp(network, traced.examples, rng, pool)
                scores = scores_of(network, traced)
                del traced  # or two sets of examples would be held at once
            curves = whole.provenance.curves | {"ranker_loss": curve}
            provenance = replace(whole.provenance, curves=curves, scores=scores)
            parameters = whole.parameters._replace(network=network)
            yield (
                left_out,
                replace(whole, version=new_version(), parameters=parameters, provenance=provenance),
            )


def split_of(log: pa.Table, previous: Model | None) -> tuple[int, Model | None]:
    """Return the first row of the ranker's part, and `previous` if it has seen nothing from there on."""
    least = min(RANKER_EVENTS, len(log) // 4)
    split = len(log) - min(max(least, len(log) // 9), MOST_RANKER_EVENTS)
    if previous:
        unseen = int(np.searchsorted(log["timestamp"].to_numpy(), previous.provenance.last_ms, "right"))
        if len(log) - unseen >= least:
            return max(split, unseen), previous
    return split, None


def with_items_hidden(log: pa.Table) -> pa.Table:
    """Drop some items' events, so that the ranker meets new items even if the catalogue never changed."""
    items, item_ids = numbered(log["item_id"])
    return log.filter((keys_of(texts_of(item_ids)) % HIDDEN_ONE_IN != 1)[items])


def _own_fields(settings: SettingsGroup, group: type[SettingsGroup]) -> dict[str, Any]:
    """The object may hold all settings, and servers' addresses and users do not belong in a model."""
    return settings.model_dump(mode="json", include=set(group.model_fields))


def fit_sources(
    log: pa.Table,
    training: TrainingSettings,
    behaviour: BehaviourSettings,
    pool: TrainingPool,
    previous: Model | None,
) -> Model:
    """Return a model whose ranker has the fixed weights."""
    release_freed_memory()
    dataset = dataset_of(log, training.max_items, behaviour)
    counts, feedback = dataset.item_counts, feedback_of(log, training)
    start = warm_start_of(previous, log, dataset, training)
    intent_rng, hmm_rng, taste_rng = np.random.default_rng(training.seed).spawn(3)
    intent, intent_curve = fit_intent(dataset, training, intent_rng, pool, start)
    hmm, hmm_curve = fit_hmm(dataset, intent.contexts + intent.targets, training, hmm_rng, pool, start)
    taste, taste_curve = fit_taste(
        ratings_of(log, dataset, feedback), counts, training, taste_rng, pool, start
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
