"""Planning a backfill: its lineage, its origins, and where it can resume."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from wq_models.timegrid import Duration
from wqcast.tasks.common.times import local, moments, parse_duration, stamp
from wqcast.tasks.errors import RunFailed, UserError
from wqcast.tasks.interpolate.origin import BACKFILL, ISSUED, Origin, origin_at
from wqcast.tasks.interpolate.timeline import Timeline, steps_fingerprint
from wqcast.tasks.lineages.empty_origins import possible_origins
from wqcast.tasks.project import Project
from wqcast.tasks.publish.results import Results, publish_origin
from wqcast.tasks.publish.superseded import WARNING_TABLES, issued_rows
from wqcast.tasks.settings import Settings
from wqcast.tasks.settings.groups import Group
from wqcast.tasks.store.checkpoints import Checkpoint, Lineage
from wqcast.tasks.store.digests import fingerprint
from wqcast.tasks.store.repair import with_repair
from wqcast.tasks.store.runs import Run, check_stored
from wqcast.tasks.store.tables import Output, file_name
from wqcast.tasks.validate.inputs import Inputs
from wqcast.tasks.verify import publish_metrics, verify_forecasts

HAD_FAILURE = "+flawed"
# What a backfill writes at an origin. The forecast is last, since it says whose they are.
ORIGIN_TABLES = ("members", "weights", "trials", "learned", *WARNING_TABLES, "verified", "forecasts")
KEEP_EVERY = 16  # origins between the checkpoints that a correction can resume from
LOOK_AHEAD = 3  # origins; enough to keep the workers busy while one is blended and published


@dataclass(frozen=True)
class Request:
    moments: list[pd.Timestamp]
    every: Duration
    retrain_every: Duration | None = None
    as_known: bool = False
    overwrite: bool = False
    revised: bool = False

    @classmethod
    def parse(
        cls, project: Project, start: str, end: str, every: str, retrain_every: str | None, *switches: bool
    ) -> "Request":
        spacing = parse_duration(every, "--every")
        retraining = parse_duration(retrain_every, "--retrain-every") if retrain_every else None
        times = moments(start, end, spacing, project.settings.timezone, pd.Timestamp.now("UTC"))
        return cls(times, spacing, retraining, *switches)


def check_backfill(folder: str, start: str, end: str, every: str = "1d", **options: Any) -> Project:
    """The project, once the settings and the arguments are known to be sound."""
    project = Project.open(folder, options.get("models"))
    Request.parse(project, start, end, every, options.get("retrain_every"))
    if options.get("as_known") and options.get("revised"):
        raise UserError("--as-known and --revised contradict each other. Give one of them, or neither.")
    check_stored(project)
    return project


def nothing_covered(run: Run, start: str, end: str) -> RunFailed:
    causes = "".join(f" {line}" for line in run.problems)
    return RunFailed(f"No series could be forecast at any origin from {start} to {end}.{causes or ' None was fresh.'}")


def _made_by(settings: Settings, group: Group) -> tuple[object, ...]:
    """The settings and the release that a backfill's results depend on, in the form that stored identities have.

    That form gives `alert_above` as a number, and ends with whether it was left out.
    """
    resolved = group.model_copy(update={"alert_above": group.alert_threshold})
    stations = sorted((key, each.kind, each.retired) for key, each in settings.stations.items())
    training = settings.training.model_dump_json()
    return resolved.model_dump_json(), training, stations, version("wqcast"), group.alert_above is None


class Backfill:
    """One group's part of a backfill. Run times that fall in the same step make one origin.

    An origin's chain fingerprints every input up to and including its own. Once a model has failed, the chains
    of that origin and all later ones are saved with `HAD_FAILURE` after them: a killed backfill resumes past those,
    and a finished one does them again.
    """

    def __init__(self, project: Project, group: str, request: Request, inputs: Inputs, run: Run) -> None:
        self.project, self.group, self.request, self._inputs, self._run = project, group, request, inputs, run
        self._last, self._suffix = Checkpoint(), ""
        self._ahead: dict[int, Origin] = {}
        self._output = Output(project)
        settings, self._settings = project.settings, project.settings.groups[group]
        grid = settings.grid(self._settings)
        starts = grid.start(grid.index(np.array([moment.timestamp() for moment in request.moments], np.int64)))
        times, first = np.unique(starts, return_index=True)
        # `resume` narrows these two to the origins that may have something to forecast.
        self.times: list[int] = times.tolist()
        self.moments = [request.moments[at] for at in first]
        self._asked = set(self.times)
        self.span = stamp(self.times[0]), stamp(self.times[-1])
        spacing = (request.moments[0], request.every, request.retrain_every, request.as_known, request.revised)
        self.identity = f"backfill-{fingerprint(group, grid, *spacing, *_made_by(settings, self._settings))}"
        self.lineage = Lineage(project, self.identity, group)

    @cached_property
    def timeline(self) -> Timeline:
        """The group's readings as they are today."""
        return Timeline(self._inputs, self.group)

    def retrains(self, index: int) -> bool:
        if self.request.retrain_every is None or not index:
            return True
        # Half a step of slack, because months differ in length.
        start = int(self.span[0].timestamp()) - self._settings.step.seconds // 2
        elapsed = [self.times[k] - start for k in (index - 1, index)]
        return elapsed[0] // self.request.retrain_every.seconds < elapsed[1] // self.request.retrain_every.seconds

    def label(self, index: int) -> str:
        return f"{self.group} {local(stamp(self.times[index]), self.project.settings.timezone)}"

    def _cut(self, index: int) -> Origin:
        moment = self.moments[index]
        timeline = self.timeline if self.request.revised else self.timeline.as_known(moment, self.request.as_known)
        return origin_at(timeline, moment, BACKFILL)

    def look_ahead(self, index: int) -> Iterator[Origin]:
        """Those of the few origins after this one that it has not given yet. They have no saved state."""
        for later in range(index + 1, min(index + 1 + LOOK_AHEAD, len(self.times))):
            if later not in self._ahead:
                self._ahead[later] = self._cut(later)
                yield self._ahead[later]

    def advance(self, index: int) -> Origin:
        """The origin after the last one, which continues from the state so far."""
        origin, parent = self._ahead.pop(index, None) or self._cut(index), self._last
        recent = pd.util.hash_pandas_object(origin.recent, index=False).to_numpy()
        chain = f"{self.identity}.{fingerprint(parent.chain, steps_fingerprint(origin.steps), recent)}"
        self._last = replace(parent, chain=chain)
        return replace(origin, parent=parent, retrain=self.retrains(index))

    def resume(self) -> int:
        """Find the first origin to work on, and load the checkpoint before it."""
        self._drop_empty_origins()
        chains, failed = [""], []
        for index in range(len(self.times)):
            if not self.advance(index).series.fresh.any():
                self.withdraw(self.times[index])
            elif not self._is_done(index, self._last.chain):
                if self._metadata(index).get("chain") != self._last.chain + HAD_FAILURE:
                    break
                failed.append(index)
            chains.append(self._last.chain)
        if len(chains) <= len(self.times):
            first = self._rewind(chains, ("", HAD_FAILURE))
        else:
            first = self._rewind(chains[: failed[0] + 1], ("",)) if failed else len(self.times)
        if first:
            self._run.summary.append(f"{self.group}: skipped {first} of {len(self.times)} origins, done before.")
        if self._suffix:
            self._run.note(self.group, ["a model failed at earlier origins. Repeat the backfill to redo them."], [])
        return first

    def _drop_empty_origins(self) -> None:
        possible = possible_origins(self.timeline, self.moments)
        self.times, self.moments = [self.times[at] for at in possible], [self.moments[at] for at in possible]
        for time in self._stored_kinds().keys() - set(self.times):
            self.withdraw(time)

    def _stored_kinds(self) -> dict[int, str]:
        """The kind of each forecast that is stored at one of the origins asked for."""
        paths = self._output.origins("forecasts", self.group)
        found = {time: self._output.metadata("forecasts", paths[time].name) for time in paths.keys() & self._asked}
        return {time: about["kind"] for time, about in found.items() if about}

    def _rewind(self, chains: list[str], suffixes: tuple[str, ...]) -> int:
        """Go back to the last checkpoint that these chains lead to."""
        saved = set(self.lineage.times())
        for index in range(len(chains) - 1, 0, -1):
            time = self.times[index - 1]
            checkpoint = self.lineage.load(time, self._run.notices) if time in saved else None
            if checkpoint and (suffix := checkpoint.chain.removeprefix(chains[index])) in suffixes:
                self._last, self._suffix = replace(checkpoint, chain=chains[index]), suffix
                return index
        self._last = Checkpoint()
        return 0

    def _metadata(self, index: int) -> dict[str, str]:
        return self._output.metadata("forecasts", file_name(self.group, stamp(self.times[index])))

    def _is_done(self, index: int, chain: str) -> bool:
        """Whether this origin's forecast is there from these very inputs, or is an issued one that stays."""
        metadata = self._metadata(index)
        return metadata.get("chain") == chain or (metadata.get("kind") == ISSUED and not self.request.overwrite)

    def publish(self, origin: Origin, results: Results) -> None:
        index, chain = self.times.index(origin.time), self._last.chain
        self._last, self._suffix = (
            Checkpoint(results.states, chain),
            HAD_FAILURE if results.has_failures else self._suffix,
        )
        self.lineage.save(self.times[index], Checkpoint(results.states, chain + self._suffix))
        if not self._is_done(index, chain):
            about, overwrite = {"chain": chain + self._suffix}, self.request.overwrite
            with_repair(self.project, self._run, lambda: publish_origin(origin, results, about, overwrite))
        self.lineage.keep({*self.times[:index:KEEP_EVERY], *self.times[max(0, index - 1) : index + 1]})
        self._run.origins += 1

    def withdraw(self, time: int) -> None:
        """Remove what this backfill made at an origin that a correction has left with nothing to forecast."""
        output, as_of = self._output, stamp(time)
        name = file_name(self.group, as_of)
        with output.lock():
            if not output.metadata("forecasts", name).get("chain", "").startswith(self.identity):
                return
            for part in ("validation", "warnings"):
                output.remove(output.folder / "metrics" / file_name(self.group, as_of, part))
            for table in ORIGIN_TABLES:
                if not (table in WARNING_TABLES and issued_rows(output, table, name)):
                    output.remove(output.folder / table / name)

    def covered(self) -> int:
        return len(self._stored_kinds())

    def verify(self, timeline: Timeline) -> None:
        """Verify and score the backfill on all the readings there are now, and count what it left out."""
        run = self._run
        run.data_fingerprint = fingerprint(run.data_fingerprint, self._last.chain)
        verify_forecasts(timeline, run.started_at)
        publish_metrics(timeline, BACKFILL, self.span, run.started_at)
        kinds, asked = list(self._stored_kinds().values()), len(self._asked)
        left = (
            (asked - len(kinds), "had no series fresh enough to forecast"),
            (kinds.count(ISSUED), "keep the forecast that a run issued; --overwrite replaces it"),
        )
        run.note(self.group, [], [f"{count:,} of {asked:,} origins {why}." for count, why in left if count])
        if "chronos-2" in self._settings.models:
            run.note(self.group, [], ["chronos-2 is pretrained, and may have seen these years if the data is public."])
