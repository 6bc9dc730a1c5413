import numpy as np

from inference.hit_rate import HitRate
from inference.ranking.lists import Lists
from streams.jit.strings import keys_of, texts_of
from tests.support.generated import log_of, views_of


def test_each_move_scores_the_visitors_previous_list():
    # event   a  c       c       d     ?       b       ... 40 minutes ... a
    # scored     rank 3  repeat  miss  search  rank 2                     new session
    (views,) = views_of(log_of("x" * 7, [*"accd", "", *"ba"], minutes=[0, 1, 2, 3, 4, 5, 45]))
    keys, text = np.tile(keys_of(texts_of(list("abc"))), (7, 1)), np.empty(0, np.uint8)
    lists = Lists(*[text] * len(Lists._fields))._replace(keys=keys, sizes=np.full(7, 3, np.int32))
    assert HitRate("v").judge(views, lists) == {"judged:v": 3, "hits:v": 2, "rr_millionths:v": 833_333}
