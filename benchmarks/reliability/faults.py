"""Inject faults into a stream of known events, and audit state, lists, sessions and outcomes.

Five set-ups share the injections: one broker and one Redis, a Redis Cluster of three, three brokers, and a
Redis with a replica, behind one address or a Sentinel.
A recovery runs from the end of a fault's cause until every record sent has its outcome in Redis.
"""

import argparse
import itertools
import random
import statistics
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tests.support import injections
from tests.support.audit import Findings
from tests.support.harness import Harness, harness
from tests.support.kafka_injections import ON_KAFKA
from tests.support.servers import Failover

MUST_BE_ZERO = Findings._fields
_ON_ONE_BROKER = (*injections.ON_TOPICS, injections.broker_restart, *ON_KAFKA)
_SET_UPS: tuple[tuple[int, int | Failover, float, tuple[Callable[[Harness], None], ...]], ...] = (
    # brokers, Redis nodes, share of the injections, faults
    (1, 1, 0.66, (*injections.ON_WORKERS, *injections.ON_REDIS, *_ON_ONE_BROKER)),
    (1, 3, 0.2, (*injections.ON_WORKERS, *injections.ON_REDIS)),
    (3, 1, 0.05, (injections.broker_loss,)),
    (1, "address", 0.05, (injections.redis_failover,)),
    (1, "sentinel", 0.04, (injections.sentinel_failover,)),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--injections", dest="count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)


def run(count: int, seed: int) -> dict[str, Any]:
    totals: Counter[str] = Counter()
    recoveries_s, exits_s = defaultdict(list), [0.0]
    for brokers, redises, share, faults in _SET_UPS:
        sequence = list(itertools.islice(itertools.cycle(faults), max(1, round(count * share))))
        random.Random(seed).shuffle(sequence)
        with TemporaryDirectory() as folder, harness(Path(folder), seed, brokers, redises) as h:
            for fault in sequence:
                recoveries_s[fault.__name__].append(seconds := h.inject(fault))
                print(f"{fault.__name__:24}{seconds:5.1f} s", file=sys.stderr)
            print(findings := h.audit(), file=sys.stderr)
            totals.update(findings._asdict(), injections=len(sequence), records=len(h.auditor.sent))
            totals.update(repeated_lists=h.auditor.repeated_lists)
            exits_s += h.exits_s
    everything = [seconds for own in recoveries_s.values() for seconds in own]
    times_s = {"recovery_s_median": statistics.median(everything), "recovery_s_max": max(everything)}
    times_s |= {f"{name}_recovery_s_max": max(own) for name, own in sorted(recoveries_s.items())}
    times_s["sigterm_exit_s_max"] = max(exits_s)
    return {**totals, **{name: round(seconds, 1) for name, seconds in times_s.items()}}
