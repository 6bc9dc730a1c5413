"""Summarises a model for the report: its interests, the transitions between them, and training curves."""

import numpy as np

from inference.model.parameters import Model
from offline_training.evaluation.results import Interest, ModelSummary
from streams.jit.strings import unpack

MAX_INTERESTS = 128
TOP_ITEMS = 5
SESSION_STEPS = 10


def summary_of(model: Model) -> ModelSummary:
    hmm, ids = model.parameters.hmm, unpack(model.item_ids)
    steps = [hmm.initial @ np.linalg.matrix_power(hmm.transitions, step) for step in range(SESSION_STEPS)]
    shares = np.mean(steps, axis=0)
    states = np.argsort(-shares, kind="stable")[:MAX_INTERESTS]

    def interest(state: int) -> Interest:
        emissions = hmm.emissions[:, state]
        best = np.argsort(-emissions, kind="stable")[:TOP_ITEMS]
        return Interest(float(shares[state]), [(ids[item].decode(), float(emissions[item])) for item in best])

    transitions = hmm.transitions[np.ix_(states, states)].astype(np.float64).round(5).tolist()
    return ModelSummary(
        len(shares), [interest(state) for state in states], transitions, model.provenance.curves
    )
