"""`wqcast.forecast`: a first run's stages on frames in memory."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from wq_models.forecasters.base import Forecaster
from wq_models.forecasters.own import name_of
from wq_models.forecasters.registry import OwnEntry, forecasters_among
from wq_models.parameters import PARAMETERS
from wqcast.flows.workers.local_pool import InProcess, Pool, pool_for
from wqcast.flows.workers.scheduling import Scheduler
from wqcast.frames import flattened, own_zone, read_frame
from wqcast.tasks.common.frames import concat_frames
from wqcast.tasks.common.text import quoted_list, short_list
from wqcast.tasks.common.times import local, parse_duration
from wqcast.tasks.decompose import plan_decompositions, with_decompositions
from wqcast.tasks.errors import RunFailed, UserError
from wqcast.tasks.forecast import make_forecast
from wqcast.tasks.ingest.options import ReadOptions
from wqcast.tasks.ingest.read import ReadResult
from wqcast.tasks.interpolate.origin import ISSUED, Origin, origin_at
from wqcast.tasks.interpolate.series import series_problems
from wqcast.tasks.interpolate.timeline import Timeline
from wqcast.tasks.onboarding.init import standard_name
from wqcast.tasks.onboarding.inspect import Inspection
from wqcast.tasks.onboarding.propose import group_settings, propose, series_table
from wqcast.tasks.onboarding.sample import Sample
from wqcast.tasks.project import Project
from wqcast.tasks.publish.rows import forecast_rows
from wqcast.tasks.settings import Settings, parse_settings
from wqcast.tasks.store.tables import to_arrow
from wqcast.tasks.train import plan_members
from wqcast.tasks.validate.inputs import Inputs, run_moment

READINGS = "readings"  # the frame's name as a source, and its station's if it names none
SETTINGS_TABLES = ("parameters", "stations", "checks", "training")  # those that bear on a forecast
_WHERE = "wqcast.forecast"
_AHEAD = "{} ahead"  # the source that holds the later rows of drivers without issue times
# The groups follow from the readings, which are read by the other settings. Those pass their checks only with a group.
_UNUSED_GROUP = {"unused": {"targets": ["do"], "step": "1d", "horizon": "1d"}}

Frame: TypeAlias = pd.DataFrame | pd.Series


def forecast(
    frame: Frame,
    *,
    timezone: str | None = None,
    step: str | None = None,
    horizon: str | None = None,
    targets: str | Sequence[str] = (),
    models: str | Sequence[str | type[Forecaster]] = (),
    drivers: Frame | Sequence[Frame] | None = None,
    as_of: str | datetime = "latest",
    layout: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
) -> pd.DataFrame:
    """Forecast the readings in a wide or long frame, and return the columns of the `forecasts` table.

    `timezone` is that of times without one, and of the steps; by default the frame's own, else UTC. `step` and
    `horizon` are durations such as "4h" and "3d". They and `targets` default to what `wqcast init` would choose.
    `drivers` holds weather or plans: with an `issued_at` column all its rows are forecasts, and without one, those
    from the origin on are. `layout` takes a source's keys, for a frame whose columns cannot be recognised.
    `settings` takes the tables `parameters`, `stations`, `checks` and `training` of `wqcast.toml`.
    `workers` is the number of processes that train; by default one for each core, and with 1 only this process.

    Raises `UserError` for bad input, and `RunFailed` if nothing can be forecast. What a run would report is warned of.
    """
    extra = [] if drivers is None else [drivers] if isinstance(drivers, Frame) else list(drivers)
    names = [READINGS, *(f"drivers{number + 1}" if number else "drivers" for number in range(len(extra)))]
    frames = {name: flattened(each, name) for name, each in zip(names, [frame, *extra], strict=True)}
    wanted = [standard_name(name) for name in ([targets] if isinstance(targets, str) else targets)]
    given = _base_settings(names, timezone or own_zone(frames[READINGS]) or "UTC", wanted, layout, settings)

    early = parse_settings(given | {"groups": _UNUSED_GROUP}, _WHERE)
    reads = {source.name: read_frame(frames[source.name], ReadOptions.of(source, early)) for source in early.sources}
    chosen = [models] if isinstance(models, str) else [m if isinstance(m, str) else name_of(m) for m in models]
    given |= {"groups": _groups(reads[READINGS], wanted, step, horizon, chosen), "operations": {"workers": workers}}
    project = Project(Path.cwd(), _with_drivers(given, reads, early))

    moment = run_moment(project, str(as_of), pd.Timestamp.now("UTC"))
    # The workers load their libraries while the readings are checked.
    with _pool(project) as pool, Scheduler(pool) as scheduler:
        inputs = _inputs(project, reads, moment)
        messages = [*_reading_notices(reads), *_validation_notices(inputs)]
        origins = [origin_at(Timeline(inputs, group), inputs.moment, ISSUED) for group in project.settings.groups]
        rows = concat_frames([_forecast_group(origin, scheduler, messages) for origin in origins])
    if rows.empty:
        when = local(inputs.moment, project.settings.timezone)
        raise RunFailed(" ".join([f"No series has readings fresh enough to forecast at {when}.", *messages]))
    for message in messages:
        warnings.warn(message, stacklevel=2)
    result = to_arrow("forecasts", rows, kind=ISSUED, issued_at=pd.Timestamp.now("UTC")).to_pandas()
    result.attrs["timezone"] = project.settings.timezone
    return result


def _pool(project: Project) -> AbstractContextManager[Pool]:
    """A user's class may exist only in this process, and baselines take less time than starting a worker does."""
    models = [name for group in project.settings.groups.values() for name in group.models]
    entries = forecasters_among(models).values()
    if any(isinstance(entry, OwnEntry) for entry in entries) or all(entry.baseline for entry in entries):
        return closing(InProcess(models))
    return pool_for(project)


def _base_settings(
    sources: list[str], zone: str, targets: list[str], layout: Mapping[str, Any] | None, more: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Settings as `wqcast.toml` would hold them, still without groups. A target that is not standard is declared."""
    more = dict(more or {})
    if others := sorted(more.keys() - set(SETTINGS_TABLES)):
        raise UserError(f"settings takes {quoted_list(SETTINGS_TABLES)}, not {quoted_list(others)}")
    # A source must have a place, though nothing is read from it.
    listed = [{"name": name, "path": name} | dict(layout or {} if name == READINGS else {}) for name in sources]
    declared: dict[str, Any] = {name: {} for name in targets if name not in PARAMETERS}
    declared |= more.get("parameters", {})
    return more | {"timezone": str(zone), "sources": listed, "parameters": declared}


def _groups(
    read: ReadResult, targets: list[str], step: str | None, horizon: str | None, models: list[str]
) -> dict[str, dict[str, Any]]:
    """The groups that `wqcast init` would make of these readings."""
    if "issued" in read.readings:
        raise UserError("the frame has issue times, so it holds forecasts; pass it as drivers")
    layouts = [each.model_dump(exclude_defaults=True) for each in read.layouts]
    (sample := Sample()).add(read.readings)
    series = series_table(Inspection(READINGS, [], sample, layouts, read.names_stations, read.ignored))
    present = series["parameter"].unique().tolist()
    if absent := [name for name in targets if name not in present]:
        raise UserError(f"targets: the frame has no readings of {quoted_list(absent)}; it has {quoted_list(present)}")
    proposals = propose(series, targets, parse_duration(str(step), "step") if step else None)
    if not proposals:
        raise UserError(f"the frame holds only weather ({quoted_list(present)}); name what to forecast in targets")
    groups = group_settings(proposals, parse_duration(str(horizon), "horizon") if horizon else None, [], {})
    # With its step given too, a horizon that does not fit is refused, not rounded.
    keys = ({"horizon": horizon} if step and horizon else {}) | ({"models": models} if models else {})
    return {name: group | keys | {"limits": [], "sources": []} for name, group in groups.items()}


def _with_drivers(given: dict[str, Any], reads: Mapping[str, ReadResult], early: Settings) -> Settings:
    """The complete settings. Drivers serve every station, unless they name the stations of the readings."""
    own, *drivers = given["sources"]
    sources, stations = [own], reads[READINGS].readings["station"].unique()
    for source in drivers:
        serves = [] if early.stations_meant(reads[source["name"]].readings["station"].unique(), stations) else ["*"]
        sources += [
            source | {"name": name, "serves": serves} for name in (source["name"], _AHEAD.format(source["name"]))
        ]
    return parse_settings(given | {"sources": sources}, _WHERE)


def _inputs(project: Project, reads: Mapping[str, ReadResult], moment: pd.Timestamp | None) -> Inputs:
    """The validated readings. Where drivers have no issue times, their rows from the origin on become a forecast."""
    frames = {name: read.readings for name, read in reads.items()}
    undated = [name for name, rows in frames.items() if name != READINGS and "issued" not in rows]
    if undated:
        moment = moment or Inputs.from_frames(project, {READINGS: frames[READINGS]}, None).moment
        grids = map(project.settings.grid, project.settings.groups.values())
        now = int(moment.timestamp())
        first = min(int(grid.start(grid.index(now))) for grid in grids)
        for name in undated:
            rows = frames[name]
            if len(ahead := rows[(rows["start"] >= first) | (rows["end"] > first)]):
                frames[_AHEAD.format(name)] = ahead.assign(issued=now - 1).reset_index(drop=True)
            frames[name] = rows[rows["start"] < now].reset_index(drop=True)
    return Inputs.from_frames(project, frames, moment)


def _reading_notices(reads: Mapping[str, ReadResult]) -> list[str]:
    notices = [f"{name}: {notice}" for name, read in reads.items() for notice in read.read_log.notices]
    hint = 'To use a column, declare it as in settings={"parameters": {NAME: {"unit": "mg/L"}}}.'
    unknown = {name: [column for column, why in read.ignored.items() if not why] for name, read in reads.items()}
    return notices + [
        f"{name}: ignored as no known parameter: {quoted_list(columns)}. {hint}"
        for name, columns in unknown.items()
        if columns
    ]


def _validation_notices(inputs: Inputs) -> list[str]:
    withheld = inputs.quality[(inputs.quality.action == "withhold") & (inputs.quality.failed > 0)]
    names = [f"{row.failed:,} of {row.station} {row.parameter} ({row.expectation})" for row in withheld.itertuples()]
    return [f"readings withheld: {short_list(names)}."] if names else []


def _forecast_group(origin: Origin, scheduler: Scheduler, messages: list[str]) -> pd.DataFrame:
    """One group's rows, from the stages of the nightly flow. What they report is added to `messages`."""
    problems, notices = series_problems(origin.series, origin.steps, origin.project.settings, origin.group)
    messages += [*problems, *notices]
    if not origin.series.fresh.any():
        return pd.DataFrame()
    jobs = plan_members(origin)
    jobs = with_decompositions(jobs, scheduler.run(plan_decompositions(jobs), origin.name))
    blended = make_forecast(origin, jobs, scheduler.run(jobs, origin.name))
    messages += [*blended.problems, *blended.notices]
    return forecast_rows(origin, blended).assign(group=origin.name)
