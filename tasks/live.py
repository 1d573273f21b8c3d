"""One group's part of a live run: what it starts from and what it replaces."""

from functools import partial

import pandas as pd

from wqcast.tasks.errors import RunFailed
from wqcast.tasks.fingerprint import fingerprint
from wqcast.tasks.inputs import Inputs
from wqcast.tasks.interpolate import steps_fingerprint
from wqcast.tasks.lineage import LIVE, Checkpoint, Lineage, prune_backfills
from wqcast.tasks.origin import ISSUED, Origin
from wqcast.tasks.project import Project
from wqcast.tasks.publish.readings import publish_readings
from wqcast.tasks.publish.results import Results, publish_current, publish_origin, publish_unknown_risks, tidy
from wqcast.tasks.publish.verified import publish_metrics, verify
from wqcast.tasks.runs import Run
from wqcast.tasks.series import gaps_in_service, survey
from wqcast.tasks.times import local, stamp

SCORED_HORIZONS = 30  # `metrics` looks back this many horizons, and at least as many days


class Night:
    """A `late` run is older than the newest forecast: it publishes its own, and replaces nothing current."""

    def __init__(self, project: Project, inputs: Inputs, name: str, run: Run) -> None:
        self._inputs, self._now = inputs, max(run.started_at, inputs.moment)
        settings, group = project.settings, project.settings.groups[name]
        self._timeline, self._lineage = inputs.timeline(name), Lineage(project, LIVE, name)
        steps = self._timeline.at(inputs.moment)
        self._time = int(steps.history.grid.start(steps.history.origin))
        series = survey(steps.history, settings, group)
        parent = self._lineage.parent(self._time, run.notices)
        self.origin = Origin(project, name, group, steps, series, parent, ISSUED)
        newest = max(self._lineage.times(), default=self._time)
        self.late = newest > self._time
        overtaken = f"a newer run ({local(stamp(newest), settings.timezone)}) keeps `latest` and the saved models."
        run.note(name, gaps_in_service(series, settings, group), [overtaken] if self.late else [])
        run.data_fingerprint = fingerprint(run.data_fingerprint, steps_fingerprint(steps))

    def publish(self, results: Results, components: pd.DataFrame) -> None:
        if not self.late:
            self._lineage.save(self._time, Checkpoint(results.states))
            self._lineage.keep(set(self._lineage.times()[-self.origin.project.settings.operations.keep_checkpoints :]))
        publish_origin(self.origin, results)
        if not self.late:
            publish_current(self.origin, results.rows["forecasts"], components)

    def review(self) -> None:
        """Publish the readings and how earlier forecasts fared. This is done for a stale group too."""
        origin, moment = self.origin, self._inputs.moment
        if not self.late:
            if not origin.series.fresh.any():
                publish_current(origin, pd.DataFrame(), pd.DataFrame())
                publish_unknown_risks(origin)
            publish_readings(origin.project, origin.name, self._timeline, moment)
        verify(origin.project, origin.name, partial(self._inputs.timeline, origin.name), self._now)
        back = pd.Timedelta(seconds=SCORED_HORIZONS * max(86_400, origin.group.horizon.seconds))
        publish_metrics(
            origin.project, origin.name, self._timeline, ISSUED, (origin.as_of - back, origin.as_of), moment
        )
        tidy(origin.project)
        prune_backfills(origin.project)


def nothing_fresh(project: Project, nights: list[Night], moment: pd.Timestamp) -> RunFailed:
    zone = project.settings.timezone
    times = [time for night in nights if (time := night.origin.series.newest())]
    if not times:
        return RunFailed(f"There is no reading of any target before {local(moment, zone)}. Check the sources.")
    return RunFailed(
        f"No series is fresh enough to forecast at {local(moment, zone)}: the newest reading is from "
        f"{local(max(times), zone)}. Add newer readings, or run with `--as-of latest`."
    )
