"""The backfill flow: the nightly run's work at each past origin, in a lineage of its own."""

from functools import partial

from prefect import flow

from wqcast.flows.progress import tracked
from wqcast.flows.stages import ingest, recorded, stage, train_and_forecast, validate
from wqcast.flows.workers import Workers, workers
from wqcast.tasks.backfill import Plan, Request
from wqcast.tasks.errors import RunFailed
from wqcast.tasks.fingerprint import fingerprint
from wqcast.tasks.lineage import Checkpoint, lineage_lock
from wqcast.tasks.project import Project
from wqcast.tasks.runs import Run
from wqcast.tasks.times import local, stamp


@flow(name="wqcast-backfill", persist_result=False)
def backfill(
    folder: str,
    start: str,
    end: str,
    every: str = "1d",
    models: list[str] | None = None,
    retrain_every: str | None = None,
    as_known: bool = False,
    overwrite: bool = False,
) -> Run:
    """Forecast from each past origin, ends included. Origins whose inputs have not changed are skipped."""
    project = Project.open(folder, models)
    request = Request.parse(project, start, end, every, retrain_every, as_known, overwrite)
    with recorded(project, "backfill") as run, workers(project) as pool:
        ingest(run, project)
        inputs = validate(run, project, request.moments[-1])
        plans = [Plan(project, name, request, inputs) for name in project.settings.groups]
        for plan in plans:
            with lineage_lock(project, plan.identity):
                _replay(run, pool, plan)
            stage(run, "verify", plan.name, partial(plan.review, run))
        if not any(plan.covered() for plan in plans):
            raise RunFailed(f"No series has fresh readings at any origin from {start} to {end}.")
    return run


def _replay(run: Run, pool: Workers, plan: Plan) -> None:
    first, checkpoint = stage(run, "resume", plan.name, lambda: plan.resume(run))
    for at in tracked(range(first, len(plan.times)), f"backfill {plan.name}"):
        about = f"{plan.name} {local(stamp(plan.times[at]), plan.project.settings.timezone)}"
        origin, chain = stage(run, "interpolate", about, partial(plan.origin, at, checkpoint))
        checkpoint = Checkpoint(checkpoint.states, chain)
        if origin.series.fresh.any():
            results = train_and_forecast(run, pool, origin, about)
            checkpoint = Checkpoint(results.states, chain)
            stage(run, "publish", about, partial(plan.publish, at, origin, results, chain))
    run.data_fingerprint = fingerprint(run.data_fingerprint, checkpoint.chain)
