"""A log in, a model out."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference.model import Model, Parameters, Provenance, new_version
from offline_training.baum_welch import fit_hmm
from offline_training.candidates import candidates_of
from offline_training.crew import assemble_crew
from offline_training.dataset import dataset_of
from offline_training.habits import habits_of
from offline_training.intent import fit_intent
from offline_training.settings import TrainingSettings
from offline_training.taste import feedback_of, fit_taste, ratings_of
from streams.settings import BehaviourSettings


def train(log: pa.Table, training: TrainingSettings, behaviour: BehaviourSettings, progress: bool) -> Model:
    """Train on clicks of EVENT_SCHEMA, in time order. `progress` shows bars on stderr."""
    dataset = dataset_of(log, training.max_items, behaviour)
    counts, feedback = dataset.item_counts, feedback_of(log, training)
    intent_rng, hmm_rng, taste_rng = np.random.default_rng(training.seed).spawn(3)
    with assemble_crew(training.training_threads, progress) as crew:
        intent, intent_curve = fit_intent(dataset, training, intent_rng, crew)
        hmm, hmm_curve = fit_hmm(dataset, intent.contexts + intent.targets, training, hmm_rng, crew)
        taste, taste_curve = fit_taste(ratings_of(log, dataset, feedback), counts, training, taste_rng, crew)
        candidates = candidates_of(dataset, hmm, intent, crew)

    span = pc.min_max(log["timestamp"]).as_py()
    provenance = Provenance(
        events=len(log),
        first_ms=span["min"],
        last_ms=span["max"],
        settings=training.model_dump(mode="json") | behaviour.model_dump(mode="json"),
        curves={"hmm_log_likelihood": hmm_curve, "intent_loss": intent_curve, "taste_loss": taste_curve},
    )
    parameters = Parameters(hmm, intent, taste, feedback, candidates, habits_of(dataset))
    return Model(new_version(), dataset.item_ids, dataset.visitor_keys, parameters, provenance)
