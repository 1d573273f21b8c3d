"""What a run says while it works: a few lines on the terminal, and everything in Prefect's logs."""

import logging
import sys
import time
from contextlib import suppress
from datetime import timedelta
from typing import cast
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.settings import get_current_settings

from wqcast.tasks.errors import RunFailed, UserError
from wqcast.tasks.ingest.describe import printable

EVERY = 5  # seconds between reports


class StepFailed(Exception):
    """Fails a task run whose reason the run reports anyway."""


EXPECTED = (StepFailed, UserError, RunFailed, OSError)


def _ours(record: logging.LogRecord) -> bool:
    raised = type(record.exc_info[1]).__module__ if record.exc_info else ""
    return str(getattr(record, "flow_name", "")).startswith("wqcast-") or raised.startswith("wqcast.")


def _not_ours(record: logging.LogRecord) -> bool:
    return not _ours(record)


def _worth_reading(record: logging.LogRecord) -> bool:
    """An expected failure needs no traceback, and a task run that went well needs no line."""
    if not _ours(record):
        return True
    if record.exc_info and isinstance(record.exc_info[1], EXPECTED):
        record.exc_info = None
    return not (record.name == "prefect.task_runs" and record.getMessage().startswith("Finished in state Completed"))


def quiet_console() -> None:
    """Keep the states of wqcast's runs, and no one else's, off the terminal. PREFECT_LOGGING_LEVEL=DEBUG shows them."""
    if get_current_settings().logging.level == "DEBUG":
        return
    for handler in logging.getLogger().handlers:
        if isinstance(handler, PrefectConsoleHandler):
            handler.addFilter(_not_ours)
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_worth_reading)


def say(message: str) -> None:
    get_run_logger().info("%s", message)
    show(message)


def show(message: str) -> None:
    # A closed pipe, or a log file on a full disk, is no reason to lose the run.
    with suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


class Progress:
    """Reports long work now and then. The first item searches, so an estimate of the time left leaves it out."""

    def __init__(self, what: str, unit: str, total: int, done: int = 0, estimate: bool = False) -> None:
        self._what, self._unit, self._total, self._estimate = what, unit, total, estimate
        self._first = self._done = done
        self._since = self._reported = time.monotonic()
        self._artifact: UUID | None = None

    def advance(self) -> None:
        self._done += 1
        now, timed = time.monotonic(), self._done - self._first - 1
        if not timed:
            self._since = now
        if now - self._reported < EVERY and not (self._done == self._total and (self._artifact or self._estimate)):
            return
        self._reported = now
        message = f"{self._what}: {self._done} of {self._total} {self._unit}"
        if self._estimate and timed and self._done < self._total:
            message += (
                f", about {timedelta(seconds=round((now - self._since) / timed * (self._total - self._done)))} left"
            )
        say(message)
        # A server that is away for a moment is no reason to lose the run.
        with suppress(Exception):
            percent = 100 * self._done / self._total
            if self._artifact:
                update_progress_artifact(self._artifact, percent, message)
            else:
                self._artifact = cast(UUID, create_progress_artifact(percent, description=message))
