"""What models return besides forecasts: saved state, search trials, chosen inputs and findings."""

import zlib
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

# The findings that give the range of a driver, and how each is picked from several.
DRIVER_RANGE = {"driver_low": min, "driver_high": max}


@dataclass
class State:
    """What a model keeps between runs, as data: JSON-ready `notes` and named `arrays`."""

    notes: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """One search candidate. A lower `score` is better; `effort` is the share of a full evaluation it got."""

    optimiser: str
    generation: int
    parameters: dict[str, Any]
    score: float
    status: str  # complete, stopped, cached or failed
    effort: float = 1.0
    seconds: float = 0.0


@dataclass(frozen=True)
class Decomposition:
    """What a model chose before training, on the history that ends at grid step `origin`.

    `notes` go into the model's state, and `trials` are those of the search for VMD's α and K. `origin` is None
    if nothing was chosen: the history was too short, or `failure` says what went wrong.
    """

    origin: int | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    failure: str | None = None

    @property
    def inputs(self) -> list[str]:
        """The input series, the target first."""
        return self.notes.get("inputs", [])

    @property
    def settings(self) -> dict[str, Any]:
        """`modes` (K) and, for VMD, `alpha`. Empty for MODWT, whose settings are searched with the network's."""
        return self.notes.get("settings", {})


@dataclass(frozen=True)
class Finding:
    """One thing that a model learned, such as `Finding("feature_rank", "do", 2)`."""

    topic: str
    name: str
    value: float | None = None
    text: str | None = None


def seed_of(*parts: object) -> int:
    """A seed that depends on its parts alone, such as target, model and origin."""
    return zlib.crc32("|".join(map(str, parts)).encode())
