"""The nightly flow: ingest, validate, interpolate, train, forecast, decompose, publish."""

from functools import partial

import pandas as pd

from wqcast.flows.launch import project_flow
from wqcast.flows.outcome import due, live_run, nightly_name
from wqcast.flows.stages import ingest, stage, train_and_forecast, validate
from wqcast.flows.steps import isolated
from wqcast.flows.workers import Workers, workers
from wqcast.tasks.decompose import decompose
from wqcast.tasks.inputs import run_moment
from wqcast.tasks.live import Night, check_nightly, nothing_published
from wqcast.tasks.project import Project
from wqcast.tasks.repair import repairing
from wqcast.tasks.runs import NIGHTLY, Run


@project_flow(NIGHTLY, nightly_name, check_nightly)
def nightly(folder: str, as_of: str = "now", models: list[str] | None = None) -> Run:
    """Retrain and publish a project's forecasts. `as_of` is `now`, `latest` or a time."""
    project, nights = Project.open(folder, models), []
    with live_run(project) as run, workers(project) as pool:
        ingest(run, project)
        inputs = validate(run, project, run_moment(project, as_of, due(run)))
        for name in project.settings.groups:
            with isolated(run, name):
                nights.append(stage(run, "interpolate", name, partial(Night, project, inputs, name, run)))
                _group(run, pool, nights[-1], name)
        if not run.origins:
            raise nothing_published(project, nights, run)
    return run


def _group(run: Run, pool: Workers, night: Night, name: str) -> None:
    if night.to_forecast:
        results = train_and_forecast(run, pool, night.origin)
        components = pd.DataFrame()
        with isolated(run, f"{name} components"):
            components = stage(run, "decompose", name, lambda: decompose(night.origin, results.states))
        stage(run, "publish", name, lambda: night.publish(results, components))
    stage(run, "verify", name, lambda: repairing(night.origin.project, run, night.review))
