"""The status in a manager's words, the same in the terminal and on the page."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from wq_models.timegrid import DAY
from wqcast.tasks.forecast import ENSEMBLE
from wqcast.tasks.runs import FAILED, OK, PARTIAL
from wqcast.tasks.series import STALE
from wqcast.tasks.status import Status
from wqcast.tasks.status_skill import HINDCAST

_LABELS = {"ph": "pH", "nh3n": "NH3-N", "codmn": "CODMn", "pm25": "PM2.5"}
_LABELS |= {name: name.upper() for name in ("do", "tp", "tn", "cod", "bod5", "ss", "pm10")}
_OUTCOMES = {OK: "finished", PARTIAL: "finished with problems", FAILED: "failed"}
_STATISTICS = {"min": "lowest reading", "max": "highest reading", "extremes": "any reading"}
_FAULTS = {
    "freshness": "no recent readings",
    "count": "readings missing",
    "flat line": "stuck on one value",
    "physical range": "impossible value",
    "source fail mark": "fault marked by the instrument",
}


def label(parameter: str) -> str:
    return _LABELS.get(parameter, parameter.replace("_", " "))


def labels(parameters: Iterable[str]) -> str:
    return ", ".join(map(label, parameters))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 or noun.endswith("s") else "s")


def amount(value: float, unit: str, digits: int = 4) -> str:
    number = np.format_float_positional(value, digits, fractional=False, trim="-")
    return number if unit in ("", "pH") else f"{number} {unit}"


def chance(probability: float) -> str:
    """A forecast is never certain, so rounding does not make it so."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def breach(risk: Any) -> str:
    """What breaks a limit, such as `below 5 mg/L`."""
    sides = {"below": risk.lower, "above": risk.upper}
    return " or ".join(f"{side} {amount(bound, risk.unit)}" for side, bound in sides.items() if isfinite(bound))


def limit_name(risk: Any) -> str:
    """With the value that it is held against, unless its name already starts with that."""
    if risk.limit.startswith(f"{risk.statistic.replace('_', ' ')} "):
        return str(risk.limit)
    return f"{risk.limit}, {_STATISTICS.get(risk.statistic, risk.statistic.replace('_', ' '))}"


def against_persistence(skill: float) -> str:
    if not isfinite(skill):
        return "no comparison"
    return "the same" if abs(skill) < 0.005 else f"{abs(skill):.0%} {'smaller' if skill > 0 else 'larger'}"


@dataclass(frozen=True)
class Line:
    """One finding about a station."""

    station: str
    what: str
    detail: str = ""
    when: str = ""
    chance: str = ""


class Words:
    def __init__(self, status: Status) -> None:
        self._status, self._zone = status, status.settings.zone

    def time(self, moment: datetime, clock: bool = True) -> str:
        """In the project's zone, with the year only when it is far off."""
        local = moment.astimezone(self._zone)
        year = f" {local.year}" if abs(moment - self._status.now) > timedelta(days=90) else ""
        return f"{local:%a} {local.day} {local:%b}{year}" + (f" {local:%H:%M}" if clock else "")

    def step(self, group: str, start: datetime) -> str:
        return self.time(start, clock=self._status.settings.groups[group].step.seconds < DAY)

    def _span(self, alert: Any) -> str:
        if alert.period == "day" or self._status.settings.groups[alert.group].step.seconds >= DAY:
            # Days are on standard time, so their end may lie an hour into the next by the clock.
            first, last = (self.time(each, clock=False) for each in (alert.time, alert.time_end - timedelta(hours=12)))
        else:
            first, last = self.time(alert.time), self.time(alert.time_end)
            last = last.removeprefix(self.time(alert.time, clock=False)).strip()
        return first if first == last else f"{first} to {last}" + ("" if alert.unbroken else ", on and off")

    def run(self) -> str:
        run = self._status.run
        if run is None:
            return "No run has finished yet."
        return f"The last run {_OUTCOMES[run['outcome']]} on {self.time(run['finished_at'])}."

    def problems(self) -> list[str]:
        status = self._status
        problems = list(status.run["problems"] or []) if status.run else []
        if status.run and status.idle_groups:
            problems.append(f"Nothing is published for {', '.join(status.idle_groups)}, so the risk there is unknown.")
        return problems + [f"output/{name} is damaged and was left out." for name in dict.fromkeys(status.damaged)]

    def alerts(self) -> list[Line]:
        lines = []
        for alert in self._status.alerts.itertuples():
            notes = [limit_name(alert), "rests on suspect readings" if alert.suspect else None, alert.note]
            what = f"{label(str(alert.parameter))} {breach(alert)}"
            detail = "; ".join(note for note in notes if isinstance(note, str))
            lines.append(Line(alert.station, what, detail, self._span(alert), chance(alert.probability)))
        return lines

    def unknown(self) -> list[Line]:
        """A line per station and reason."""
        lines = []
        for (station, why), rows in _grouped(self._status.unknown, "why").items():
            if why == STALE:
                newest = max(rows, key=lambda row: row.last_time)
                why = f"stale, last reading {self.step(newest.group, newest.last_time)}"
            lines.append(Line(station, f"{labels(dict.fromkeys(row.parameter for row in rows))}: {why}"))
        return lines

    def checks(self, checks: pd.DataFrame) -> list[Line]:
        """A line per station and check, with the newest failure's detail."""
        lines = []
        for (station, name), rows in _grouped(checks, "expectation").items():
            newest = max(rows, key=lambda row: row.last_failed)
            what = f"{labels(row.parameter for row in rows)}: {_FAULTS.get(name, name)}".removeprefix(": ")
            when = self.time(newest.last_failed) if newest.last_failed < newest.as_of else ""
            lines.append(Line(station, what, newest.detail, when))
        return lines

    def hindcast(self) -> str:
        """What to know about scores that do not come from issued forecasts; empty if all do."""
        skill = self._status.skill
        rows = skill[skill.basis == HINDCAST]
        if rows.empty:
            return ""
        which = "These scores are" if len(rows) == len(skill) else "Scores marked * are"
        member = "" if (rows.model == ENSEMBLE).all() else " They are the leading model's, and may flatter it."
        return f"{which} from a hindcast, a test on past readings: no issued forecast has been verified yet.{member}"

    def skill(self) -> list[dict[str, Any]]:
        skill = self._status.skill
        mixed = skill.basis.nunique() > 1
        return [
            {
                "group": row.group,
                "parameter": label(row.parameter) + ("*" if mixed and row.basis == HINDCAST else ""),
                "error": amount(row.mae, row.unit, 2),
                "versus": against_persistence(row.skill),
                "worse": row.skill <= -0.005,
                "coverage": f"{row.coverage:.0%}",
                "n": f"{row.n:,}",
            }
            for row in skill.itertuples()
        ]


def _grouped(rows: pd.DataFrame, column: str) -> dict[tuple[str, str], list[Any]]:
    groups: dict[tuple[str, str], list[Any]] = {}
    for row in rows.itertuples():
        groups.setdefault((row.station, getattr(row, column)), []).append(row)
    return groups
