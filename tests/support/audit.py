"""Sends known traffic, records where it landed, and checks what the workers made of it."""

import json
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from confluent_kafka import Producer

from streams.settings import BehaviourSettings
from streams.visitors.behaviour import Behaviour
from tests.support import naive
from tests.support.installation import PATIENCE_S, Installation
from tests.support.traffic import START_MS, awkward_clicks

IGNORED_TYPE = "heartbeat"
_VISITORS = 60  # of a burst; the next burst has half of them again


class Sent(NamedTuple):
    outcome: str  # "click", "ignored" or "rejected"; a repeat of an event id is a click too
    value: bytes
    partition: int
    offset: int


class Findings(NamedTuple):
    """All are zero if all is well."""

    lost: int  # events missing from state
    applied_twice: int
    wrong_states: int
    missing_lists: int
    stray_lists: int  # of events that were aborted, duplicates or never sent
    changed_seq: int
    wrong_outcomes: int
    wrong_sessions: int  # visitors whose closed sessions differ
    wrong_signal_updates: int  # signal updates missing from a worker's live signals, or counted twice there
    # These are noted by the injections that provoke them.
    repeated_letters: int = 0  # for clicks whose offsets were committed
    deleted_in_lists: int = 0
    blocked_records: int = 0  # with no outcome while the message limits were low
    uncompacted_topics: int = 0


class Auditor:
    def __init__(self, site: Installation, seed: int) -> None:
        self.sent: list[Sent] = []
        self.expired: list[Sent] = []  # deleted before a worker could read them
        self.repeated_lists = 0
        self.noted: Counter[str] = Counter()  # findings of injections
        self._site = site
        self._random = random.Random(seed)
        self._bursts = 0

    def use_new_visitors(self) -> None:
        """Have the next burst share no visitor with earlier ones."""
        self._bursts += 1

    def _values(self, count: int) -> list[tuple[str, bytes]]:
        self._bursts += 1
        first_visitor = self._bursts * _VISITORS // 2
        values = []
        for number, click in enumerate(
            awkward_clicks(count, _VISITORS, self._random.getrandbits(32), first_visitor)
        ):
            # A visitor's two bursts start at the same time, so their events interleave, but never tie.
            click["timestamp"] = 2 * click["timestamp"] - START_MS + self._bursts % 2
            click["event_type"] = click["event_type"].replace("cart", "zoom")
            click["event_id"] = f"{self._bursts}-{number}"
            dice = self._random.random()
            if dice < 0.02:
                values.append(("rejected", f"broken {click['event_id']}".encode()))
            elif dice < 0.04:
                values.append(("ignored", json.dumps(click | {"event_type": IGNORED_TYPE}).encode()))
            else:
                if dice > 0.5:  # with no id, only the high-water marks stop it counting twice
                    del click["event_id"]
                values += [("click", json.dumps(click).encode())] * (2 if dice < 0.06 else 1)
        return values

    def burst(self, count: int, seconds: float = 0, producer: Producer | None = None) -> list[Sent]:
        """Send about `count` records with no key, spread over `seconds`, and return them unrecorded."""
        producer = self._site.producer() if producer is None else producer
        landed: list[Sent] = []

        def note(outcome: str) -> Callable[[Any, Any], None]:
            return lambda error, m: (
                None if error else landed.append(Sent(outcome, m.value(), m.partition(), m.offset()))
            )

        values = self._values(count)
        for number, (outcome, value) in enumerate(values):
            producer.produce(self._site.clicks, value, on_delivery=note(outcome))
            if number % 20 == 0:
                time.sleep(seconds * 20 / len(values))
        if producer.flush(PATIENCE_S) or len(landed) < len(values):
            raise RuntimeError(f"Kafka took only {len(landed)} of {len(values)} records")
        return landed

    def send(self, count: int, seconds: float = 0) -> None:
        self.sent += self.burst(count, seconds)

    def _clicks(self) -> dict[str, list[naive.Click]]:
        return naive.by_visitor(json.loads(sent.value) for sent in self.sent if sent.outcome == "click")

    def _signal_updates(self) -> int:
        """All types here weigh the same, so each visitor counts once for each of their items."""
        return sum(len({click.get("item_id") for click in own} - {None}) for own in self._clicks().values())

    def sessions_are_out(self) -> bool:
        return self._wrong_sessions(self._clicks()) == 0

    def _wrong_sessions(self, clicks: dict[str, list[naive.Click]]) -> int:
        """A visitor's last session may still be open, so its summary may be missing or behind."""
        published, wrong = naive.upserted(self._site.read(self._site.sessions)), 0
        for user, own in clicks.items():
            *closed, last = naive.summaries(own)
            wrong += [summary for summary in published.get(user, []) if summary[0] < last[0]] != closed
        return wrong

    def audit(self, signal_updates: Sequence[float]) -> Findings:
        """`signal_updates` is what each worker's live signals have counted."""
        site, clicks, behaviour = self._site, self._clicks(), Behaviour(BehaviourSettings())
        seqs, newest = defaultdict(list), {}
        for answer in sorted(site.read(site.lists), key=lambda answer: answer["seq"]):
            seqs[answer["user_id"], answer["source"]["partition"], answer["source"]["offset"]].append(
                answer["seq"]
            )
            newest[answer["user_id"]] = naive.standing_of(answer)
        self.repeated_lists = sum(len(own) - 1 for own in seqs.values())

        lost = twice = wrong_states = 0
        for user, own in clicks.items():
            state = site.store.state(user)
            views = behaviour.view(user, state) if state else None
            kept = Counter(
                views.events["time_ms"][views.kept[: views.rows["end"][0]]].tolist() if views else []
            )
            wanted = Counter(click["timestamp"] for click in own)
            lost, twice = lost + (wanted - kept).total(), twice + (kept - wanted).total()
            stored = site.visitor(user)
            wrong_states += (
                not naive.standing(own) == (stored and naive.standing_of(stored)) == newest.get(user)
            )

        answered: Counter[object] = Counter()  # by event: the two records of a duplicate share one list
        for number, sent in enumerate(self.sent):
            if sent.outcome == "click":
                click = json.loads(sent.value)
                answered[click.get("event_id", number)] += (
                    click["user_id"],
                    sent.partition,
                    sent.offset,
                ) in seqs
        missing = sum(count == 0 for count in answered.values())

        outcomes = Counter(sent.outcome for sent in self.sent)
        outcomes.update(accepted=len(answered), duplicate=outcomes.pop("click") - len(answered))
        outcomes.subtract(name.partition(":")[0] for name in site.counts().elements())
        dead_letters = {record.value() for record in site.records(site.dead_letters)}
        # A killed broker can forget that it deleted records. Read again, its rejects are dead-lettered.
        dead_letters -= {sent.value for sent in self.expired}
        misplaced = dead_letters ^ {sent.value for sent in self.sent if sent.outcome == "rejected"}
        if misplaced or any(outcomes.values()):
            print(
                f"outcomes expected less counted: {dict(outcomes)}; dead letters astray: {misplaced}",
                file=sys.stderr,
            )
            print(*(line for line in site.log().splitlines() if " ERROR " in line), sep="\n", file=sys.stderr)
        return Findings(
            *(lost, twice, wrong_states, missing, len(seqs) - (len(answered) - missing)),
            changed_seq=sum(len(set(own)) > 1 for own in seqs.values()),
            wrong_outcomes=sum(map(abs, outcomes.values())) + len(misplaced),
            wrong_sessions=self._wrong_sessions(clicks),
            wrong_signal_updates=round(sum(abs(count - self._signal_updates()) for count in signal_updates)),
            **self.noted,
        )
