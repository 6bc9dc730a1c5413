"""Running one click through the stream stages, so that their kernels are compiled before events wait."""

from streams.arrivals import gather
from streams.behaviour import Behaviour
from streams.behaviour_json import write_summaries
from streams.clicks.decode import ClickDecoder
from streams.json_text import Documents
from streams.packing import pack, tick_rows
from streams.partitioning import partitions_of
from streams.settings import BehaviourSettings
from streams.texts import texts_of


def warm_up(decoder: ClickDecoder) -> None:
    decoder.decode([b'{"user_id":"visitor","item_id":"item"}'], [0], 0)
    arrivals = gather([(enumerate(pack(tick_rows([b"visitor"], [0]), [])), {})])
    users = texts_of(arrivals.batch["user_id"])
    partitions_of(users, 1)
    applied = Behaviour(BehaviourSettings()).apply(arrivals.batch, arrivals.visitors, [b""])
    Documents().render(0, lambda out: write_summaries(applied.summaries, applied.views, users, out))
