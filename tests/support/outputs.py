"""Simulated published tables, written without running a model, for the status and the morning page."""

import numpy as np
import pandas as pd

from wq_models.history import QUANTILES
from wqcast.tasks.project import Project
from wqcast.tasks.store.schemas import CLASS_COLUMNS
from wqcast.tasks.store.tables import Output, file_name

AS_OF = pd.Timestamp("2026-03-09 16:00", tz="UTC")  # midnight starting Tuesday 10 March in Shanghai
STARTED = AS_OF + pd.Timedelta(hours=2)
MORNING = AS_OF + pd.Timedelta(hours=8)
HOUR = pd.Timedelta(hours=1)
STEP, LEADS = pd.Timedelta(hours=4), 18
# The usual value, the limit's name and its bounds.
TARGETS = {"do": (7, 5, None), "nh3n": (0.4, None, 1), "ph": (7.5, 6, 9), "tp": (0.1, None, 0.2)}
MODELS = ["lightgbm", "pooled-mlp", "persistence"]
COMPONENTS = ["W1", "W2", "W3", "V3", *(f"mode {k}" for k in range(1, 7)), "remainder"]
SETTINGS = """
title = "Simulated rivers"
timezone = "Asia/Shanghai"
sources = [{ name = "readings", path = "data/*.csv" }]

[groups.rivers]
targets = ["do", "nh3n", "ph", "tp"]
step = "4h"
horizon = "3d"
limits = [{ preset = "gb3838-iii" }]
"""


def cross(**columns):
    return pd.MultiIndex.from_product(list(columns.values()), names=list(columns)).to_frame(index=False)


class Night:
    """The tables of a clean night, which a test may alter before it calls `publish`."""

    def __init__(self, folder, stations=("Weir", "007", "清水桥"), settings="", as_of=AS_OF):
        folder.mkdir(exist_ok=True)
        (folder / "wqcast.toml").write_text(SETTINGS + settings, encoding="utf-8")
        self.project, self.as_of = Project.open(folder), as_of
        self.output, self._random = Output(self.project), np.random.default_rng(0)
        series = {"station": list(stations), "parameter": list(TARGETS)}
        ahead = cross(**series, time=pd.date_range(as_of, periods=LEADS, freq=STEP))
        ahead["time_end"] = ahead.time + STEP
        usual, median = self._values(ahead)
        self.latest = ahead.assign(
            **{name: median + usual * 0.04 * (at - 3) for at, name in enumerate(QUANTILES)},
            unit=np.where(ahead.parameter == "ph", "pH", "mg/L"),
            model="ensemble",
            status="ok",
            last_time=as_of - STEP,
            last_value=usual,
            newest_time=as_of + HOUR,
            newest_value=usual,
            fresh_until=as_of + 25 * HOUR,
        )
        self.risks = ahead.assign(
            lower=ahead.parameter.map({name: each[1] for name, each in TARGETS.items()}),
            upper=ahead.parameter.map({name: each[2] for name, each in TARGETS.items()}),
            **{"limit": "class III", "statistic": "mean", "period": "step", "model": "ensemble", "kind": "issued"},
            **{"probability": 0.02, "alert": False, "watch": False, "suspect": False, "preferred": True, "note": ""},
        )
        self.breaches, self.anomalies = [], []
        days = cross(station=series["station"], day=pd.date_range(as_of, periods=3))
        self.classes = days.assign(**dict(zip(CLASS_COLUMNS, (0, 0.6, 0.3, 0.1, 0, 0), strict=True)), preferred=True)
        self.weights = cross(parameter=series["parameter"], model=MODELS).assign(weight=[0.3, 0.6, 0.1] * len(TARGETS))
        scores = cross(**series, model=["ensemble", *MODELS], lead_from_hours=[0.0, 6.0, 24.0])
        self.metrics = scores.assign(
            lead_to_hours=scores.lead_from_hours.map({0: 6.0, 6: 24.0, 24: 72.0}),
            **{"n": 10, "mae": 0.2, "coverage": 0.9, "basis": "issued"},
            skill=scores.model.map({"ensemble": 0.25, "lightgbm": 0.1, "pooled-mlp": 0.2, "persistence": 0}),
        )
        past = pd.date_range(end=as_of - STEP, periods=240, freq=STEP)
        sensors = [*TARGETS, "water_temp", "turbidity", "conductivity", "tn", "codmn"]
        readings = cross(station=series["station"], parameter=sensors, time=past)
        self.readings = readings.assign(value=self._values(readings)[1], flag=1, reason="", filled=False)
        parts = cross(**series, component=COMPONENTS, time=past[-96:])
        method = parts.component.map({name: "modwt" if name[0] in "WV" else "vmd" for name in COMPONENTS})
        self.components = parts.assign(method=method, value=self._random.normal(size=len(parts)))
        self.quality = cross(station=series["station"], parameter=sensors, expectation=["flat line", "count", "spike"])
        self.quality = self.quality.assign(success=True, last_failed=pd.Series(dtype="datetime64[us, UTC]"), detail="")

    def _values(self, rows):
        usual = rows.parameter.map({name: each[0] for name, each in TARGETS.items()}).fillna(10)
        return usual, usual * (1 + 0.05 * np.sin(rows.time.dt.hour / 4) + 0.01 * self._random.normal(size=len(rows)))

    def alert(self, station, parameter, leads, probability=0.8, **more):
        times = [self.as_of + lead * STEP for lead in leads]
        rows = _of(self.risks, station, parameter) & self.risks.time.isin(times)
        for name, value in {"alert": True, "probability": probability, **more}.items():
            self.risks.loc[rows, name] = value
        return self

    def watch(self, station, parameter, leads, probability=0.3):
        return self.alert(station, parameter, leads, probability, alert=False, watch=True)

    def stale(self, station, parameter):
        rows = _of(self.latest, station, parameter)
        self.latest.loc[rows, [*QUANTILES, "model"]] = None
        last = self.as_of - pd.Timedelta(days=8)
        self.latest.loc[rows, ["status", "last_time", "newest_time"]] = "stale", last, last
        return self

    def series(self, station, parameter, **columns):
        """Set columns of a series' rows in `latest`."""
        rows = _of(self.latest, station, parameter)
        for name, value in columns.items():
            self.latest[name] = self.latest.get(name, pd.Series(None, self.latest.index, object)).mask(rows, value)
        return self

    def breach(self, station, parameter, worst, began, ended=None, **more):
        """An episode, from and to these hours after `as_of`. With no end, it is ongoing."""
        _, lower, upper = TARGETS[parameter]
        row = {"station": station, "parameter": parameter, "limit": "class III", "statistic": "mean", "worst": worst}
        row |= {"lower": lower, "upper": upper, "unit": "pH" if parameter == "ph" else "mg/L", "n": 1, "suspect": False}
        row |= {"start": self.as_of + began * HOUR, "end": self.as_of + (2 if ended is None else ended) * HOUR}
        self.breaches.append(row | {"ongoing": ended is None} | more)
        return self.series(station, parameter, newest_value=worst) if ended is None else self

    def fault(self, station, parameter, expectation, days_ago=0.5, detail="what was seen"):
        row = {"station": station, "parameter": parameter, "expectation": expectation, "detail": detail}
        row |= {"success": False, "last_failed": self.as_of + pd.Timedelta(hours=2) - pd.Timedelta(days=days_ago)}
        self.quality = pd.concat([self.quality, pd.DataFrame([row])], ignore_index=True)
        return self

    def record(self, started=None, quality=None, **run):
        """Add a run's record, and what it checked unless it failed before that."""
        started = started or self.as_of + pd.Timedelta(hours=2)
        name = f"{started:%Y%m%dT%H%M%S%fZ}.id.parquet"
        row = {"kind": "nightly", "as_of": started, "outcome": "ok", "problems": [], "notices": []} | run
        row |= {"run_id": "id", "started_at": started, "finished_at": started + pd.Timedelta(minutes=5)}
        self.output.write("runs", name, pd.DataFrame([row]))
        if row["as_of"] is not None:
            self.output.write("quality", name, self.quality if quality is None else quality, as_of=row["as_of"])
        return self.project

    def publish(self, started=None, **run):
        name, write = file_name("rivers", self.as_of), self.output.write
        common = {"group": "rivers", "as_of": self.as_of, "kind": "issued"}
        common["issued_at"] = started or self.as_of + pd.Timedelta(hours=2)
        self.output.prepare()
        write("forecasts", name, self.latest.dropna(subset="q50"), {"kind": "issued"}, **common)
        for table in ("risks", "classes", "weights"):
            write(table, name, getattr(self, table), **common)
        for table in ("latest", "components"):
            write(table, "rivers.parquet", getattr(self, table), **common)
        write("breaches", "rivers.parquet", pd.DataFrame(self.breaches), **common)
        write("anomalies", name, pd.DataFrame(self.anomalies), **common)
        for basis, rows in self.metrics.groupby("basis"):
            write("metrics", file_name("rivers", self.as_of, basis), rows, **common)
        months = (self.readings.time + pd.Timedelta(hours=8)).to_numpy("datetime64[us]").astype("datetime64[M]")
        for month, rows in self.readings.groupby(months):
            write("readings", f"rivers.{month:%Y-%m}.parquet", rows, **common)
        return self.record(started, **run)


def _of(rows, station, parameter):
    return (rows.station == station) & (rows.parameter == parameter)
