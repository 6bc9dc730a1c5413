"""A short seeded run of the fault harness, on servers of its own."""

import pytest

from tests.support import injections as faults
from tests.support.harness import harness
from tests.support.kafka_injections import catalog_compacted, compacted_topics_deleted

ONE_OF_EACH = (*faults.ON_WORKERS, *faults.ON_REDIS, *faults.ON_TOPICS, faults.broker_restart)
ONE_OF_EACH += (catalog_compacted, compacted_topics_deleted)


@pytest.mark.parametrize(
    ("brokers", "redises", "plan"),
    [(1, 1, ONE_OF_EACH), (3, 3, (faults.redis_older, faults.terminate, faults.broker_loss))],
    ids=["single servers", "clusters"],
)
def test_nothing_is_lost_and_nothing_applied_twice(tmp_path, brokers, redises, plan):
    with harness(tmp_path, 7, brokers, redises) as h:
        for fault in plan:
            print(fault.__name__, h.inject(fault))
        findings = h.audit()
        assert findings._asdict() == dict.fromkeys(findings._fields, 0)
        assert "Traceback" not in h.site.log()

        # The audit can fail: forget one click that was sent, and claim another that was not.
        h.ledger.sent.remove(
            next(s for s in h.ledger.sent if s.outcome == "click" and b"event_id" not in s.value)
        )
        h.ledger.sent.append(
            h.ledger.sent[0]._replace(
                outcome="click", value=b'{"user_id":"x","timestamp":1,"event_type":"view"}'
            )
        )
        findings = h.ledger.audit([0])
        assert findings.wrong_touches > 0
        assert (findings.lost, findings.applied_twice, findings.missing_lists, findings.stray_lists) == (
            1,
            1,
            1,
            1,
        )
