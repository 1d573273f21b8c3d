"""The nightly flow: ingest, validate, interpolate, train, forecast, decompose, publish."""

from prefect import flow

from wqcast.flows.stages import ingest, recorded, stage, train_and_forecast, validate
from wqcast.flows.workers import Workers, workers
from wqcast.tasks.decompose import decompose
from wqcast.tasks.inputs import Inputs, run_moment
from wqcast.tasks.lineage import LIVE, lineage_lock
from wqcast.tasks.live import Night, nothing_fresh
from wqcast.tasks.project import Project
from wqcast.tasks.runs import Run


@flow(name="wqcast-nightly", persist_result=False)
def nightly(folder: str, as_of: str = "now", models: list[str] | None = None) -> Run:
    """Retrain and publish a project's forecasts. `as_of` is `now`, `latest` or a time."""
    project = Project.open(folder, models)
    with lineage_lock(project, LIVE), recorded(project, "nightly") as run, workers(project) as pool:
        moment = run_moment(project, as_of, run.started_at)
        ingest(run, project)
        inputs = validate(run, project, moment)
        nights = [_group(run, pool, project, inputs, name) for name in project.settings.groups]
        if not run.origins:
            raise nothing_fresh(project, nights, inputs.moment)
    return run


def _group(run: Run, pool: Workers, project: Project, inputs: Inputs, name: str) -> Night:
    night = stage(run, "interpolate", name, lambda: Night(project, inputs, name, run))
    if night.origin.series.fresh.any():
        results = train_and_forecast(run, pool, night.origin, name)
        components = stage(run, "decompose", name, lambda: decompose(night.origin, results.states))
        stage(run, "publish", name, lambda: night.publish(results, components))
    stage(run, "verify", name, night.review)
    return night
