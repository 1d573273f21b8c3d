"""`[groups.NAME]`, `[stations.NAME]`, `[parameters.NAME]` and `[training]`."""

from math import inf
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, field_validator, model_validator

from wq_models.forecasters.registry import DEFAULT_MODELS, is_model, model_names
from wq_models.parameters import Average, Kind
from wq_models.timegrid import DAY, Duration
from wqcast.tasks.settings.base import Span, Table, unknown
from wqcast.tasks.settings.limits import LimitSetting

if TYPE_CHECKING:
    import pandas as pd

MAX_HORIZON = 1000
DEFAULT_ALERT_ABOVE = 0.5  # a breach is more likely than not


def check_models(names: list[str]) -> list[str]:
    for name in names:
        if not is_model(name):
            raise unknown("model", name, model_names())
    return list(dict.fromkeys(names))


class Station(Table):
    kind: Kind | None = None
    aliases: list[str] = []
    retired: bool = False


class DeclaredParameter(Table):
    unit: str = ""
    low: float = -inf
    high: float = inf
    average: Average = "mean"
    skewed: bool = False
    weather: bool = False


class Training(Table):
    effort: float = Field(1.0, gt=0, le=100)
    fitness: Literal["pinball", "mape"] = "pinball"
    pretrained: str = "amazon/chronos-2"
    pretrained_revision: str | None = None
    pretrained_context: int | None = Field(None, ge=16, le=8192)  # steps; 8,192 is the most that Chronos-2 reads
    device: Literal["auto", "cpu", "cuda"] = "auto"


class Group(Table):
    targets: list[str] = Field(min_length=1)
    step: Span
    horizon: Span
    # Empty: every station that measures one of the targets, new ones included.
    stations: list[str] = []
    # Empty: every source. Set it where a lab and a sonde at one station belong to different groups.
    sources: list[str] = []
    kind: Kind = "river"
    models: list[str] = Field(list(DEFAULT_MODELS), min_length=1)
    max_gap: Span | None = None
    stale_after: Span | None = None
    limits: list[LimitSetting] = []
    # None: `DEFAULT_ALERT_ABOVE`, or a preferred classifier's own threshold if that is lower.
    alert_above: float | None = Field(None, gt=0, lt=1)
    watch_above: float = Field(0.16, gt=0, lt=1)

    _models = field_validator("models")(check_models)

    @field_validator("targets", "stations")
    @classmethod
    def _no_repeats(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

    @model_validator(mode="after")
    def _whole_steps(self) -> Self:
        step, horizon = self.step, self.horizon
        if step.seconds < 60 or (step.unit != "mo" and DAY % step.seconds and step.seconds % DAY):
            raise ValueError(f"step {step} must be at least 1min, and divide a day or be whole days or months")
        if horizon.seconds < step.seconds or horizon.seconds % step.seconds:
            raise ValueError(f"horizon {horizon} must be a whole number of {step} steps")
        if self.leads > MAX_HORIZON:
            raise ValueError(f"horizon {horizon} is over {MAX_HORIZON} steps of {step}; use a longer step")
        return self

    def covers(self, readings: "pd.DataFrame") -> "pd.Series":
        """A mask of the rows that belong to the group: its targets, at its stations and from its sources if listed."""
        mask = readings["parameter"].isin(self.targets)
        for column, names in (("station", self.stations), ("source", self.sources)):
            if names:
                mask &= readings[column].isin(names)
        return mask

    @property
    def leads(self) -> int:
        return self.horizon.seconds // self.step.seconds

    @property
    def alert_threshold(self) -> float:
        """The chance above which the published forecast alerts."""
        return self.alert_above or DEFAULT_ALERT_ABOVE

    @property
    def gap_steps(self) -> int:
        """The longest gap that is interpolated: by default half a day, and at least two steps."""
        if self.max_gap is None:
            return max(2, Duration(12, "h").seconds // self.step.seconds)
        return self.max_gap.seconds // self.step.seconds
