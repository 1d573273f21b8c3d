"""`chronos-2`: Amazon's pretrained Chronos-2 (Ansari et al. 2025), used zero-shot. It also runs Chronos-3's weights."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from chronos import BaseChronosPipeline, Chronos2Pipeline, Chronos3Pipeline
from transformers.utils.logging import disable_progress_bar

from wq_models.arrays import Floats, Integers
from wq_models.forecasters.base import Forecaster, Unavailable
from wq_models.forecasters.common.covariates import Covariates, distinct_covariates
from wq_models.forecasters.common.hub import Weights, find_weights
from wq_models.forecasters.common.matrix_products import speed_up
from wq_models.forecasters.common.training import pick_device
from wq_models.history import LEVELS, History
from wq_models.preprocessing.driver_features import driver_findings
from wq_models.preprocessing.drivers import driver_parameters, drivers_ahead
from wq_models.preprocessing.windows import Anchors, with_wind_vectors
from wq_models.preprocessing.within_step import mean_of_parts
from wq_models.results import Finding
from wq_models.timegrid import DAY

# The cost is the number of series times their steps of context, so a larger group gets a shorter context. Below the
# least, the model loses more than it saves: at 64 steps it adds nothing to the blend.
TARGET_STEPS, MIN_CONTEXT, MAX_CONTEXT = 20_480, 128, 1024
PATCH = 16  # steps that the model reads as one
MIN_HORIZONS = 3  # the context spans this many horizons, and as many daily cycles, however large the group
COVARIATES_UP_TO = 32_000  # steps of all parameters; beyond that, the only covariates are drivers
MAX_FINE_LEADS = 256  # a day is split into no more parts than keep the horizon within this many
# Days are split at a cadence that all but a tenth of the series have kept over the last month.
CADENCE_DAYS, COARSER_SHARE = 30, 0.1


@lru_cache(maxsize=1)
def _load(name: str, revision: str | None, device: torch.device) -> tuple[Any, Weights] | str:
    """The pipeline and its weights, or a text saying why there are none. Either is kept for later origins."""
    try:
        weights = find_weights(name, revision)
        disable_progress_bar()
        pipeline = BaseChronosPipeline.from_pretrained(str(weights.folder), device_map=device.type)
        if not isinstance(pipeline, Chronos2Pipeline | Chronos3Pipeline):
            raise TypeError("they are neither Chronos-2's nor Chronos-3's")
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        return (
            f"the weights of {name} cannot be had ({cause}). "
            "Copy the model's files to a folder and name it as `pretrained` under [training], "
            "or leave chronos-2 out of the group's `models`"
        )
    if device.type == "cpu" and isinstance(pipeline, Chronos2Pipeline):
        # The encoder is nearly all the work. Its inputs and the quantiles keep their full precision.
        speed_up(pipeline.model, pipeline.model.encoder)
    return pipeline, weights


def _split_days(history: History, targets: tuple[str, ...], leads: int, context: int) -> Floats | None:
    """(station, target, day, part): a daily group's newest readings at their own cadence, if that is finer."""
    if history.grid.step.seconds != DAY or not set(targets) <= set(history.parts):
        return None
    parts = np.stack([history.parts[target][:, -context // 2 :] for target in targets], axis=1)
    # Per series, the parts that a well-covered day has.
    cadences = np.quantile(np.isfinite(parts).sum(axis=3)[..., -CADENCE_DAYS:], 0.9, axis=2, method="higher")
    if not cadences.any():
        return None
    most = min(int(np.quantile(cadences[cadences > 0], COARSER_SHARE, method="lower")), MAX_FINE_LEADS // leads)
    count = max((each for each in range(2, most + 1) if parts.shape[3] % each == 0), default=None)
    return mean_of_parts(parts.reshape(*parts.shape[:3], count, -1)) if count else None


def _day_means(quantiles: Floats, how: str) -> Floats:
    """(station, lead, quantile) from (station, lead, part, quantile), averaged as the parameter's readings are."""
    if how == "ph":
        return -np.log10(np.mean(10 ** -quantiles.astype(np.float64), axis=2))
    return quantiles.sum(axis=2) if how == "sum" else quantiles.mean(axis=2)


class Chronos(Forecaster):
    def predict(self, history: History, stations: Integers) -> Floats:
        loaded = _load(self.brief.pretrained, self.brief.revision, pick_device(self.brief.device))
        if isinstance(loaded, str):
            raise Unavailable(loaded)
        self._pipeline, self._weights = loaded
        whole, history, leads = history, with_wind_vectors(history), self.brief.leads
        columns = [history.names.index(target) for target in self.brief.targets]
        context = self._context(history, leads, history.grid.season)
        past = history.values[stations, :, -context:]
        others = {name: past[:, at] for at, name in enumerate(history.names) if at not in columns}
        known = [name for name in driver_parameters(history) if name in others and np.isfinite(others[name]).any()]
        self._ranges = {name: [float(np.nanmin(others[name])), float(np.nanmax(others[name]))] for name in known}

        # Drivers are on the group's grid, and say more than the hours do.
        if not known and (split := _split_days(history, self.brief.targets, leads, context)) is not None:
            context = self._context(history, leads * split.shape[3], split.shape[3])
            fine = split[stations].reshape(len(stations), len(columns), -1)[..., -context:]
            found = self._forecast(fine, Covariates({}, {}), leads * split.shape[3])
            found = found.reshape(len(stations), len(columns), leads, -1, len(LEVELS))
            means = [_day_means(found[:, k], history.parameters[at].average) for k, at in enumerate(columns)]
            return np.stack(means, axis=1)

        # Weather without a forecast is left out: it costs time, and did not improve the forecasts of PM2.5.
        weather = [parameter.name for parameter in history.parameters if parameter.weather]
        small = self._group_size(history) * past[0].size <= COVARIATES_UP_TO
        covariates = {name: each for name, each in others.items() if name in known or (small and name not in weather)}
        ahead = drivers_ahead(whole, Anchors.at_origin(history, stations), known, leads)
        by_driver = dict(zip(known, np.moveaxis(ahead, 2, 0), strict=True))
        return self._forecast(past[:, columns], distinct_covariates(covariates, by_driver), leads)

    def _group_size(self, history: History) -> int:
        return self.brief.group_size or len(history.stations)

    def _context(self, history: History, leads: int, cycle: int) -> int:
        """How many steps of their past the model reads."""
        series = self._group_size(history) * len(self.brief.targets)
        steps = max(TARGET_STEPS // series, MIN_CONTEXT, MIN_HORIZONS * max(leads, cycle))
        return self.brief.context or min(MAX_CONTEXT, math.ceil(steps / PATCH) * PATCH)

    def _forecast(self, targets: Floats, covariates: Covariates, leads: int) -> Floats:
        """(station, target, lead, quantile). The series go in as one group, so that each learns from the others."""
        quantiles = np.full((*targets.shape[:2], leads, len(LEVELS)), np.nan, np.float32)
        if (measured := np.isfinite(targets).any(axis=2)).any():
            group = {
                "target": targets[measured],
                "past_covariates": covariates.past,
                "future_covariates": covariates.ahead,
            }
            (found,), _ = self._pipeline.predict_quantiles([group], leads, LEVELS.tolist())
            quantiles[measured] = np.sort(found.numpy())
        return quantiles

    def findings(self) -> list[Finding]:
        weights = self._weights
        settings = {
            "pretrained": Path(self.brief.pretrained).name,
            "revision": weights.revision,
            "sha256": weights.sha256,
        }
        named = [Finding("setting", name, text=text) for name, text in settings.items() if text]
        return named + driver_findings(self._ranges)
