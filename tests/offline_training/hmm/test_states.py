import numpy as np
import pytest

from offline_training.data.dataset import dataset_of
from offline_training.factorisation.intent import fit_intent
from offline_training.hmm import baum_welch
from offline_training.pool import training_pool
from offline_training.settings import TrainingSettings
from streams.settings import BehaviourSettings
from tests.support.generated import log_of, trained


def planted_log(interests, sessions=4000, clicks=5, items=8):
    """Each session stays in one interest, and each interest has its own items."""
    rng = np.random.default_rng(0)
    chosen = rng.integers(interests, size=(sessions, 1)) * items + rng.integers(
        items, size=(sessions, clicks)
    )
    return log_of(np.arange(sessions).repeat(clicks), chosen.ravel())


def choice(log, max_items=10_000, **given):
    settings, rng = TrainingSettings(intent_factors=32, **given), np.random.default_rng(0)
    dataset = dataset_of(log, max_items, BehaviourSettings())
    with training_pool(2, progress=False) as pool:
        intent, _ = fit_intent(dataset, settings, rng, pool)
        return baum_welch.choose_states(dataset, intent.contexts + intent.targets, settings, rng, pool)


@pytest.mark.parametrize("interests, states", [(1, 8), (6, 8), (13, 16), (26, 32), (110, 128)])
def test_the_choice_is_the_smallest_size_that_holds_the_planted_interests(interests, states):
    assert choice(planted_log(interests)) == states


def test_a_sample_of_a_long_log_gives_the_same_choice(monkeypatch):
    monkeypatch.setattr(baum_welch, "TRIAL_EVENTS", 8000)
    assert choice(planted_log(26)) == 32


def test_items_beyond_the_vocabulary_do_not_sway_the_choice():
    assert choice(planted_log(13), max_items=80) == 16


def test_a_setting_overrules_the_choice():
    assert choice(planted_log(26), hmm_states=5) == 5


def test_a_log_with_nothing_to_test_on_gets_the_fewest_states():
    assert choice(log_of(np.arange(200) // 2, np.arange(200))) == 8


def test_training_chooses_when_no_number_is_set():
    model = trained(planted_log(13), hmm_states=None)
    assert len(model.parameters.hmm.initial) == 16
