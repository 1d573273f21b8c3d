"""Readings outrank the models: what is already broken, what cannot be told, and what cannot be trusted."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from support.origins import ZONE, hourly, origin_of, read_at, wandering, warned
from wqcast.tasks.warn import unknown_risks

START, NIGHT = "2024-05-20", "2024-06-10 02:00"
AMMONIA = {"targets": ["nh3n"], "limits": [{"parameter": "nh3n", "upper": 1}]}
SURGE = {("2024-06-10 00:00", "2024-06-10 01:00"): 9.0}


def risks(origin, **forecast):
    return warned(origin, **forecast).rows["risks"].set_index(["station", "period"]).sort_index(kind="stable")


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    stations = {
        "sound": {},
        "surge": SURGE,
        "later": {"2024-06-10 02:00": 9.0},
        "overflow": {("2024-06-09 20:00", NIGHT): ">1"},
        "overflowed": {("2024-06-09 16:00", "2024-06-09 23:00"): ">1", ("2024-06-10", NIGHT): None},
        "short range": {("2024-06-09 20:00", NIGHT): ">0.5"},
        "withheld": {("2024-06-06", NIGHT): 180.0},
        "stuck low": {("2024-06-06", NIGHT): 0.3},
        "stuck high": {("2024-06-06", NIGHT): 3.0},
        "back": {("2024-05-25", "2024-06-09 23:00"): None, **SURGE},
    }
    readings = hourly("nh3n", 0.2, START, NIGHT, **stations)
    return read_at(tmp_path_factory.mktemp("night"), readings, NIGHT, models=["svm"], **AMMONIA)[1]


def test_a_breach_in_the_unfinished_step_is_certain_for_every_model(night):
    rows = risks(night, spread=0.01).loc["surge"]
    today = rows[rows.time == night.as_of]
    assert set(zip(today.index, today.model, strict=True)) == {
        ("step", "ensemble"),
        ("day", "ensemble"),
        ("day", "svm"),
    }
    assert (today.probability == 1).all() and today.alert.all() and (today.note == "already broken").all()
    assert (today.measured == 9).all()
    assert rows.loc["step"].alert.iloc[1]


def test_a_sound_series_stays_clear_and_a_reading_at_the_runs_moment_is_not_known(night):
    rows = risks(night, spread=0.01).query("model == 'ensemble'").loc[["sound", "later"]]
    assert (rows.probability == 0).all() and rows.why.isna().all()
    assert not (rows.alert | rows.watch).any()


def test_a_reading_above_the_range_breaks_a_limit_at_the_top_of_the_range(night):
    rows = risks(night).query("model == 'ensemble'")
    assert rows.loc["overflow", "day"].note.iloc[0] == "already broken"
    assert rows.loc["overflowed"].alert.all()
    assert rows.loc["short range"].probability.isna().all()
    assert rows.loc["short range"].why.str.startswith("cannot tell").all()


def test_a_series_in_doubt_gets_no_reassuring_chance_but_keeps_its_alert(night):
    rows = risks(night, spread=0.01)
    for station, why in (("withheld", "impossible readings"), ("stuck low", "stuck on one value")):
        assert rows.loc[station, ["probability", "alert", "watch"]].isna().all(axis=None)
        assert (rows.loc[station].why == why).all()
        assert rows.loc[station].note.str.startswith(f"unknown: {why}").all()
    assert rows.loc["stuck high"].query("preferred").alert.all()


def test_a_breach_counts_even_where_nothing_can_be_forecast(night):
    rows = unknown_risks(night).query("station == 'back' and period == 'day'")
    assert rows.probability.fillna(-1).tolist() == [1, -1]


@pytest.mark.parametrize("statistic", ["mean", "max", "daily_mean", "monthly_mean"])
def test_non_detects_decide_only_a_limit_at_or_above_their_own(tmp_path, statistic):
    limits = [{"parameter": "tp", "upper": upper, "statistic": statistic} for upper in (0.2, 0.3, 0.5)]
    readings = hourly("tp", 0.1, START, NIGHT, lab={(START, NIGHT): "<0.5"})
    rows = risks(read_at(tmp_path, readings, NIGHT, targets=["tp"], limits=limits)[1])
    assert rows[rows.upper < 0.5].probability.isna().all()
    assert set(rows[rows.upper < 0.5].why) == {"cannot tell: the detection limit is above the limit"}
    assert set(rows[rows.upper == 0.5].probability) == {0}


@pytest.mark.parametrize(
    ("step", "since", "note"), [("1mo", "2024-06-01", "already broken"), ("1d", "2024-06-28", None)]
)
def test_a_long_step_counts_what_has_been_measured_of_it(tmp_path, step, since, note):
    now = "2024-06-28 02:00"
    readings = hourly("nh3n", 0.2, "2024-03-01", now, river={(since, now): 5.0})
    first = risks(read_at(tmp_path, readings, now, step=step, horizon=step, **AMMONIA)[1], spread=0.01).iloc[-1]
    assert first.probability == 1
    assert (first.note if pd.notna(first.note) else None) == note


def test_a_watch_is_for_a_rising_chance_on_a_series_that_has_been_complying():
    readings = wandering(3, 120, 6, 0.1)
    readings[1, -18], readings[2, -19] = 4, 4
    origin = origin_of({"do": readings}, limits=[{"parameter": "do", "lower": 5}], watch_above=0.2)
    medians = np.linspace(7, 4, 12)
    rows = risks(origin, medians={"do": medians}, spread=1).xs("step", level="period")
    watched = ((ndtr(5 - medians) > 0.2) & (ndtr(5 - medians) <= 0.5)).tolist()
    assert any(watched)
    assert rows.groupby("station").watch.agg(list).tolist() == [watched, [False] * 12, watched]


def test_a_day_that_was_already_broken_is_left_out_of_the_scores():
    readings, states = wandering(2, 130, 8, 0.1), None
    readings[0, 120] = 4
    for day, length in (("10", 121), ("11", 127)):
        as_of = pd.Timestamp(f"2024-06-{day} 04:00", tz=ZONE).tz_localize(None)
        warnings = warned(origin_of({"do": readings[:, :length]}, as_of, states, limits=[{"preset": "gb3838-iii"}]))
        states = warnings.states
    assert set(warnings.metrics["warnings"].query("limit == 'gb3838-iii'").n) == {1}
