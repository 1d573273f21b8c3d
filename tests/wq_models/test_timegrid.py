import pandas as pd
import pytest

from wq_models.timegrid import Duration, Grid, standard_offset


@pytest.mark.parametrize(
    ("step", "start", "season"),
    [
        ("15min", "05-17 13:45", 96),
        ("4h", "05-17 12:00", 6),
        ("1d", "05-17", 7),
        ("1w", "05-13", 52),
        ("3mo", "04-01", 4),
    ],
)
def test_a_time_is_floored_on_local_standard_time(step, start, season):
    grid = Grid(Duration.parse(step), standard_offset("Asia/Kathmandu"))
    time, floor = (
        int(pd.Timestamp(f"2024-{text}", tz="Asia/Kathmandu").timestamp()) for text in ("05-17 13:50", start)
    )
    assert (grid.start(grid.index(time)), grid.season) == (floor, season)


@pytest.mark.parametrize(("zone", "hours"), [("Europe/Dublin", 0), ("Australia/Sydney", 10), ("-03:30", -3.5)])
def test_the_standard_offset_leaves_out_daylight_saving(zone, hours):
    assert standard_offset(zone) == hours * 3600
