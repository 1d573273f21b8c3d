"""A run from its first moment to its last: its lock, its record, the report, and telling people."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from prefect import get_run_logger, runtime
from prefect.context import FlowRunContext

from wqcast.flows.artifacts import publish_artifacts
from wqcast.flows.notify import notify, notify_unreadable
from wqcast.flows.progress import say, show
from wqcast.flows.steps import step
from wqcast.tasks.errors import UserError
from wqcast.tasks.lineage import LIVE, lineage_lock
from wqcast.tasks.project import Project
from wqcast.tasks.publish.tables import Output
from wqcast.tasks.runs import BACKFILL, NIGHTLY, Run, bury_dead, explain, record_run, under_way
from wqcast.tasks.times import local

LONGEST_WAIT = 600  # seconds; a run started earlier than that was started by hand


def nightly_name() -> str:
    folder, as_of = runtime.flow_run.parameters["folder"], runtime.flow_run.parameters.get("as_of", "now")
    if as_of == "now":
        with suppress(UserError):
            as_of = local(_scheduled() or pd.Timestamp.now("UTC"), Project.open(folder).settings.timezone)
    return f"{Path(folder).name} as of {as_of}"


def backfill_name() -> str:
    parameters = runtime.flow_run.parameters
    return f"{Path(parameters['folder']).name} {parameters['start']} to {parameters['end']}"


def _scheduled() -> pd.Timestamp | None:
    """The time that this run was scheduled for, if it is a deployment's."""
    context = FlowRunContext.get()
    flow_run = context.flow_run if context else None
    if flow_run and flow_run.deployment_id and flow_run.expected_start_time:
        return pd.Timestamp(flow_run.expected_start_time).tz_convert("UTC").as_unit("us")
    return None


def _wait_until_due() -> None:
    """Prefect starts scheduled runs some seconds early, which would put a midnight run's origin a step back."""
    if scheduled := _scheduled():
        while 0 <= (early := (scheduled - pd.Timestamp.now("UTC")).total_seconds()) <= LONGEST_WAIT:
            time.sleep(early + 0.001)


def due(run: Run) -> pd.Timestamp:
    """What `now` means: a scheduled run's own time, however late it starts."""
    return min(_scheduled() or run.started_at, run.started_at)


@contextmanager
def waiting_for(lock: FileLock) -> Iterator[None]:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        say("Waiting for another run of this project to finish")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _recorded(project: Project, kind: str, close: Callable[[Project, Run], None]) -> Iterator[Run]:
    """A run whose record is written last, however it ends. `close` follows the record."""
    run = Run(str(runtime.flow_run.id), kind)
    with under_way(project, run):
        try:
            Output(project).prepare()
            yield run
        except BaseException as error:
            run.fail(error)
            raise
        finally:
            try:
                record_run(project, run)
            except OSError as error:
                run.fail(error)
                raise
            finally:
                close(project, run)


@contextmanager
def live_run(project: Project) -> Iterator[Run]:
    """Live runs of one project take turns."""
    _wait_until_due()
    with waiting_for(lineage_lock(project, LIVE)), _recorded(project, NIGHTLY, _close_live) as run:
        for dead in bury_dead(project):
            run.notices.append(f"An earlier {dead.kind} run never finished; it is now recorded as failed.")
            if dead.kind == NIGHTLY:
                run.note("notifications", notify(project, dead), [])
        yield run


@contextmanager
def backfill_run(project: Project) -> Iterator[Run]:
    with _recorded(project, BACKFILL, _log) as run:
        yield run


def _write_report(project: Project) -> Path:
    from wqcast.tasks.report import write_report

    return write_report(project)


def _close_live(project: Project, run: Run) -> None:
    """None of this can fail the run: what goes wrong is one more of its problems."""
    known = len(run.problems)
    if not run.late:
        try:
            run.report = step("report", "", lambda: _write_report(project))
        except Exception as error:
            run.note("report", [f"could not be written: {explain(error)}"], [])
    if not run.interrupted:
        run.note("notifications", notify(project, run), [])
    if len(run.problems) > known:
        with suppress(OSError):
            record_run(project, run)
    _log(project, run)


def _log(project: Project, run: Run) -> None:
    logger = get_run_logger()
    for level, lines in ((logging.INFO, run.summary + run.notices), (logging.WARNING, run.problems)):
        for line in lines:
            logger.log(level, "%s", line)
    if _scheduled():
        # No command is waiting to print the outcome.
        show(" ".join([f"The {run.kind} run's outcome: {run.outcome}.", run.failure or "", *run.problems]).strip())
    try:
        publish_artifacts(project, run)
    except Exception as error:
        logger.warning("The artifacts could not be made: %s", explain(error))


def mourn(project: Project) -> None:
    """Record the runs that were killed, and say so on the report and to people, without waiting for the next run."""
    with suppress(Timeout), lineage_lock(project, LIVE).acquire(timeout=0):
        for dead in bury_dead(project):
            if dead.kind == NIGHTLY:
                for problem in notify(project, dead):
                    show(f"Problem: notifications: {problem}")
                try:
                    _write_report(project)
                except Exception as error:
                    show(f"The report could not be written: {explain(error)}")


def after_crash(flow: Any, flow_run: Any, state: Any) -> None:
    """Prefect's runner calls this when a run's process dies."""
    with suppress(UserError, OSError):
        mourn(Project.open(flow_run.parameters["folder"]))


def after_refusal(folder: str, kind: str, error: UserError) -> None:
    """A scheduled run that cannot even read its settings must still be heard of."""
    if _scheduled():
        show(f"wqcast: {error}")
        if kind == NIGHTLY:
            notify_unreadable(Path(folder), str(error))
