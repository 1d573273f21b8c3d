"""A model's probabilities for a limit or the class, and the rows of `risks` and `classes` made from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wq_models.arrays import Floats, Integers
from wq_models.compliance.days import Days
from wq_models.compliance.episodes import has_been_complying
from wq_models.compliance.limits import Limit
from wq_models.compliance.standards import CLASSES
from wq_models.flags import SUSPECT
from wq_models.timegrid import DAY
from wqcast.tasks.common.times import stamps
from wqcast.tasks.interpolate.origin import Origin
from wqcast.tasks.settings.groups import Group
from wqcast.tasks.store.schemas import CLASS_COLUMNS
from wqcast.tasks.warn.notes import Notes

DIGITS = 4  # decimals of a published probability


@dataclass(frozen=True)
class Probabilities:
    """One model's probabilities as (station, period) or (station, period, class). `shown` ones become rows.

    A period runs from grid step `starts` to `ends`. `notes`, `preferred` and a limit's further `columns` of `risks`
    broadcast to (station, period). `call_above` is the chance from which a classifier itself expects a breach.
    """

    model: str
    period: str
    starts: Integers
    ends: Integers
    probabilities: Floats
    shown: NDArray[np.bool_]
    notes: Notes
    preferred: NDArray[np.bool_] | bool = True
    columns: Mapping[str, NDArray] = field(default_factory=dict)
    call_above: float | None = None


def day_period(days: Days) -> str:
    """The `period` of daily results: `day`, or `step` where a step is longer than a day."""
    return "day" if days.history.grid.step.seconds <= DAY else "step"


def _suspect(origin: Origin, days: Days, parameter: str) -> NDArray[np.bool_]:
    """Per station: whether a reading of the 24 hours up to its newest whole step, or since, is suspect."""
    history = origin.history
    last = history.grid.index(origin.series.last_time[:, origin.group.targets.index(parameter)]) - history.first
    columns = (last[:, None] - np.arange(days.length)).clip(0)
    flags = np.take_along_axis(origin.steps.flag[:, history.names.index(parameter)], columns, axis=1)
    return (flags == SUSPECT).any(axis=1) | (days.so_far(parameter, "flag") == SUSPECT)


def _shared_columns(origin: Origin, prediction: Probabilities) -> dict[str, NDArray]:
    station, period = np.nonzero(prediction.shown)
    notes = np.broadcast_to(prediction.notes, prediction.shown.shape)[prediction.shown]
    return {
        "station": np.array(origin.history.stations, object)[station],
        "model": np.full(len(station), prediction.model, object),
        "time": origin.history.grid.start(prediction.starts)[period],
        "note": np.where(notes == "", None, notes),  # type: ignore[call-overload]
        "preferred": np.broadcast_to(prediction.preferred, prediction.shown.shape)[prediction.shown],
    }


def _frame(parts: list[dict[str, NDArray]]) -> pd.DataFrame:
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} if parts else {}
    return pd.DataFrame({name: stamps(each) if name.startswith("time") else each for name, each in columns.items()})


def _alert_above(group: Group, prediction: Probabilities) -> Floats:
    """The chance above which each row alerts.

    A classifier has its own threshold, since where breaches are hard to foresee its chances seldom reach a half. The
    preferred row is what people are told, so there a threshold that they have set comes first.
    """
    own = group.alert_threshold if prediction.call_above is None else prediction.call_above
    told = group.alert_above or min(own, group.alert_threshold)
    return np.where(prediction.preferred, told, own)


def risk_rows(origin: Origin, days: Days, predictions: dict[Limit, list[Probabilities]]) -> pd.DataFrame:
    parts, group = [], origin.group
    for limit, own in predictions.items():
        suspect, complying = _suspect(origin, days, limit.parameter), has_been_complying(days, limit)
        for prediction in own:
            shown = prediction.shown
            columns = {
                "parameter": np.array(limit.parameter, object),
                "limit": np.array(limit.name, object),
                "statistic": np.array(limit.statistic, object),
                "period": np.array(prediction.period, object),
                "time_end": origin.history.grid.start(prediction.ends),
                "probability": prediction.probabilities.astype(np.float64).round(DIGITS),
                "suspect": suspect[:, None],
                "above": _alert_above(group, prediction),
                "watch": complying[:, None],
                **dict.fromkeys(("needed", "days_left"), np.array(np.nan)),
                **prediction.columns,
            }
            parts.append(
                _shared_columns(origin, prediction)
                | {name: np.broadcast_to(each, shown.shape)[shown] for name, each in columns.items()}
            )
    if (rows := _frame(parts)).empty:
        return pd.DataFrame()
    chance = rows.probability.astype("Float64")
    alert = chance > rows.pop("above")
    return rows.assign(alert=alert, watch=(rows.watch & (chance > group.watch_above) & ~alert).mask(chance.isna()))


def class_rows(origin: Origin, predictions: list[Probabilities]) -> pd.DataFrame:
    parts = []
    for prediction in predictions:
        found = prediction.probabilities[prediction.shown].astype(np.float64)
        likeliest = np.array([*CLASSES, None], object)[np.where(np.isnan(found[:, 0]), -1, found.argmax(axis=1))]
        parts.append(
            _shared_columns(origin, prediction)
            | dict(zip(CLASS_COLUMNS, found.T, strict=True))
            | {"likeliest": likeliest}
        )
    return _frame(parts).rename(columns={"time": "day"})
