import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.errors import NextclickError
from streams.events import Kind, make_batch
from streams.jit.json_writer import Documents
from streams.jit.strings import texts_of
from streams.settings import BehaviourSettings
from streams.visitors.behaviour import Behaviour, visitors_of
from streams.visitors.in_memory import MemoryVisitors
from streams.visitors.output import write_summaries
from streams.visitors.profile import describe_visitor
from streams.visitors.sessions import END_OF_TIME, NOTHING_DUE
from tests.support import naive
from tests.support.traffic import START_MS, awkward_clicks

MINUTE, DAY = 60_000, 86_400_000
BLANK = {
    "kind": 0,
    "user_id": "u",
    "item_id": "",
    "event_type": "view",
    "timestamp": 0,
    "event_id": "",
    "query": "",
}


def at(minute, **fields):
    return BLANK | {"timestamp": START_MS + round(minute * MINUTE), "item_id": f"at {minute}"} | fields


def tick(minute=None, user="u"):
    return at(minute or 0, kind=Kind.TICK, user_id=user) | (
        {"timestamp": END_OF_TIME} if minute is None else {}
    )


class Run:
    def __init__(self, *clicks, batch_size=10**6, **durations):
        self.behaviour = Behaviour(BehaviourSettings(**durations))
        self.visitors = MemoryVisitors(self.behaviour)
        self.summaries, self.seen = [], []
        for first in range(0, len(clicks), batch_size):
            self.apply(*clicks[first : first + batch_size])

    def apply(self, *clicks):
        batch = make_batch(
            len(clicks), **{name: [c.get(name, BLANK[name]) for c in clicks] for name in BLANK}
        )
        self.applied = applied = self.visitors.apply(batch)
        views, closed, users = applied.views, applied.summaries, texts_of(batch["user_id"])
        documents = Documents().render(
            closed.total[0], lambda out: write_summaries(closed, views, users, out)
        )
        self.summaries += map(json.loads, documents)
        self.seen += [
            describe_visitor(views._replace(rows=views.rows[i : i + 1])) for i in range(len(views.rows))
        ]

    def now(self, user="u"):
        return describe_visitor(self.behaviour.view(user, self.visitors.states[user]))

    def sizes(self):
        return [events for _, _, events, _ in naive.upserted(self.summaries).get("u", [])]


def test_a_gap_of_exactly_30_minutes_continues_the_session():
    # minute   0 ........ 30 ........ 60 + 1 ms
    run = Run(at(0), at(30), at(60 + 1 / MINUTE))
    assert [seen["session"]["events"] for seen in run.seen] == [1, 2, 1]
    assert run.sizes() == [2]


def test_the_window_leaves_out_its_left_edge():
    # minute   0 . 1 ms ........ 15
    #          (--------window----]
    run = Run(at(0), at(1 / MINUTE, event_type="cart"), at(15, item_id="", event_type="search", query="tent"))
    assert run.now()["window"] == {"cart": 1, "search": 1}
    assert (run.now()["recent_items"], run.now()["searches"]) == ([f"at {1 / MINUTE}"], ["tent"])


def test_both_durations_are_settings():
    run = Run(at(0), at(2), at(3), at(4), session_gap="90s", window="10m")
    assert (run.now()["session"]["events"], run.now()["window"]) == (3, {"view": 4})


def test_late_event_joins_two_sessions():
    # minute   0 ........ 25 ........ 50
    # arrives  1st        3rd         2nd
    run = Run(at(0), at(50), at(25), tick())
    assert run.sizes() == [3]
    assert run.seen[-1]["timestamp"] == at(50)["timestamp"]


def test_late_event_that_moves_a_closed_sessions_start_replaces_its_summary():
    run = Run(at(10), tick(41), at(0), tick(41))
    first, second = run.summaries
    assert (second["replaces"], second["revision"], second["items"]) == ([first["id"]], 2, ["at 0", "at 10"])


def test_a_tick_closes_a_session_once_and_only_when_it_is_over():
    run = Run(at(0), tick(30))
    assert (run.summaries, list(run.applied.due_ms)) == ([], [at(30)["timestamp"] + 1])
    run.apply(tick(31), tick(32))
    assert [(s["revision"], s["id"]) for s in run.summaries] == [(1, run.now()["session"]["id"])]
    assert list(run.applied.due_ms) == [NOTHING_DUE]


def test_a_tick_for_a_stranger_keeps_nothing():
    assert Run(tick()).visitors.states == {"u": b""}


def test_ties_keep_arrival_order():
    assert Run(at(1), at(0, item_id="a"), at(0, item_id="b")).now()["recent_items"] == ["at 1", "b", "a"]


@pytest.mark.parametrize("batch_size", [1, 9])
def test_only_an_event_id_makes_a_duplicate(batch_size):
    clicks = [at(0, event_id="e"), at(1, event_id="e"), at(2), at(2), at(3, event_id="e", user_id="other")]
    run = Run(*clicks, batch_size=batch_size)
    assert (len(run.seen), run.now()["window"]) == (4, {"view": 3})


@pytest.mark.parametrize("days", [[0, 31], [31, 0]])
def test_a_visitor_expires_after_30_idle_days_in_any_order(days):
    run = Run(*(at(day * DAY / MINUTE) for day in days), window="100d")
    assert run.now()["window"] == {"view": 1}
    assert Run(at(0), at(30 * DAY / MINUTE), window="100d").now()["window"] == {"view": 2}


def test_counts_are_exact_to_1000_and_say_truncated_beyond():
    run = Run(*(at(i / 1000) for i in range(1500)), tick(), batch_size=400)
    exact, beyond, last = run.seen[999], run.seen[1000], run.seen[-1]
    assert (exact["window"], "truncated" in exact["session"]) == ({"view": 1000}, False)
    assert beyond["window"] == last["window"] == {"view": 1000, "truncated": True}
    assert beyond["session"] == last["session"] == exact["session"] | {"truncated": True}
    (summary,) = run.summaries
    assert (summary["start"], summary["events"], summary["truncated"]) == (START_MS, 1000, True)


def test_sessions_pushed_out_of_the_kept_events_are_summarised_whole():
    clicks = [at(60 * (i // 7) + i % 7) for i in range(2100)]
    late = clicks.pop(1400)
    assert Run(*clicks[:2000], late, *clicks[2000:], tick(), batch_size=300).sizes() == [7] * 300


def test_a_closed_session_that_grows_past_the_limit_keeps_its_id():
    run = Run(at(0), tick(31), *(at(i / 1000) for i in range(1, 1300)), tick())
    assert [(s["id"], s["revision"]) for s in run.summaries] == [(run.summaries[0]["id"], n) for n in (1, 2)]


def test_a_window_of_1000_different_types_is_exact():
    run = Run(*(at(i / 1000, event_type=f"t{i}") for i in range(1000)))
    assert run.now()["window"] == {f"t{i}": 1 for i in range(1000)}


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 200))
def test_any_order_of_arrival_and_ticks_gives_the_naive_answer(seed, batch_size):
    rng = random.Random(seed)
    clicks = awkward_clicks(120, visitors=3, seed=seed)
    rng.shuffle(clicks)
    rows = [
        row
        for click in clicks
        for row in [click, tick(rng.uniform(0, 300), click["user_id"])][: rng.randint(1, 2)]
    ]
    visitors = naive.by_visitor(clicks)
    rows += [tick(user=user) for user in visitors]
    run = Run(*rows, batch_size=batch_size)

    so_far = [naive.by_visitor(clicks[: i + 1])[click["user_id"]] for i, click in enumerate(clicks)]
    assert [naive.standing_of(seen) for seen in run.seen] == [naive.standing(own) for own in so_far]
    assert naive.upserted(run.summaries) == {user: naive.summaries(own) for user, own in visitors.items()}
    whole = Run(*rows)
    assert (whole.summaries, whole.visitors.states) == (run.summaries, run.visitors.states)


@settings(derandomize=True, deadline=None)
@given(
    st.text(min_size=1),
    st.text(min_size=1),
    st.text(min_size=1).filter("truncated".__ne__),
    st.text(min_size=1),
)
def test_any_text_survives_state_and_json(user, item, event_type, query):
    run = Run(
        at(0, user_id=user, item_id=item, event_type=event_type, query=query), tick(user=user), batch_size=1
    )
    now = run.now(user)
    assert (now["window"], now["recent_items"], now["searches"]) == ({event_type: 1}, [item], [query])
    assert (run.summaries[0]["user_id"], run.summaries[0]["items"]) == (user, [item])


def test_a_state_is_stored_in_format_2_and_format_1_opens_the_same():
    batch = make_batch(
        2,
        **{"user_id": ["u", "u"], "item_id": ["a", ""], "event_type": ["view", "search"], "query": ["", "q"]},
        **{"timestamp": [1000, 1005], "value": [2.0, float("nan")]},
    )
    behaviour, events = (
        Behaviour(BehaviourSettings()),
        b"\x12\xe8\7\1a\4view\x80\x80\x80\x80\4\6\5\0\6search\1q",
    )
    assert behaviour.apply(batch, visitors_of(batch), [b""]).states == [b"\2\2\0\0" + events]
    tick = make_batch(1, kind=[Kind.TICK], user_id=["u"])
    assert behaviour.apply(tick, visitors_of(tick), [b"\1\2\0" + events]).states == [b"\2\2\0\0" + events]


def test_a_state_of_a_newer_format_is_refused():
    with pytest.raises(NextclickError, match="format 3"):
        Behaviour(BehaviourSettings()).view("u", b"\3\1\0")


def test_a_state_that_outlived_its_erasure_loses_what_came_before_it():
    behaviour = Behaviour(BehaviourSettings())
    first = make_batch(3, user_id=["u"] * 3, item_id=["a", "b", "c"], timestamp=[1000, 2000, 3000])
    states = behaviour.apply(first, visitors_of(first), [b""]).states
    later = make_batch(1, user_id=["u"], item_id=["d"], timestamp=[4000])
    (state,) = behaviour.apply(later, visitors_of(later), states, cutoffs_ms=np.array([2000])).states
    assert describe_visitor(behaviour.view("u", state))["recent_items"] == ["d", "c"]
