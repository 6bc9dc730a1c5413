"""Time to a precision@10 of 27.5 on the MovieLens 1M split: our solvers, and implicit's ALS and BPR."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from scipy.sparse import csr_array, csr_matrix

from benchmarks.models.lfm import taste_factors
from benchmarks.models.top_ten import Split, measure, split_of
from benchmarks.support.figures import medians, noted
from offline_training.pool import TrainingPool, training_pool
from offline_training.settings import TrainingSettings
from streams.jit.kernels import Floats

PRECISION = 27.5
_ALS_GRID = list(product((32, 48, 64), (1, 2), (5, 20, 40)))  # factors, confidence, L2
_ALS_ROUNDS, _SGD_ROUNDS = (2, 3, 4, 5, 6, 8), (10, 30)

Fit = Callable[[int], tuple[Floats, Floats]]  # takes a number of rounds


class _Entry(NamedTuple):
    name: str
    fit: Fit
    rounds: tuple[int, ...]


def _ours(train: csr_array, pool: TrainingPool) -> Iterator[_Entry]:
    def fit(settings: dict[str, Any], rounds: int) -> tuple[Floats, Floats]:
        return taste_factors(train, TrainingSettings(**settings, mf_epochs=rounds), 0, pool)

    for factors, confidence, l2 in _ALS_GRID:
        settings = {"taste_factors": factors, "als_confidence": confidence, "als_l2": l2}
        yield _Entry(
            f"ALS, {factors} factors, confidence {confidence}, L2 {l2}", partial(fit, settings), _ALS_ROUNDS
        )
    yield _Entry("SGD, 64 factors", partial(fit, {"taste_factors": 64, "taste_solver": "sgd"}), _SGD_ROUNDS)


def _theirs(train: csr_array) -> Iterator[_Entry]:
    table = csr_matrix(train)

    def fit(kind: Any, settings: dict[str, Any], rounds: int) -> tuple[Floats, Floats]:
        model = kind(**settings, iterations=rounds, num_threads=1, random_state=0)
        model.fit(table, show_progress=False)
        return model.user_factors, model.item_factors

    for factors, confidence, l2 in _ALS_GRID:
        settings: dict[str, float] = {"factors": factors, "alpha": confidence, "regularization": l2}
        name = f"ALS, {factors} factors, confidence {confidence}, L2 {l2}"
        yield _Entry(name, partial(fit, AlternatingLeastSquares, settings), _ALS_ROUNDS)
    for rate in (0.01, 0.05):
        settings = {"factors": 64, "learning_rate": rate}
        yield _Entry(
            f"BPR, 64 factors, rate {rate}", partial(fit, BayesianPersonalizedRanking, settings), _SGD_ROUNDS
        )


def _timed(entry: _Entry, rounds: int) -> tuple[float, tuple[Floats, Floats]]:
    started = time.perf_counter()
    factors = entry.fit(rounds)
    return time.perf_counter() - started, factors


def _quickest(entries: Iterator[_Entry], split: Split) -> tuple[_Entry, int, float]:
    """Return the entry that reaches the precision soonest, with its rounds and its precision."""
    best, best_s = None, float("inf")
    for entry in entries:
        for rounds in entry.rounds:
            seconds, (users, items) = _timed(entry, rounds)
            if seconds > best_s:
                break
            if (precision := measure(users @ items.T, split)["precision"]) >= PRECISION:
                best, best_s = (entry, rounds, precision), seconds
                break
    if best is None:
        raise RuntimeError(f"no setting reaches a precision of {PRECISION}")
    return best


def race(log: Path, runs: int) -> dict[str, Any]:
    split = split_of(pq.read_table(log, columns=["user_id", "item_id"]))
    figures: dict[str, Any] = {}
    with training_pool(1, progress=False) as pool:
        for entry in list(_ours(split.train[:2], pool))[-2:]:
            entry.fit(1)  # loads the kernels
        sides = {
            "mf": _quickest(_ours(split.train, pool), split),
            "implicit": _quickest(_theirs(split.train), split),
        }
        for side, (entry, rounds, precision) in sides.items():
            figures |= {f"{side}_best": f"{entry.name}, {rounds} rounds", f"{side}_precision": precision}
        results = []
        for _ in range(runs):
            seconds = {f"{side}_s": _timed(entry, rounds)[0] for side, (entry, rounds, _) in sides.items()}
            results.append(noted("MF", {"vs_implicit": seconds["implicit_s"] / seconds["mf_s"], **seconds}))
    return figures | medians(results, spread=("vs_",))
