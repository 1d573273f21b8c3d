"""The condition of each series at a run's moment: its newest reading, and why its readings cannot be trusted."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wq_models.arrays import Integers
from wq_models.flags import FAIL, SUSPECT
from wq_models.station_names import station_key
from wq_models.timegrid import DAY
from wqcast.expectations import suites
from wqcast.tasks.common.times import seconds
from wqcast.tasks.settings import Settings
from wqcast.tasks.settings.groups import Group
from wqcast.tasks.validate.freshness import late_after, sampling_interval
from wqcast.tasks.validate.indexed import KEYS, series_starts

# The values of `doubt` in `latest`.
MAINTENANCE, LATE = "under maintenance", "no recent readings"
ERROR_CODE, IMPOSSIBLE, WITHHELD = "error code", "impossible readings", "rejected readings"
STUCK, DOUBTED = "stuck on one value", "suspect readings"

_IN_MAINTENANCE = suites.READING[suites.MAINTENANCE_LOG].reason
_DUPLICATE, _FLAT_LINE = (suites.SENSOR[name].reason for name in (suites.DUPLICATES, suites.FLAT_LINE))
_WITHHELD_FOR = {
    suites.READING[suites.ERROR_CODE].reason: ERROR_CODE,
    suites.READING[suites.PHYSICAL_RANGE].reason: IMPOSSIBLE,
}


class Recent(NamedTuple):
    """The readings that `Timeline.recent_readings` gives at `moment`."""

    readings: pd.DataFrame
    moment: pd.Timestamp


class Condition(NamedTuple):
    """One series. Times are in seconds since 1970, and what does not apply is NaN or empty.

    `newest_*` describe its newest accepted reading, which vouches for it until `fresh_until`. `doubt` is why it cannot
    be trusted, and `doubt_value` the withheld or stuck value.
    """

    newest_time: float = nan
    newest_value: float = nan
    newest_qualifier: str = ""
    fresh_until: float = nan
    doubt: str = ""
    doubt_since: float = nan
    doubt_value: float = nan


class _Doubt(NamedTuple):
    why: str = ""
    since: float = nan
    value: float = nan


@dataclass(frozen=True)
class _Readings:
    """One source's readings of one series, in time order. `accepted` are the rows that were not withheld."""

    start: Integers
    end: Integers
    value: NDArray[np.float64]
    qualifier: NDArray[np.object_]
    flag: NDArray[np.int8]
    reason: NDArray[np.object_]
    rank: int
    delay: int
    accepted: Integers
    accepted_until: float


def _texts(column: pd.Series) -> NDArray[np.object_]:
    """A column of text as an array that holds each distinct string once."""
    cells = pd.Categorical(column)
    return np.asarray(cells.categories.to_numpy(object)[cells.codes])


def _by_series(readings: pd.DataFrame) -> dict[tuple[str, str], list[_Readings]]:
    """Each station and parameter's readings, by source."""
    firsts = np.flatnonzero(series_starts(readings[KEYS].astype("category")))
    columns: list[NDArray] = [seconds(readings.start), seconds(readings.end)]
    columns += [readings["value"].to_numpy(), _texts(readings["qualifier"]), readings["flag"].to_numpy()]
    columns.append(_texts(readings["reason"]))
    heads = readings.iloc[firsts][["station", "parameter", "rank", "delay"]].itertuples(index=False)
    found = defaultdict(list)
    for (station, parameter, rank, delay), first, last in zip(heads, firsts, [*firsts[1:], None], strict=False):
        start, end, value, qualifier, flag, reason = (column[first:last] for column in columns)
        accepted = np.flatnonzero(flag != FAIL)
        until = float(end[accepted].max()) if accepted.size else -inf
        own = _Readings(start, end, value, qualifier, flag, reason, rank, delay, accepted, until)
        found[station, parameter].append(own)
    return found


def _leading(sources: list[_Readings]) -> _Readings:
    """The source that the series now rests on: the first that works, else the one that was heard from last."""
    newest = max(source.end[-1] for source in sources)
    working = [source for source in sources if source.accepted_until > newest - DAY]
    if working:
        return min(working, key=lambda source: (source.rank, -source.accepted_until))
    return max(sources, key=lambda source: source.end[-1])


def _run_start(marked: NDArray[np.bool_]) -> int:
    """Where the marked readings at the end begin."""
    return int(np.flatnonzero(~marked).max(initial=-1)) + 1


def _withheld(own: _Readings) -> _Doubt | None:
    """A doubt if the newest reading was withheld, or half of the last day's were. The water may be that bad."""
    if len(own.accepted) == len(own.flag):
        return None
    counted = own.reason != _IN_MAINTENANCE
    withheld, today = (own.flag == FAIL) & counted, (own.end > own.end[-1] - DAY) & counted
    if not (withheld[-1] or 2 * withheld[today].sum() >= today.sum() > 0):
        return None
    last = np.flatnonzero(withheld)[-1]
    first = _run_start(withheld) if withheld[-1] else np.argmax(withheld & today)
    why = _WITHHELD_FOR.get(own.reason[last], WITHHELD)
    return _Doubt(why, own.start[first], own.value[last])


def _suspect(own: _Readings) -> _Doubt | None:
    """A doubt if the probe is stuck, or the newest reading and most of the last day's are suspect."""
    if not (own.flag == SUSPECT).any():
        return None
    rows = own.accepted[own.reason[own.accepted] != _DUPLICATE]
    if not rows.size or own.flag[last := rows[-1]] != SUSPECT:
        return None
    if own.reason[last] == _FLAT_LINE:
        return _Doubt(STUCK, own.start[rows[_run_start(own.value[rows] == own.value[last])]], own.value[last])
    suspect = own.flag[rows] == SUSPECT
    if suspect[own.end[rows] > own.end[last] - DAY].mean() > 0.5:
        return _Doubt(DOUBTED, own.start[rows[_run_start(suspect)]])
    return None


def maintenance_periods(settings: Settings, station: str, parameter: str) -> Iterator[tuple[float, float]]:
    """The start and end, in seconds, of each entry that the maintenance log has for a series."""
    for entry in settings.checks.maintenance:
        if station_key(entry.station) == station_key(station) and parameter in (entry.parameters or [parameter]):
            since, until = entry.period(settings.timezone)
            yield since.timestamp(), until.timestamp() if until else inf


def _condition(sources: list[_Readings], maintenance: list[tuple[float, float]], now: float) -> Condition:
    newest, leading = max(sources, key=lambda source: source.accepted_until), _leading(sources)
    allowed = float(late_after(sampling_interval(np.concatenate([each.end for each in sources])), newest.delay))
    late = now >= newest.accepted_until + allowed
    # Work that has ended explains the lack of readings until the next ones are overdue.
    waiting = late or leading.reason[-1] == _IN_MAINTENANCE
    work = [
        since
        for since, until in maintenance
        if since <= now < until + allowed * waiting and newest.accepted_until <= since
    ]
    withheld = _withheld(leading) if now < leading.end[-1] + allowed else None
    if work:
        doubt = _Doubt(MAINTENANCE, min(work))
    elif late and not withheld:
        doubt = _Doubt(LATE)
    else:
        doubt = withheld or _suspect(leading) or _Doubt()
    if not newest.accepted.size:
        return Condition(nan, nan, "", nan, *doubt)
    at = newest.accepted[-1]
    qualifier = newest.qualifier[at] if newest.qualifier[at] in ("<", ">") else ""
    return Condition(newest.start[at], newest.value[at], qualifier, newest.accepted_until + allowed, *doubt)


def series_conditions(recent: Recent, settings: Settings, group: Group) -> dict[tuple[str, str], Condition]:
    """The condition of each of a group's series that has readings, by station and parameter."""
    readings = recent.readings[recent.readings.parameter.isin(group.targets)]
    return {
        series: _condition(sources, list(maintenance_periods(settings, *series)), recent.moment.timestamp())
        for series, sources in _by_series(readings).items()
    }
