from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.clicks.settings import ClickSettings
from streams.clicks.times import TimeReader

seeded = settings(derandomize=True, database=None, deadline=None)
datetimes = st.datetimes(datetime(1974, 1, 1), datetime(2200, 1, 1)).map(lambda when: when.replace(fold=0))


def read(cells, **options):
    faults = {}
    times = TimeReader(ClickSettings(**options)).read(cells, faults)
    return [faults[row].reason if row in faults else time for row, time in enumerate(times.tolist())]


def epoch_ms(when):
    return (when - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


@seeded
@given(st.lists(st.tuples(datetimes, st.integers(-14 * 60, 14 * 60)), min_size=1))
def test_iso_times_agree_with_datetime(pairs):
    zoned = [when.replace(tzinfo=timezone(timedelta(minutes=minutes))) for when, minutes in pairs]
    assert read([when.isoformat() for when in zoned]) == list(map(epoch_ms, zoned))


@seeded
@given(datetimes, st.sampled_from(["UTC", "Europe/Berlin", "America/New_York", "Asia/Kathmandu"]))
def test_local_times_agree_with_zoneinfo(when, zone):
    assert read([str(when)], time_zone=zone) == [epoch_ms(when.replace(tzinfo=ZoneInfo(zone)))]


@seeded
@given(datetimes)
def test_spellings_agree_with_datetime(when):
    when = when.replace(microsecond=0, tzinfo=UTC)
    ms = epoch_ms(when)
    forms = ["%d.%m.%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT", "%Y%m%dT%H%M%SZ"]
    numbers = [ms // 1000, ms, ms * 1000, ms * 10**6, ms / 1000, str(ms), f"{ms // 1000:,}"]
    cells = [*map(when.strftime, forms), *numbers]
    assert read(cells, date_order="dmy") == [ms] * len(cells)


@pytest.mark.parametrize(
    "cell", ["soon", "2023-02-29", "2024-01-01T24:30:00", "1969-12-31", -5, True, "1.7E+12", "10:00:00"]
)
def test_what_is_no_time(cell):
    assert read([cell]) == ["bad_time"]


def test_a_date_is_ambiguous_only_if_its_readings_differ():
    days = [epoch_ms(datetime(2024, 2, day, tzinfo=UTC)) for day in (2, 25)]
    assert read(["01/02/2024", "02/02/2024", "25/02/2024"]) == ["ambiguous_date", *days]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-09-03T10:30:00.000999999Z",
        "2024-09-03t12:30:00,0+02:00[Europe/Berlin]",
        "2024-09-03 10:29:60",
        "20240903103000",
        "2024-09-03 10.30.00",
        "Tue Sep 03 2024 12:30:00 GMT+0200 (Central European Summer Time)",
        "Tue Sep  3 03:30:00 PDT 2024",
        "03/Sep/2024:05:00:00 -0530",
        "Sept. 3rd, 2024 at 10:30\u202fa.m.",
        "3-SEP-24 12:30 PM GMT+2",
        "2024年9月3日 10:30",
    ],
)
def test_spellings_of_one_time(cell):
    assert read([cell]) == [epoch_ms(datetime(2024, 9, 3, 10, 30, tzinfo=UTC))]


@pytest.mark.parametrize("cell", ["Sep 2024", "3 Sep", "2024-09", "09/25/2024", "2024-09-03 10:30 IST"])
def test_nothing_is_filled_in_swapped_or_dropped(cell):
    assert read([cell], date_order="dmy") == ["bad_time"]


def test_an_impossible_iso_date_does_not_affect_the_others():
    first = epoch_ms(datetime(2023, 2, 28, 9, tzinfo=UTC))
    assert read(["2023-02-28T10:00+01:00", "2023-02-29T10:00+01:00"]) == [first, "bad_time"]
