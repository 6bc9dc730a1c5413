import pkgutil
from dataclasses import replace
from importlib import import_module

import numpy as np

from inference import candidates
from inference.model.parameters import fixed_mlp
from inference.ranking.ranker import Ranker, SharedState
from inference.requests import ListRequest
from inference.settings import RankingSettings
from inference.sources import REASONS, VALUE_NAMES
from tests.support.generated import shop_log, trained, views_of


def test_every_source_has_a_module_that_does_something_and_every_module_a_row():
    modules = {module.name for module in pkgutil.iter_modules(candidates.__path__) if module.name[0] != "_"}
    assert sorted(modules) == sorted(REASONS)
    for name in modules:
        assert {"nominate", "add_features"} & vars(import_module(f"inference.candidates.{name}")).keys()
    assert len(set(VALUE_NAMES)) == len(VALUE_NAMES)


def test_a_second_model_ranks_from_signals_that_the_first_has_counted():
    log, settings = shop_log(visitors=50), RankingSettings()
    first, (views,) = trained(log), views_of(log)
    second = replace(first, parameters=first.parameters._replace(network=fixed_mlp("popular")))
    Ranker(first, settings, shared := SharedState()).learn(views)
    Ranker(second, settings, own := SharedState()).learn(views)
    counted = shared.signals.items.copy()
    from_shared, from_own, from_none = (
        Ranker(second, settings, state).answer(views, [ListRequest()])
        for state in (shared, own, SharedState())
    )
    assert np.array_equal(from_shared.scores, from_own.scores)
    assert not np.array_equal(from_shared.scores, from_none.scores)
    assert np.array_equal(shared.signals.items, counted)
