from dataclasses import replace

import pytest

from inference.features import MIXTURE
from inference.model import fixed_network
from inference.settings import RankingSettings
from offline_training.gate import judge
from streams.settings import BehaviourSettings
from tests.offline_training.generated import shop_log, trained

LOG = shop_log(visitors=300)


@pytest.fixture(scope="module")
def current():
    return trained(LOG.slice(0, 2000))


def verdict(candidate, current, **ranking):
    return judge(candidate, current, LOG, BehaviourSettings(), RankingSettings(**ranking))


def test_a_bad_network_does_not_count_on_a_site_that_ranks_without_it(current):
    (backwards := fixed_network()).linear[MIXTURE] *= -1
    candidate = replace(current, parameters=current.parameters._replace(network=backwards))
    assert not verdict(candidate, current).passed
    assert verdict(candidate, current, ranking="hmm_mf").passed


def test_the_sites_rules_count_but_not_its_list_length_or_catalogue(current):
    usual = verdict(current, current).scores
    assert verdict(current, current, exclude_seen=True).scores["gate_hit_rate"] < usual["gate_hit_rate"]
    assert verdict(current, current, top_k=3, only_listed=True).scores == usual
