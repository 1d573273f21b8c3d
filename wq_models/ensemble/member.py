"""One member's work at one origin: search or continue, hindcast if it is new, and forecast."""

import copy
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from wq_models.arrays import Floats, Integers
from wq_models.ensemble.blocks import Block, joined_findings, plan_blocks
from wq_models.ensemble.calibration import reporting_floors
from wq_models.ensemble.outages import widen_for_age
from wq_models.ensemble.plausibility import is_absurd
from wq_models.forecasters.base import Brief, Forecaster, TooShort, Unavailable
from wq_models.forecasters.registry import FORECASTERS
from wq_models.history import LEVELS, MEDIAN, History
from wq_models.preprocessing.windows import MIN_READINGS, Anchors
from wq_models.results import Decomposition, Finding, State, Trial


@dataclass(frozen=True)
class MemberResult:
    """Forecasts are (row, target, lead, quantile).

    Without a forecast, `failure` gives the reason, or is None if the history was merely too short. With one,
    it says why some series have none. `absurd` describes each series whose forecast was absurd and has been removed.
    """

    brief: Brief
    forecast: Floats | None = None
    hindcast: Floats | None = None
    state: State | None = None
    trials: list[Trial] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    failure: str | None = None
    absurd: list[str] = field(default_factory=list)

    def checked(self) -> "MemberResult":
        """With a failure for its absurd forecasts, and with nothing else if no series is left."""
        failure = self.failure
        if self.absurd and not failure:
            failure = f"its forecast is absurd for {len(self.absurd)} series, and is left out: {self.absurd[0]}"
        if failure and (self.forecast is None or np.isnan(self.forecast).all()):
            return MemberResult(self.brief, failure=failure, absurd=self.absurd)
        return replace(self, failure=failure)


@dataclass(frozen=True)
class MemberJob:
    """Trains one member and forecasts with it. It carries all it needs, so it can run on any machine.

    `action` is "search" (train afresh), "continue" (update the saved weights) or "hold" (only forecast).
    """

    brief: Brief
    history: History
    stations: Integers
    action: str
    state: State | None = None
    hindcast: Anchors | None = None
    decomposition: Decomposition | None = None
    is_part: bool = False  # one block of a larger job

    @property
    def label(self) -> str:
        return f"{self.brief.model} {'+'.join(self.brief.targets)}"

    def failed(self, reason: str) -> MemberResult:
        return MemberResult(self.brief, failure=reason)

    def run(self) -> MemberResult:
        """Other exceptions than `TooShort` and `Unavailable` are left to the caller."""
        if blocks := self.blocks():
            return self.joined([self.part(block).run() for block in blocks])
        try:
            return self._run()
        except TooShort:
            return MemberResult(self.brief)
        except Unavailable as error:
            return self.failed(str(error))

    def blocks(self) -> list[Block]:
        """The parts that the job is done in, the hindcast's first. There are none if it is done whole."""
        if not FORECASTERS[self.brief.model].in_blocks or self.is_part:
            return []
        now = Anchors.at_origin(self.history, self.stations)
        return plan_blocks(self.hindcast + now if self.hindcast else now, len(self.brief.targets))

    def part(self, block: Block) -> "MemberJob":
        """One block's job, which carries only its own stations' history."""
        brief = replace(self.brief, group_size=len(self.history.stations))
        return MemberJob(brief, block.of(self.history), np.arange(len(block.stations)), "hold", is_part=True)

    def joined(self, parts: list[MemberResult]) -> MemberResult:
        """The job's result from those of its blocks. One that failed costs only its own stations."""
        blocks, shape = self.blocks(), (len(self.brief.targets), self.brief.leads, len(LEVELS))
        rows = np.concatenate(
            [
                np.full((len(block.stations), *shape), np.nan, np.float32) if part.forecast is None else part.forecast
                for block, part in zip(blocks, parts, strict=True)
            ]
        )
        hindcast, forecast = np.split(rows, [len(rows) - len(self.stations)])
        newest = [part for block, part in zip(blocks, parts, strict=True) if block.length == self.history.length]
        return MemberResult(
            self.brief,
            forecast,
            hindcast if self.hindcast else None,
            State(),
            findings=joined_findings([finding for part in newest for finding in part.findings]),
            failure=next((part.failure for part in parts if part.failure and not part.absurd), None),
            absurd=[series for part in newest for series in part.absurd],
        ).checked()

    def before_hindcast(self) -> History:
        """The history as it stood at the first hindcast origin."""
        assert self.hindcast
        return self.history.cut(int(self.hindcast.origins[0]))

    def _run(self) -> MemberResult:
        model = FORECASTERS[self.brief.model].load()(self.brief, copy.deepcopy(self.state))
        model.decomposition = self.decomposition
        trials, hindcast = [], None
        if self.hindcast:
            # Fit on the history before the hindcast, so that neither the search nor early stopping sees its labels.
            with suppress(TooShort):
                before = self.before_hindcast()
                trials = model.fit(before)
                model.update(before)
                origins, stations = self.hindcast.origins, self.hindcast.stations
                parts = [
                    self._predict(model, self.history.cut(at), stations[origins == at])[0] for at in np.unique(origins)
                ]
                hindcast = np.concatenate(parts)
        # A model with nothing to search is cheap to refit, which learns the hindcast period better than an update.
        if self.action == "search" and (hindcast is None or not trials):
            trials = model.fit(self.history)
        if self.action != "hold":
            model.update(self.history)
        forecast, absurd = self._predict(model, self.history, self.stations)
        return MemberResult(
            self.brief, forecast, hindcast, model.state, trials, model.findings(), absurd=absurd
        ).checked()

    def _predict(self, model: Forecaster, history: History, stations: Integers) -> tuple[Floats, list[str]]:
        """Ordered quantiles within physical bounds, and a description of each series' that was absurd.

        Those, and a series with any quantile that is not finite, are all NaN.
        """
        forecast = np.sort(model.predict(history, stations), axis=3).astype(np.float32)
        forecast[~np.isfinite(forecast).all(axis=(2, 3))] = np.nan
        entry, absurd = FORECASTERS[self.brief.model], []
        for column, target in enumerate(self.brief.targets):
            parameter = history.parameters[history.names.index(target)]
            labels, own = history.labels(target)[stations], forecast[:, column]
            if not entry.baseline:
                own[np.isfinite(labels).sum(axis=1) < MIN_READINGS] = np.nan
                for row in np.flatnonzero(is_absurd(own, labels, parameter)):
                    absurd.append(
                        f"{own[row, :, MEDIAN].mean():.4g} for {history.stations[stations[row]]} {target}, whose "
                        f"readings lie between {np.nanmin(labels[row]):.4g} and {np.nanmax(labels[row]):.4g}"
                    )
                    own[row] = np.nan
            if model.FILLS_GAPS:
                own = widen_for_age(own, history, target, stations)
            floors = reporting_floors(labels, parameter.has_detection_limit)
            forecast[:, column] = np.maximum(own, floors).clip(parameter.low, parameter.high)
        return forecast, absurd
