"""A short seeded run of the fault harness, on servers of its own. `benchmarks faults` runs every fault.

A killed worker is tested in test_pipeline.py, and compacted and deleted topics in test_kafka_faults.py.
"""

import pytest

from tests.support import injections as faults
from tests.support.harness import harness

ON_SINGLE_SERVERS = (
    *(faults.join_and_leave, faults.freeze),
    *(faults.redis_empty, faults.redis_full, faults.redis_unreachable),
    *(*faults.ON_TOPICS, faults.broker_restart),
)


@pytest.mark.parametrize(
    ("brokers", "redises", "sequence"),
    [(1, 1, ON_SINGLE_SERVERS), (3, 3, (faults.redis_older, faults.terminate, faults.broker_loss))],
    ids=["single servers", "clusters"],
)
def test_nothing_is_lost_and_nothing_applied_twice(tmp_path, brokers, redises, sequence):
    with harness(tmp_path, 7, brokers, redises) as h:
        for fault in sequence:
            print(fault.__name__, h.inject(fault))
        findings = h.audit()
        assert findings._asdict() == dict.fromkeys(findings._fields, 0)
        assert "Traceback" not in h.site.log()

        # The audit can fail: forget one click that was sent, and claim another that was not.
        h.auditor.sent.remove(
            next(s for s in h.auditor.sent if s.outcome == "click" and b"event_id" not in s.value)
        )
        h.auditor.sent.append(
            h.auditor.sent[0]._replace(
                outcome="click", value=b'{"user_id":"x","timestamp":1,"event_type":"view"}'
            )
        )
        findings = h.auditor.audit([0])
        assert findings.wrong_signal_updates > 0
        assert (findings.lost, findings.applied_twice, findings.missing_lists, findings.stray_lists) == (
            1,
            1,
            1,
            1,
        )
