"""Cutting the job of a member that keeps no state into blocks of stations, which can run side by side.

The blocks follow from the stations and targets alone, so the forecast is the same on any number of workers.
"""

import math
from dataclasses import dataclass

import numpy as np

from wq_models.arrays import Integers
from wq_models.history import History
from wq_models.preprocessing.windows import Anchors
from wq_models.results import DRIVER_RANGE, Finding

# A pretrained model forecasts a block's series together, and they learn from each other. Larger blocks take more
# memory, and leave fewer to share among the workers.
MAX_SERIES, MAX_STATIONS = 64, 16


@dataclass(frozen=True)
class Block:
    """Some rows of a history, forecast from the origin after `length` steps."""

    stations: Integers
    length: int

    def of(self, history: History) -> History:
        own = history.of_stations(self.stations)
        return own if self.length == history.length else own.cut(self.length)


def plan_blocks(anchors: Anchors, targets: int) -> list[Block]:
    """Blocks of nearly equal size, in the order of the anchors, which are in time order."""
    most = min(MAX_STATIONS, max(1, MAX_SERIES // targets))
    by_origin = ((int(at), anchors.stations[anchors.origins == at]) for at in np.unique(anchors.origins))
    return [
        Block(stations, at) for at, rows in by_origin for stations in np.array_split(rows, math.ceil(len(rows) / most))
    ]


def joined_findings(findings: list[Finding]) -> list[Finding]:
    """Each of the blocks' findings once. A driver's range spans those of all blocks."""
    found: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        kept = found.setdefault((finding.topic, finding.name), finding)
        if extreme := DRIVER_RANGE.get(finding.topic):
            found[finding.topic, finding.name] = extreme(kept, finding, key=lambda each: each.value or 0)
    return list(found.values())
