"""Sending notifications through Prefect's blocks."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wqcast.flows.runtime.failures import TaskRunFailed
from wqcast.tasks.project import Project
from wqcast.tasks.settings.operations import Channel
from wqcast.tasks.status.messages import Notification, compose_message
from wqcast.tasks.status.notifications import SentLog, run_notifications, status_notifications
from wqcast.tasks.status.snapshot import Status
from wqcast.tasks.store.runs import Run, explain


def _block(channel: Channel) -> Any:
    from prefect.blocks import notifications
    from prefect.blocks.core import Block

    if channel.block:
        try:
            return Block.load(channel.block)
        except ValueError:
            raise TaskRunFailed("the Prefect server in use has no such block") from None
    if not (url := os.environ.get(channel.url_env or "")):
        raise TaskRunFailed("that environment variable is not set")
    if channel.kind == "webhook":
        payload = {"subject": "{{subject}}", "body": "{{body}}", "text": "{{subject}}\n{{body}}"}
        return notifications.CustomWebhookNotificationBlock(name="wqcast", url=url, json_data=payload)
    if channel.kind == "teams":
        try:
            return notifications.MicrosoftTeamsWebhook(url=url, include_image=False)
        except ValueError:
            raise TaskRunFailed("Teams takes only the URL of a Workflows webhook") from None
    return (notifications.SlackWebhook if channel.kind == "slack" else notifications.AppriseNotificationBlock)(url=url)


@contextmanager
def _unlogged(*names: str) -> Iterator[None]:
    """Silence these loggers, which would log a webhook's address. The address is a secret."""
    levels = {logging.getLogger(name): logging.getLogger(name).level for name in names}
    try:
        for logger in levels:
            logger.setLevel(logging.CRITICAL)
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _send(channel: Channel, subject: str, body: str) -> str | None:
    """Send a message, and return why it failed, if it did: never the error's own text, which may hold the address."""
    try:
        with _unlogged("apprise", "httpx"):
            block = _block(channel)
            with block.raise_on_failure():
                block.notify(body, subject, _sync=True)
    except TaskRunFailed as error:
        return str(error)
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        return f"the reply was HTTP {status}" if status else f"{type(error).__name__}; check its address"
    return None


def notify(project: Project, run: Run, status: Callable[[], Status] | None = None) -> list[str]:
    """Send each channel what it has not had yet, and return the problems. Failed deliveries are retried next run.

    `status` gives the status after the run. Without it, as for a run that died, only its own faults are told.
    """
    channels, title = project.settings.operations.notify, project.settings.title or project.folder.name
    sent_log, problems = SentLog(project.state), []
    notifications, complete = run_notifications(project, run), not (run.failure or run.late)
    try:
        # A late run, or one that failed before it had a moment, has not seen the present readings.
        if status and channels and run.as_of and not run.late:
            notifications += status_notifications(status())
    except Exception as error:
        # The run's own failure must still go out, and so must this one.
        problems.append(f"alerts could not be prepared: {explain(error)}")
        notifications, complete = [*notifications, Notification("problem", "unprepared", problems[0])], False
    for channel in channels:
        wanted = [item for item in notifications if item.topic in channel.on]
        unsent = sent_log.unsent(channel, wanted, run)
        if unsent and (
            fault := _send(channel, *compose_message(title, unsent, f"Report: {project.report}", channel.kind))
        ):
            problems.append(f"the message to {channel.name} was not sent: {fault}.")
            # Nor is anything remembered that the lost message stood for.
            wanted = [item for item in wanted if item.text and item not in unsent]
        sent_log.record(channel, wanted, run, complete)
    # On a full or read-only disk, a message twice is better than none.
    with suppress(OSError):
        sent_log.save(channels)
    return problems


def notify_unreadable(folder: Path, reason: str) -> None:
    """Report broken settings to the channels that the last run knew."""
    failure = [Notification("failure", "", reason)]
    for channel in SentLog(folder / "state").channels:
        if "failure" in channel.on:
            _send(channel, *compose_message(folder.name, failure, f"Project: {folder}", channel.kind))
