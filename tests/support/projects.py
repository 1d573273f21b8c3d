"""A small simulated project for tests of the real flows, and reading what they publish."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

END = pd.Timestamp("2024-03-01")
# These differ between two runs that are otherwise the same.
TIMINGS = ["issued_at", "seconds"]
RESULTS = ["forecasts", "members", "weights", "trials", "learned", "risks", "classes", "verified"]


def simulated_readings(days=40, stations=("A", "B"), end=END, seed=0):
    """Dissolved oxygen and pH every 4 hours until just before `end`: a daily cycle on a slow drift."""
    rng = np.random.default_rng(seed)
    times = pd.date_range(end=end - pd.Timedelta("4h"), periods=6 * days, freq="4h")
    cycle = np.sin(2 * np.pi * times.hour.to_numpy() / 24)

    def series(level, size):
        drift = np.convolve(rng.normal(size=len(times) + 11), np.ones(12) / 6, "valid")
        return (level + size * (cycle + drift + rng.normal(0, 0.1, len(times)))).round(3)

    tables = [{"station": name, "time": times, "do": series(8, 0.8), "ph": series(7.6, 0.15)} for name in stations]
    return pd.concat(map(pd.DataFrame, tables), ignore_index=True)


def write_project(
    folder, readings=None, *, models=("persistence",), targets=("do",), group="", operations="workers = 1", more=""
):
    """A UTC project: source "readings" (readings.csv), group "rivers" (4h steps, 1d ahead), the least effort.

    `group` and `operations` are lines of those tables, and `more` is further tables. Returns the folder as text.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (simulated_readings() if readings is None else readings).to_csv(folder / "readings.csv", index=False)
    settings = f"""
timezone = "UTC"
[[sources]]
name = "readings"
path = "readings.csv"
[training]
effort = 0.05
[groups.rivers]
targets = {json.dumps(list(targets))}
step = "4h"
horizon = "1d"
models = {json.dumps(list(models))}
{group}
[operations]
{operations}
{more}
"""
    (folder / "wqcast.toml").write_text(settings, encoding="utf-8")
    return str(folder)


def ago(span):
    return (END - pd.Timedelta(span)).isoformat()


def edit(folder, old, new):
    settings = Path(folder) / "wqcast.toml"
    assert old in settings.read_text()
    settings.write_text(settings.read_text().replace(old, new))


def table(folder, name):
    """A published table, read as a user would, without its timings."""
    return pd.read_parquet(Path(folder) / "output" / name).drop(columns=TIMINGS, errors="ignore")


def assert_same(folder, other, tables=RESULTS):
    assert len(table(folder, "forecasts"))
    for name in tables:
        pd.testing.assert_frame_equal(table(folder, name), table(other, name), check_exact=True, obj=name)
