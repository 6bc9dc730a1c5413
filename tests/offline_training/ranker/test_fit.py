import numpy as np
import pytest

from inference.model.parameters import fixed_mlp
from inference.ranking.examples import new_examples
from inference.ranking.ranker import Ranker
from inference.settings import RankingSettings
from inference.sources import SCORED_SOURCES
from offline_training.data.sessions import next_items
from offline_training.ranker.examples import examples_of, is_held_out
from offline_training.ranker.fit import add_gradients
from offline_training.ranker.validation import scores_of
from offline_training.replay import Replay
from offline_training.settings import TrainingSettings
from offline_training.train import ablations
from streams.settings import BehaviourSettings
from tests.support.generated import log_of, read, shop_log, trained, views_of


def carts_log(visitors, seed):
    """Each visitor looks at five items, carts one of the first four, and goes back to that one."""
    rng, rows = np.random.default_rng(seed), []
    for visitor in range(visitors):
        items, carted = rng.choice(300, 5, replace=False), rng.integers(4)
        rows += [
            (f"{seed}-{visitor}", item, "cart" if at == carted else "view") for at, item in enumerate(items)
        ]
        rows.append((f"{seed}-{visitor}", items[carted], "view"))
    users, items, types = zip(*rows, strict=True)
    return log_of(users, items, types=types)


def test_the_fit_finds_a_planted_habit_that_the_fixed_weights_miss():
    def hit_rate(model):
        log = carts_log(200, seed=2)
        lists, items = read(Ranker(model, RankingSettings()), *views_of(log)), log["item_id"].to_pylist()
        return np.mean([lists[row][0][0] == items[row + 1] for row in range(4, len(log), 6)])

    assert hit_rate(trained(carts_log(4000, seed=1))) > 0.95
    assert hit_rate(trained(carts_log(50, seed=1))) < 0.5


def test_a_log_too_small_to_fit_keeps_the_fixed_weights():
    network = trained(shop_log(visitors=20)).parameters.network
    assert all(map(np.array_equal, network, fixed_mlp()))


def test_an_ablated_source_is_never_a_reason():
    log, settings = shop_log(visitors=300), TrainingSettings(hmm_states=4, mf_epochs=2)
    (views,) = views_of(log.slice(0, 400))
    reasons = {
        source: {
            reason for entries in read(Ranker(model, RankingSettings()), views) for *_, reason in entries
        }
        for source, model in ablations(log, settings, BehaviourSettings(), progress=False)
    }
    assert list(reasons) == [None, *SCORED_SOURCES]
    assert all(source not in given and len(given) > 1 for source, given in reasons.items())


def test_gradients_equal_finite_differences():
    log, examples, rng = shop_log(visitors=5), new_examples(40), np.random.default_rng(0)
    Ranker(trained(shop_log(visitors=50)), RankingSettings()).record_examples(
        *views_of(log), next_items(log, 10**6), examples
    )
    network, lists = fixed_mlp(), np.arange(examples.total[0])
    for array in network[:-1]:
        array += rng.normal(0, 0.2, array.shape)

    def loss_and_gradients():
        found = fixed_mlp()
        found.linear[:] = 0
        return add_gradients(network, examples, lists, found), found

    for array, slopes in zip(network[:-1], loss_and_gradients()[1], strict=False):
        at = np.unravel_index(np.abs(slopes).argmax(), slopes.shape)
        array[at] += 1e-3
        above = loss_and_gradients()[0]
        array[at] -= 2e-3
        assert slopes[at] == pytest.approx((above - loss_and_gradients()[0]) / 2e-3, rel=0.05)
        array[at] += 1e-3


def test_scores_equal_those_of_the_lists_that_held_out_visitors_are_served():
    log, first, behaviour = carts_log(1500, seed=1), 3000, BehaviourSettings()
    model = trained(log.slice(0, first))
    recorded = examples_of(model, log, first, behaviour, np.random.default_rng(0))

    replay, later = Replay(model, RankingSettings(top_k=20), behaviour), log.slice(first)
    replay.warm(log.slice(0, first))
    ((_, views, lists),) = replay.run(later)
    targets = next_items(later, 10**6)
    hits = (lists.keys == targets[:, None])[(targets != 0) & is_held_out(views.rows["user"])]
    assert len(recorded.held_out) < len(hits)
    assert scores_of(model.parameters.network, recorded) == pytest.approx(
        {
            "validation_lists": len(hits),
            "validation_hit_rate": hits.sum() / len(hits),
            "validation_mrr": (hits / np.arange(1, 21)).sum() / len(hits),
        }
    )


def test_scores_are_recorded_unless_there_are_too_few_lists():
    assert trained(shop_log(visitors=600)).provenance.scores["validation_hit_rate"] > 0.9
    assert trained(shop_log(visitors=110)).provenance.scores == {}
