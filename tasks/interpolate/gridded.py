"""A group's cells, kept span by span so that only a span that changed is gridded again."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from wq_models.timegrid import Grid
from wqcast.tasks.common.frames import is_one_of
from wqcast.tasks.interpolate.cells import Cells, place_readings
from wqcast.tasks.settings.checks import Drift
from wqcast.tasks.settings.groups import Group
from wqcast.tasks.store.digests import fingerprint
from wqcast.tasks.store.frames import concat_readings, take
from wqcast.tasks.store.spans import ALL_TIME, split
from wqcast.tasks.validate.drift import known_drifts, without_drift
from wqcast.tasks.validate.flags import all_reasons
from wqcast.tasks.validate.indexed import Mask
from wqcast.tasks.validate.inputs import Inputs

STEPS, PARTS = "steps", "parts"


class Gridded:
    """A step is settled once it is over, and every reading and flag in it is known.

    Each span's cells are kept as they will be when all its steps are settled, and are used for the steps that are. The
    steps after those depend on the moment, and are worked out from the readings.
    """

    def __init__(self, inputs: Inputs, group: Group, grid: Grid) -> None:
        self._settings = settings = inputs.project.settings
        self._cache, self._group, self._grid = inputs.cache, group, grid
        sources = sorted(settings.sources_of(group), key=lambda source: source.name)
        self._sources = [(source, inputs.checked[source.name]) for source in sources]
        self._drifts = settings.checks.drifts(settings.timezone)
        days = pd.concat([checked.days for _, checked in self._sources])
        self._days = {name: days[name].to_numpy(np.int64) for name in ("first", "last", "hash", "settled")}
        stored = pd.concat([inputs.stored[source.name].store.days() for source in sources])
        edges = [*(span.start for span in split(stored["first"], stored["rows"])), ALL_TIME.end]
        self._spans = [span for span in pairwise(np.unique(grid.index(edges)).tolist()) if self._touching(*span).any()]
        serving = [source.name for source in sources if source.serves]
        self._rules = fingerprint(
            grid, group.stations, group.targets, serving, settings.glossary, all_reasons(settings)
        )

    def _touching(self, first: int, last: int) -> np.ndarray:
        """Which days have readings that may count in the steps `[first, last)`."""
        start, end = self._grid.start([first, last])
        return (self._days["first"] < end) & (self._days["last"] >= start)

    def _known_drifts(self, first: int, last: int, moment: pd.Timestamp) -> list[Drift]:
        days = self._touching(first, last)
        if not self._drifts or not days.any():
            return []
        start, end = self._days["first"][days].min(), self._days["last"][days].max()
        return [each for each in known_drifts(self._settings, moment) if each.start < end and each.end > start]

    def _first_unsettled(self, first: int, last: int, moment: pd.Timestamp) -> int:
        """The first of the steps `[first, last)` that may not be settled at `moment`, or else `last`."""
        origin = self._grid.index(int(moment.timestamp()))
        unsettled = self._touching(first, last) & (self._grid.index(self._days["settled"]) >= origin)
        return max(first, int(self._grid.index(self._days["first"][unsettled]).min(initial=last)))

    def _inputs(self, first: int, last: int, moment: pd.Timestamp) -> str:
        readings = self._days["hash"][self._touching(first, last)].sum()
        return fingerprint(self._rules, first, last, readings, self._known_drifts(first, last, moment))

    def digest(self, first: int, last: int, moment: pd.Timestamp) -> str:
        """Changes when any cell of these steps may have, as known at `moment`. It reads none of them."""
        settled = self._first_unsettled(first, last, moment) == last
        return fingerprint(self._inputs(first, last, moment), settled or moment)

    def _is_listed(self, readings: pd.DataFrame) -> Mask:
        return is_one_of(readings["station"], self._group.stations)

    def _place(self, first: int, last: int, moment: pd.Timestamp) -> pd.DataFrame:
        start, end = self._grid.start([first, last])
        frames = [
            checked.between(start, end, self._is_listed if self._group.stations and not source.serves else None)
            for source, checked in self._sources
        ]
        readings = without_drift(concat_readings(frames), self._known_drifts(first, last, moment), self._settings)
        return place_readings(readings, self._grid, first, last, self._settings)

    def _frame(self, cells: Cells, kind: str, flags_by: float) -> pd.DataFrame:
        return cells.steps(flags_by) if kind == STEPS else cells.parts(self._group.targets, self._grid.parts)

    def _settled(self, kind: str, span: tuple[int, int], moment: pd.Timestamp) -> pd.DataFrame:
        """A span's cells with all its readings and flags, whether or not they are known at `moment`."""

        def work_out() -> dict[str, pd.DataFrame]:
            cells = Cells.of(self._place(*span, moment), self._settings)
            return {each: self._frame(cells, each, np.inf) for each in (STEPS, PARTS)}

        return self._cache.get(self._inputs(*span, moment), kind, work_out)

    def _placed(self, first: int, last: int, moment: pd.Timestamp) -> pd.DataFrame:
        """`_place`, kept in memory since one origin asks for it several times."""
        return self._cache.get_passing(self._inputs(first, last, moment), lambda: self._place(first, last, moment))

    def cells(
        self, kind: str, first: int, last: int, moment: pd.Timestamp, unfinished: bool = False
    ) -> Iterator[pd.DataFrame]:
        """The cells of steps `[first, last)` as known at `moment`, a frame at a time.

        A reading counts once the step in which it ends is over. With `unfinished`, so do those of the moment's step.
        """
        now, origin = moment.timestamp(), int(self._grid.index(int(moment.timestamp())))
        for span in (span for span in self._spans if span[0] < last and span[1] > first):
            cut, end = self._first_unsettled(*span, moment), min(span[1], origin + 1)
            if max(first, span[0]) < min(last, cut):
                yield _within(self._settled(kind, span, moment), first, min(last, cut))
            if max(first, cut) < min(last, end):
                placed = _within(self._placed(cut, end, moment), first, last)
                over = placed["ended"].to_numpy() <= origin
                if unfinished:
                    over |= (placed["step"].to_numpy() == origin) & (placed["start"].to_numpy() < now)
                usable = take(placed, over & (placed["available"].to_numpy() <= now))
                yield self._frame(Cells.of(usable, self._settings), kind, now)


def _within(rows: pd.DataFrame, first: int, last: int) -> pd.DataFrame:
    return rows.iloc[slice(*np.searchsorted(rows["step"].to_numpy(), [first, last]))]
