import numpy as np
import pytest

from offline_training.evaluation.baselines.scans import START_EVENTS, full_scan, model_entries
from offline_training.evaluation.cases import cases_of
from offline_training.evaluation.timeline import NONE, numbers_of, timeline_of
from streams.jit.strings import keys_of, texts_of
from streams.settings import BehaviourSettings
from tests.support.generated import item_names, shop_log, trained, views_of

CLICKS, SPLIT, CUTOFF = 8, 1440, 5


def test_a_scan_of_few_items_ends_in_none():
    vectors, query = np.array([[1, 0], [0, 1]], np.float32), np.array([[2, 1]], np.float32)
    assert full_scan(query, vectors, 0.0, 3).tolist() == [[0, 1, NONE]]
    assert full_scan(query, vectors, np.array([0, 2], np.float32), 3).tolist() == [[1, 0, NONE]]


def test_each_part_of_the_model_ranks_as_its_formula_says():
    log = shop_log(200, CLICKS)
    model, timeline = trained(log.slice(0, SPLIT)), timeline_of(log, BehaviourSettings())
    cases, (views,) = cases_of(timeline, SPLIT, len(log), 1000, 0), views_of(log)
    entries = list(
        model_entries(model, timeline, cases, [views._replace(rows=views.rows[cases.events])], CUTOFF)
    )
    rows = np.argsort(numbers_of(timeline, keys_of(texts_of(item_names(model)))))  # the model's, by item
    hmm, intent, taste = model.parameters.hmm, model.parameters.intent, model.parameters.taste

    def twins(session):
        forecast, best, paths = hmm.initial, np.log(hmm.initial), [[] for _ in hmm.initial]
        for item in session:
            belief = forecast * hmm.emissions[item]
            forecast = belief / belief.sum() @ hmm.transitions
            best = best + np.log(hmm.emissions[item])
            last = [*paths[best.argmax()], best.argmax()][-3:]
            moves = best[:, None] + np.log(hmm.transitions)
            best, paths = moves.max(0), [[*paths[state], state] for state in moves.argmax(0)]
        weights = 0.6 ** np.arange(len(session))[::-1]
        return {
            "HMM alone": hmm.emissions @ forecast,
            "HMM, decoded state": hmm.emissions @ hmm.transitions[max(last[::-1], key=last.count)],
            "HMM, start from pi": hmm.emissions @ (forecast if len(session) >= START_EVENTS else hmm.initial),
            "MF alone, intent": intent.targets @ np.average(intent.contexts[session], 0, weights)
            + intent.biases,
            "MF alone, visitor factors": taste.items @ (taste.items[session].mean(0) @ taste.projection),
        }

    assert len(entries) == 5
    for case, event in enumerate(cases.events):
        session = rows[timeline.items[event - event % CLICKS : event + 1]]
        expected = twins(session)
        for entry in entries:
            scores = expected[entry.name]
            best = np.sort(np.delete(scores, session[-1]))[::-1][:CUTOFF]
            assert scores[rows[entry.lists[case]]] == pytest.approx(best, abs=1e-5), entry.name
