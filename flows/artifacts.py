"""A run's artifacts in the Prefect UI: its outcome, alerts, the model leaderboard and data quality."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd
from prefect.artifacts import create_markdown_artifact

from wqcast.tasks import briefing
from wqcast.tasks.project import Project
from wqcast.tasks.runs import NIGHTLY, Run
from wqcast.tasks.times import local

ROWS = 100


def escaped(text: object) -> str:
    """Text that Markdown shows as it is: never as markup, HTML, a link, an image or the end of a cell."""
    return re.sub(
        r"[\\`*_\[\]<>|&~#!$@]|:(?=//)|(?<=www)\.", lambda found: f"&#{ord(found[0])};", " ".join(str(text).split())
    )


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]], table: str) -> str:
    rows = list(rows)
    lines = [headings, ["---"] * len(headings), *([escaped(cell) for cell in row] for row in rows[:ROWS])]
    more = f"\n\nThe other {len(rows) - ROWS:,} are in `output/{table}`." if len(rows) > ROWS else ""
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + more


def _outcome(project: Project, run: Run) -> str:
    headline = {"ok": "Published", "partial": "Published, with problems", "failed": "Failed"}[run.outcome]
    parts = [f"**{headline}**" + (f" as of {local(run.as_of, project.settings.timezone)}" if run.as_of else "")]
    problems = [run.failure, *run.problems] if run.failure else run.problems
    for heading, lines in (("Problems", problems), ("Notes", run.notices), ("Summary", run.summary)):
        if lines:
            parts += [f"### {heading}", "\n".join(f"- {escaped(line)}" for line in lines[:ROWS])]
    return "\n\n".join(parts)


def _alerts(project: Project, run: Run) -> str:
    found, zone = briefing.alerts(project, run), project.settings.timezone
    unknown = f"\n\nThe risk of {len(run.stale):,} stale series is unknown." if run.stale else ""
    if not any(group.limits for group in project.settings.groups.values()):
        return "No limits are set."
    if found.empty:
        return f"No alerts among the series that were forecast.{unknown}"
    rows = (
        (r.station, r.parameter, r.limit, f"{r.probability:.0%}", local(r.time, zone), "suspect" if r.suspect else "")
        for r in found.itertuples()
    )
    return _table(("Station", "Parameter", "Limit", "Highest chance", "From", "Readings"), rows, "risks") + unknown


def _leaderboard(project: Project, run: Run) -> str:
    rows = (
        (r.group, r.parameter, r.model, f"{r.weight:.0%}", "" if pd.isna(r.skill) else f"{r.skill:+.0%} ({r.basis})")
        for r in briefing.leaderboard(project, run).itertuples()
    )
    return _table(("Group", "Parameter", "Model", "Weight", "Skill over persistence"), rows, "weights")


def _quality(project: Project, run: Run) -> str:
    checks, zone = briefing.quality(project, run), project.settings.timezone
    failed = checks[~checks.success] if len(checks) else checks
    headline = f"{len(checks) - len(failed):,} of {len(checks):,} checks passed."
    if failed.empty:
        return headline
    cells = failed.assign(
        count=[f"{bad:,} of {seen:,}" for bad, seen in zip(failed.failed, failed.checked, strict=True)],
        last=["" if pd.isna(time) else local(time, zone) for time in failed.last_failed],
    )[["station", "parameter", "expectation", "count", "last", "action", "detail"]]
    headings = ("Station", "Parameter", "Check", "Failed", "Last", "Action", "Detail")
    return f"{headline}\n\n{_table(headings, cells.astype(object).fillna('').to_numpy().tolist(), 'quality')}"


def publish_artifacts(project: Project, run: Run) -> None:
    makers = {"outcome": _outcome}
    if run.kind == NIGHTLY and run.published:
        makers |= {"alerts": _alerts, "leaderboard": _leaderboard}
    if run.as_of:
        makers["data-quality"] = _quality
    for key, make in makers.items():
        create_markdown_artifact(
            make(project, run), key, escaped(project.settings.title or project.folder.name), _sync=True
        )
