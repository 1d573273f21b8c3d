"""What follows a run's record: the status, the tables' copies, the report, the notifications and its page in the UI.

An error here is a problem of the run, and does not fail it.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from prefect import get_run_logger

from wqcast.flows.parameters import with_field_names
from wqcast.flows.reporting.artifacts import publish_artifacts
from wqcast.flows.reporting.channels import notify
from wqcast.flows.reporting.console import show
from wqcast.flows.runtime.schedule import scheduled_time
from wqcast.flows.stages import deliver, report
from wqcast.tasks.project import Project
from wqcast.tasks.settings.outputs import Destination
from wqcast.tasks.status.publish import publish_status
from wqcast.tasks.status.run_summary import status_after, summary_lines
from wqcast.tasks.status.snapshot import Status
from wqcast.tasks.store.runs import Run, explain, record_run


class _Closing:
    """The steps that follow a run's record. They share one status for as long as that record stays the same."""

    def __init__(self, project: Project, run: Run) -> None:
        self._project, self._run = project, run
        self._known: Status | None = None

    def _status(self) -> Status:
        self._known = self._known or status_after(self._project, self._run)
        return self._known

    @contextmanager
    def _recording_problems(self) -> Iterator[None]:
        """Write the run's record again if this block adds a problem."""
        before = len(self._run.problems)
        yield
        if len(self._run.problems) > before:
            self._known = None  # a status lists the run's problems
            with suppress(OSError):
                record_run(self._project, self._run)

    @contextmanager
    def _step(self, name: str, failure: str) -> Iterator[None]:
        """Record an error in this block as a problem of the run, and go on."""
        with self._recording_problems():
            try:
                yield
            except Exception as error:
                self._run.note(name, [f"{failure}: {explain(error)}"], [])

    def publish_status(self) -> None:
        with self._step("status", "could not be written"):
            publish_status(self._project, self._status())

    def deliver(self, then: Callable[[], None] = lambda: None) -> None:
        """Deliver the tables, and `then` do something. If either changed the run's record, deliver that too."""
        before = len(self._run.problems)
        reached = self._deliver_to(self._project.settings.outputs)
        then()
        if len(self._run.problems) > before:
            self._deliver_to(reached)

    def _deliver_to(self, destinations: list[Destination]) -> list[Destination]:
        """Returns the destinations that were reached."""
        with self._recording_problems():
            return [] if self._run.interrupted else deliver(self._run, self._project, destinations)

    def report_and_notify(self) -> None:
        project, run = self._project, self._run
        if not run.late:
            with self._step("report", "could not be written"):
                run.report = report(project, self._status())
        if not run.interrupted:
            with self._recording_problems():
                run.note("notifications", notify(project, run, self._status), [])

    def sum_up(self) -> Status | None:
        """The status that the run leaves, whose short form becomes the run's summary. None if that failed."""
        with self._step("summary", "could not be made"):
            self._run.summary += summary_lines(self._status())
        return self._known


def close_live(project: Project, run: Run) -> None:
    """The copies come before the report and the notifications, so that those can tell of one that failed."""
    closing = _Closing(project, run)
    if not run.late:
        closing.publish_status()
    closing.deliver(then=closing.report_and_notify)
    _log(project, run, None if run.late else closing.sum_up())


def close_backfill(project: Project, run: Run) -> None:
    _Closing(project, run).deliver()
    _log(project, run)


def _log(project: Project, run: Run, status: Status | None = None) -> None:
    logger = get_run_logger()
    for level, lines in ((logging.INFO, run.summary + run.notices), (logging.WARNING, run.problems)):
        for line in filter(None, lines):
            logger.log(level, "%s", with_field_names(line))
    if scheduled_time():
        # No command is waiting to print the outcome.
        show(" ".join(filter(None, [f"The {run.kind} run's outcome: {run.outcome}.", run.failure, *run.problems])))
    try:
        publish_artifacts(project, run, status)
    except Exception as error:
        logger.warning("The artifacts could not be made: %s", explain(error))
