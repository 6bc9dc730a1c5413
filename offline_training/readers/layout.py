"""How a text table is laid out: its separator, where its rows begin, and which column holds which field."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from offline_training.readers.bounded import MAX_COLUMNS
from offline_training.readers.chunks import require_columns
from streams.clicks.columns import values
from streams.clicks.mapping import FieldMapping
from streams.clicks.rejects import Faults, Reason
from streams.clicks.settings import ClickSettings
from streams.clicks.times import TimeReader
from streams.errors import NextclickError

HEAD_LINES = 500
_SEPARATORS = (",", "\t", ";", "|", "::", " ")
_MOST_TITLE_ROWS = 50
_YEAR_1990_MS, _YEAR_2100_MS = 631_152_000_000, 4_102_444_800_000

Row = list[str]


class TableLayout(NamedTuple):
    separator: str
    first_line: int  # lines before the first row, the header included
    header: Row | None
    names: Row
    columns: dict[str, list[int]]
    remarks: list[str]


def table_reader(lines: Iterable[str], separator: str) -> Any:
    if len(separator) > 1:
        lines, separator = (line.replace("::", "\x1f") for line in lines), "\x1f"
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _rows(head: Sequence[str], separator: str) -> Iterator[tuple[int, Row]]:
    """Yield each row that is neither blank nor too wide, with the line it ends on."""
    reader = table_reader(head, separator)
    while reader.line_num < len(head):
        with suppress(csv.Error):
            if len(cells := next(reader)) <= MAX_COLUMNS and any(row := [cell.strip() for cell in cells]):
                yield reader.line_num, row


def _named(row: Row, mapping: FieldMapping) -> int:
    return len(mapping.record.choose((cell,) for cell in row if not cell.isdecimal()))


def _regularity(rows: Sequence[tuple[int, Row]]) -> tuple[float, int]:
    """Return the share of rows that have the usual width, if that is a table's, and the width."""
    ((width, count),) = Counter(len(row) for _, row in rows).most_common(1) or [(0, 0)]
    return (round(count / len(rows), 1) if width > 1 else 0), width


def find_layout(head: Sequence[str], mapping: FieldMapping) -> TableLayout:
    tables = {separator: list(_rows(head, separator)) for separator in _SEPARATORS}
    # The header is the row that names most fields. Spaces come last: a title has them too.
    headers = [
        ((separator != " ", named, -line), separator, line, row)
        for separator, rows in tables.items()
        for line, row in rows[:_MOST_TITLE_ROWS]
        if (named := _named(row, mapping)) >= 2 and (separator != " " or len(row) == _regularity(rows)[1])
    ]
    if headers:
        _, separator, line, header = max(headers)
    else:
        separator = max(
            _SEPARATORS, key=lambda s: (_regularity(tables[s])[0] > 0.5, s != " ", _regularity(tables[s]))
        )
        share, width = _regularity(tables[separator])
        rows = [
            (line, row) for line, row in tables[separator] if len(row) == width and sum(map(bool, row)) > 1
        ]
        if not share or not rows:
            raise NextclickError(
                f"no table: no rows of 2 to {MAX_COLUMNS:,} columns parted by comma, tab, semicolon, | or ::"
            )
        (line, header), body = rows[0], [row for _, row in rows[1:]]
        if not _is_header(header, body):
            names = [f"column {number}" for number in range(1, width + 1)]
            columns, remarks = _guess_columns([header, *body], mapping)
            require_columns(columns, names, mapping)
            if titles := [at for at, _ in tables[separator] if at < line]:
                remarks.append(f"skipped what stands above the rows, up to line {titles[-1]}")
            return TableLayout(separator, line - 1, None, names, columns, remarks)
    require_columns(columns := mapping.columns(header), header, mapping)
    return TableLayout(separator, line, header, header, columns, [])


def _is_header(row: Row, body: Sequence[Row]) -> bool:
    """A header has words where the rows below have numbers, and no numbers itself."""
    numeric = [all(cell[:1].isdigit() for cell in column) for column in zip(*body, strict=True)]
    return any(numeric) and not any(cell[:1].isdigit() for cell in row)


def _mostly(fitting: int, cells: Sequence[str]) -> bool:
    """A few dirty cells do not change what a column holds."""
    return fitting > 0.8 * sum(map(bool, cells))


def _holds_times(cells: Sequence[str]) -> bool:
    faults: Faults = {}
    times = TimeReader(ClickSettings()).read(pa.array(cells), faults)
    ambiguous = sum(fault.reason == Reason.AMBIGUOUS_DATE for fault in faults.values())
    return _mostly(int(((times > _YEAR_1990_MS) & (times < _YEAR_2100_MS)).sum()) + ambiguous, cells)


def _holds_ratings(cells: Sequence[str]) -> bool:
    numbers = values(list(cells), {})
    return not (numbers > 10).any() and _mostly(int((numbers > 0).sum()), cells)


def _holds_types(cells: Sequence[str]) -> bool:
    words = [cell for cell in cells if cell[:1].isalpha() and not any(map(str.isdigit, cell))]
    return len(set(words)) <= 20 and _mostly(len(words), cells)


def _guess_columns(rows: Sequence[Row], mapping: FieldMapping) -> tuple[dict[str, list[int]], list[str]]:
    """Fill in what the user has not numbered. Times, types and ratings show by their content; of the other
    columns, the first is the visitor and the second the item, as logs are usually written."""
    cells = list(zip(*rows, strict=True))
    given = {field: number - 1 for field, number in mapping.numbers.items() if number <= len(cells)}
    guessed: dict[str, int] = {}

    def free() -> list[int]:
        return [at for at in range(len(cells)) if at not in {*given.values(), *guessed.values()}]

    def guess(field: str, candidates: list[int]) -> None:
        if candidates and field not in mapping.given:
            guessed[field] = candidates[0]

    times = [at for at in free() if _holds_times(cells[at])]
    if len(times) > 1 and "timestamp" not in mapping.given:
        numbers = " and ".join(str(at + 1) for at in times)
        raise NextclickError(
            f"no header, and columns {numbers} could be the time; set --field timestamp=NUMBER"
        )
    guess("timestamp", times)
    for field in ("user_id", "item_id"):
        plain = [at for at in free() if not _holds_types(cells[at])]
        guess(field, plain if len(plain) >= 2 - (field == "item_id") else free())
    guess("event_type", [at for at in free() if _holds_types(cells[at])])
    guess("value", [at for at in free() if _holds_ratings(cells[at])])
    reading = ",".join(f"{field}={at + 1}" for field, at in guessed.items())
    columns = {field: [at] for field, at in (given | guessed).items()}
    return columns, [f"no header; read as --field {reading}"] if guessed else []
