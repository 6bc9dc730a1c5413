from dataclasses import replace

import pytest

from inference.model.parameters import fixed_mlp, new_version
from inference.model.store import ModelStore
from inference.settings import RankingSettings
from nextclick.retraining import release as training
from nextclick.settings import Settings
from offline_training.evaluation.gate import judge
from streams.settings import BehaviourSettings
from tests.support.generated import shop_log, trained

LOG = shop_log(visitors=300)


@pytest.fixture(scope="module")
def current():
    return trained(LOG.slice(0, 2000))


def scores(model, **ranking):
    return judge(model, model, LOG, BehaviourSettings(), RankingSettings(**ranking)).scores


@pytest.mark.parametrize(("ranking", "released"), [("fitted", False), ("hmm_mf", True)])
def test_a_bad_network_counts_only_on_a_site_that_ranks_with_it(
    current, tmp_path, monkeypatch, ranking, released
):
    (backwards := fixed_mlp()).linear[-1] *= -1
    candidate = replace(
        current, version=new_version(), parameters=current.parameters._replace(network=backwards)
    )
    monkeypatch.setattr(training, "train", lambda *_: candidate)
    (store := ModelStore(str(tmp_path))).add(current)
    store.make_current(current.version)
    assert training.release(LOG, Settings(models=str(tmp_path), ranking=ranking)).live == released


def test_the_sites_ranking_settings_count_but_not_its_list_length_or_catalogue(current):
    usual = scores(current)
    assert scores(current, exclude_seen=True)["gate_hit_rate"] < usual["gate_hit_rate"]
    assert scores(current, top_k=3, only_listed=True) == usual
