import json

from benchmarks.peers.job import Job
from nextclick.settings import load_settings
from tests.support import naive
from tests.support.traffic import awkward_clicks


def test_the_peers_job_cuts_the_same_sessions_and_windows():
    clicks = [click for click in awkward_clicks(2000, 20, seed=0) if "item_id" in click]
    job = Job(load_settings({}), None)
    for own in naive.by_visitor(clicks).values():
        state, closed = None, []
        for number, click in enumerate(own):
            state, answer, summary = job.run(json.dumps(click).encode(), state, 0, number)
            assert naive.standing_of(json.loads(answer)) == naive.standing(own[: number + 1])
            closed += [json.loads(summary)] if summary else []
        assert naive.upserted(closed)[own[0]["user_id"]] == naive.summaries(own)[:-1]
