"""The readings in the form that the checks work on."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wq_models.arrays import Integers
from wq_models.flags import FAIL
from wq_models.parameters import Parameter
from wq_models.station_names import station_key
from wqcast.tasks.common.frames import is_one_of
from wqcast.tasks.settings import Settings
from wqcast.tasks.settings.checks import Scope
from wqcast.tasks.store.frames import run_starts, take

Mask = NDArray[np.bool_]
KEYS = ["source", "station", "parameter"]
MICROSECONDS = 1_000_000


def microseconds(times: pd.Series | pd.Timestamp) -> Integers:
    """Since 1970. For a column of readings this is a view, not a copy."""
    return pd.Series(times, copy=False).to_numpy("datetime64[us]").view(np.int64)


def timestamps(times: Integers) -> pd.DatetimeIndex:
    """The inverse of `microseconds`."""
    return pd.DatetimeIndex(times.view("datetime64[us]"), tz="UTC")


class IndexedReadings:
    """The readings as arrays, indexed by series: one source's readings of one parameter at one station.

    `series` has a row per series. Per reading, `series_of` is its row there and `first` says whether it starts one.
    `start`, `end` and `available` are in microseconds.
    """

    def __init__(self, readings: pd.DataFrame, settings: Settings) -> None:
        self.readings, self.settings = readings, settings
        self.values = readings["value"].to_numpy()
        self.start, self.end, self.available = (microseconds(readings[key]) for key in ("start", "end", "available_at"))
        self.first = series_starts(readings)
        self.series_of = np.cumsum(self.first, dtype=np.int32) - 1
        self.series = readings.loc[self.first, KEYS].astype(str).reset_index(drop=True)
        self.parameters = [parameter_of(name, settings) for name in self.series["parameter"]]

    @property
    def accepted(self) -> Mask:
        return np.asarray(self.readings["flag"].to_numpy() != FAIL)

    @cached_property
    def repeated(self) -> Mask:
        """Which readings have the series and the times of the one before."""
        return ~self.first & (self.start == np.roll(self.start, 1)) & (self.end == np.roll(self.end, 1))

    def split(self, chosen: Mask) -> Iterator[tuple[int, Integers]]:
        """Yield each series' number and its `chosen` rows, skipping series that have none."""
        rows = np.flatnonzero(chosen)
        for part in np.split(rows, np.flatnonzero(np.diff(self.series_of[rows])) + 1) if len(rows) else ():
            yield self.series_of[part[0]], part

    def series_in(self, scope: Scope, stations: list[str]) -> Mask:
        return in_scope(self.series, scope, stations)


def series_starts(readings: pd.DataFrame) -> Mask:
    """Which readings are the first of their series."""
    return np.logical_or.reduce([run_starts(readings[key].array.codes) for key in KEYS])


def is_censored(readings: pd.DataFrame) -> Mask:
    """Which values are only a bound, such as a detection limit."""
    return is_one_of(readings["qualifier"], ["<", ">"])


def by_series(readings: pd.DataFrame) -> pd.DataFrame:
    """The readings with each series together, and otherwise in the same order."""
    return take(readings, np.lexsort([readings[key].cat.codes.to_numpy() for key in reversed(KEYS)]))


def in_scope(rows: pd.DataFrame, scope: Scope, stations: list[str]) -> Mask:
    """The series, or readings, that an entry in the settings is about."""
    named = {station_key(name) for name in stations}
    chosen = np.ones(len(rows), bool)
    if stations:
        chosen &= rows["station"].isin([n for n in rows["station"].unique() if station_key(n) in named]).to_numpy()
    for key, names in (("source", scope.sources), ("parameter", scope.parameters)):
        if names:
            chosen &= rows[key].isin(names).to_numpy()
    return chosen


def parameter_of(name: str, settings: Settings) -> Parameter:
    return settings.glossary.get(name) or Parameter(name, "")
