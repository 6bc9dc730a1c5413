import pytest

from streams.transport.consumer import progress as module
from streams.transport.consumer.progress import Progress


@pytest.fixture
def wait(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(module.time, "monotonic", lambda: now[0])
    return lambda seconds: now.append(now.pop() + seconds)


def standing(progress):
    return progress.unready() is None, progress.unhealthy() is None, progress.caught_up


def test_a_stall_ends_readiness_and_then_liveness(wait):
    progress = Progress()
    assert standing(progress) == (False, True, False)
    progress.record_progress(0, 0.1, rebuilding=False)
    assert standing(progress) == (True, True, True)
    wait(6)
    assert standing(progress) == (False, True, False)
    wait(60)
    assert progress.unhealthy() == "no progress for 66 s: a batch has not ended"


def test_iterations_with_no_answer_from_a_broker_are_no_progress(wait):
    progress = Progress()
    for seconds in range(6, 70):
        wait(1)
        progress.record_progress(0, seconds, rebuilding=False)
    assert standing(progress) == (False, False, False)


def test_a_rebuild_is_alive_but_not_ready_and_a_backlog_is_both(wait):
    progress = Progress()
    progress.record_progress(500, 0.1, rebuilding=True)
    assert standing(progress) == (False, True, False)
    progress.record_progress(500, 0.1, rebuilding=False)
    assert standing(progress) == (True, True, False)
