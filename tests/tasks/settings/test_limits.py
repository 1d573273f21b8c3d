import numpy as np
import pytest

from support.origins import origin_of, settings_of
from wq_models.compliance.days import Days
from wqcast.tasks.errors import UserError
from wqcast.tasks.settings.limits import group_limits


def bounds(origin, days_ahead=0):
    """{(limit, parameter, statistic): [(lower, upper) or None for each station]}"""
    days, found = Days.of(origin.steps), {}
    for limit in group_limits(origin.group):
        lower, upper = limit.bounds(days, np.array([days.today + days_ahead]))
        pairs = zip(lower[:, 0].tolist(), upper[:, 0].tolist(), strict=True)
        found[limit.name, limit.parameter, limit.statistic] = [None if np.isnan(p[0]) else p for p in pairs]
    return found


def uppers(origin, days_ahead=0):
    (found,) = bounds(origin, days_ahead).values()
    return [pair and pair[1] for pair in found]


def test_a_preset_covers_the_targets_and_knows_lakes():
    readings = {name: np.ones((2, 12)) for name in ("ph", "do", "tp", "tn", "nh3n")}
    targets, limits = ["ph", "do", "tp", "tn"], [{"preset": "gb3838-iii"}]
    assert bounds(origin_of(readings, targets=targets, limits=limits, kinds={"s1": "lake"})) == {
        ("gb3838-iii", "ph", "mean"): [(6, 9), (6, 9)],
        ("gb3838-iii", "do", "min"): [(5, np.inf), (5, np.inf)],
        ("gb3838-iii", "tp", "mean"): [(-np.inf, 0.2), (-np.inf, 0.05)],
        ("gb3838-iii", "tn", "mean"): [None, (-np.inf, 1)],
    }


def test_cold_water_allows_more_ammonia():
    temperature = np.array([[12.0], [12.1], [np.nan]]) + np.zeros(12)
    origin = origin_of({"nh3n": np.ones((3, 12)), "water_temp": temperature}, limits=[{"preset": "gb18918-1a"}])
    assert uppers(origin) == uppers(origin, 1) == [8, 5, 5]


@pytest.mark.parametrize(
    ("preset", "day", "value"),
    [
        ("gb3095", "2026-02-28", 75),
        ("gb3095", "2026-03-01", 60),
        ("gb3095", "2030-12-31", 60),
        ("gb3095", "2031-01-01", 50),
        ("who", "2026-03-01", 15),
        ("us-epa", "2026-03-01", 35),
    ],
)
def test_an_air_preset_gives_the_limit_in_force_on_the_day(preset, day, value):
    assert uppers(origin_of({"pm25": np.ones(12)}, day, limits=[{"preset": preset}])) == [value]


def test_seasons_wrap_and_dates_include_their_ends():
    winter = {"name": "permit", "parameter": "tp", "upper": 2, "season": ["11-01", "03-31"], "until": "2024-12-31"}
    limits = [{"name": "permit", "parameter": "tp", "upper": 1, "from": "2024-03-31"}, winter]
    wanted = {"03-30": 2, "03-31": 2, "04-01": 1, "10-31": 1, "11-01": 2, "12-31": 2}
    for day, value in wanted.items():
        assert uppers(origin_of({"tp": np.ones(12)}, f"2024-{day}", limits=limits)) == [value]
    assert uppers(origin_of({"tp": np.ones(12)}, "2025-01-01", limits=limits)) == [1]
    assert uppers(origin_of({"tp": np.ones(12)}, "2023-06-01", limits=limits)) == [None]


def test_a_later_limit_of_the_same_name_replaces_a_presets_value():
    own = {"name": "gb18918-1a", "parameter": "tp", "upper": 0.3, "stations": ["s1"]}
    origin = origin_of({"tp": np.ones((2, 12))}, limits=[{"preset": "gb18918-1a"}, own])
    assert uppers(origin) == [0.5, 0.3]
    origin = origin_of({"tp": np.ones((2, 12))}, limits=[{"preset": "gb18918-1a"}, own | {"statistic": "max"}])
    assert list(bounds(origin).values()) == [[(-np.inf, 0.5), None], [None, (-np.inf, 0.3)]]


def test_surface_and_effluent_presets_in_one_group_keep_to_their_kinds():
    limits = [{"preset": "gb3838-iii"}, {"preset": "gb18918-1a"}]
    origin = origin_of({"tp": np.ones((2, 12))}, limits=limits, kinds={"s1": "plant"})
    assert list(bounds(origin).values()) == [[(-np.inf, 0.2), None], [None, (-np.inf, 0.5)]]


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"parameter": "tp", "upper": 1}, "'tp' is not forecast, so it can have no limit; add it to the group's"),
        ({"preset": "gb3838-3"}, "unknown preset 'gb3838-3'"),
        ({"preset": "gb3838-iii", "upper": 3}, "a preset has its own values"),
        ({"preset": "who", "parameter": "do"}, "unknown parameter of who"),
        ({"parameter": "do"}, "give a `preset`, or a `parameter` with"),
        ({"parameter": "do", "lower": 9, "upper": 6}, "lower 9 is above upper 6"),
        ({"parameter": "do", "lower": float("nan")}, "finite"),
        ({"parameter": "do", "lower": 5, "season": ["02-30", "05-01"]}, "'02-30' is not a month and day"),
        ({"parameter": "do", "lower": 5, "from": "2025-01-01", "until": "2024-01-01"}, "is after until"),
        ({"parameter": "do", "lower": 5, "stations": ["Wier"]}, "did you mean 'Weir'"),
        ({"parameter": "do", "lowr": 5}, "did you mean 'lower'"),
        ({"parameter": "do", "lower": 5, "window": "30d", "statistic": "min"}, "a `window` is for a rolling mean"),
        ({"parameter": "do", "lower": 5, "window": "8h"}, "window 8h must be 2 to 366 whole days"),
        ({"parameter": "do", "lower": 5, "window": "1mo"}, "window 1mo must be 2 to 366 whole days"),
    ],
)
def test_a_faulty_limit_is_named(limit, message):
    with pytest.raises(UserError) as error:
        settings_of(stations=["Weir"], limits=[{"preset": "who"}, limit])
    assert str(error.value).startswith("wqcast.toml: groups.rivers.limits[2]")
    assert message in str(error.value)


def test_a_permits_averages_stand_beside_its_daily_limit():
    permit = {"name": "permit", "parameter": "tp"}
    limits = [
        permit | {"upper": 3, "statistic": "daily_mean"},
        permit | {"upper": 1, "statistic": "monthly_mean"},
        permit | {"upper": 2, "window": "1w"},
    ]
    found = bounds(origin_of({"tp": np.ones(12)}, limits=limits))
    assert {key[2]: pairs[0][1] for key, pairs in found.items()} == {"daily_mean": 3, "monthly_mean": 1, "7d_mean": 2}


def test_an_average_over_less_than_a_step_is_refused():
    with pytest.raises(UserError, match="a step of 1mo is too long for a weekly mean"):
        settings_of(step="1mo", horizon="1mo", limits=[{"parameter": "do", "lower": 5, "statistic": "weekly_mean"}])
