from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.clicks.settings import ClickSettings
from streams.clicks.times import TimeReader

seeded = settings(derandomize=True, database=None, deadline=None)
moments = st.datetimes(datetime(1974, 1, 1), datetime(2200, 1, 1)).map(lambda moment: moment.replace(fold=0))


def read(cells, **options):
    faults = {}
    times = TimeReader(ClickSettings(**options)).read(cells, faults)
    return [faults[row].reason if row in faults else time for row, time in enumerate(times.tolist())]


def epoch_ms(moment):
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


@seeded
@given(st.lists(st.tuples(moments, st.integers(-14 * 60, 14 * 60)), min_size=1))
def test_iso_times_agree_with_datetime(pairs):
    zoned = [moment.replace(tzinfo=timezone(timedelta(minutes=minutes))) for moment, minutes in pairs]
    assert read([moment.isoformat() for moment in zoned]) == list(map(epoch_ms, zoned))


@seeded
@given(moments, st.sampled_from(["UTC", "Europe/Berlin", "America/New_York", "Asia/Kathmandu"]))
def test_local_times_agree_with_zoneinfo(moment, zone):
    assert read([str(moment)], time_zone=zone) == [epoch_ms(moment.replace(tzinfo=ZoneInfo(zone)))]


@seeded
@given(moments)
def test_spellings_agree_with_datetime(moment):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    ms = epoch_ms(moment)
    forms = ["%d.%m.%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT", "%Y%m%dT%H%M%SZ"]
    numbers = [ms // 1000, ms, ms * 1000, ms * 10**6, ms / 1000, str(ms), f"{ms // 1000:,}"]
    cells = [*map(moment.strftime, forms), *numbers]
    assert read(cells, date_order="dmy") == [ms] * len(cells)


@pytest.mark.parametrize(
    "cell", ["soon", "2023-02-29", "2024-01-01T24:30:00", "1969-12-31", -5, True, "1.7E+12", "10:00:00"]
)
def test_what_is_no_time(cell):
    assert read([cell]) == ["bad_time"]


def test_a_date_is_ambiguous_only_if_its_readings_differ():
    days = [epoch_ms(datetime(2024, 2, day, tzinfo=UTC)) for day in (2, 25)]
    assert read(["01/02/2024", "02/02/2024", "25/02/2024"]) == ["ambiguous_date", *days]
