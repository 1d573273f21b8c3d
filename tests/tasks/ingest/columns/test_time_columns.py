from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wqcast.tasks.ingest.errors import InputError
from wqcast.tasks.ingest.parse.dates import NO_TIME, parse_stamps

DATES = {
    "%Y-%m-%d": None,
    "%Y/%m/%d": None,
    "%Y%m%d": None,
    "%Y年%m月%d日": None,
    "%d %B %Y": None,
    "%d-%b-%y": None,
    "%a, %b %d, %Y": None,
    "%d.%m.%Y": "dmy",
    "%d/%m/%y": "dmy",
    "%m/%d/%Y": "mdy",
    "%y-%m-%d": "ymd",
}
CLOCKS = [" %H:%M:%S", "T%H:%M:%S.000", " %I:%M:%S %p", " %H.%M.%S", " %H时%M分%S秒"]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@seeded
@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(list(DATES)),
    st.sampled_from(CLOCKS),
)
def test_any_spelling_gives_the_time_back(times, date, clock):
    stamps = parse_stamps(pd.Index([time.strftime(date + clock) for time in times]), DATES[date])
    assert pd.to_datetime(stamps.day * 86400 + stamps.second, unit="s").tolist() == [
        time.replace(microsecond=0) for time in times
    ]


@seeded
@given(
    st.lists(
        st.dates(datetime(1970, 1, 1).date()).filter(lambda d: d.year < 2200)
        | st.dates(datetime(2020, 1, 1).date(), datetime(2020, 12, 31).date()),
        min_size=1,
        max_size=3,
    ),
    st.booleans(),
)
def test_day_and_month_are_told_apart_or_refused_never_swapped(dates, day_first):
    texts = pd.Index([date.strftime("%d/%m/%Y" if day_first else "%m/%d/%Y") for date in dates])
    try:
        days = parse_stamps(texts).day
    except InputError:
        assert all(date.day <= 12 for date in dates)
    else:
        assert pd.to_datetime(days, unit="D").date.tolist() == dates


@pytest.mark.parametrize("text", ["2021-02-30", "2021-01-01 25:00", "2021-01-01 13:00 PM", "total", "9999-01-01"])
def test_impossible_time_is_not_a_time(text):
    assert parse_stamps(pd.Index([text])).day[0] == NO_TIME


def hours(read, day, clocks, **layout):
    text = "time,do\n" + "".join(f"{day} {clock},{value}\n" for value, clock in clocks)
    found = read(text, "America/New_York", **layout)
    return {row[3]: row[2][-5:] for row in found.rows}, found.read_log.counts


@pytest.mark.parametrize("direction", [1, -1])
def test_repeated_hour_is_read_in_the_order_of_the_file(read, direction):
    clocks = list(enumerate(["00:30", "01:00", "01:30", "01:00", "01:30", "02:00"]))[::direction]
    times, counts = hours(read, "2021-11-07", clocks)
    assert [times[value] for value in range(6)] == ["04:30", "05:00", "05:30", "06:00", "06:30", "07:00"]
    assert counts == {"times in a repeated hour": 4}


@pytest.mark.parametrize(
    ("clocks", "undecided"),
    [
        (["01:00"], ["05:00"]),
        (["01:30", "02:00"], ["05:30"]),
        (["00:30", "01:00"], []),
        (["01:15", "01:30", "01:45", "01:00"], []),
    ],
)
def test_a_file_that_could_be_of_either_pass_of_the_repeated_hour_says_so(read, clocks, undecided):
    found = read("time,do\n" + "".join(f"2021-11-07 {clock},8\n" for clock in clocks), "America/New_York")
    assert pd.to_datetime(found.repeated, unit="s").strftime("%H:%M").tolist() == undecided
    assert found.repeated_shift == 3600 * len(undecided)


def test_skipped_hour_is_winter_time_and_a_fixed_offset_has_none(read):
    assert hours(read, "2021-03-14", [(1, "02:30")]) == ({1: "07:30"}, {"times in a skipped hour": 1})
    assert hours(read, "2021-03-14", [(1, "02:30")], timezone="-05:00") == ({1: "07:30"}, {})
    assert hours(read, "2021-07-14", [(1, "02:30")], timezone="-05:00") == ({1: "07:30"}, {})


def test_a_clock_can_stay_on_standard_time_all_year(read):
    assert hours(read, "2021-07-14", [(1, "02:30")], timezone="standard")[0] == {1: "07:30"}
    assert read("Time (LST),ph\n2021-07-14 02:30,7\n", "America/New_York").rows[0][2].endswith("07:30")


def test_date_covers_its_day_on_standard_time(read):
    rows = read("date,rain\n2021-07-14,3\n", "America/New_York").readings
    assert pd.to_datetime([rows.start[0], rows.end[0]], unit="s").tolist() == [
        pd.Timestamp("2021-07-14 05:00"),
        pd.Timestamp("2021-07-15 05:00"),
    ]


@pytest.mark.parametrize(("zone", "utc"), [("Asia/Shanghai", "04:00"), ("America/Chicago", "18:00")])
def test_project_zone_settles_an_abbreviation(read, zone, utc):
    assert read("time,ph\n2021-01-01 12:00 CST,7\n", zone).rows[0][2].endswith(utc)


def test_header_with_both_abbreviations_is_local_time(read):
    assert read("Date-Time (EST/EDT),ph\n2021-07-01 12:00,7\n", "America/New_York").rows[0][2].endswith("16:00")


def test_year_rolls_over_for_each_station(read):
    text = "station,time,ph\nA,12-31 20:00,7\nA,01-01 00:00,7\nB,12-31 20:00,7\n"
    rows = read(text, name="export-2020.csv", year="{file}").rows
    assert [row[2][:10] for row in rows] == ["2020-12-31", "2021-01-01", "2020-12-31"]


def test_file_against_its_date_order_is_refused_whole(read):
    with pytest.raises(InputError, match="01/13/2021"):
        read("time,ph\n01/12/2021,7\n01/13/2021,7\n", date_order="dmy")


def test_hourly_files_keep_both_passes_of_the_repeated_hour(space):
    space.configure('path = "data"\ntimezone = "America/New_York"')
    for number, clock in enumerate(["00:00", "01:00", "01:00", "02:00"]):
        space.write(f"{number}.csv", f"time,do\n2023-11-05 {clock},{number + 5}\n")
        space.ingest()
    readings = space.load()
    assert list(zip(readings.start.dt.hour, readings.value, strict=True)) == [(4, 5), (5, 6), (6, 7), (7, 8)]
