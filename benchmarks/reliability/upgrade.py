"""Upgrade a running release to this checkout in mid-stream, and audit the result.

The release trains a model, runs two workers and an archiver on known traffic, and erases a visitor. This
checkout then takes over, in three ways: after SIGTERM and after SIGKILL, each with a backlog, and beside
the release's running workers. The exit status is 1 unless every count of faults is 0.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tests.support import naive
from tests.support.audit import Auditor, Findings
from tests.support.harness import BURST, BURST_S, PROBE, Harness, Worker, harness
from tests.support.installation import CHECKOUT, Installation
from tests.support.releases import LAST_RELEASE, export
from tests.support.traffic import START_MS, awkward_clicks

_ERASED = "erased"
_ARCHIVE_PATIENCE_S = 30


class UpgradeFindings(NamedTuple):
    """All are zero if all is well."""

    seq_went_back: int  # lists that a reader who keeps the highest `seq` would drop
    lists_without_the_model: int
    erased_in_redis: int
    erased_in_archive: int
    missing_from_archive: int
    archived_twice: int


MUST_BE_ZERO = (*Findings._fields, *UpgradeFindings._fields)


class _AuditorWithErasure(Auditor):
    """Each burst has one more click, of a visitor who gets erased. Its time is before the erasure."""

    erased = False
    _erased_updates = 0

    def _values(self, count: int) -> list[tuple[str, bytes]]:
        self._erased_updates += not self.erased
        click = {"user_id": _ERASED, "item_id": f"i{self._bursts}", "timestamp": START_MS + self._bursts}
        return [*super()._values(count), ("ignored" if self.erased else "click", json.dumps(click).encode())]

    def _clicks(self) -> dict[str, list[naive.Click]]:
        return {user: clicks for user, clicks in super()._clicks().items() if user != _ERASED}

    def _signal_updates(self) -> int:
        return super()._signal_updates() + self._erased_updates


def _after_sigterm(h: Harness, old: Sequence[Worker]) -> None:
    with h.mid_stream():
        h.site.stop(*old)
    h.auditor.send(BURST)


def _after_sigkill(h: Harness, old: Sequence[Worker]) -> None:
    with h.mid_stream():
        for process in old:
            process.kill()
    h.auditor.send(BURST)


def _rolling(h: Harness, old: Sequence[Worker]) -> None:
    """An old worker may have stopped by itself, at the first record of a newer format."""
    h.add_worker()
    while not all(h.ready()) and h.site.workers[-1].poll() is None:
        h.auditor.send(BURST // 2, BURST_S)
    h.auditor.send(BURST, BURST_S)
    with h.mid_stream():
        for process in old:
            process.terminate()
    for process in old:
        process.wait(60)


def _seq_went_back(lists: Sequence[Any]) -> int:
    highest: dict[str, int] = {}
    answered, back = set(), 0
    for answer in lists:
        user, event = answer["user_id"], tuple(answer["source"].values())
        back += event not in answered and answer["seq"] <= highest.get(user, -1)
        answered.add(event)
        highest[user] = max(answer["seq"], highest.get(user, -1))
    return back


def _audit_upgrade(site: Installation, auditor: Auditor, version: str) -> UpgradeFindings:
    clicks = (json.loads(sent.value) for sent in auditor.sent if sent.outcome == "click")
    wanted = Counter(
        (c["user_id"], c["timestamp"], c.get("item_id")) for c in clicks if c["user_id"] != _ERASED
    )

    def archived() -> Counter[tuple[Any, ...]]:
        return Counter(tuple(row[:3]) for row in site.archived())

    with suppress(TimeoutError):
        site.wait_for(lambda: archived() == wanted, _ARCHIVE_PATIENCE_S, pause_s=1)
    lists, rows = site.read(site.lists), archived()
    erased_rows = sum(rows.pop(row) for row in list(rows) if row[0] == _ERASED)
    return UpgradeFindings(
        seq_went_back=_seq_went_back(lists),
        lists_without_the_model=sum(answer["model"] != version for answer in lists),
        erased_in_redis=int(site.visitor(_ERASED) is not None),
        erased_in_archive=erased_rows,
        missing_from_archive=(wanted - rows).total(),
        archived_twice=(rows - wanted).total(),
    )


def _upgrade(
    h: Harness, release: Path, seed: int, stop: Callable[[Harness, Sequence[Worker]], None]
) -> dict[str, int]:
    site, h.auditor = h.site, (auditor := _AuditorWithErasure(h.site, seed))
    site.source = release
    site.settings["archive_every"] = "1s"
    history = "".join(f"{json.dumps(click)}\n" for click in awkward_clicks(5000, 100, seed))
    (site.folder / "history.jsonl").write_text(history)
    version = site.run("train", "history.jsonl").stdout.strip()
    archiver = site.start("archive")
    h.ensure_workers()
    auditor.send(BURST, BURST_S)
    h.settle()
    site.wait_for(lambda: any(row[0] == _ERASED for row in site.archived()), pause_s=0.5)
    site.run("forget", _ERASED)
    site.wait_for(lambda: any(r.partition() == 1 for r in site.records(f"{site.name}-snapshots")), pause_s=1)
    auditor.erased = True
    auditor.send(BURST, BURST_S)

    old, h.workers, site.source = [archiver, *h.workers], {}, CHECKOUT
    stop(h, old)
    site.start("archive")
    h.ensure_workers()
    auditor.send(BURST, BURST_S)
    auditor.send(PROBE)
    h.settle()
    found = h.audit()._asdict() | _audit_upgrade(site, auditor, version)._asdict()
    print(
        f"{stop.__name__[1:]:16}{ {name: n for name, n in found.items() if n} or 'no fault' }",
        file=sys.stderr,
    )
    return found | {"upgrades": 1, "records": len(auditor.sent), "repeated_lists": auditor.repeated_lists}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--release", default=LAST_RELEASE, metavar="COMMIT", help="the last release if unset")
    parser.add_argument("--seed", type=int, default=1)


def run(release: str, seed: int) -> dict[str, Any]:
    totals: Counter[str] = Counter()
    with TemporaryDirectory() as exported:
        source = export(release, Path(exported))
        for stop in (_after_sigterm, _after_sigkill, _rolling):
            with TemporaryDirectory() as folder, harness(Path(folder), seed) as h:
                totals.update(_upgrade(h, source, seed, stop))
    return dict(totals)
