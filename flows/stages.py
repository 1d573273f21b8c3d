"""The stages that the nightly run and a backfill share, as Prefect tasks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import pandas as pd
from prefect import Task, runtime
from prefect.cache_policies import NO_CACHE

from wqcast.flows.sealed import Sealed
from wqcast.flows.workers import Workers
from wqcast.tasks.forecast import make_forecast
from wqcast.tasks.ingest import ingest_source
from wqcast.tasks.inputs import Inputs
from wqcast.tasks.origin import Origin
from wqcast.tasks.project import Project
from wqcast.tasks.publish.results import Results, tabulate
from wqcast.tasks.publish.tables import Output
from wqcast.tasks.runs import Run, record_run
from wqcast.tasks.train import plan_members
from wqcast.tasks.warn import plan_classifiers, warn

T = TypeVar("T")


def stage(run: Run, name: str, about: str, work: Callable[[], T]) -> T:
    """Do `work` as a named task run. A closure keeps Prefect from walking through large arguments."""
    task = Task(
        lambda: Sealed(work()),
        name=name,
        task_run_name=f"{name} {about}".strip(),
        cache_policy=NO_CACHE,
        persist_result=False,
    )
    with run.stage(name):
        return task().value


@contextmanager
def recorded(project: Project, kind: str) -> Iterator[Run]:
    """A run whose record is written last, however it ends."""
    run = Run(str(runtime.flow_run.id), kind)
    try:
        Output(project).prepare()
        yield run
    except BaseException as error:
        run.failure = str(error) or type(error).__name__
        with suppress(OSError):
            record_run(project, run)
        raise
    record_run(project, run)


def ingest(run: Run, project: Project) -> None:
    for source in project.settings.sources:
        found = stage(run, "ingest", source.name, lambda: ingest_source(project, source, run.started_at))  # noqa: B023
        run.note(f"source {source.name}", found.problems, found.notices)


def validate(run: Run, project: Project, moment: pd.Timestamp | None) -> Inputs:
    inputs = stage(run, "validate", "", lambda: Inputs(project, moment))
    run.as_of = inputs.moment
    Output(project).write("quality", run.file_name, inputs.quality, run_id=run.run_id, as_of=inputs.moment)
    return inputs


def train_and_forecast(run: Run, pool: Workers, origin: Origin, about: str) -> Results:
    with run.stage("train"):
        members, classifiers = plan_members(origin), plan_classifiers(origin)
        trained = pool.run([*members, *classifiers], about)
    forecast = stage(run, "forecast", about, lambda: make_forecast(origin, members, trained[: len(members)]))
    warnings = stage(run, "warn", about, lambda: warn(origin, forecast, trained[len(members) :]))
    run.note(origin.name, forecast.problems + warnings.problems, forecast.notices + warnings.notices)
    run.origins += 1
    with run.stage("publish"):
        return tabulate(origin, forecast, warnings)
