"""The glossary of parameters: standard name, unit, physical bounds and how each one averages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Literal

Kind = Literal["river", "lake", "plant", "air"]
Average = Literal["mean", "sum", "ph", "direction"]

DEFAULT_TARGETS = ("ph", "do", "nh3n", "tp", "pm25")


@dataclass(frozen=True)
class Parameter:
    """One measured quantity.

    `low` and `high` bound what is physically possible, and so every forecast. A reading may lie `slack`
    below `low`, as sensors do in clean water or air. `high_at` tightens `high` for a kind of station.
    `skewed` marks concentrations, which are modelled on a log-like scale.
    """

    name: str
    unit: str
    low: float = -inf
    high: float = inf
    average: Average = "mean"
    skewed: bool = False
    weather: bool = False
    slack: float = 0.0
    high_at: Mapping[str, float] = field(default_factory=dict, hash=False)
    aliases: tuple[str, ...] = ()

    def bounds(self, kind: str) -> tuple[float, float]:
        """What is possible at this kind of station."""
        return self.low, self.high_at.get(kind, self.high)


def _surface(high: float) -> dict[str, float]:
    return {"river": high, "lake": high}


PARAMETERS: dict[str, Parameter] = {
    parameter.name: parameter
    for parameter in (
        Parameter("ph", "pH", 1, 14, average="ph"),
        Parameter("do", "mg/L", 0, 40, slack=0.5),
        Parameter("nh3n", "mg/L", 0, 500, skewed=True, slack=0.1, high_at=_surface(150)),
        Parameter("tp", "mg/L", 0, 100, skewed=True, slack=0.05, high_at=_surface(50)),
        Parameter("tn", "mg/L", 0, 1000, skewed=True, slack=0.1, high_at=_surface(250)),
        Parameter("codmn", "mg/L", 0, 1000, skewed=True, slack=0.5),
        Parameter("cod", "mg/L", 0, 20_000, skewed=True, slack=2),
        Parameter("bod5", "mg/L", 0, 10_000, skewed=True, slack=1),
        Parameter("ss", "mg/L", 0, 200_000, skewed=True, slack=2),
        Parameter("do_saturation", "%", 0, 500, slack=5),
        Parameter("water_temp", "°C", -3, 60),
        Parameter("conductivity", "µS/cm", 0, 200_000, skewed=True, slack=5),
        Parameter("turbidity", "NTU", 0, 10_000, skewed=True, slack=5),
        Parameter("flow", "m³/s", -300_000, 300_000, skewed=True),
        Parameter("pm25", "µg/m³", 0, 2000, skewed=True, slack=15),
        Parameter("pm10", "µg/m³", 0, 20_000, skewed=True, slack=15),
        Parameter("air_temp", "°C", -90, 60, weather=True),
        Parameter("dew_point", "°C", -100, 40, weather=True),
        Parameter("humidity", "%", 0, 105, weather=True),
        Parameter("pressure", "hPa", 450, 1100, weather=True),
        Parameter("rain", "mm", 0, 10_000, average="sum", skewed=True, weather=True),
        Parameter("wind_speed", "m/s", 0, 120, weather=True),
        Parameter("wind_direction", "°", 0, 360, average="direction", weather=True),
    )
}
