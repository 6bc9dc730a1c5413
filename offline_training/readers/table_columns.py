"""Guess which column holds which field, in a log that has no header."""

from collections.abc import Sequence

import pyarrow as pa

from offline_training.readers.tables import Row
from streams.clicks.columns import values
from streams.clicks.mapping import FieldMapping
from streams.clicks.rejects import Faults, Reason
from streams.clicks.settings import ClickSettings
from streams.clicks.times import TimeReader
from streams.errors import NextclickError

_YEAR_1990_MS, _YEAR_2100_MS = 631_152_000_000, 4_102_444_800_000


def _mostly(fitting: int, cells: Sequence[str]) -> bool:
    """Return whether over 80% of the filled cells fit, so that a few dirty ones do not change the guess."""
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


def guess_columns(rows: Sequence[Row], mapping: FieldMapping) -> tuple[dict[str, list[int]], list[str]]:
    """Return each field's column, and a remark that tells the user what was guessed.

    Column numbers from --field come first. Times, event types and ratings are recognised by their content.
    Of the other columns, the first is the visitor and the second the item, as in most logs.
    """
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
