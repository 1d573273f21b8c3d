from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from support.origins import ZONE, forecast_of, origin_of, wandering, warned
from wq_models.flags import SUSPECT
from wqcast.tasks.store.schemas import CLASS_COLUMNS
from wqcast.tasks.warn import make_warnings, unknown_risks

OXYGEN = [{"parameter": "do", "lower": 5}]
AIR = {"step": "1h", "horizon": "1d", "limits": [{"preset": "gb3095"}]}


def risks(origin, period, **forecast):
    rows = warned(origin, **forecast).rows["risks"]
    return rows[rows.period == period]


def test_a_steps_probability_is_the_forecasts_and_alerts_follow_the_setting():
    origin, medians = origin_of({"do": np.full(60, 6)}, limits=OXYGEN, alert_above=0.3), np.linspace(6.5, 3.5, 12)
    rows = risks(origin, "step", medians={"do": medians}, spread=1)
    assert rows.probability.tolist() == pytest.approx(ndtr(5 - medians), abs=0.003)
    assert rows.alert.tolist() == (ndtr(5 - medians) > 0.3).tolist()
    assert rows.time.iloc[0] == origin.as_of
    assert rows.preferred.all() and (rows.lower == 5).all() and rows.upper.isna().all()


@pytest.mark.parametrize("statistic", ["mean", "min", "max", "extremes", "daily_mean"])
@pytest.mark.parametrize(("parameter", "value"), [("tp", 0.2), ("tp", 0.3), ("ph", 9)])
def test_limits_are_inclusive(statistic, parameter, value):
    limits = [{"parameter": parameter, "lower": value, "upper": value, "statistic": statistic}]
    origin = origin_of({parameter: np.full(60, value)}, "2024-06-10 08:00", limits=limits)
    assert set(risks(origin, "day").probability) == {0}
    assert set(risks(origin, "day", medians={parameter: value * 1.001}).probability) == {1}


def test_a_days_probability_follows_the_dependence_between_steps():
    origin, found = origin_of({"do": np.full(60, 6)}, limits=OXYGEN), {}
    for memory in (0.0, 0.999):
        forecast, truth = forecast_of(origin, spread=1), wandering(2000, 12, 6, 1, memory=memory)
        past = np.repeat(forecast.published["do"].quantiles, len(truth), axis=0)
        forecast.published["do"] = replace(forecast.published["do"], past=past, truth=truth)
        found[memory] = make_warnings(origin, forecast, []).rows["risks"].query("period == 'day'").probability.mean()
    assert found[0.0] == pytest.approx(1 - ndtr(1) ** 6, abs=0.03)
    assert found[0.999] == pytest.approx(ndtr(-1), abs=0.05)


def test_a_nights_sag_does_not_vanish_in_a_mean():
    limits = [{"preset": "gb3838-iii"}, {"parameter": "do", "lower": 5, "statistic": "mean"}]
    origin = origin_of({"do": np.full(180, 6)}, limits=limits)
    origin.steps.low[..., 1::6] = 4.5
    rows = risks(origin, "step", spread=0.1).groupby("statistic").probability.agg(list)
    assert rows["min"] == pytest.approx([0, 1, 0, 0, 0, 0] * 2, abs=0.01)
    assert rows["mean"] == [0] * 12


def test_a_breach_earlier_in_the_day_counts():
    origin = origin_of({"do": np.append(np.full(60, 8), [4, 8])}, "2024-06-10 08:00", limits=OXYGEN)
    rows = risks(origin, "day")
    assert rows.probability.tolist() == [1, 0, 0]
    assert rows.note.iloc[0] == "already broken"
    assert rows.time.iloc[0] == pd.Timestamp("2024-06-10", tz=ZONE)


def test_a_daily_mean_includes_the_hours_already_measured():
    for morning, wanted in ((139, 0), (141, 1)):
        origin = origin_of({"pm25": np.append(np.full(96, 10), np.full(12, morning))}, "2024-06-10 12:00", **AIR)
        assert risks(origin, "day", medians={"pm25": 10}).probability.iloc[0] == wanted


def test_a_day_that_the_horizon_barely_reaches_is_not_judged_by_its_first_hours():
    night = np.where(np.arange(24) < 2, 100.0, 40.0)
    origin = origin_of({"pm25": np.tile(night, 31)[:-22]}, "2024-06-10 02:00", **AIR)
    rows = warned(origin, {"pm25": np.roll(night, -2)}, 3).rows["risks"]
    assert rows.period.tolist() == ["day", "day"]
    assert rows.probability.max() < 0.01
    assert rows.note.fillna("").tolist() == ["", "the last 22h of the day lie beyond the horizon and are extrapolated"]


def test_a_stale_series_is_unknown_and_never_an_all_clear():
    readings = np.full((2, 120), 8.0)
    readings[1, 20:] = np.nan
    warnings = warned(origin_of({"do": readings}, limits=OXYGEN, models=["ga-svm", "qpso-svm"]))
    stale = warnings.rows["risks"].query("station == 's1'")
    wholly = unknown_risks(origin_of({"do": readings[1]}, limits=OXYGEN))
    for rows in (stale, wholly):
        assert len(rows) == 14
        assert rows.probability.isna().all() and rows.alert.isna().all() and rows.preferred.all()
        assert rows.note.str.startswith("unknown").all()
    classes = warnings.rows["classes"].query("station == 's1'")
    assert len(classes) == 2
    assert classes[[*CLASS_COLUMNS, "likeliest"]].isna().all(axis=None)
    assert unknown_risks(origin_of({"do": np.empty((0, 1))}, limits=OXYGEN)).empty


def test_a_risk_that_rests_on_suspect_readings_says_so():
    origin = origin_of({"do": np.full((3, 60), 4)}, limits=OXYGEN)
    origin.steps.flag[0, 0, -2] = origin.steps.flag[1, 0, -20] = SUSPECT
    assert risks(origin, "day").groupby("station").suspect.all().tolist() == [True, False, False]


@pytest.mark.parametrize(("step", "horizon", "periods"), [("1mo", "3mo", {"step"}), ("1d", "3d", {"step", "day"})])
def test_daily_and_monthly_steps_get_risks_and_classes(step, horizon, periods):
    limits, models = [{"preset": "gb18918-1a"}], ["ga-svm", "qpso-svm"]
    origin = origin_of({"tp": wandering(2, 90, 0.5, 0.1)}, step=step, horizon=horizon, limits=limits, models=models)
    rows = warned(origin, spread=0.1).rows
    assert set(rows["risks"].period) == periods
    assert rows["risks"].probability.between(0, 1).all()
    assert len(rows["classes"]) == 2 * (3 + 1)


def test_an_indicator_that_is_not_a_target_still_sets_the_class():
    codmn = np.stack([wandering(1, 180, 8, 0.2)[0], np.full(180, np.nan), np.full(180, 1)])
    origin = origin_of({"do": np.full((3, 180), 6.5), "codmn": codmn}, kinds={"s2": "plant"})
    rows = warned(origin, spread=0.1).rows["classes"]
    assert rows.likeliest.tolist() == ["IV", "IV", "II", "II"]
    assert rows[list(CLASS_COLUMNS)].sum(axis=1).tolist() == pytest.approx([1] * 4)
    assert rows.note.iloc[2] == "judged without ph, codmn, nh3n, tp, so the class may be worse"


def test_a_limit_on_a_station_without_readings_is_pointed_out():
    warnings = warned(origin_of({"do": np.ones(60)}, limits=[OXYGEN[0] | {"stations": ["Weir"]}]))
    assert warnings.notices == [
        "the limits in wqcast.toml name 1 station that has no readings here: Weir. Check the spelling."
    ]
    assert warnings.rows["risks"].empty


def test_a_class_says_when_one_of_its_indicators_is_stale():
    readings = {"do": np.full(300, 8.0), "tp": np.append(np.full(240, 0.5), np.full(60, np.nan))}
    rows = (
        warned(origin_of(readings, targets=["do", "tp"], models=["svm"])).rows["classes"].groupby("model").note.first()
    )
    assert "tp, so the class may be worse" in rows["ensemble"]
    assert rows["svm"].endswith("rests on stale readings of tp")


def test_a_limit_finds_its_station_under_another_spelling():
    [name] = origin_of({"do": np.ones(60)}).history.stations
    warnings = warned(origin_of({"do": np.ones(60)}, limits=[OXYGEN[0] | {"stations": [f" {name.swapcase()}"]}]))
    assert warnings.notices == [] and set(warnings.rows["risks"].station) == {name}
