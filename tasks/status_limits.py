"""What the current risks say about each limit and each series."""

import numpy as np
import pandas as pd

from wqcast.tasks.series import STALE, UNMEASURED
from wqcast.tasks.settings import Settings
from wqcast.tasks.status_tables import SERIES

ALERT, UNKNOWN, CLEAR, NO_LIMIT = "alert", "unknown", "clear", "no limit"
RISK_COLUMNS = "group station parameter limit statistic period time time_end lower upper probability alert suspect note"


def open_risks(risks: pd.DataFrame, series: pd.DataFrame) -> pd.DataFrame:
    """A series that the newest run did not forecast keeps no probability from an earlier run of the same origin."""
    rows = risks.merge(series[[*SERIES, "unit", "forecast"]], on=SERIES)
    probability = rows.probability.where(rows.forecast)
    return rows.assign(
        probability=probability, alert=rows.alert.eq(True) & probability.notna(), suspect=rows.suspect.eq(True)
    )


def alerts_of(risks: pd.DataFrame, now: pd.Timestamp) -> pd.DataFrame:
    """A row per limit with an alert still ahead, soonest first. `probability` is that of the worst period."""
    rows = risks[risks.alert & (risks.time_end > now)].sort_values("time", kind="stable")
    rows = rows.assign(length=rows.time_end - rows.time, note=rows.note.replace("", None))
    keys = [*SERIES, "limit", "statistic", "period", "lower", "upper"]
    alerts = rows.groupby(keys, dropna=False, as_index=False).agg(
        **{name: (name, "first") for name in ("unit", "time", "note")},
        time_end=("time_end", "max"),
        probability=("probability", "max"),
        suspect=("suspect", "any"),
        length=("length", "sum"),
    )
    alerts["unbroken"] = alerts.pop("length") >= alerts.time_end - alerts.time
    alerts["start"] = alerts.time.clip(lower=now)
    return alerts.sort_values(["start", "probability"], ascending=[True, False], ignore_index=True).drop(
        columns="start"
    )


def with_outlook(series: pd.DataFrame, risks: pd.DataFrame, settings: Settings, now: pd.Timestamp) -> pd.DataFrame:
    """Add `outlook`, `why` it is unknown, and `chance`, the highest ahead. Clear takes a probability for each period."""
    ahead = risks.time_end > now
    periods = risks[SERIES].assign(
        chance=risks.probability.where(ahead), alert=risks.alert & ahead, blank=risks.probability.isna() & ahead
    )
    found = series[SERIES].merge(periods.groupby(SERIES, as_index=False).max(), "left", on=SERIES)
    limited = found.alert.notna()
    unassessed = [name for name, group in settings.groups.items() if group.limits and name not in set(risks.group)]
    reasons = {
        UNMEASURED: series.status == UNMEASURED,
        STALE: series.stale,
        "not forecast": ~series.forecast,
        "forecast has run out": series.until <= now,
        "risk not assessed": series.group.isin(unassessed) | (limited & (found.blank.eq(True) | found.chance.isna())),
    }
    why = np.select(list(reasons.values()), list(reasons), "")
    outlook = np.select([found.alert.eq(True), why != "", limited], [ALERT, UNKNOWN, CLEAR], NO_LIMIT)
    return series.assign(outlook=outlook, why=why, chance=found.chance.where(outlook != UNKNOWN))
