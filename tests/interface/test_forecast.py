"""`wqcast.forecast` and `wqcast.plot`, on simulated readings."""

import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
from matplotlib import pyplot

import wqcast
from support.histories import tiny_pretrained
from support.projects import END, simulated_readings, table
from wqcast.flows.nightly import nightly
from wqcast.tasks.store.schemas import SCHEMAS

QUICK = {"step": "4h", "horizon": "1d", "models": "persistence"}
LEAST_EFFORT = {"training": {"effort": 0.05}}


def forecast(frame, **options):
    return wqcast.forecast(frame, **QUICK | options).drop(columns="issued_at")


def test_it_agrees_with_a_first_run_on_the_same_readings(make_project):
    readings, models = simulated_readings(), ["lightgbm", "persistence", "seasonal-naive"]
    readings.loc[len(readings) - 2, "do"] = 99
    folder = make_project(readings, models=models, targets=["do", "ph"])
    nightly(folder, "latest")
    with pytest.warns(UserWarning, match="withheld: 1 of B do"):
        found = forecast(readings, targets=["do", "ph"], models=models, settings=LEAST_EFFORT)
    assert set(found.model) == {"ensemble"}
    pd.testing.assert_frame_equal(found, table(folder, "forecasts"), check_exact=True)


def test_workers_give_what_the_calling_process_gives(tmp_path):
    settings = {"training": LEAST_EFFORT["training"] | {"pretrained": tiny_pretrained(tmp_path)}}
    readings = simulated_readings(stations=[f"S{number}" for number in range(18)], days=20)
    children = psutil.Process().children()
    here, shared = (forecast(readings, models="chronos-2", settings=settings, workers=count) for count in (1, 2))
    assert set(shared.model) == {"chronos-2"}
    pd.testing.assert_frame_equal(shared, here, check_exact=True)
    assert set(psutil.Process().children()) <= set(children)


def test_it_needs_no_prefect_and_writes_nothing(tmp_path):
    simulated_readings().to_csv(tmp_path / "readings.csv", index=False)
    program = """
import sys, wqcast
assert "pandas" not in sys.modules and "numpy" not in sys.modules
import pandas
assert len(wqcast.forecast(pandas.read_csv("readings.csv"), models=["persistence"])) == 2 * 2 * 18
assert "prefect" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["readings.csv"]


def test_long_indexed_and_foreign_frames_give_the_same_forecast():
    wide = simulated_readings()
    wanted = forecast(wide)
    assert list(wanted) == [name for name in SCHEMAS["forecasts"].names if name != "issued_at"]
    chinese = wide.set_axis(["断面名称", "监测时间", "溶解氧(mg/L)", "pH"], axis=1)
    for frame in (wide.melt(["station", "time"], var_name="parameter"), wide.set_index(["station", "time"]), chinese):
        pd.testing.assert_frame_equal(forecast(frame.sample(frac=1, random_state=0)), wanted)
    series = wide[wide.station == "A"].set_index("time").do.rename_axis(None)
    assert forecast(series).q50.tolist() == wanted.query("station == 'A' and parameter == 'do'").q50.tolist()


def test_times_are_read_in_the_given_zone_or_the_frames_own():
    naive = simulated_readings()
    aware = naive.assign(time=naive.time.dt.tz_localize("Asia/Shanghai"))
    for found in (forecast(naive, timezone="Asia/Shanghai", step="1d"), forecast(aware, step="1d")):
        assert set(found.as_of) == {END.tz_localize("Asia/Shanghai")}


def test_an_earlier_origin_sees_nothing_after_it():
    readings, origin = simulated_readings(), "2024-02-20"
    pd.testing.assert_frame_equal(forecast(readings, as_of=origin), forecast(readings[readings.time < origin]))


def test_a_parameter_that_is_not_standard_is_forecast_when_named():
    readings = simulated_readings().rename(columns={"do": "geosmin"})
    with pytest.warns(UserWarning, match="ignored as no known parameter: 'geosmin'"):
        assert set(forecast(readings).parameter) == {"ph"}
    assert set(forecast(readings, targets="geosmin").parameter) == {"geosmin"}


def test_a_stale_series_is_left_out_with_a_warning():
    readings = simulated_readings().query("station == 'A' or time < '2024-02-15'")
    with pytest.warns(UserWarning, match="too stale to forecast: B do"):
        assert set(forecast(readings, targets="do").station) == {"A"}
    with pytest.raises(wqcast.RunFailed, match="fresh enough"):
        forecast(readings, as_of="2024-06-01")


class FollowsRain(wqcast.Forecaster):
    """Forecasts a tenth of the rain that the newest driver forecast gives."""

    def predict(self, history, stations):
        (drivers,) = history.driver_forecasts
        if not len(drivers.issued):
            return np.full((len(stations), 1, self.brief.leads, 7), np.nan)
        rain = drivers.values[-1, 0, history.origin - drivers.issued[-1] :][: self.brief.leads]
        return np.broadcast_to(rain[:, None] / 10, (len(stations), 1, len(rain), 7))


@pytest.mark.parametrize("issued", [False, True])
def test_drivers_reach_the_models_with_or_without_issue_times(issued):
    times = pd.date_range(END - pd.Timedelta("4h" if issued else "40D"), END + pd.Timedelta("20h"), freq="4h")
    weather = pd.DataFrame({"time": times, "rain": np.where(times >= END, 60 + times.hour, 1.0)})
    if issued:
        weather["issued_at"] = END - pd.Timedelta("5h")
    found = forecast(simulated_readings(), targets="do", models=[FollowsRain], drivers=weather)
    assert found.query("station == 'B'").q50.tolist() == pytest.approx([6, 6.4, 6.8, 7.2, 7.6, 8])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": ["tp"]}, "no readings of 'tp'"),
        ({"step": "often"}, "step: 'often' is not a duration"),
        ({"horizon": "6h"}, "whole number of 4h steps"),
        ({"models": ["persistance"]}, "did you mean 'persistence'"),
        ({"timezone": "Mars/Olympus"}, "not a time zone"),
        ({"settings": {"operations": {}}}, "not 'operations'"),
        ({"workers": 0}, "workers"),
        ({"layout": {"time_colums": "time"}}, "did you mean 'time_columns'"),
        ({"frame": pd.DataFrame()}, "empty"),
        ({"frame": "readings.csv"}, "must be a pandas DataFrame"),
        ({"frame": pd.DataFrame({"do": [7.0, 8.0]})}, "readings: "),
    ],
)
def test_a_mistake_gets_a_message(options, message):
    with pytest.raises(wqcast.UserError, match=message):
        forecast(**{"frame": simulated_readings(days=10)} | options)


def test_the_plot_draws_the_readings_and_the_fan():
    readings = simulated_readings(stations=("A", "$B_$"))
    found = forecast(readings)
    assert len(wqcast.plot(found).axes) == 4
    figure = wqcast.plot(found, readings, station="$B_$", parameter="do")
    figure.canvas.draw()
    (panel,), own = figure.axes, found.query("station == '$B_$' and parameter == 'do'")
    past, median = (list(line.get_ydata()) for line in panel.lines)
    assert past == readings.do.tail(24).tolist() and median[:-1] == own.q50.tolist()
    band = panel.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (own.q05.min(), own.q95.max())
    with pytest.raises(wqcast.UserError, match="choose from"):
        wqcast.plot(found, station="C")
    pyplot.close("all")


def test_a_project_gives_its_tables_status_and_plot(make_project):
    folder = make_project()
    project = wqcast.Project(folder)
    assert list(project.table("risks")) == SCHEMAS["risks"].names
    nightly(folder, "latest")
    pd.testing.assert_frame_equal(project.table("readings"), table(folder, "readings"))
    day = project.table("readings", start="2024-02-10", end="2024-02-10", stations="b")
    assert day.groupby("parameter").time.count().to_dict() == {"do": 6, "ph": 6}
    assert {series["station"] for series in project.status()["series"]} == {"A", "B"}
    assert len(project.plot("A").axes[0].lines) == 2
    with pytest.raises(wqcast.UserError, match="did you mean 'forecasts'"):
        project.table("forecast")
    pyplot.close("all")


def test_every_public_name_can_be_imported():
    assert all(getattr(wqcast, name) is not None for name in dir(wqcast)) and not hasattr(wqcast, "nothing")
