"""A run's notifications, and the record of those that each channel has been sent."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from wq_models.timegrid import DAY
from wqcast.tasks.common.times import local
from wqcast.tasks.interpolate.condition import MAINTENANCE
from wqcast.tasks.project import Project
from wqcast.tasks.settings.operations import Channel
from wqcast.tasks.status.concerns import WATCH, limit_key
from wqcast.tasks.status.limit_wording import limit_finding
from wqcast.tasks.status.messages import Notification
from wqcast.tasks.status.outlook import RUN_REASONS
from wqcast.tasks.status.snapshot import Status
from wqcast.tasks.status.tables import series_key
from wqcast.tasks.status.wording import Wording
from wqcast.tasks.store.atomic import FORMAT, FORMAT_KEY, check_format, replacing
from wqcast.tasks.store.runs import Run

# News that is gone for one night and then back is not told again. After two nights it is.
REMEMBERED = 2.5 * DAY
# A breach that follows another this soon, as low oxygen does each night, is the same news.
SAME_BREACH = DAY


def _problem_key(run: Run, problem: str) -> str:
    """A problem without its counts and times, which change from night to night while the problem stays the same.

    The name of its group or source stays whole. The rest has to go by its text, since it often quotes an error, and one
    source can have several problems. These keys are stored, so changing them sends every standing problem again.
    """
    where = run.noted_about.get(problem, "")
    return where + re.sub(r"(?<![\w.-])\d[\d,:. -]*(?!\w)", "#", problem.removeprefix(where))


def _key(*parts: str) -> str:
    return json.dumps(parts)


def _about_limits(status: Status, wording: Wording) -> Iterator[Notification]:
    """A watch, an alert and a measured breach are each news, in that order. A step back down is not."""
    remembered = status.now.timestamp() + REMEMBERED
    for concern in status.concerns:
        breach, risk, limit = concern.breach, concern.risk, limit_key(concern.limit)
        text = limit_finding(concern, wording).brief
        until = min(risk.time_end.timestamp(), remembered) if risk else 0
        if concern.measured:
            key, began, ended = _key("breach", *limit), breach.last_start.timestamp(), breach.end.timestamp()
            yield Notification("alert", key, text, ended + SAME_BREACH, began)
        if risk and concern.section != WATCH:
            yield Notification("alert", _key("alert", *limit), "" if concern.measured else text, until)
        if risk:
            yield Notification("watch", _key("watch", *limit), text if concern.section == WATCH else "", until)


def _about_series(status: Status, wording: Wording) -> Iterator[Notification]:
    series = status.monitored
    for row in series[~series.why.isin(["", *RUN_REASONS])].itertuples():
        # One fault often turns into another, but one that outlasts the maintenance is news.
        key = _key(MAINTENANCE if row.why == MAINTENANCE else "unknown", *series_key(row))
        yield Notification("stale", key, str(wording.doubt(row)))
    for row, line in zip(status.unusual.itertuples(), wording.unusual(), strict=True):
        yield Notification("watch", _key("unusual", *series_key(row)), str(line))


def run_notifications(project: Project, run: Run) -> list[Notification]:
    """A run's failure and problems. A late run reports only its failure, since its results are already out of date."""
    items = []
    if run.failure:
        text = f"Started {local(run.started_at, project.settings.timezone)}. {run.failure}"
        items.append(Notification("crash" if run.crashed else "failure", run.file_name, text))
    problems = [] if run.late else [line for line in run.problems if line not in run.stale_problems]
    return items + [Notification("problem", _problem_key(run, line), line) for line in problems]


def status_notifications(status: Status) -> list[Notification]:
    """The breaches, alerts, watches and unknown risks that a status holds."""
    wording = Wording(status)
    return [*_about_limits(status, wording), *_about_series(status, wording)]


class SentLog:
    """What each channel has been sent, in `state/notified.json`. If that is lost, current items are sent again."""

    def __init__(self, state: Path) -> None:
        self._path = state / "notified.json"
        # By channel: until when each key is remembered, and the keys that the last sound run no longer had.
        self._sent: dict[str, dict[str, float]] = {}
        self._lapsed: dict[str, list[str]] = {}
        self.channels: list[Channel] = []
        try:
            saved = json.loads(self._path.read_bytes())
            check_format(self._path, saved)
            self.channels = [Channel.model_validate(each) for each in saved["channels"]]
            self._sent = {name: {k: float(v) for k, v in own.items()} for name, own in saved["heard"].items()}
            self._lapsed = {name: list(own) for name, own in saved.get("lapsed", {}).items()}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return

    def _remembered(self, channel: Channel, run: Run) -> dict[str, float]:
        now, lapsed = (run.as_of or run.started_at).timestamp(), set(self._lapsed.get(channel.name, ()))
        sent = self._sent.get(channel.name, {})
        return {key: until for key, until in sent.items() if key not in lapsed or until > now}

    def unsent(self, channel: Channel, items: list[Notification], run: Run) -> list[Notification]:
        known = self._remembered(channel, run)
        return [item for item in items if item.text and (item.key not in known or item.began > known[item.key])]

    def record(self, channel: Channel, items: list[Notification], run: Run, complete: bool) -> None:
        """Record `items` as sent. Only where they are `complete` can it be told which earlier ones have lapsed."""
        known, keys = self._remembered(channel, run), {item.key for item in items}
        gone = known if complete else set(self._lapsed.get(channel.name, ())) & set(known)
        self._lapsed[channel.name] = sorted(set(gone) - keys)
        self._sent[channel.name] = known | {item.key: item.until for item in items}

    def save(self, channels: list[Channel]) -> None:
        if not channels and not self.channels:
            return
        saved = {
            FORMAT_KEY: FORMAT,
            "channels": [channel.model_dump(exclude_none=True) for channel in channels],
            "heard": {channel.name: self._sent.get(channel.name, {}) for channel in channels},
            "lapsed": {channel.name: self._lapsed.get(channel.name, []) for channel in channels},
        }
        with replacing(self._path, self._path.parent) as staged:
            staged.write_text(json.dumps(saved), encoding="utf-8")
