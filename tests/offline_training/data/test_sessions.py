import numpy as np
import pyarrow as pa
import pytest

from inference.model.factors import CONTEXT_EVENTS
from offline_training.data.dataset import dataset_of
from offline_training.data.sessions import cut_sessions, next_items
from offline_training.evaluation.cases import cases_of, targets_of
from offline_training.evaluation.timeline import timeline_of
from streams.jit.strings import NO_KEY, keys_of, texts_of
from streams.settings import BehaviourSettings, milliseconds
from tests.support.generated import log_of, views_of

BEHAVIOUR = BehaviourSettings()
GAP_MS, WINDOW_MS = milliseconds(BEHAVIOUR.session_gap), milliseconds(BEHAVIOUR.window)


def random_log(seed, events=400):
    """Interleaved visitors, with repeats, searches, ties, and pauses within 1 ms of gap and window."""
    rng = np.random.default_rng(seed)
    pauses = [0, 1, 1000, 60_000, *(span + off for span in (GAP_MS, WINDOW_MS) for off in (-1, 0, 1))]
    users, times_ms = rng.integers(8, size=events), rng.choice(pauses, events)
    for user in range(8):
        times_ms[users == user] = times_ms[users == user].cumsum()
    # Each event has a type of its own, so that the engine drops none as a duplicate.
    log = log_of(users, rng.choice([*"abcd", ""], events), types=[f"t{row}" for row in range(events)])
    at = log.schema.get_field_index("timestamp")
    return log.set_column(at, log.schema.field(at), pa.array(times_ms)).sort_by("timestamp")


def engine_views(log):
    rows = np.concatenate([views.rows for views in views_of(log, batch_rows=37)])
    assert len(rows) == len(log)
    return rows


@pytest.mark.parametrize("seed", range(10))
def test_sessions_and_windows_equal_the_engines(seed):
    log = random_log(seed)
    sessions = cut_sessions(log, GAP_MS)
    views = engine_views(log)[sessions.rows]
    firsts = np.flatnonzero(sessions.opens_session)[sessions.opens_session.cumsum() - 1]
    assert len(sessions.visitor_ids) < sessions.opens_session.sum() < len(log)
    assert sessions.times_ms[firsts].tolist() == views["session_start_ms"].tolist()
    assert (np.arange(len(log)) - firsts + 1).tolist() == views["session_events"].tolist()
    windows = np.minimum(views["window_events"], CONTEXT_EVENTS)
    assert dataset_of(log, 10, BEHAVIOUR).window_events.tolist() == windows.tolist()


@pytest.mark.parametrize("seed", range(10))
def test_training_and_evaluation_predict_the_next_item_of_the_engines_session(seed):
    log = random_log(seed)
    keys, last_rows, expected = keys_of(texts_of(log["item_id"].to_pylist())), {}, {}
    for row, view in enumerate(engine_views(log)):
        last = last_rows.get(session := (view["user"], view["session_start_ms"]))
        if last is not None and keys[row] not in (NO_KEY, keys[last]):
            expected[last] = keys[row]
        last_rows[session] = row

    assert {row: key for row, key in enumerate(next_items(log, GAP_MS)) if key != NO_KEY} == expected
    dataset = dataset_of(log, 10, BEHAVIOUR)
    assert set(dataset.rows[np.flatnonzero(dataset.moves) - 1]) == set(expected)
    timeline = timeline_of(log, BEHAVIOUR)
    events = cases_of(timeline, 0, len(log), len(log), seed).events
    assert dict(zip(events, timeline.item_keys[targets_of(timeline, events)], strict=True)) == expected


def test_the_next_item_is_another_one_of_the_same_session():
    # minute  0  1  2  3 ........ 40
    # ann     a     a  b          c
    # bob        a
    log = log_of(["ann", "bob", "ann", "ann", "ann"], "aaabc", minutes=[0, 1, 2, 3, 40])
    assert next_items(log, 30 * 60_000).tolist() == keys_of(texts_of(["", "", "b", "", ""])).tolist()


def test_an_empty_log_has_no_next_items():
    assert next_items(log_of("a", "x").slice(1), GAP_MS).tolist() == []
