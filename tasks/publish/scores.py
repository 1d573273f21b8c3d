"""The `metrics` table: forecasts scored per station, parameter, model and band of leads."""

import numpy as np
import pandas as pd

from wq_models.gaps import filled_windows
from wq_models.history import QUANTILES
from wq_models.metrics import forecast_scores
from wqcast.tasks.forecast import Forecast
from wqcast.tasks.origin import Origin
from wqcast.tasks.publish.rows import joined, quantile_rows

# The ends of the bands, in hours: 6 hours, 1, 3 and 7 days, then about 1, 3 and 12 months.
BANDS = np.array([0, 6, 24, 72, 168, 672, 2136, 8760, np.inf])
SCORED = ["station", "parameter", "model", "as_of", "time", "lead_hours", *QUANTILES, "persistence"]


def scores_by(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Scores of the rows that have a `reading`, for each combination of the keys."""
    if rows.empty or (rows := rows[rows.reading.notna()]).empty:
        return pd.DataFrame()
    groups = rows.groupby(keys, observed=True)
    scores = forecast_scores(groups.ngroup(), rows.reading, rows[list(QUANTILES)], rows.persistence)
    return groups.size().index.to_frame(index=False).assign(**scores)


def score_rows(rows: pd.DataFrame, basis: str) -> pd.DataFrame:
    if rows.empty:
        return rows
    band = np.searchsorted(BANDS, rows.lead_hours, side="right") - 1
    scores = scores_by(rows.assign(band=band), ["station", "parameter", "model", "band"])
    if scores.empty:
        return scores
    return scores.assign(basis=basis, lead_from_hours=BANDS[scores.band], lead_to_hours=BANDS[scores.band + 1])


def validation_rows(origin: Origin, forecast: Forecast) -> pd.DataFrame:
    """Scores of the hindcast that new members made."""
    history, parts = origin.history, []
    hindcast, anchors = forecast.hindcast.within(history)
    if not len(hindcast):
        return pd.DataFrame()
    last = filled_windows(history.values, history.known, anchors.stations, anchors.origins, 128, 0)[0][..., -1]
    for (target, model), quantiles in hindcast.forecasts.items():
        if model in origin.group.models:
            rows = quantile_rows(history, target, anchors, quantiles, model, last[:, history.names.index(target)])
            truth = anchors.ahead(history.labels(target), origin.group.leads)
            parts.append(rows.assign(reading=truth[np.isfinite(quantiles[..., 0])]))
    return score_rows(joined(parts), "validation")
