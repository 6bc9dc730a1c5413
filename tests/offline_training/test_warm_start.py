from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from inference.model.parameters import tensors_of
from offline_training.data.dataset import dataset_of
from offline_training.pool import training_pool
from offline_training.settings import TrainingSettings
from offline_training.train import fit_sources, split_of, train
from offline_training.warm_start import WEEK_MS, warm_start_of
from streams.jit.strings import keys_of, texts_of
from streams.settings import BehaviourSettings
from tests.support.generated import item_names, log_of

BEHAVIOUR = BehaviourSettings()
SMALL = {"hmm_states": 12, "intent_factors": 16, "taste_factors": 12, "als_l2": 5, "training_threads": 1}
CLICKS = 5


def aisles_log(visits, aisles=12, items=8, first=0):
    """Each visit stays in one aisle, with no repeat. Items are named as in `3-7`; a click takes a second."""
    rng = np.random.default_rng(first)
    rows = [
        (visit, f"{visit % aisles}-{item}")
        for visit in range(first, first + visits)
        for item in rng.choice(items, CLICKS, replace=False)
    ]
    log = log_of(*zip(*rows, strict=True))
    return later(log, first * CLICKS * 1000)


def later(log, by_ms):
    times_ms = pa.array(log["timestamp"].to_numpy() + by_ms)
    return log.set_column(log.schema.get_field_index("timestamp"), log.schema.field("timestamp"), times_ms)


def sources(log, previous=None, **given):
    settings = TrainingSettings(**SMALL | given)
    with training_pool(settings.training_threads, progress=False) as pool:
        return fit_sources(log, settings, BEHAVIOUR, pool, previous)


@cache
def first_model():
    return sources(aisles_log(1200))


def bits(model):
    return {name: array.tobytes() for name, array in tensors_of(model).items()}


def by_name(model, rows, names):
    return rows[[item_names(model).index(name) for name in names]]


def test_a_warm_start_gets_further_in_its_few_rounds_than_a_cold_one():
    log = aisles_log(1200, first=50)
    warm = sources(log, first_model()).provenance
    short = sources(log, mf_epochs=4).provenance
    assert (warm.warm_from, short.warm_from) == (first_model().version, None)
    for name in ("intent_loss", "taste_loss"):
        assert len(warm.curves[name]) == 4
        assert warm.curves[name][0] < 0.95 * short.curves[name][0]
    assert warm.curves["hmm_log_likelihood"][0] > short.curves["hmm_log_likelihood"][0]


@pytest.mark.parametrize("solver", ["als", "sgd"])
def test_items_keep_their_place_by_id_and_new_ones_join_their_aisle(solver):
    # Aisle 11 goes, each other gains items 8 and 9, and all are numbered anew.
    before = sources(aisles_log(1200), taste_solver=solver)
    after = sources(aisles_log(1200, aisles=11, items=10, first=100), before, taste_solver=solver, seed=1)
    old, new = ([f"{aisle}-{item}" for aisle in range(11)] for item in (0, 9))
    assert "11-0" not in item_names(after)
    for part in (lambda p: p.intent.targets, lambda p: p.taste.items):
        was, now = by_name(before, part(before.parameters), old), part(after.parameters)
        for names in (old, new):
            assert ((by_name(after, now, names) @ was.T).argmax(axis=1) == np.arange(11)).mean() > 0.8
    states = by_name(before, before.parameters.hmm.emissions, old).argmax(axis=1)
    for names in (old, new):
        assert (by_name(after, after.parameters.hmm.emissions, names).argmax(axis=1) == states).mean() > 0.8


def test_successive_versions_on_one_log_neither_overfit_nor_decay():
    log, model = aisles_log(300), None
    figures = []
    for _ in range(16):
        model = sources(log, model)
        ends = {name: curve[-1] for name, curve in model.provenance.curves.items()}
        figures.append(ends | {"norm": np.linalg.norm(model.parameters.intent.targets)})
    first, last = figures[0], figures[-1]
    assert last == pytest.approx(figures[10], rel=0.03)
    assert last.pop("taste_loss") <= first.pop("taste_loss")  # it holds the L2, so lower is no overfit
    assert last == pytest.approx(first, rel=0.15)


def test_taste_factors_that_had_shrunk_to_zero_grow_back():
    log = aisles_log(1200)
    collapsed = sources(log, als_l2=1e6, mf_epochs=30)
    assert not collapsed.parameters.taste.items.any()
    loss = sources(log, collapsed).provenance.curves["taste_loss"][-1]
    assert loss < 1.5 * first_model().provenance.curves["taste_loss"][-1]


@pytest.mark.parametrize(
    "given, cold",
    [
        ({}, []),
        ({"intent_factors": 8}, ["intent"]),
        ({"hmm_states": 6}, ["hmm"]),
        ({"hmm_states": None}, ["hmm"]),
        ({"taste_factors": 4}, ["taste"]),
        ({"taste_solver": "sgd"}, ["taste"]),
        ({"feedback": "explicit"}, ["taste"]),
    ],
)
def test_a_part_whose_settings_changed_starts_cold(given, cold):
    log = aisles_log(1200)
    dataset = dataset_of(log, 1000, BEHAVIOUR)
    start = warm_start_of(first_model(), log, dataset, TrainingSettings(**SMALL | given))
    assert [part for part in ("intent", "hmm", "taste") if getattr(start, part) is None] == cold


@pytest.mark.parametrize(
    "log",
    [aisles_log(600), later(log_of("aabb", "wxyz"), WEEK_MS)],
    ids=["a log that ends earlier", "no item in common"],
)
def test_a_version_that_does_not_fit_the_log_is_not_used(log):
    model = sources(log, first_model())
    assert model.provenance.warm_from is None
    assert bits(model) == bits(sources(log))


def test_the_states_are_chosen_anew_as_the_log_doubles_or_a_week_begins():
    def states(log):
        return len(sources(log, few, hmm_states=None).parameters.hmm.initial)

    few = sources(aisles_log(1000, aisles=4), hmm_states=None)
    assert len(few.parameters.hmm.initial) == states(aisles_log(1600, aisles=16)) == 8
    assert states(aisles_log(1700, aisles=16)) > 8  # past 8,192 events
    assert states(later(aisles_log(1600, aisles=16), WEEK_MS)) > 8


def test_nothing_of_a_visitor_is_carried_over():
    log, before = aisles_log(1200, first=50), first_model()
    taste = before.parameters.taste._replace(visitors=np.full_like(before.parameters.taste.visitors, np.nan))
    after = sources(log, replace(before, parameters=before.parameters._replace(taste=taste)))
    assert bits(after) == bits(sources(log, before))
    assert keys_of(texts_of(["0"]))[0] in set(before.visitor_keys) - set(after.visitor_keys)


def test_a_warm_start_gives_the_same_bits_on_any_number_of_threads():
    log, kept = aisles_log(1500, first=300), bits(first_model())
    one, three = (
        train(log, TrainingSettings(**SMALL | {"training_threads": threads}), BEHAVIOUR, False, first_model())
        for threads in (1, 3)
    )
    assert (bits(one), one.provenance.scores) == (bits(three), three.provenance.scores)
    assert one.provenance.warm_from == first_model().version
    assert bits(first_model()) == kept


def test_the_earlier_sources_start_warm_only_from_a_version_that_missed_the_rankers_part():
    # The previous version saw rows 0 to 5,999, and the ranker takes the last quarter.
    assert split_of(aisles_log(1600), first_model()) == (6000, first_model())
    assert split_of(aisles_log(1599), first_model()) == (5997, None)


def test_scores_are_at_chance_on_noise_that_the_previous_version_has_memorised():
    rng, settings = np.random.default_rng(0), TrainingSettings(**SMALL | {"intent_factors": 64})
    log = log_of(np.arange(8000) // 4, rng.integers(2000, size=8000))
    cold = train(log, settings, BEHAVIOUR, False)
    scores = train(log, settings, BEHAVIOUR, False, cold).provenance.scores
    assert scores == cold.provenance.scores
    assert scores["validation_hit_rate"] < 0.05
