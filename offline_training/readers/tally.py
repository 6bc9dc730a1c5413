"""Validate the records of one file or topic, keep the clicks, and count the rest for a report."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offline_training.readers.chunks import Chunk
from streams.clicks.mapping import FieldMapping, plain_name
from streams.clicks.rejects import Reason
from streams.clicks.settings import ClickSettings
from streams.clicks.validation import ClickValidator
from streams.events import EventBatch, Kind, has_details, is_event

_SHOWN_PLACES = 5
_NO_TIME = -1
_DOUBTFUL_VISITORS = pa.array(["0", "-1", "guest", "anonymous", "unknown"])


class Tally:
    def __init__(
        self, name: str, settings: ClickSettings, first_record: int = 0, keep_noted: bool = False
    ) -> None:
        self.name = name
        self.mapping, self.validator = FieldMapping(settings), ClickValidator(settings)
        self.next_record, self._keep_noted = first_record, keep_noted
        self.batches: list[EventBatch] = []  # the clicks
        self.fields: dict[str, set[str]] = defaultdict(set)
        self.remarks: list[str] = []
        self.ignored = self.noted = self.retimed = 0
        self._browsers: dict[str, set[str]] = defaultdict(set)  # anonymous ids, by doubtful visitor
        self.rejected: Counter[str] = Counter()
        self.causes: dict[str, str] = {}  # by reason: the cause of the first reject
        self.places: dict[str, list[str]] = defaultdict(list)  # by reason: where the first few are

    def add(self, chunk: Chunk, default_ms: Sequence[int] | None = None) -> None:
        """Validate a chunk and keep its clicks. `default_ms` is each record's time if it has no timestamp."""
        records = chunk.rows.record
        defaults = np.full(len(records), _NO_TIME) if default_ms is None else np.array(default_ms)[records]
        batch = self.validator.apply(chunk.rows, defaults, time.time_ns() // 1_000_000)
        kinds = batch["kind"].to_numpy()
        self.ignored += int((kinds == Kind.IGNORED).sum())
        self.noted += int((kinds == Kind.NOTED).sum())
        self.retimed += int((kinds == Kind.RETIMED_CLICK).sum())
        for row in batch.filter(kinds == Kind.REJECTED).select(["event_type", "query", "record"]).to_pylist():
            self._reject(row["event_type"], row["query"], f"{chunk.unit} {chunk.places[row['record']]}")
        if has_details(batch):
            doubtful = batch.filter(pc.is_in(batch["user_id"], _DOUBTFUL_VISITORS))
            for pair in doubtful.select(["user_id", "anonymous_id"]).to_pylist():
                self._browsers[pair["user_id"]] |= {pair["anonymous_id"]} - {""}
        clicks = is_event(kinds) if self._keep_noted else kinds < Kind.IGNORED
        untimed = records[clicks & (batch["timestamp"].to_numpy() == _NO_TIME)]
        places = self.places[Reason.NO_TIME]
        places += [
            f"{chunk.unit} {chunk.places[record]}" for record in untimed[: _SHOWN_PLACES - len(places)]
        ]

        at = batch.schema.get_field_index("record")
        batch = batch.set_column(at, batch.schema.field(at), pa.array(records + self.next_record))
        self.batches.append(batch if clicks.all() else batch.filter(clicks))
        self.next_record += len(chunk.places)
        self.remarks += [remark for remark in chunk.remarks if remark not in self.remarks]
        for field, names in chunk.fields.items():
            self.fields[field] |= names

    def _reject(self, reason: str, cause: str, place: str) -> None:
        self.rejected[reason] += 1
        self.causes.setdefault(reason, cause)
        if len(self.places[reason]) < _SHOWN_PLACES and place not in self.places[reason]:
            self.places[reason].append(place)

    def handle_missing_times(self) -> None:
        """Reject the clicks with no time. If no click has one, give them all time 0, in file order."""
        timed = [batch["timestamp"].to_numpy() != _NO_TIME for batch in self.batches]
        if not (untimed := sum(int((~mask).sum()) for mask in timed)):
            return
        if any(mask.any() for mask in timed):
            self.rejected[Reason.NO_TIME], self.causes[Reason.NO_TIME] = untimed, "the row has no timestamp"
            self.batches = [batch.filter(mask) for batch, mask in zip(self.batches, timed, strict=True)]
        else:
            self.remarks.append(
                "no times, so each visitor's rows are one session; or set --field timestamp=NAME"
            )
            at = self.batches[0].schema.get_field_index("timestamp")
            self.batches = [
                b.set_column(at, b.schema.field(at), np.zeros(len(b), np.int64)) for b in self.batches
            ]

    def rejects(self) -> Iterator[str]:
        """Yield a line of the report for each reason, the commonest first."""
        for reason, count in self.rejected.most_common():
            places = ", ".join(self.places[reason]) + (", …" if count > _SHOWN_PLACES else "")
            yield f"{count:,} rejected as {reason} ({places}): {self.causes[reason]}"

    def _unused_names(self) -> Iterator[str]:
        """Report --field names that were not found. A built-in name would hide the misspelling."""
        for field, place in self.mapping.given.items():
            found = map(plain_name, self.fields.get(field, ()))
            # A key inside a list is recorded without the path to the list.
            if place and field not in self.mapping.numbers and not plain_name(place).endswith((*found,)):
                yield f"found no {place}; check --field {field}"

    def _shared_ids(self) -> Iterator[str]:
        """Report a user_id such as 0 that several browsers send."""
        for user_id, browsers in sorted(self._browsers.items()):
            if len(browsers) > 1:
                yield (
                    f"user_id {user_id} comes with {len(browsers):,} anonymous ids; "
                    f"if it stands for many visitors, set --placeholder-ids={user_id}"
                )

    def report(self) -> list[str]:
        lines = [*self.remarks, *self._unused_names(), *self.rejects(), *self._shared_ids()]
        lines += (
            [f"{self.noted:,} noted: impressions and identifies, which get no list"] if self.noted else []
        )
        lines += [f"{self.ignored:,} ignored by type"] if self.ignored else []
        lines += (
            [f"{self.retimed:,} times in the future were replaced by the present"] if self.retimed else []
        )
        return [f"{self.name}: {line}" for line in lines]
