"""What a trained model reads of the drivers.

A training window that had no forecast gets what was then measured, with errors like a forecast's. So a model learns
the drivers' effect from the first night. Nothing but training does this: see `DriverFeatures.for_training`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.signal import lfilter

from wq_models.arrays import Floats
from wq_models.history import History
from wq_models.parameters import Parameter
from wq_models.preprocessing.drivers import (
    Comparison,
    driver_parameters,
    drivers_ahead,
    observed_ahead,
    steps_per_day,
)
from wq_models.preprocessing.features import level_scales, on_level_scale
from wq_models.preprocessing.gaps import filled_windows
from wq_models.preprocessing.windows import Anchors, channels, squash
from wq_models.results import DRIVER_RANGE, Finding, State
from wq_models.timegrid import DAY

MIN_VALUES = 24  # measured steps or issues of a driver, before anything can be learned about it
SWING_DAYS = 3  # a driver's usual swing is measured over whole days, long enough for the weather to have changed
MIN_SWING = 0.05  # on the level scale
# Until forecasts can be compared with readings, their error is assumed, in usual swings: at the start, and per day of
# lead. What varies smoothly is forecast well, and what is local, such as wind, rain and cloud, less so. Plans are kept.
SMOOTH_WEATHER = ("air_temp", "dew_point", "humidity", "pressure")
SMOOTH_ERROR, LOCAL_ERROR, PLAN_ERROR, ERROR_PER_DAY, MAX_ERROR = 0.35, 0.7, 0.15, 0.1, 1.5
ERROR_MEMORY = DAY / 2  # seconds over which a forecast's error persists
ERROR_VARIETY = 0.3  # on a log scale: some issues are better than others
WITHHELD = 0.08  # of training windows have no drivers, and as many have them for only part of the horizon
LAGGED_STEPS = 4  # a driver's effect lags, so its mean over about this many steps is a feature too
PER_DRIVER = 6  # features


def choose_drivers(history: History, state: State) -> None:
    """Save the drivers that this history can teach, with their scales and the range of their values."""
    chosen, scales = {}, []
    for name, parameter in driver_parameters(history).items():
        values = channels(history, [name]).values[:, 0]
        lag = SWING_DAYS * steps_per_day(history)
        if np.isfinite(values).sum() < MIN_VALUES or _forecasts_a_target(history, name):
            issues = [
                each.values[:, at].ravel()
                for each in history.driver_forecasts
                for at, own in enumerate(each.parameters)
                if own.name == name and np.isfinite(each.values[:, at]).any(axis=1).sum() >= MIN_VALUES
            ]
            values = np.concatenate([np.empty(0, np.float32), *issues])[None]
        if not values.size or not np.nanmax(values) > np.nanmin(values):
            continue
        scale = level_scales(values[:, None], (parameter,))
        levels = np.where(np.isnan(values), np.nan, on_level_scale(values, np.array(parameter.skewed), scale[:, 0]))
        changes = (levels[:, lag:] - levels[:, :-lag])[np.isfinite(levels[:, lag:] + levels[:, :-lag])]
        swing = max(MIN_SWING, changes.std() / np.sqrt(2)) if changes.size else 1
        scales.append([*scale[:, 0], swing, parameter.skewed])
        chosen[name] = [float(np.nanmin(values)), float(np.nanmax(values))]
    state.notes["drivers"], state.notes["driver_ranges"] = list(chosen), list(chosen.values())
    if chosen:
        state.arrays["driver_scales"] = np.ascontiguousarray(np.array(scales, np.float32).T)


def driver_findings(ranges: dict[str, list[float]]) -> list[Finding]:
    """The drivers that a model uses, each with the lowest and highest value that it has seen."""
    return [
        Finding(topic, name, value)
        for name, bounds in ranges.items()
        for topic, value in zip(DRIVER_RANGE, bounds, strict=True)
    ]


def _forecasts_a_target(history: History, name: str) -> bool:
    return any(name in each.targets for each in history.driver_forecasts)


def _assumed_error(parameter: Parameter, days: Floats) -> Floats:
    if not parameter.weather:
        return np.full_like(days, PLAN_ERROR)
    start = SMOOTH_ERROR if parameter.name in SMOOTH_WEATHER else LOCAL_ERROR
    return np.minimum(start + ERROR_PER_DAY * days, MAX_ERROR)


@dataclass(frozen=True)
class DriverFeatures:
    """Features of the drivers that `choose_drivers` saved in `state`, as (anchor, lead, feature)."""

    history: History
    state: State
    leads: int

    @property
    def _names(self) -> list[str]:
        return self.state.notes["drivers"]

    @cached_property
    def _observed(self) -> History:
        return channels(self.history, self._names)

    @property
    def _swings(self) -> Floats:
        return self.state.arrays["driver_scales"][3]

    def as_issued(self, anchors: Anchors) -> Floats:
        """From the forecasts and plans that had really been issued."""
        return self._features(anchors, self._issued(anchors))

    def for_training(self, anchors: Anchors, rng: np.random.Generator) -> Floats:
        """With stand-ins where nothing had been issued. Some are withheld, so that a model can do without them."""
        issued = self._issued(anchors)
        ahead = np.where(np.isnan(issued).all(axis=1, keepdims=True), self._stand_ins(anchors, rng), issued)
        draw = rng.random(len(anchors))
        reach = np.where(draw < WITHHELD, 0, np.where(draw < 2 * WITHHELD, draw / WITHHELD - 1, 1)) * self.leads
        ahead[np.arange(self.leads) >= reach[:, None]] = np.nan
        return self._features(anchors, ahead)

    def _levels(self, values: Floats) -> Floats:
        scales = self.state.arrays["driver_scales"]
        return np.where(np.isnan(values), np.float32("nan"), on_level_scale(values, scales[4] > 0, scales[:3]))

    def _issued(self, anchors: Anchors) -> Floats:
        return self._levels(drivers_ahead(self.history, anchors, self._names, self.leads))

    @cached_property
    def _errors(self) -> Floats:
        """(lead, driver): a forecast's standard error on the level scale, moving from assumed to measured."""
        history, parameters = self.history, driver_parameters(self.history)
        days = np.arange(self.leads) * history.grid.step.seconds / DAY
        assumed = self._swings * np.stack([_assumed_error(parameters[name], days) for name in self._names], axis=1)
        compared = Comparison.of(history, np.arange(len(history.stations)), self._names, self.leads)
        gain, offset = (
            part[:, None, None] for part in compared.correction([parameters[n].skewed for n in self._names])
        )
        misses = self._levels(compared.forecast * gain + offset) - self._levels(compared.measured)
        count = np.isfinite(misses).sum(axis=(0, 1))
        trust = compared.trust().max(axis=0) * (count > 0)
        return np.sqrt(trust * np.nansum(misses**2, axis=(0, 1)) / np.maximum(1, count) + (1 - trust) * assumed**2)

    def _stand_ins(self, anchors: Anchors, rng: np.random.Generator) -> Floats:
        measured = self._levels(observed_ahead(self._observed, anchors, self.leads))
        # How well someone else forecasts a target cannot be assumed, and the stand-in would be the label itself.
        measured[..., [_forecasts_a_target(self.history, name) for name in self._names]] = np.nan
        kept = np.exp(-self.history.grid.step.seconds / ERROR_MEMORY)
        noise = rng.standard_normal(measured.shape, np.float32)
        noise[:, 1:] *= np.sqrt(1 - kept**2)
        quality = np.exp(ERROR_VARIETY * (rng.standard_normal((len(anchors), 1, 1)) - ERROR_VARIETY))
        degraded = measured + lfilter([1], [1, -kept], noise, axis=1) * quality * self._errors
        parameters = driver_parameters(self.history)
        bounds = np.array([(parameters[name].low, parameters[name].high) for name in self._names], np.float32).T
        return degraded.clip(*self._levels(bounds.clip(-1e30, 1e30))).astype(np.float32)

    def _features(self, anchors: Anchors, ahead: Floats) -> Floats:
        """Each driver's level, its changes from what was last measured, their running means, and its absence."""
        observed, season = self._observed, self.history.grid.season
        recent, _ = filled_windows(
            np.ascontiguousarray(observed.values),
            np.ascontiguousarray(observed.known),
            np.ascontiguousarray(anchors.stations),
            np.ascontiguousarray(anchors.origins),
            max(LAGGED_STEPS, season),
            observed.max_gap,
        )
        recent = np.nan_to_num(self._levels(recent.transpose(0, 2, 1)))
        steps = np.arange(self.leads)
        # The same time of day on a sub-daily grid, and otherwise the last two steps' mean.
        alike = (
            recent[:, steps % season - season] if steps_per_day(self.history) > 1 else recent[:, -2:].mean(1)[:, None]
        )
        since_last, since_alike, unusual = (
            np.nan_to_num(ahead - before) / self._swings for before in (recent[:, -1:], alike, recent.mean(1)[:, None])
        )
        lagged = lfilter([1 / LAGGED_STEPS], [1, 1 / LAGGED_STEPS - 1], unusual, axis=1)
        so_far = unusual.cumsum(axis=1) / np.sqrt((steps[:, None] + 1) * self.leads)
        parts = [np.nan_to_num(ahead), since_last, since_alike, lagged, so_far]
        return np.concatenate([2 * squash(part / 2) for part in parts] + [np.isnan(ahead)], axis=2, dtype=np.float32)
