"""Typed search dimensions. Optimisers move in the unit cube; each dimension maps one axis to its values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Real:
    """Any number from `low` to `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise ValueError(f"{self} needs finite bounds with low at most high")

    def nearest(self, value: float) -> float:
        """The value of this dimension that is closest to `value`."""
        return float(min(max(value, self.low), self.high))

    def decode(self, position: float) -> float:
        return self.nearest(self.low + position * (self.high - self.low))

    def encode(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low or 1)


@dataclass(frozen=True)
class Log(Real):
    """A positive number from `low` to `high`, with as much room for each decade."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low <= 0:
            raise ValueError(f"{self} needs positive bounds")

    def decode(self, position: float) -> float:
        return self.nearest(self.low * (self.high / self.low) ** position)

    def encode(self, value: float) -> float:
        return math.log(value / self.low) / (math.log(self.high / self.low) or 1)


@dataclass(frozen=True)
class Integer(Real):
    """A whole number from `low` to `high`, both included and as likely as any between."""

    low: int
    high: int

    def nearest(self, value: float) -> int:
        return round(super().nearest(value))

    def decode(self, position: float) -> int:
        return self.nearest(self.low + math.floor(position * (self.high - self.low + 1)))

    def encode(self, value: float) -> float:
        return (value - self.low + 0.5) / (self.high - self.low + 1)


@dataclass(frozen=True)
class Choice:
    """One of some JSON-ready `options`. Swarms treat neighbours as alike, so list them in a natural order."""

    options: Sequence[Any]

    def __post_init__(self) -> None:
        if not self.options:
            raise ValueError("Choice needs at least one option")

    def nearest(self, value: Any) -> Any:
        """The value itself, or the first option where it is not on offer."""
        return value if value in self.options else self.options[0]

    def decode(self, position: float) -> Any:
        return self.options[self._index.decode(position)]

    def encode(self, value: Any) -> float:
        return self._index.encode(self.options.index(value))

    @property
    def _index(self) -> Integer:
        return Integer(0, len(self.options) - 1)


Dimension = Integer | Real | Log | Choice
Space = dict[str, Dimension]
Candidate = dict[str, Any]
