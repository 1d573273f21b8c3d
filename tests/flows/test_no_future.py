"""Change or delete everything from the origin on, and every registered model publishes the same."""

import numpy as np
import pandas as pd
import pytest

from support.histories import tiny_pretrained
from support.projects import END, assert_same, simulated_readings, table, write_project
from wq_models.forecasters.registry import FORECASTERS, MODEL_NAMES
from wqcast.flows.backfill import backfill
from wqcast.flows.nightly import nightly

# At midday, so that the day's rain total is under way but not over.
ORIGIN = END - pd.Timedelta("84h")
LAB_DELAY = pd.Timedelta("2D")
PUBLISHED = ["forecasts", "members", "weights", "trials", "learned", "risks", "classes"]
SOURCES = """
[[sources]]
name = "weather"
path = "weather.csv"
serves = ["*"]
[[sources]]
name = "outlook"
path = "outlook.csv"
serves = ["*"]
[[sources]]
name = "lab"
path = "lab.csv"
delay = "2d"
"""


def files():
    """Each file's rows, and which of them could not be known at the origin."""
    rng = np.random.default_rng(1)
    readings = simulated_readings(days=50)
    readings["nh3n"] = rng.lognormal(-0.3, 0.5, len(readings)).round(3)
    readings.loc[rng.random(len(readings)) < 0.1, "do"] = np.nan
    # A gap that is still open at the origin, which the next reading must not close.
    readings.loc[readings.time.between(ORIGIN - pd.Timedelta("8h"), ORIGIN, "left"), "do"] = np.nan
    days = pd.date_range(end=END, periods=55)
    weather = pd.DataFrame({"date": days.date, "rain": rng.gamma(0.5, 8, 55), "air_temp": rng.normal(10, 3, 55)})
    issues = days + pd.Timedelta("12h")
    outlook = pd.DataFrame([(at, at + pd.Timedelta(hours=h)) for at in issues for h in range(0, 72, 4)])
    outlook = outlook.set_axis(["issued_at", "time"], axis=1).assign(air_temp=rng.normal(10, 3, len(outlook)))
    lab = pd.DataFrame({"station": "A", "time": days + pd.Timedelta("9h"), "tp": rng.lognormal(-2, 0.4, 55)})
    return {
        "readings": (readings, readings.time >= ORIGIN),
        "weather": (weather, days + pd.Timedelta("1D") > ORIGIN),
        "outlook": (outlook, outlook.issued_at >= ORIGIN),
        "lab": (lab, lab.time + LAB_DELAY > ORIGIN),
    }


def changed(rows, later):
    numbers = rows.select_dtypes(float).columns
    rows = rows.copy()
    rows.loc[later, numbers] = rows.loc[later, numbers].fillna(5) * 1.4 + 0.3
    if "do" in rows:
        # A station and a parameter that only appear later must not show either.
        rows = pd.concat([rows, rows[later & (rows.station == "A")].assign(station="0 new", turbidity=12.0)])
    return rows


def deleted(rows, later):
    return rows[~np.asarray(later)]


def project(folder, alter, models, weights=None):
    limits = 'limits = [{ preset = "gb3838-ii" }]'
    write_project(folder, models=models, targets=["do"], group=limits, more=SOURCES)
    if weights:
        settings = folder / "wqcast.toml"
        settings.write_text(settings.read_text().replace("[training]", f"[training]\npretrained = '{weights}'"))
    for name, (rows, later) in files().items():
        alter(rows, later).round(3).to_csv(folder / f"{name}.csv", index=False)
    return str(folder)


@pytest.mark.filterwarnings("ignore:obj.round")
def test_no_model_sees_the_future(tmp_path, prefect_server):
    weights = tiny_pretrained(tmp_path / "weights")
    folders = []
    for alter in (changed, deleted):
        folders.append(project(tmp_path / alter.__name__, alter, MODEL_NAMES, weights))
        # The first run searches and hindcasts; the second continues from its state.
        for as_of in (ORIGIN - pd.Timedelta("1D"), ORIGIN):
            assert nightly(folders[-1], as_of.isoformat()).problems == []
    assert set(table(folders[0], "members").model) == set(FORECASTERS)
    assert_same(*folders, [*PUBLISHED, "latest", "components", "readings"])


@pytest.mark.filterwarnings("ignore:obj.round")
def test_a_backfill_sees_no_future_but_does_see_the_past(tmp_path, prefect_server):
    def all_changed(rows, later):
        return changed(rows, np.ones(len(rows), bool)) if "rain" in rows else rows

    span = (ORIGIN - pd.Timedelta("2D")).isoformat(), ORIGIN.isoformat()
    folders = []
    for alter in (changed, deleted, all_changed):
        folders.append(project(tmp_path / alter.__name__, alter, ["pooled-mlp", "persistence"]))
        assert backfill(folders[-1], *span).problems == []
    assert_same(*folders[:2], PUBLISHED)
    assert not table(folders[2], "forecasts").q50.equals(table(folders[1], "forecasts").q50)
