"""What outranks a model: a breach that is already measured, and readings that give no grounds for a chance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wq_models.arrays import Floats
from wq_models.compliance.days import RECENT, Days, in_time_order, newest
from wq_models.compliance.episodes import Measured
from wq_models.compliance.limits import Limit
from wq_models.compliance.standards import INDICATORS
from wqcast.tasks.common.frames import widen_float32
from wqcast.tasks.interpolate.origin import Origin
from wqcast.tasks.interpolate.series import RETIRED, STALE
from wqcast.tasks.store.tables import ALREADY_BROKEN
from wqcast.tasks.warn.notes import Notes, join_notes, note, note_naming
from wqcast.tasks.warn.rows import Probabilities

TOO_STALE = "unknown: the readings are too stale to forecast"
UNDETECTED = "cannot tell: the detection limit is above the limit"
OVER_RANGE = "cannot tell: the readings are above the instrument's range"
NOT_FORECAST = "not forecast"


def _undecided(days: Days, limit: Limit) -> tuple[Notes, NDArray[np.bool_]]:
    """Per station: why its last day of readings could lie on either side of the limit, and if the newest breaks it."""
    name, numbers = limit.parameter, np.arange(days.today - RECENT, days.today + 1)
    outcomes = in_time_order(limit.as_on(days, days.today).step_outcomes(days, numbers))
    under, over = (in_time_order(days.steps(name, numbers, mark)) for mark in ("under", "over"))
    last = under.shape[1] - 1 - newest(under)[1][:, -1:]
    lately = np.arange(under.shape[1]) > last - days.length
    undetected, over_range = ((np.isnan(outcomes) & lately & (mark > 0)).any(axis=1) for mark in (under, over))
    why = np.select([undetected, over_range], [UNDETECTED, OVER_RANGE], "").astype(object)
    return why, np.take_along_axis(outcomes, last, axis=1)[:, 0] == 1


@dataclass(frozen=True)
class Grounds:
    """Arrays of (station, 1) for one limit. `why` is the reason that a series gets no chance, or "".

    Where `may_alert`, a chance above `alert_above` stands all the same: doubt must not silence a warning.
    """

    status: NDArray[np.object_]
    forecast: NDArray[np.bool_]
    why: Notes
    may_alert: NDArray[np.bool_]
    alert_above: float

    @classmethod
    def of(cls, origin: Origin, days: Days, limit: Limit) -> "Grounds":
        series, column = origin.series, [origin.group.targets.index(limit.parameter)]
        status, doubt = series.status[:, column], series.doubt[:, column]
        undecided, broken = (each[:, None] for each in _undecided(days, limit))
        why = np.select([status == STALE, doubt != ""], [np.array(STALE, object), doubt], undecided)
        # The models take a non-detect for half its limit, so a chance that rests on those alone means nothing.
        return cls(status, series.fresh[:, column], why, (undecided == "") | broken, origin.group.alert_threshold)

    def weigh(self, model: str, period: str, measured: Measured, chances: Floats, notes: Notes) -> Probabilities:
        """A model's chances for these periods as they are published."""
        broken = measured.outcomes == 1
        stands = self.forecast & ((self.why == "") | (self.may_alert & (chances > self.alert_above)))
        chances = np.where(broken, 1, np.where(stands, chances, np.nan))
        why = np.where(np.isnan(chances), np.where(self.why == "", NOT_FORECAST, self.why), "")
        unknown = np.where(np.isin(why, ["", UNDETECTED, OVER_RANGE]), why, "unknown: " + why)
        notes = join_notes(np.where(why == STALE, TOO_STALE, unknown), note(broken, ALREADY_BROKEN), notes)
        listed = self.forecast | (self.status == STALE) | (broken.any(axis=1, keepdims=True) & (self.status != RETIRED))
        columns = {
            "lower": np.where(np.isfinite(measured.lower), measured.lower, np.nan),
            "upper": np.where(np.isfinite(measured.upper), measured.upper, np.nan),
            "measured": widen_float32(measured.values),
            "why": np.where(why == "", np.array(None), why),
        }
        shown = listed & ~np.isnan(measured.upper)
        return Probabilities(model, period, measured.first, measured.last, chances, shown, notes, columns=columns)


def doubt_notes(origin: Origin) -> Notes:
    """Per station, a note for its class that names the indicators which are forecast from doubtful readings."""
    series = origin.series
    doubted = series.fresh & (series.doubt != "") & np.isin(series.targets, INDICATORS)
    return note_naming(doubted, series.targets, "rests on doubtful readings of {}")
