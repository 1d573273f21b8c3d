"""Running the checks that compare a reading with its neighbours, which may lie in the span before."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from wq_models.arrays import Floats, Integers
from wq_models.parameters import Parameter
from wq_models.preprocessing import sensor_checks
from wqcast.expectations import suites
from wqcast.tasks.settings import Settings
from wqcast.tasks.store.frames import concat_readings, take
from wqcast.tasks.validate.indexed import (
    KEYS,
    MICROSECONDS,
    IndexedReadings,
    by_series,
    is_censored,
    microseconds,
    series_starts,
    timestamps,
)
from wqcast.tasks.validate.run_checks import EARLIER, IDENTITY, failure_rows

# The name of each sensor check in the `skip` setting.
_SKIP_NAMES = {suites.FLAT_LINE: "flat_line", suites.RATE_OF_CHANGE: "rate_of_change", suites.SPIKE: "spike"}
_CARRIED = [*IDENTITY, "available_at"]


class _Series(NamedTuple):
    """The readings of one series that are compared: first the rows `old` of those carried, then the span's `new` rows.

    `times` are seconds. `all_arrived` is when each reading and all before it were available, in microseconds.
    """

    parameter: Parameter
    old: Integers
    new: Integers
    times: Floats
    values: Floats
    censored: np.ndarray
    all_arrived: Integers


class _Scored(NamedTuple):
    """The readings to which a check gives a score above zero. Rows past the span's last are those carried."""

    rows: Integers
    score: np.ndarray
    known: Integers


def neighbour_checks(parameter: Parameter, settings: Settings) -> list[str]:
    """The checks that compare this parameter's readings with their neighbours."""
    names = list(_SKIP_NAMES) if sensor_checks.can_jump(parameter) else [suites.FLAT_LINE]
    skipped = settings.checks.of(parameter.name).skip
    return [name for name in names if _SKIP_NAMES[name] not in skipped]


def _compared_columns(rows: pd.DataFrame) -> list[np.ndarray]:
    start, available = microseconds(rows["start"]), microseconds(rows["available_at"])
    return [start, rows["value"].to_numpy(), is_censored(rows), available]


def _compared_series(indexed: IndexedReadings, carried: pd.DataFrame) -> Iterator[_Series]:
    """Each series that has readings to compare in this span. Withheld readings and duplicates take no part."""
    firsts = np.flatnonzero(series_starts(carried))
    carried_names = carried[KEYS].iloc[firsts].itertuples(index=False, name=None)
    carried_rows = dict(zip(carried_names, zip(firsts, [*firsts[1:], len(carried)], strict=False), strict=False))
    names = list(indexed.series.itertuples(index=False, name=None))
    old_columns, new_columns = _compared_columns(carried), _compared_columns(indexed.readings)
    for number, new in indexed.split(indexed.accepted & ~indexed.repeated):
        old = np.arange(*carried_rows.get(names[number], (0, 0)))
        start, values, censored, available = (
            np.concatenate([before[old], own[new]]) for before, own in zip(old_columns, new_columns, strict=True)
        )
        # Thresholds rest on every earlier reading, and one of those may have arrived late.
        all_arrived = np.maximum.accumulate(available)
        yield _Series(indexed.parameters[number], old, new, start / MICROSECONDS, values, censored, all_arrived)


def _thresholds(indexed: IndexedReadings) -> dict[str, sensor_checks.Thresholds]:
    return {name: indexed.settings.checks.of(name).thresholds for name in set(indexed.series["parameter"])}


def _scores(indexed: IndexedReadings, carried: pd.DataFrame) -> dict[str, _Scored]:
    duplicates = np.flatnonzero(indexed.repeated)
    both_arrived = np.maximum(indexed.available[duplicates], indexed.available[duplicates - 1])
    found = {name: [_Scored(duplicates[:0], np.empty(0, np.float32), both_arrived[:0])] for name in suites.SENSOR}
    found[suites.DUPLICATES] = [_Scored(duplicates, np.ones(len(duplicates), np.float32), both_arrived)]
    thresholds = _thresholds(indexed)
    wanted = {each.name: neighbour_checks(each, indexed.settings) for each in set(indexed.parameters)}
    for series in _compared_series(indexed, carried):
        parameter, limits = series.parameter, thresholds[series.parameter.name]
        repeating = np.where(series.censored, np.nan, series.values)
        checked = {suites.FLAT_LINE: sensor_checks.flat_line(series.times, repeating, parameter, limits)}
        if sensor_checks.can_jump(parameter):
            jumps = sensor_checks.jumps(series.times, series.values, parameter, limits)
            checked[suites.SPIKE], checked[suites.RATE_OF_CHANGE] = jumps
        rows = np.concatenate([len(indexed.values) + series.old, series.new])
        for name in wanted[parameter.name]:
            score, decided = checked[name]
            # What a carried reading decided was reported with its own span.
            at = np.flatnonzero((score > 0) & (decided >= len(series.old)))
            found[name].append(_Scored(rows[at], score[at].astype(np.float32), series.all_arrived[decided[at]]))
    return {name: _Scored(*map(np.concatenate, zip(*parts, strict=True))) for name, parts in found.items()}


def check_sensors(indexed: IndexedReadings, carried: pd.DataFrame | None) -> Iterator[pd.DataFrame]:
    """Each check's failures. `carried` is what `carry_over` gave for the span before.

    A failure is given with the span of the reading that decides it, so it may be about a carried reading.
    """
    carried = indexed.readings[:0] if carried is None else carried
    scored, size = _scores(indexed, carried), len(indexed.values)
    # Each check reads only its own column. The shorter ones end in nulls, which pass.
    columns = pd.DataFrame({name: pd.Series(each.score, dtype=float) for name, each in scored.items()})
    for name, failing in suites.failing_rows(columns, suites.SENSOR).items():
        rows, score, known = (column[failing] for column in scored[name])
        own = rows < size
        yield failure_rows(name, indexed.readings, rows[own], known[own], score[own])
        if not own.all():
            yield failure_rows(name, carried, rows[~own] - size, known[~own], score[~own]).assign(row=EARLIER)


def carry_over(indexed: IndexedReadings, carried: pd.DataFrame | None) -> pd.DataFrame:
    """Of a span's checked readings and those `carried` into it, the ones that the next span's checks look back at."""
    carried = indexed.readings[_CARRIED][:0] if carried is None else carried
    thresholds = _thresholds(indexed)
    keep_old, keep_new = np.ones(len(carried), bool), np.zeros(len(indexed.values), bool)
    available = indexed.available.copy()
    for series in _compared_series(indexed, carried):
        limits = thresholds[series.parameter.name]
        needed = sensor_checks.still_needed(series.times, series.values, limits)
        keep_old[series.old], keep_new[series.new] = needed[: len(series.old)], needed[len(series.old) :]
        available[series.new] = series.all_arrived[len(series.old) :]
    own = indexed.readings[_CARRIED].assign(available_at=timestamps(available))
    return by_series(concat_readings([take(carried, keep_old), take(own, keep_new)]))
