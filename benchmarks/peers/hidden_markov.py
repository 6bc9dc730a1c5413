"""Rounds of Baum-Welch on a log's sessions: nextclick's, and hmmlearn's from the same start."""

import time
from pathlib import Path

import numpy as np
from hmmlearn.hmm import CategoricalHMM

from benchmarks.support.figures import Figures, noted
from inference.model.hmm import Hmm
from nextclick.click_logs import read_events
from nextclick.settings import load_settings
from offline_training.data.dataset import dataset_of
from offline_training.hmm.baum_welch import SMOOTHING, reestimate
from offline_training.hmm.prefix_trees import Sequences, sequences_of, trees_of
from offline_training.pool import training_pool

STATES, ROUNDS, EVENTS = 64, 3, 200_000
_MAX_GAP = 1e-4  # the largest relative difference allowed between the two log-likelihoods


def _theirs(start: Hmm, sessions: Sequences) -> tuple[float, float]:
    """Return the seconds for a round, and the log-likelihood before the last."""
    priors = {f"{name}_prior": 1 + SMOOTHING for name in ("startprob", "transmat", "emissionprob")}
    model = CategoricalHMM(
        STATES, n_iter=ROUNDS, tol=-np.inf, init_params="", implementation="scaling", **priors
    )
    initial, transitions, emissions = (array.astype(np.float64) for array in start)
    model.startprob_, model.transmat_, model.emissionprob_ = initial, transitions, emissions.T
    started = time.perf_counter()
    model.fit(sessions.items[:, None], np.diff(sessions.bounds))
    return (time.perf_counter() - started) / ROUNDS, model.monitor_.history[-1]


def race(log: Path, runs: int) -> list[Figures]:
    settings, rng, results = load_settings({}), np.random.default_rng(0), []
    dataset = dataset_of(read_events([str(log)], settings).slice(0, EVENTS), settings.max_items, settings)
    sessions = sequences_of(dataset, settings.hmm_sequence_events)
    initial, transitions, emissions = (
        rng.dirichlet(np.full(size, 5), rows).astype(np.float32)
        for rows, size in ((1, STATES), (STATES, STATES), (STATES, len(dataset.item_counts)))
    )
    start = Hmm(initial[0], transitions, np.ascontiguousarray(emissions.T))
    with training_pool(1, progress=False) as pool:
        reestimate(start, trees_of(sessions)[:1], pool)  # loads the kernels
        for _ in range(runs):
            started, hmm = time.perf_counter(), start
            trees = trees_of(sessions)
            for _ in range(ROUNDS):
                hmm, ours = reestimate(hmm, trees, pool)
            our_s = (time.perf_counter() - started) / ROUNDS
            their_s, theirs = _theirs(start, sessions)
            if abs(ours / theirs - 1) > _MAX_GAP:
                raise RuntimeError(f"the log-likelihoods differ: {ours} here, {theirs} by hmmlearn")
            figures = {"vs_hmmlearn": their_s / our_s, "hmm_round_s": our_s, "hmmlearn_round_s": their_s}
            results.append(noted("Baum-Welch", figures | {"likelihood_gap": abs(ours / theirs - 1)}))
    return results
