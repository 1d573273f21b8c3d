"""`wqcast.plot`: a series and the fan of its forecast."""

from collections.abc import Mapping
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

import pandas as pd

from wq_models.station_names import spellings_of
from wq_models.timegrid import zone
from wqcast.frames import flattened, read_frame
from wqcast.tasks.common.text import quoted_list
from wqcast.tasks.common.times import stamps
from wqcast.tasks.errors import UserError
from wqcast.tasks.ingest.options import ReadOptions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 12
PAST_HORIZONS = 4  # of readings before the forecast: enough to show the pattern without squeezing the fan
BANDS = (("q05", "q95", "90% band", 0.15), ("q25", "q75", "50% band", 0.3))  # with each one's opacity
COLOUR = "#0b6aa2"
# Matplotlib's own font has no Chinese. Those of these that are installed fill in.
CHINESE_FONTS = ("Microsoft YaHei", "PingFang SC", "Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei")


def plot(
    forecast: pd.DataFrame,
    readings: pd.DataFrame | pd.Series | None = None,
    *,
    station: str | None = None,
    parameter: str | None = None,
    timezone: str | None = None,
    layout: Mapping[str, Any] | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw the newest forecast of each chosen series after its readings, a panel for each, and return the figure.

    `forecast` is what `wqcast.forecast` returned, or the table `forecasts` or `latest`. `readings` is the frame that
    was forecast, with the same `layout`, or the table `readings`. With `ax`, one series is drawn there.
    """
    try:
        from matplotlib import pyplot
    except ImportError:
        raise UserError('wqcast.plot needs the plot extra: pip install "wqcast[plot]"') from None

    series = _chosen_series(forecast, station, parameter, 1 if ax else MAX_PANELS)
    zone_name = timezone or forecast.attrs.get("timezone", "UTC")
    past = None if readings is None else _past(readings, forecast, zone_name, layout)
    if ax is None:
        _, grid = pyplot.subplots(len(series), figsize=(9, 3 * len(series)), squeeze=False, layout="constrained")
    panels = [ax] if ax else list(grid[:, 0])
    for panel, rows in zip(panels, series, strict=True):
        _draw(panel, rows, past, zone(zone_name))
    return panels[0].get_figure(root=True)  # type: ignore[return-value]


def _chosen_series(forecast: pd.DataFrame, station: str | None, parameter: str | None, most: int) -> list[pd.DataFrame]:
    if not {"group", "station", "parameter", "as_of", "q50"} <= set(forecast.columns):
        raise UserError("wqcast.plot takes the forecast first, and then the readings")
    rows = forecast.dropna(subset="q50")
    for column, wanted in (("station", station), ("parameter", parameter)):
        if wanted is not None:
            names = rows[column].unique().tolist()
            if (rows := rows[rows[column].isin(spellings_of([wanted], names))]).empty:
                raise UserError(f"there is no forecast for {column} {wanted!r}; choose from {quoted_list(names)}")
    groups = rows.groupby(["station", "parameter", "group"], observed=True)
    if not groups.ngroups:
        raise UserError("there is nothing to draw: no series has a forecast")
    if groups.ngroups > most:
        raise UserError(f"{groups.ngroups:,} series are too many to draw (at most {most}); give station or parameter")
    return [own[own.as_of == own.as_of.max()].sort_values("time") for _, own in groups]


def _past(
    readings: pd.DataFrame | pd.Series, forecast: pd.DataFrame, zone_name: str, layout: Mapping[str, Any] | None
) -> pd.DataFrame:
    """Readings as `station`, `parameter`, `time` and `value`, in the forecast's units."""
    frame = flattened(readings, "readings")
    if {"group", "filled", "flag"} <= set(frame.columns):
        return frame.assign(value=frame.value.mask(frame.filled))
    options = ReadOptions(name="readings", timezone=zone_name).with_layouts([dict(layout or {})])
    options.units = options.units | dict(zip(forecast.parameter, forecast.unit.fillna(""), strict=True))
    rows = read_frame(frame, options).readings
    return rows.assign(time=stamps(rows["start"]))


def _draw(ax: "Axes", rows: pd.DataFrame, past: pd.DataFrame | None, local_zone: tzinfo) -> None:
    from matplotlib import dates, font_manager, rcParams

    first, end = rows.iloc[0], rows.time_end.iloc[-1]
    if past is not None:
        own = past.station.isin(spellings_of([first.station], past.station.unique()))
        own &= past.parameter == first.parameter
        own &= past["group"] == first["group"] if "group" in past else True
        shown = past[own & past.time.between(first.time - PAST_HORIZONS * (end - first.time), end)].sort_values("time")
        ax.plot(shown.time, shown.value, ".-", color="0.2", linewidth=1, markersize=3, label="Readings")
    # A forecast is for a whole step, so each is drawn from its start to its end.
    edges, steps = [*rows.time, end], pd.concat([rows, rows[-1:]])
    for low, high, label, opacity in BANDS:
        ax.fill_between(edges, steps[low], steps[high], step="post", color=COLOUR, alpha=opacity, lw=0, label=label)
    ax.step(edges, steps.q50, where="post", color=COLOUR, label="Median")

    installed = set(font_manager.get_font_names())
    fonts = [*rcParams["font.family"], *(name for name in CHINESE_FONTS if name in installed)]
    ax.set_title(f"{first.station}: {first.parameter}", loc="left", parse_math=False, family=fonts)
    ax.set_ylabel(first.unit, parse_math=False, family=fonts)
    ax.set_xlabel(f"Time ({local_zone})")
    ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(tz=local_zone))
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=local_zone))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, fontsize="small")
