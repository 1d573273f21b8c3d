"""A Prefect task for each stage, in the order in which they run. The work itself is in `tasks/`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from prefect import task

from wq_models.classifiers.job import ClassifierResult
from wq_models.ensemble.member import MemberJob, MemberResult
from wqcast.flows.reporting.console import say
from wqcast.flows.reporting.progress import Progress
from wqcast.flows.runtime.failures import RetryableFailure, TaskRunFailed, continue_on_error
from wqcast.flows.runtime.task_runs import stage, without_task_runs
from wqcast.flows.workers.dispatch import Workers
from wqcast.flows.workers.jobs import Job
from wqcast.tasks.decompose import plan_decompositions, with_decompositions
from wqcast.tasks.deliver import Delivery, deliver_to
from wqcast.tasks.forecast import Forecast, make_forecast
from wqcast.tasks.ingest import IngestResult, ingest_source
from wqcast.tasks.interpolate.origin import ISSUED, Origin, origin_at
from wqcast.tasks.interpolate.readings_table import publish_readings
from wqcast.tasks.interpolate.timeline import Timeline
from wqcast.tasks.lineages.backfill import Backfill
from wqcast.tasks.lineages.live import Night
from wqcast.tasks.project import Project
from wqcast.tasks.publish.components import component_rows
from wqcast.tasks.publish.results import Results, tabulate
from wqcast.tasks.publish.retention import apply_retention
from wqcast.tasks.report import write_report
from wqcast.tasks.settings.outputs import Destination
from wqcast.tasks.settings.sources import Source
from wqcast.tasks.status.snapshot import Status
from wqcast.tasks.store.repair import check_tables, with_repair
from wqcast.tasks.store.runs import Run
from wqcast.tasks.train import plan_members
from wqcast.tasks.validate.inputs import Inputs, publish_quality
from wqcast.tasks.warn import Warnings, make_warnings, plan_classifiers
from wqcast.tasks.warn.measured import publish_measured
from wqcast.tasks.whatif.usual_weather import with_usual_weather


class Trained(NamedTuple):
    members: list[MemberResult]
    classifiers: list[ClassifierResult]


@stage
@task(task_run_name="check tables")
def check(run: Run, project: Project) -> None:
    """Find the published files that have been damaged, and set them aside."""
    with run.timed("check"), continue_on_error(run, "tables"):
        check_tables(project, run)


@stage
@task(name="ingest", task_run_name="ingest {source.name}")
def _ingest_source(run: Run, project: Project, source: Source, so_far: IngestResult) -> IngestResult:
    """`so_far` adds up the attempts: what one of them stored, the next neither counts nor remarks on."""
    ingested = ingest_source(project, source, run.started_at)
    so_far.added += ingested.added
    so_far.notices += ingested.notices
    ingested = replace(ingested, added=so_far.added, notices=so_far.notices)
    if ingested.problems:
        failure = RetryableFailure if ingested.retry else TaskRunFailed
        raise failure(" ".join(ingested.problems), result=ingested)
    return ingested


def ingest(run: Run, project: Project) -> list[IngestResult]:
    """Store what is new in each source. Each has its own task run, which is retried where that may help."""
    ingest_one, results = _ingest_source.with_retries(project.settings.operations.retry_seconds), []
    for source in project.settings.sources:
        where = f"source {source.name}"
        with run.timed("ingest"), continue_on_error(run, where):
            results.append(ingest_one(run, project, source, IngestResult(source.name)))
            run.source_problems += run.note(where, results[-1].problems, results[-1].notices)
    return results


@stage
@task(task_run_name="validate")
def validate(
    run: Run, project: Project, ingested: list[IngestResult], moment: pd.Timestamp | None, is_now: bool = False
) -> Inputs:
    """Check and flag the stored readings, and write the `quality` table.

    A run that `is_now` may use the weather forecast that it has just fetched, some seconds after its moment.
    """
    say(f"New readings: {sum(source.added for source in ingested):,}")
    with run.timed("validate"):
        inputs = Inputs(project, moment, fetched_at=run.started_at if is_now else None)
        run.as_of = inputs.moment
        publish_quality(inputs, run)
    return inputs


@stage
@task(task_run_name="interpolate {group}")
def interpolate(run: Run, inputs: Inputs, group: str) -> tuple[Timeline, Origin]:
    """Put a group's readings on its grid, write them to `readings` with short gaps filled, and cut at the origin."""
    with run.timed("interpolate"):
        timeline = Timeline(inputs, group)
        if not run.late:
            with continue_on_error(run, f"{group} readings"):
                publish_readings(timeline, inputs.moment)
        return timeline, origin_at(timeline, inputs.moment, ISSUED)


@stage
@task(task_run_name="compare {origin.name}")
def compare(run: Run, timeline: Timeline, origin: Origin) -> None:
    """Hold the readings against the limits and last night's forecast. This is published whatever the models do."""
    if not run.late:
        with run.timed("compare"), continue_on_error(run, f"{origin.name} breaches"):
            with_repair(origin.project, run, lambda: publish_measured(timeline, origin, origin.moment))


@stage
@task(task_run_name="resume {night.group}")
def resume(run: Run, night: Night, origin: Origin) -> Origin:
    """Load the models that the night before saved."""
    with run.timed("resume"):
        return night.resume(origin)


@stage
@task(task_run_name="decompose {origin.name}")
def decompose(run: Run, pool: Workers, origin: Origin) -> list[MemberJob]:
    """Choose VMD's α and K and the inputs of the members that decompose, and hand them on in the training jobs."""
    with run.timed("decompose"), without_task_runs():
        jobs = plan_members(origin)
        return with_decompositions(jobs, pool.run(plan_decompositions(jobs), origin.name))


def train(run: Run, pool: Workers, origin: Origin, jobs: list[MemberJob]) -> Trained:
    """Train the members and the classifiers on the workers. Each model and target has its own task run."""
    with run.timed("train"):
        all_jobs: list[Job[Any]] = [*jobs, *plan_classifiers(origin)]
        advance = None
        if origin.kind == ISSUED:
            say(f"{origin.name}: forecasting {origin.series.fresh.sum():,} series")
            advance = Progress(origin.name, "models trained", len(all_jobs)).advance
        results = pool.run(all_jobs, origin.name, advance)
    return Trained(results[: len(jobs)], results[len(jobs) :])


@stage
@task(task_run_name="forecast {origin.name}")
def forecast(run: Run, origin: Origin, jobs: list[MemberJob], members: list[MemberResult]) -> Forecast:
    """Blend and calibrate the members' forecasts."""
    with run.timed("forecast"):
        blended = make_forecast(origin, jobs, members)
    run.note(origin.name, blended.problems, blended.notices)
    return blended


@stage
@task(task_run_name="warn {origin.name}")
def warn(run: Run, origin: Origin, blended: Forecast, classifiers: list[ClassifierResult]) -> Warnings:
    """Work out the chance of breaking each limit. If that fails, the forecast is still published."""
    with run.timed("warn"), continue_on_error(run, f"{origin.name} warnings"):
        warnings = make_warnings(origin, blended, classifiers)
        run.note(origin.name, warnings.problems, warnings.notices)
        return warnings
    problem = "the forecast is published without risks or classes."
    run.note(origin.name, [problem], [])
    raise TaskRunFailed(problem, result=Warnings(problems=[problem]))


@stage
@task(task_run_name="explain {origin.name}")
def explain(run: Run, pool: Workers, origin: Origin, blended: Forecast, warnings: Warnings) -> Warnings:
    """Work out what each alert's chance would be in usual weather. If that fails, the alerts are still published."""
    with run.timed("explain"), without_task_runs(), continue_on_error(run, f"{origin.name} explain"):
        return with_usual_weather(origin, blended, warnings, lambda jobs: pool.run(jobs, origin.name))
    return warnings


@stage
@task(task_run_name="publish {origin.name}")
def publish(run: Run, lineage: Night | Backfill, origin: Origin, blended: Forecast, warnings: Warnings) -> Results:
    """Save the models and write the origin's tables."""
    with run.timed("publish"):
        results = tabulate(origin, blended, warnings)
        if origin.kind == ISSUED:
            with continue_on_error(run, f"{origin.name} components"):
                results = replace(results, components=component_rows(origin, results.states))
        lineage.publish(origin, results)
    return results


@stage
@task(task_run_name="publish {origin.name}")
def publish_without_forecast(run: Run, night: Night, origin: Origin) -> None:
    """Bring `latest` up to date for a group that is too stale to forecast, or that keeps its issued forecast."""
    with run.timed("publish"):
        night.publish_without_forecast(origin)


@stage
@task(task_run_name="verify {lineage.group}")
def verify(run: Run, lineage: Night | Backfill, timeline: Timeline) -> None:
    """Compare earlier forecasts with the readings that have arrived since, in `verified` and `metrics`."""
    with run.timed("verify"):
        with_repair(lineage.project, run, lambda: lineage.verify(timeline))


@stage
@task(task_run_name="prune")
def prune(run: Run, project: Project) -> None:
    """Remove what is older than the settings keep."""
    with run.timed("prune"), continue_on_error(run, "retention"):
        apply_retention(project)


@stage
@task(name="deliver", task_run_name="deliver {destination.name}")
def _deliver_to(project: Project, destination: Destination) -> Delivery:
    delivery = deliver_to(project, destination)
    if delivery.problem:
        raise (RetryableFailure if delivery.retry else TaskRunFailed)(delivery.problem, result=delivery)
    return delivery


def deliver(run: Run, project: Project, destinations: list[Destination]) -> list[Destination]:
    """Bring each copy of the tables up to date. Returns the destinations that were reached."""
    send, reached = _deliver_to.with_retries(project.settings.operations.retry_seconds), []
    for destination in destinations:
        if (delivery := send(project, destination)).problem:
            run.note(f"output {destination.name}", [delivery.problem], [])
        else:
            reached.append(destination)
            say(delivery.summary)
    return reached


@stage
@task(task_run_name="report")
def report(project: Project, status: Status) -> Path:
    """Write the morning page."""
    return write_report(project, known=status)
