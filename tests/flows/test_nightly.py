from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from support.projects import END, ago, edit, simulated_readings, table
from wq_models.forecasters.baselines import Persistence, SeasonalNaive
from wq_models.history import QUANTILES
from wqcast.flows.backfill import backfill
from wqcast.flows.nightly import nightly
from wqcast.tasks.errors import RunFailed, UserError
from wqcast.tasks.store.schemas import SCHEMAS

UTC_END = END.tz_localize("UTC")


def test_every_table_reads_as_it_is_in_pandas_and_duckdb(make_project):
    readings = simulated_readings(stations=("007", "闸口"))
    folder = make_project(readings, models=["awpso-lstmat", "persistence", "seasonal-naive"])
    nightly(folder, ago("1D"))
    assert nightly(folder, "latest").outcome == "ok"
    for name, schema in SCHEMAS.items():
        path = Path(folder) / "output" / name
        rows = pd.read_parquet(path)
        assert list(rows) == schema.names
        assert duckdb.sql(f"select count(*) from '{path}/*.parquet'").fetchall() == [(len(rows),)]
        assert all(pq.read_schema(file).metadata[b"wqcast.format"] == b"2" for file in path.iterdir())
        assert len(rows) or name in ("risks", "classes", "superseded", "breaches", "anomalies"), name

    forecasts = table(folder, "forecasts").query("as_of == @UTC_END")
    assert set(forecasts.station) == {"007", "闸口"}
    assert forecasts.lead_hours.tolist() == [0, 4, 8, 12, 16, 20] * 2
    assert (forecasts.time - forecasts.as_of == pd.to_timedelta(forecasts.lead_hours, "h")).all()
    assert (np.diff(forecasts[list(QUANTILES)]) >= 0).all()
    assert forecasts[["model", "kind", "unit"]].drop_duplicates().values.tolist() == [["ensemble", "issued", "mg/L"]]
    assert table(folder, "weights").groupby("as_of").weight.sum().tolist() == pytest.approx([1, 1])
    assert set(table(folder, "metrics").basis) == {"validation", "issued"}

    verified, truth = table(folder, "verified"), readings.set_index(["station", "time"]).do
    assert (
        verified.reading.tolist()
        == truth[zip(verified.station, verified.time.dt.tz_convert(None), strict=True)].tolist()
    )
    assert set(verified.persistence) == set(truth.xs(END - pd.Timedelta("28h"), level="time"))


def test_later_runs_continue_and_a_repeat_adds_nothing(make_project):
    folder = make_project(models=["awpso-lstmat"])
    nightly(folder, ago("2D"))
    searched = table(folder, "trials")
    nightly(folder, "latest")
    before = {name: table(folder, name) for name in ("forecasts", "members", "verified", "readings", "metrics")}
    nightly(folder, "latest")
    assert len(searched) and table(folder, "trials").equals(searched)
    for name, rows in before.items():
        pd.testing.assert_frame_equal(table(folder, name), rows)
    assert len(table(folder, "runs")) == 3


def test_a_history_that_grew_by_a_quarter_is_searched_again(make_project):
    folder = make_project(models=["pso-vmd-lstm"])
    backfill(folder, ago("12D"), END.isoformat(), "4d")
    searches = table(folder, "trials").as_of.unique()
    assert [(UTC_END - time).days for time in searches] == [12, 4]


def test_a_short_series_falls_back_and_does_not_stop_the_others(make_project):
    readings = pd.concat([simulated_readings(), simulated_readings(days=1, stations=["new"])])
    folder = make_project(readings, models=["lstm"])
    run = nightly(folder, "latest")
    assert run.outcome == "ok"
    assert [notice for notice in run.notices if "too short" in notice and "new do" in notice]
    assert table(folder, "forecasts").groupby("station").model.first().to_dict() == {
        "A": "lstm",
        "B": "lstm",
        "new": "persistence",
    }


def test_a_station_back_from_a_long_outage_gets_no_false_certainty(make_project):
    readings = simulated_readings(days=100, stations="ABC")
    back = (readings.time < ago("60D")) | (readings.time >= ago("4h"))
    weekly = readings.index % 42 == 17  # sparse, but no more so than it always was
    readings = readings[(readings.station == "A") | np.where(readings.station == "B", back, weekly)]
    folder = make_project(readings, models=["lightgbm"])
    assert nightly(folder, "latest").outcome == "ok"
    latest = table(folder, "latest").groupby("station").first()
    assert list(latest.status) == ["ok", "short", "ok"] and (latest.q95 - latest.q05).min() > 0.5


def test_one_reading_is_enough_for_a_forecast(make_project):
    folder = make_project(simulated_readings(stations=["A"]).tail(1), models=["pooled-mlp", "lightgbm", "svr"])
    assert nightly(folder, "latest").outcome == "ok"
    forecasts = table(folder, "forecasts")
    assert len(forecasts) == 6 and (forecasts.q05 < forecasts.q95).all()


def test_a_new_station_is_forecast_by_the_saved_models(make_project):
    late = simulated_readings(days=4, stations=["0 late"], seed=3)
    folder = make_project(pd.concat([simulated_readings(), late]), models=["pooled-mlp", "lstm"])
    nightly(folder, ago("5D"))
    assert nightly(folder, "latest").problems == []
    assert set(table(folder, "members").query("station == '0 late'").model) == {"pooled-mlp", "lstm"}


def test_a_stale_series_is_listed_as_stale_and_not_forecast(make_project):
    readings = simulated_readings()
    folder = make_project(readings[(readings.station == "A") | (readings.time < END - pd.Timedelta("5D"))])
    run = nightly(folder, "latest")
    assert run.outcome == "partial" and "B do (newest 2024-02-24 20:00)" in run.problems[0]
    latest = table(folder, "latest").set_index("station")
    assert set(latest.status["B"]) == {"stale"} and latest.q50["B"].isna().all() and latest.q50["A"].notna().all()
    assert set(table(folder, "forecasts").station) == {"A"}


def test_a_retired_station_is_neither_forecast_nor_stale(make_project):
    readings = simulated_readings()
    readings = readings[(readings.station == "A") | (readings.time < END - pd.Timedelta("9D"))]
    folder = make_project(readings, more="[stations.B]\nretired = true")
    assert nightly(folder, "latest").outcome == "ok"
    assert set(table(folder, "latest").station) == {"A"} and set(table(folder, "readings").station) == {"A", "B"}


def test_with_nothing_fresh_the_run_fails_and_names_the_newest_reading(make_project):
    with pytest.raises(RunFailed, match="2024-02-29 20:00"):
        nightly(make_project())


def test_an_unknown_model_lists_the_known_ones(make_project):
    with pytest.raises(UserError, match=r"unknown model 'lsmt'.*awpso-lstmat"):
        nightly(make_project(), "latest", ["lsmt"])


def test_a_model_that_crashes_costs_only_itself(make_project, monkeypatch):
    monkeypatch.setattr(SeasonalNaive, "period", lambda *_: 1 / 0)
    folder = make_project(models=["persistence", "seasonal-naive"])
    run = nightly(folder, "latest")
    assert run.outcome == "partial" and "seasonal-naive" in run.problems[0]
    assert set(table(folder, "forecasts").model) == {"persistence"}


def test_missing_weights_cost_only_the_pretrained_member(make_project, tmp_path):
    folder = make_project(models=["chronos-2", "persistence"])
    edit(folder, "[training]", f"[training]\npretrained = '{tmp_path / 'nowhere'}'")
    run = nightly(folder, "latest")
    assert "`pretrained` under [training]" in run.problems[0] and len(table(folder, "forecasts")) == 12


def test_after_a_change_of_step_old_forecasts_are_verified_on_their_own_steps(make_project):
    folder = make_project(models=["lstm"])
    nightly(folder, ago("3D"))
    edit(folder, 'step = "4h"', 'step = "12h"')
    assert nightly(folder, ago("1D")).problems == []
    verified = table(folder, "verified").query("station == 'A'")
    assert (verified.time_end - verified.time).value_counts().to_dict() == {
        pd.Timedelta("4h"): 6,
        pd.Timedelta("12h"): 2,
    }
    assert verified.reading.iloc[-1] == pytest.approx(simulated_readings().query("station == 'A'").do.tail(3).mean())


def test_readings_mark_what_was_filled_and_what_was_withheld(make_project):
    readings = simulated_readings(stations=["A"]).assign(do=lambda rows: np.arange(len(rows)) / 100 + 5)
    readings.loc[100, "do"] = 9999.5
    readings.loc[[110, 111, *range(120, 125), 239], "do"] = np.nan
    folder = make_project(readings)
    nightly(folder, END.isoformat())
    rows = table(folder, "readings").query("parameter == 'do'").reset_index()
    assert rows.loc[100, ["value", "flag", "filled", "n"]].tolist() == [6.0, 4, True, 0] and rows.reason[100]
    assert rows.loc[110:111, ["value", "flag", "filled"]].values.tolist() == [[6.1, 9, True], [6.11, 9, True]]
    assert rows.value[[*range(120, 125), 239]].isna().all() and rows.filled.sum() == 3


def test_a_filled_month_is_published_on_a_monthly_grid(make_project):
    months = pd.date_range(end="2024-02-01", periods=30, freq="MS") + pd.Timedelta("250h")
    folder = make_project(pd.DataFrame({"station": "A", "time": months, "do": np.arange(30) / 10 + 5}).drop(index=10))
    edit(folder, 'step = "4h"\nhorizon = "1d"', 'step = "1mo"\nhorizon = "2mo"')
    nightly(folder, "latest")
    rows = table(folder, "readings")
    assert len(rows) == 30 and rows.loc[10, ["value", "filled"]].tolist() == [6.0, True]
    assert table(folder, "forecasts").lead_hours.tolist() == [0, 31 * 24]


def test_a_sensor_whose_readings_are_all_withheld_is_named(make_project):
    readings = simulated_readings(stations="ABC")
    readings["ph"] = readings.ph.mask(readings.station == "B", 20).mask(readings.station == "C")
    run = nightly(make_project(readings, targets=["do", "ph"]), "latest")
    assert run.problems == ["rivers: no accepted readings: B ph."]


def test_a_fresh_series_that_no_model_forecasts_is_named(make_project, monkeypatch):
    predict = Persistence.predict

    def blind_to_b(model, history, stations):
        return np.where((stations == 1)[:, None, None, None], np.nan, predict(model, history, stations))

    monkeypatch.setattr(Persistence, "predict", blind_to_b)
    run = nightly(make_project(), "latest")
    assert run.outcome == "partial" and "no model could forecast B do" in run.problems[0]


@pytest.mark.parametrize("stage", ["wqcast.flows.stages.component_rows", "wqcast.flows.stages.make_warnings"])
def test_a_stage_after_the_forecast_cannot_cost_it(make_project, monkeypatch, stage):
    monkeypatch.setattr(stage, lambda *_: 1 / 0)
    folder = make_project(group='limits = [{ parameter = "do", lower = 1 }]')
    run = nightly(folder, "latest")
    assert run.outcome == "partial" and "ZeroDivisionError" in run.problems[0]
    assert table(folder, "latest").q50.notna().sum() == 12 and table(folder, "risks").empty == stage.endswith(
        "warnings"
    )


def test_a_scheduled_run_that_is_started_early_forecasts_as_of_its_own_time(make_project, monkeypatch):
    folder = make_project(simulated_readings(end=pd.Timestamp.now("UTC").tz_convert(None).floor("4h")))
    # Set when the run first asks, so that it is early however slowly it starts.
    scheduled = cache(lambda: pd.Timestamp.now("UTC") + pd.Timedelta("1s"))
    monkeypatch.setattr("wqcast.flows.runtime.schedule.scheduled_time", scheduled)
    run = nightly(folder)
    assert run.as_of == scheduled() < run.started_at
